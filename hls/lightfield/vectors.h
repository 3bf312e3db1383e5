// The dense instructions. Each holds a run of one vector on the chip, and reads the others in bursts.
#pragma once

#include "words.h"

constexpr int RUN_WORDS = 1024;

using Run = Floats[RUN_WORDS];

inline int run_length(const Instruction& instruction, int start) {
    const int left = instruction[spec::WORDS] - start;
    return left < RUN_WORDS ? left : RUN_WORDS;
}

// run = gain * factor * vector
inline void begin_run(const Instruction& instruction, const Floats* vectors, int vector, float factor,
                      int start, Run& run) {
    const int length = run_length(instruction, start), gain = instruction[spec::GAIN];
    for (int i = 0; i < length; i++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=RUN_WORDS
        run[i] = spread(factor) * load(vectors, vector + start + i);
    }
    if (gain < 0) return;
    for (int i = 0; i < length; i++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=RUN_WORDS
        run[i] = run[i] * load(vectors, gain + start + i);
    }
}

inline Floats clipped(Floats word) {
#pragma HLS inline
    for (int lane = 0; lane < spec::LANES; lane++) {
        const float value = word.lane[lane];
        word.lane[lane] = value > 0 ? (value < 1 ? value : 1) : 0;
    }
    return word;
}

inline void multiply_add(const Instruction& instruction, const float (&factors)[spec::MAX_OPERANDS],
                         Floats* vectors) {
    REQUIRE(instruction[spec::COUNT] <= spec::MAX_OPERANDS);
    for (int start = 0; start < instruction[spec::WORDS]; start += RUN_WORDS) {
#pragma HLS loop_tripcount max=20
        const int length = run_length(instruction, start);
        Run run;
#pragma HLS aggregate variable=run
        begin_run(instruction, vectors, instruction[spec::OPERANDS], factors[0], start, run);
        for (int term = 1; term < instruction[spec::COUNT]; term++) {
#pragma HLS loop_tripcount max=spec::MAX_OPERANDS
            const int first = instruction[spec::OPERANDS + term] + start;
            for (int i = 0; i < length; i++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=RUN_WORDS
                run[i] = run[i] + spread(factors[term]) * load(vectors, first + i);
            }
        }
        const int target = instruction[spec::TARGET] + start;
        const bool clip = instruction[spec::CLIP];
        for (int i = 0; i < length; i++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=RUN_WORDS
            store(vectors, target + i, clip ? clipped(run[i]) : run[i]);
        }
    }
}

inline float dot(const Run& run, int length, const Floats* vectors, int first) {
    Sums sums = {};
#pragma HLS array_partition variable=sums type=complete
    for (int i = 0; i < length; i++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=RUN_WORDS
        end_turn(sums, sums[0] + run[i] * load(vectors, first + i));
    }
    Floats total = sums[0];
    for (int i = 1; i < BEATS_PER_STEP; i++) total = total + sums[i];
    return (total.lane[0] + total.lane[1]) + (total.lane[2] + total.lane[3]);
}

inline void inner_products(const Instruction& instruction, const Floats* vectors, Floats* host) {
    REQUIRE(instruction[spec::COUNT] <= spec::MAX_OPERANDS);
    float totals[spec::MAX_OPERANDS] = {};
    for (int start = 0; start < instruction[spec::WORDS]; start += RUN_WORDS) {
#pragma HLS loop_tripcount max=20
        Run shared;
#pragma HLS aggregate variable=shared
        begin_run(instruction, vectors, instruction[spec::TARGET], 1, start, shared);
        for (int term = 0; term < instruction[spec::COUNT]; term++) {
#pragma HLS loop_tripcount max=spec::MAX_OPERANDS
            const int first = instruction[spec::OPERANDS + term] + start;
            totals[term] += dot(shared, run_length(instruction, start), vectors, first);
        }
    }
    for (int term = 0; term < instruction[spec::COUNT]; term++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=spec::MAX_OPERANDS
        store(host, term, spread(totals[term]));
    }
}

inline void copy(const Floats* source, int from, Floats* target, int to, int words) {
    for (int i = 0; i < words; i++) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=20480
        store(target, to + i, load(source, from + i));
    }
}
