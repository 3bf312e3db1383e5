// Generated from pynq_cpsos/nn/spec.py by `make generate`. Do not edit.
#pragma once

#include "common/memory.h"

namespace spec {

constexpr int MAX_STEPS = 64;
constexpr int MAX_WIDTH = 4096;
constexpr int MAX_VALUES = 12288;
constexpr int MAX_ROWS = 65536;
constexpr int STAGES = 4;
constexpr int RESIDENT_CONSTANTS = 16384;
constexpr int PANEL = 16;
constexpr int AUTOMATIC = 0;
constexpr int HLS4ML_DOUBLE = 2;
constexpr int UNUSABLE = 64;
constexpr int COUNTS = 68;
constexpr int LOAD = 0;
constexpr int DENSE = 1;
constexpr int PIECEWISE = 2;
constexpr int LOOKUP = 3;
constexpr int SOFTMAX = 4;
constexpr int STORE = 5;
constexpr int TABLE_SLOTS = 4097;
constexpr int KNOT_BITS = 7;
constexpr int OCTAVES = 16;
constexpr int KNOTS = 2049;
constexpr int BLEND_BITS = 13;
constexpr int TABLE_SIZE = 4112;
constexpr int INVERSE_SLOTS = 2048;
constexpr int INVERSE_BITS = 52;
constexpr int MANTISSA_BITS = 22;
constexpr int MIN_EXPONENT = -60;
constexpr int MAX_EXPONENT = 40;
constexpr int INPUT_BITS = 60;
constexpr int PAIRED_DENSE = 6;
constexpr int STEP_KIND = 0;
constexpr int STEP_SOURCE = 1;
constexpr int STEP_WIDTH = 2;
constexpr int STEP_EXPONENT = 3;
constexpr int STEP_GAIN = 4;
constexpr int STEP_REACH = 5;
constexpr int STEP_FACTOR_EXPONENT = 6;
constexpr int STEP_BIAS_EXPONENT = 7;
constexpr int STEP_RECTIFY = 8;
constexpr int STEP_THRESHOLD = 9;
constexpr int STEP_CEILING = 10;
constexpr int STEP_SLOPE = 11;
constexpr int STEP_CELL_BITS = 12;
constexpr int STEP_SUM_BITS = 13;
constexpr int STEP_SUM_HALF = 14;
constexpr int STEP_SUM_SHIFT = 15;
constexpr int STEP_PRODUCT_SHIFT = 16;
constexpr int STEP_INPUT_BITS = 17;
constexpr int STEP_ADDRESS = 18;
constexpr int STEP_OFFSET = 19;
constexpr int STEP_STAGE = 20;
constexpr int STEP_LAST_STAGE = 21;
constexpr int STEP_FIELDS = 22;

}  // namespace spec

extern "C" void streaming_network(
    const Word<int32_t>* steps,
    const Word<int32_t>* constants0,
    const Word<int32_t>* constants1,
    const Word<int32_t>* constants2,
    const Word<int32_t>* constants3,
    const Word<uint32_t>* samples,
    Word<uint32_t>* results,
    Word<int32_t>* counts,
    int rows,
    int inputs,
    int outputs,
    int step_count,
    int constant_count,
    int arithmetic,
    int bits);
