// Generated from pynq_cpsos/ert/spec.py by `make generate`. Do not edit.
#pragma once

#include "common/memory.h"

namespace spec {

constexpr int ADD_FLOAT32 = 0;
constexpr int ADD_INT8 = 1;
constexpr int INDEX_BITS = 11;
constexpr int MAX_PIXELS = 2048;
constexpr int MAX_COLUMNS = 1024;

}  // namespace spec

extern "C" void predict_trees(
    int stage,
    const Word<int32_t>* splits,
    const Word<uint32_t>* leaves,
    const Word<int32_t>* intensities,
    Word<float>* sums,
    int faces,
    int operation,
    int wide,
    int trees,
    int depth,
    int pixels,
    int columns);
