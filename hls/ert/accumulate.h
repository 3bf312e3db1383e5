// Adds a stream of leaves into sums on chip.
#pragma once

#include "common/stream.h"
#include "spec.h"

namespace ert {

using Bits = Word<uint32_t>;

// A kind of leaf: the sums that one of its words feeds, and PERIOD, the fewest cycles between two visits to
// them. That is room for a RAM read, an adder and a RAM write.
struct FloatSums {
    static constexpr int LANES = 4, PERIOD = 12;
    float lane[LANES];

    void add(const Bits& word) {
#pragma HLS inline
        for (int k = 0; k < LANES; k++) {
#pragma HLS unroll
            union {
                uint32_t bits;
                float value;
            } leaf;
            leaf.bits = word.lane[k];
            lane[k] += leaf.value;
        }
    }
};

struct CodeSums {
    static constexpr int LANES = 16, PERIOD = 4;
    int32_t lane[LANES];

    void add(const Bits& word) {
#pragma HLS inline
        for (int k = 0; k < LANES; k++) {
#pragma HLS unroll
            lane[k] += int8_t(word.lane[k / 4] >> 8 * (k % 4));
        }
    }
};

// One flat loop over every word of every leaf, in tree order. A leaf shorter than PERIOD is followed by
// idle turns, so a row of `rows` is never read within PERIOD turns of being written. `Rows` is an array of
// at least PERIOD `Sums`, or the test bench's RAM with delayed writes.
template <typename Sums, typename Rows>
void accumulate(Stream<Bits>& words, int trees, int leaf_words, Rows& rows) {
#pragma HLS inline
    constexpr int PERIOD = Sums::PERIOD;
    const int turns = leaf_words < PERIOD ? PERIOD : leaf_words;
    int row = 0;
    for (int i = 0; i < trees * turns; i++) {
#pragma HLS pipeline II=1
#pragma HLS dependence variable=rows type=inter direction=RAW distance=PERIOD dependent=true
        Sums sums = rows[row];
        if (row < leaf_words) sums.add(words.read());
        rows[row] = sums;
        row = row + 1 == turns ? 0 : row + 1;
    }
}

}  // namespace ert
