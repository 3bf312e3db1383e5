// Generated from tests/runtime/scale/spec.py by `make generate`. Do not edit.
#pragma once

#include "common/memory.h"

namespace spec {

constexpr int MAX_COUNT = 67108864;

}  // namespace spec

extern "C" void scale_add(
    const Word<int32_t>* x,
    const Word<int32_t>* y,
    Word<int32_t>* result,
    int count,
    int factor);
