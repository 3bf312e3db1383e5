// Finds the leaf that each tree chooses, as the stage's splits stream past at one word a cycle.
#pragma once

#include "common/stream.h"
#include "spec.h"

namespace ert {

using Integers = Word<int32_t>;

// Every split of a word is tested, whether the walk reaches it or not. So no RAM read or subtraction waits
// on the walk, and all that a cycle hands to the next is a node number.
inline void walk(const Integers* splits, const Integers* intensities, int stage, int faces, int wide,
                 int trees, int depth, int pixels, Stream<int>& chosen) {
    REQUIRE(pixels <= spec::MAX_PIXELS && pixels % Integers::LANES == 0);
    int32_t intensity[spec::MAX_PIXELS];
#pragma HLS bind_storage variable=intensity type=ram_1wnr impl=bram
    const int leaves = 1 << depth;
    const int slot_bits = 2 - wide;  // log2 of the splits in a word
    const int tree_words = (leaves < 4 ? 4 : leaves) >> slot_bits;
    const int pixel_words = pixels / Integers::LANES;

    for (int face = 0; face < faces; face++) {
        for (int i = 0; i < pixel_words; i++) {
#pragma HLS pipeline II=4
            const Integers values = load(intensities, face * pixel_words + i);
            for (int lane = 0; lane < Integers::LANES; lane++) {
#pragma HLS unroll
                intensity[i * Integers::LANES + lane] = values.lane[lane];
            }
        }

        int word = 0, node = 0;
        int tree = stage * trees;
        for (int i = 0; i < trees * tree_words; i++) {
#pragma HLS pipeline II=1
            const Integers values = load(splits, stage * trees * tree_words + i);
            unsigned right = 0;  // bit k: the word's split k leads right
            for (int k = 0; k < Integers::LANES; k++) {
#pragma HLS unroll
                // A wide word has two splits. It is given them twice, to keep the indices valid.
                const uint32_t pair = wide ? values.lane[2 * k % 4] : values.lane[k];
                const int32_t threshold = wide ? values.lane[2 * k % 4 + 1] : values.lane[k];
                const int32_t first = intensity[pair % spec::MAX_PIXELS];
                const int32_t second = intensity[(pair >> spec::INDEX_BITS) % spec::MAX_PIXELS];
                right |= unsigned(first - second <= threshold) << k;
            }
            // Apart from the root, the splits of a word are on one level, so the walk meets at most one.
            if (word == 0) node = 2 + (right >> 1 & 1);
            if (node >> slot_bits == word && node < leaves) {
                node = 2 * node + (right >> (node & (wide ? 1 : 3)) & 1);
            }
            if (++word == tree_words) {
                chosen.write((tree << depth) + node - leaves);
                word = 0;
                tree++;
            }
        }
    }
}

}  // namespace ert
