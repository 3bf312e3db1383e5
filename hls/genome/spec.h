// Generated from pynq_cpsos/genome/spec.py by `make generate`. Do not edit.
#pragma once

#include "common/memory.h"

namespace spec {

constexpr int TRAIN = 0;
constexpr int SCORE = 1;
constexpr int CORES = 8;
constexpr int MAX_MAPS_AT_ONCE = 2;
constexpr int BANK_WORDS = 4096;
constexpr int TILE_WORDS = 1024;

}  // namespace spec

extern "C" void som(
    Word<float>* maps,
    const Word<float>* vectors,
    Word<float>* distances,
    Word<int32_t>* winners,
    int operation,
    int map_count,
    int neurons,
    int weights,
    int vector_count,
    int dropped_bits,
    int smallest_normal,
    int radius,
    int beta,
    int decay,
    int least_beta,
    int maps_at_once,
    int cores_per_map);
