// The peak search. A correlation plane lies in a grid with two neighbouring points in each complex value.
#pragma once

#include <math.h>

#include "grid.h"

constexpr int POINTS = 2 * LANES;  // in a quad

struct Peak {
    float height;
    int x, y;
};

inline float point_of(const Quad& quad, int index) {
#pragma HLS inline
    return index % 2 ? quad.lane[index / 2].im : quad.lane[index / 2].re;
}

// The highest point of a cell; of equals, the leftmost and then the topmost. Eight columns at a time.
inline Peak highest(const Banks& plane, int pitch, int top, int left, int cell) {
    Peak best = {-INFINITY, left, top};
    for (int x = left; x < left + cell; x += POINTS) {
        Peak tops[POINTS] = {};
#pragma HLS array_partition variable=tops type=complete dim=1
        for (int y = top; y < top + cell; y++) {
#pragma HLS pipeline II=1
            const Quad quad = read_quad(plane, pitch, y, x / 2, ACROSS);
            for (int i = 0; i < POINTS; i++) {
#pragma HLS unroll
                if (y == top || point_of(quad, i) > tops[i].height) tops[i] = {point_of(quad, i), x + i, y};
            }
        }
        for (int i = 0; i < POINTS; i++) {
#pragma HLS pipeline II=1
            if (tops[i].height > best.height) best = tops[i];
        }
    }
    return best;
}

// The mean of (point - level), or of its square, over the sidelobe of a peak. The plane wraps round.
inline float sidelobe_mean(const Banks& plane, int rows, int columns, Peak peak, float level, bool squared) {
    constexpr int OUTER = spec::SIDELOBE_SIDE / 2, INNER = spec::PEAK_SIDE / 2;
    float sum = 0;
    for (int down = -OUTER; down < OUTER; down++) {
        for (int across = -OUTER; across < OUTER; across++) {
#pragma HLS pipeline
            const int y = (peak.y + down) & (rows - 1), x = (peak.x + across) & (columns - 1);
            const Quad quad = read_quad(plane, pitch_for(columns), y, x / POINTS * LANES, ACROSS);
            const float value = point_of(quad, x % POINTS) - level;
            const bool middle = -INNER <= down && down < INNER && -INNER <= across && across < INNER;
            if (!middle) sum += squared ? value * value : value;
        }
    }
    return sum / (4 * (OUTER * OUTER - INNER * INNER));
}

inline float peak_to_sidelobe(const Banks& plane, int rows, int columns, Peak peak) {
    const float mean = sidelobe_mean(plane, rows, columns, peak, 0, false);
    const float variance = sidelobe_mean(plane, rows, columns, peak, mean, true);
    return (peak.height - mean) / sqrtf(variance + spec::LEAST_POWER);
}
