// Generated from pynq_cpsos/lightfield/spec.py by `make generate`. Do not edit.
#pragma once

#include "common/memory.h"

namespace spec {

constexpr int LANES = 4;
constexpr int SLICE_ROWS = 32;
constexpr int TILE_SLICES = 64;
constexpr int WINDOW_WORDS = 4096;
constexpr int TABLE_VALUES = 2048;
constexpr int COLUMN_SHIFT = 4;
constexpr int TILE_FIRST_STEP = 0;
constexpr int TILE_STEPS = 1;
constexpr int TILE_FIRST_WORD = 2;
constexpr int TILE_WORDS = 3;
constexpr int TILE_FIRST_VALUE = 4;
constexpr int TILE_VALUES = 5;
constexpr int TILE_COLUMN_BITS = 6;
constexpr int TILE_FIRST_SLICE = 7;
constexpr int TILE_RESUMES = 8;
constexpr int TILE_FIELDS = 9;
constexpr int OPERATION = 0;
constexpr int TARGET = 1;
constexpr int WORDS = 2;
constexpr int GAIN = 3;
constexpr int CLIP = 4;
constexpr int FIRST_TILE = 5;
constexpr int COUNT = 6;
constexpr int OPERANDS = 7;
constexpr int MAX_OPERANDS = 9;
constexpr int INSTRUCTION_FIELDS = 16;
constexpr int MAX_INSTRUCTIONS = 16;
constexpr int PRODUCT = 0;
constexpr int MULTIPLY_ADD = 1;
constexpr int INNER_PRODUCTS = 2;
constexpr int LOAD = 3;
constexpr int STORE = 4;

}  // namespace spec

extern "C" void light_field(
    const Word<int32_t>* instructions,
    const Word<float>* coefficients,
    const Word<int32_t>* tiles,
    const Word<uint32_t>* entries,
    const Word<uint32_t>* windows,
    const Word<float>* values,
    Word<float>* vectors,
    Word<float>* host,
    int count);
