// One cascade stage: walk the trees, burst only the chosen leaves, and add them on chip.
// pynq_cpsos/ert/spec.py gives the layout of each buffer.
#include "accumulate.h"
#include "spec.h"
#include "walk.h"

namespace ert {

using Floats = Word<float>;

inline int words_per_leaf(int operation, int columns) {
    return operation == spec::ADD_INT8 ? columns / CodeSums::LANES : columns / FloatSums::LANES;
}

// Apart from the adders, so that their idle turns do not break a burst.
inline void fetch(const Bits* leaves, Stream<int>& chosen, int faces, int operation, int trees, int columns,
                  Stream<Bits>& words) {
    const int leaf_words = words_per_leaf(operation, columns);
    for (int leaf = 0; leaf < faces * trees; leaf++) {
        const int start = chosen.read() * leaf_words;
        for (int i = 0; i < leaf_words; i++) {
#pragma HLS pipeline II=1
            words.write(load(leaves, start + i));
        }
    }
}

inline void add_up(Stream<Bits>& words, int faces, int operation, int trees, int columns, Floats* sums) {
    const bool codes = operation == spec::ADD_INT8;
    REQUIRE(columns <= spec::MAX_COLUMNS && columns % (codes ? 16 : 4) == 0);
    constexpr int GROUP = CodeSums::LANES / Floats::LANES;  // words of `sums` that a row of totals covers
    FloatSums running[spec::MAX_COLUMNS / FloatSums::LANES];
#pragma HLS aggregate variable=running compact=bit
    CodeSums totals[spec::MAX_COLUMNS / CodeSums::LANES];
#pragma HLS aggregate variable=totals compact=bit
    const int sum_words = columns / Floats::LANES;
    const int leaf_words = words_per_leaf(operation, columns);

    for (int face = 0; face < faces; face++) {
        for (int i = 0; i < sum_words; i++) {
#pragma HLS pipeline II=1
            const Floats word = load(sums, face * sum_words + i);
            running[i] = FloatSums{{word.lane[0], word.lane[1], word.lane[2], word.lane[3]}};
            totals[i / GROUP] = CodeSums{};
        }
        if (codes) {
            accumulate<CodeSums>(words, trees, leaf_words, totals);
        } else {
            accumulate<FloatSums>(words, trees, leaf_words, running);
        }
        for (int i = 0; i < sum_words; i++) {
#pragma HLS pipeline II=1
            const FloatSums sum = running[i];
            const CodeSums total = totals[i / GROUP];
            Floats word;
            for (int k = 0; k < Floats::LANES; k++) {
#pragma HLS unroll
                const float whole = total.lane[i % GROUP * Floats::LANES + k];
                word.lane[k] = codes ? sum.lane[k] + whole : sum.lane[k];
            }
            store(sums, face * sum_words + i, word);
        }
    }
}

}  // namespace ert

extern "C" void predict_trees(int stage, const Word<int32_t>* splits, const Word<uint32_t>* leaves,
                              const Word<int32_t>* intensities, Word<float>* sums, int faces, int operation,
                              int wide, int trees, int depth, int pixels, int columns) {
#pragma HLS interface mode=m_axi port=splits bundle=gmem0 offset=slave max_read_burst_length=64
#pragma HLS interface mode=m_axi port=leaves bundle=gmem1 offset=slave max_read_burst_length=64
#pragma HLS interface mode=m_axi port=intensities bundle=gmem0 offset=slave max_read_burst_length=64
#pragma HLS interface mode=m_axi port=sums bundle=gmem2 offset=slave
#pragma HLS dataflow
    // The walk can run a whole stage of the usual models ahead of the leaves.
    Stream<int> chosen("chosen");
#pragma HLS stream variable=chosen depth=1024
    Stream<Word<uint32_t>> words("words");
#pragma HLS stream variable=words depth=128
    ert::walk(splits, intensities, stage, faces, wide, trees, depth, pixels, chosen);
    ert::fetch(leaves, chosen, faces, operation, trees, columns, words);
    ert::add_up(words, faces, operation, trees, columns, sums);
}
