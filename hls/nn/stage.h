// One stage of the dataflow. It runs its share of the layer list on each sample that comes down the link,
// and passes on every vector that a later stage reads. That is also how a stream is cloned: the vector
// travels on beside its first reader's result. pynq_cpsos/nn/spec.py describes steps and constants.
#pragma once

#include "common/stream.h"
#include "fixed.h"
#include "spec.h"

namespace nn {

using namespace spec;

using Constants = Word<int32_t>;

struct Panel {
    int32_t v[PANEL];
};

// Each value of a sample or a result takes one element of a link: v[0], and v[1] for a double's upper half.
inline Panel raw_element(uint64_t bits) { return {{int32_t(uint32_t(bits)), int32_t(uint32_t(bits >> 32))}}; }

inline uint64_t raw_bits(const Panel& element) {
    return uint32_t(element.v[0]) | uint64_t(uint32_t(element.v[1])) << 32;
}

struct Job {
    int rows, step_count, constant_count, arithmetic, bits;
};

constexpr int panels_in(int values) { return (values + PANEL - 1) / PANEL; }

constexpr int RESIDENT_PANELS = RESIDENT_CONSTANTS / PANEL;
constexpr int SPILL_PANELS = 512;
constexpr int WORDS_PER_PANEL = PANEL / 4;
static_assert(PANEL % 4 == 0 && TABLE_SIZE % PANEL == 0, "constants are read in whole words and panels");
static_assert(TABLE_SIZE + INVERSE_SLOTS <= SPILL_PANELS * PANEL, "a softmax's tables are fetched together");
static_assert(2 * MAX_WIDTH <= SPILL_PANELS * PANEL, "the input's scales and centres are fetched together");
static_assert(2 * KNOTS <= TABLE_SIZE && TABLE_SLOTS <= TABLE_SIZE, "both kinds of table fit");

// The port is handed from call to call: to Vitis, a member that points is a pointer to a pointer (HLS 214-134).
class Stage {
public:
    explicit Stage(const Job& job) : job_(job) {
#pragma HLS aggregate variable=chip_
#pragma HLS aggregate variable=values_
#pragma HLS array_partition variable=step_ type=complete dim=1
    }

    // The layer list comes first on the control link, and the counts of overflows follow the last sample.
    template <typename ControlIn, typename ControlOut, typename In, typename Out>
    void run(const Constants* constants, int stage, ControlIn& control_in, ControlOut& control_out, In& in,
             Out& out) {
        configure(constants, stage, control_in, control_out);
        for (int row = 0; row < job_.rows; ++row) {
#pragma HLS loop_tripcount max=MAX_ROWS
            for (int index = 0; index < job_.step_count; ++index) {
#pragma HLS loop_tripcount max=MAX_STEPS
                if (crosses_into(index, stage)) receive(index, in);
            }
            for (int index = 0; index < job_.step_count; ++index) {
#pragma HLS loop_tripcount max=MAX_STEPS
                if (steps_[index][STEP_STAGE] == stage) execute(constants, index, in, out);
            }
            for (int index = 0; index < job_.step_count; ++index) {
#pragma HLS loop_tripcount max=MAX_STEPS
                if (crosses_into(index, stage + 1)) send(index, out);
            }
        }
        for (int index = 0; index < COUNTS; ++index) {
#pragma HLS pipeline II=1
            control_out.write(control_in.read() + counts_[index]);
        }
    }

private:
    const Job job_;
    int32_t steps_[MAX_STEPS][STEP_FIELDS];
    int32_t exponents_[MAX_STEPS], peaks_[MAX_STEPS], counts_[COUNTS];
    Panel values_[MAX_VALUES / PANEL];
    // The stage's first constants stay on chip. Later ones are read again for each sample, behind them.
    Panel chip_[RESIDENT_PANELS + SPILL_PANELS];
    int first_resident_;

    // The step at work
    int32_t step_[STEP_FIELDS];
    int source_offset_, source_width_, source_exponent_, exponent_;
    int32_t peak_, overflows_;
    Panel filling_ = {};

    bool automatic() const { return job_.arithmetic == AUTOMATIC; }

    // Constants

    template <typename In, typename Out>
    void configure(const Constants* constants, int stage, In& control_in, Out& control_out) {
        const int end = job_.constant_count / PANEL;
        first_resident_ = end;
        for (int index = 0; index < job_.step_count; ++index) {
#pragma HLS loop_tripcount max=MAX_STEPS
            for (int field = 0; field < STEP_FIELDS; ++field) {
#pragma HLS pipeline II=1
                steps_[index][field] = control_in.read();
                if (stage + 1 < STAGES) control_out.write(steps_[index][field]);
            }
            if (steps_[index][STEP_STAGE] == stage && first_resident_ == end) {
                first_resident_ = steps_[index][STEP_ADDRESS] / PANEL;
            }
        }
        copy_in(constants, first_resident_, clamp(end - first_resident_, 0, RESIDENT_PANELS), 0);
        for (int index = 0; index < COUNTS; ++index) {
#pragma HLS pipeline II=1
            counts_[index] = 0;
        }
    }

    void copy_in(const Constants* constants, int first, int count, int place) {
        Panel panel = {};
        for (int i = 0; i < count * WORDS_PER_PANEL; ++i) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=RESIDENT_PANELS*WORDS_PER_PANEL
            const Constants word = load(constants, first * WORDS_PER_PANEL + i);
            for (int lane = 0; lane < PANEL; ++lane) {
#pragma HLS unroll
                panel.v[lane] = lane + 4 < PANEL ? panel.v[lane + 4] : word.lane[lane % 4];
            }
            chip_[place + i / WORDS_PER_PANEL] = panel;
        }
    }

    // Where on chip `count` panels are, from panel `first` of this step's constants on.
    int fetch(const Constants* constants, int first, int count) {
        first += step_[STEP_ADDRESS] / PANEL;
        if (first + count <= first_resident_ + RESIDENT_PANELS) return first - first_resident_;
        copy_in(constants, first, count, RESIDENT_PANELS);
        return RESIDENT_PANELS;
    }

    int32_t constant(int place, int index) const { return chip_[place + index / PANEL].v[index % PANEL]; }

    // Links

    bool crosses_into(int index, int stage) const {
        return steps_[index][STEP_STAGE] < stage && stage <= steps_[index][STEP_LAST_STAGE];
    }

    template <typename Out>
    void send(int index, Out& out) {
        out.write(Panel{{exponents_[index], peaks_[index]}});
        for (int i = 0; i < panels_in(steps_[index][STEP_WIDTH]); ++i) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH/PANEL
            out.write(values_[steps_[index][STEP_OFFSET] / PANEL + i]);
        }
    }

    template <typename In>
    void receive(int index, In& in) {
        const Panel format = in.read();
        exponents_[index] = format.v[0];
        peaks_[index] = format.v[1];
        for (int i = 0; i < panels_in(steps_[index][STEP_WIDTH]); ++i) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH/PANEL
            values_[steps_[index][STEP_OFFSET] / PANEL + i] = in.read();
        }
    }

    // Vectors

    int32_t input(int column) const { return values_[(source_offset_ + column) / PANEL].v[column % PANEL]; }

    // Columns must come in order.
    void put(int column, int32_t value) {
        filling_.v[column % PANEL] = value;
        if (column % PANEL == PANEL - 1 || column == step_[STEP_WIDTH] - 1) {
            values_[(step_[STEP_OFFSET] + column) / PANEL] = filling_;
        }
    }

    // Ends every layer: wrapping, any ReLU, and the peak.
    void finish(int column, int64_t sum) {
        const int64_t wrapped = wrap(sum, automatic() ? MANTISSA_BITS + 2 : job_.bits);
        overflows_ += wrapped != sum;
        const int32_t value = step_[STEP_RECTIFY] && wrapped < 0 ? 0 : int32_t(wrapped);
        if (automatic()) peak_ = value > peak_ ? value : -value > peak_ ? -value : peak_;
        put(column, value);
    }

    void choose_format(float peak) {
        if (!automatic()) return;
        const float bound = peak * same_bits<float>(step_[STEP_GAIN]) + same_bits<float>(step_[STEP_REACH]);
        exponent_ = (magnitude_bits(bound) >> 23) - (126 + MANTISSA_BITS);
        if (exponent_ > MAX_EXPONENT) {
            counts_[UNUSABLE] = 1;
            exponent_ = MAX_EXPONENT;
        }
    }

    int64_t from_bias(int32_t bias) const {
        return accumulate(0, bias, step_[STEP_BIAS_EXPONENT] - exponent_, automatic());
    }

    int64_t add_product(int64_t sum, int32_t x, int32_t factor) const {
        const int shift = source_exponent_ + step_[STEP_FACTOR_EXPONENT] - exponent_;
        return accumulate(sum, int64_t(x) * factor, shift, automatic());
    }

    // The table at x, which is in the source's format. `origin` is the slot of zero in hls4ml's tables.
    int32_t entry(int table, int64_t x, int origin) const {
        if (!automatic()) {
            const int shift = source_exponent_ + step_[STEP_CELL_BITS];
            const int64_t slot = scale_down(x, shift) - scale_down(-x, shift) + origin;
            return constant(table, int(clamp<int64_t>(slot, 0, TABLE_SLOTS - 1)));
        }
        const float one_more = 1.0f + float(int32_t(x < 0 ? -x : x)) * single_power(source_exponent_);
        const int position = clamp(magnitude_bits(one_more) - (127 << 23), 0, (OCTAVES << 23) - 1);
        const int knot = (position >> (23 - KNOT_BITS)) + (x < 0 ? KNOTS : 0);
        const int blend = (position >> (23 - KNOT_BITS - BLEND_BITS)) & ((1 << BLEND_BITS) - 1);
        const int32_t low = constant(table, knot), high = constant(table, knot + 1);
        return low + ((high - low) * blend >> BLEND_BITS);
    }

    // Steps

    template <typename In, typename Out>
    void execute(const Constants* constants, int index, In& in, Out& out) {
        for (int field = 0; field < STEP_FIELDS; ++field) {
#pragma HLS pipeline II=1
            step_[field] = steps_[index][field];
        }
        const int kind = step_[STEP_KIND], source = step_[STEP_SOURCE];
        REQUIRE(step_[STEP_WIDTH] <= MAX_WIDTH);
        REQUIRE(kind == STORE || step_[STEP_OFFSET] + step_[STEP_WIDTH] <= MAX_VALUES);
        exponent_ = step_[STEP_EXPONENT];
        peak_ = overflows_ = 0;
        float peak = 0;
        if (kind == LOAD) {
            automatic() ? load_automatic(constants, in) : load_hls4ml(in);
        } else {
            source_offset_ = steps_[source][STEP_OFFSET];
            source_width_ = steps_[source][STEP_WIDTH];
            source_exponent_ = exponents_[source];
            peak = float(peaks_[source]) * single_power(source_exponent_);
            if (kind != SOFTMAX && kind != STORE) choose_format(peak);
        }
        if (kind == DENSE || kind == PAIRED_DENSE) dense(constants, kind == PAIRED_DENSE, peak);
        if (kind == PIECEWISE) piecewise(constants);
        if (kind == LOOKUP) lookup(constants);
        if (kind == SOFTMAX) softmax(constants);
        if (kind == STORE) emit(constants, out);
        exponents_[index] = exponent_;
        peaks_[index] = peak_;
        counts_[index] += overflows_;
    }

    template <typename In>
    void load_hls4ml(In& in) {
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            const uint64_t bits = raw_bits(in.read());
            const Unpacked x = job_.arithmetic == HLS4ML_DOUBLE ? unpack<52, 11>(bits) : unpack<23, 8>(bits);
            if (x.integer_bits > INPUT_BITS) counts_[UNUSABLE] = 1;
            const int shift = x.exponent - exponent_;
            const int64_t units = scale_down(x.mantissa, shift);
            // A mantissa that moves left has overflowed any format, even where all its bits have gone.
            finish(column, shift > 0 ? wrap(units, 32) + (int64_t(1) << 40) : units);
        }
    }

    template <typename In>
    void load_automatic(const Constants* constants, In& in) {
        const int place = fetch(constants, 0, 2 * panels_in(step_[STEP_WIDTH]));
        int32_t peak = 0;
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            const int scale = constant(place + column / PANEL, column);
            const float centre = same_bits<float>(constant(place + column / PANEL + 1, column));
            const float x = (same_bits<float>(in.read().v[0]) - centre) * single_power(scale);
            if (magnitude_bits(x) > peak) peak = magnitude_bits(x);
            put(column, same_bits<int32_t>(x));
        }
        choose_format(same_bits<float>(peak));
        source_offset_ = step_[STEP_OFFSET];
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            const Unpacked x = unpack<23, 8>(uint32_t(input(column)));
            finish(column, accumulate(0, x.mantissa, x.exponent - exponent_, true));
        }
    }

    // PANEL multipliers each take one input a cycle, in the inputs' order, which decides ties.
    // A paired layer sums its products exactly, and then scales each sum as if it were one input.
    void dense(const Constants* constants, bool paired, float peak) {
        const int header = 1 + paired, rows = (source_width_ + paired) >> paired;
        const int unit = clamp((magnitude_bits(peak) >> 23) - 126 - step_[STEP_INPUT_BITS], MIN_EXPONENT, 127);
        const int shift = (paired ? unit : source_exponent_) + step_[STEP_FACTOR_EXPONENT] - exponent_;
        for (int panel = 0; panel < panels_in(step_[STEP_WIDTH]); ++panel) {
#pragma HLS loop_tripcount max=MAX_WIDTH/PANEL
            const int start = panel * (header + rows), top = fetch(constants, start, header);
            const Panel biases = chip_[top], factors = chip_[top + paired];
            int64_t sums[PANEL];
#pragma HLS array_partition variable=sums type=complete dim=1
            for (int lane = 0; lane < PANEL; ++lane) {
#pragma HLS unroll
                sums[lane] = paired ? 0 : from_bias(biases.v[lane]);
            }
            for (int first = 0; first < source_width_; first += SPILL_PANELS) {
#pragma HLS loop_tripcount max=MAX_WIDTH/SPILL_PANELS
                const int count = clamp(source_width_ - first, 0, SPILL_PANELS);
                const int place = fetch(constants, start + header + (first >> paired), (count + paired) >> paired);
                for (int i = 0; i < count; ++i) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=SPILL_PANELS
                    const Panel weights = chip_[place + (i >> paired)];
                    const int32_t whole = input(first + i);
                    const int32_t x = paired ? int32_t(accumulate(0, whole, source_exponent_ - unit, true)) : whole;
                    for (int lane = 0; lane < PANEL; ++lane) {
#pragma HLS unroll
                        const int32_t weight = paired ? half_of(weights.v[lane], i % 2) : weights.v[lane];
                        sums[lane] = accumulate(sums[lane], int64_t(x) * weight, paired ? 0 : shift, automatic());
                    }
                }
            }
            for (int lane = 0; lane < lanes_in(panel); ++lane) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=PANEL
                int64_t sum = sums[lane];
                if (paired) {
                    const int64_t rounded = int32_t(float(int32_t(sum)));  // to 24 bits, as the CPU's lanes do
                    sum = accumulate(from_bias(biases.v[lane]), rounded * factors.v[lane], shift, true);
                }
                finish(panel * PANEL + lane, sum);
            }
        }
    }

    int lanes_in(int panel) const { return clamp<int>(step_[STEP_WIDTH] - panel * PANEL, 0, PANEL); }

    void piecewise(const Constants* constants) {
        const int shift = clamp(step_[STEP_BIAS_EXPONENT] - source_exponent_, -63, 31);
        const int64_t threshold = scale_down(step_[STEP_THRESHOLD], shift);
        const int64_t ceiling = from_bias(step_[STEP_CEILING]);
        for (int panel = 0; panel < panels_in(step_[STEP_WIDTH]); ++panel) {
#pragma HLS loop_tripcount max=MAX_WIDTH/PANEL
            const int place = fetch(constants, 3 * panel, 3);
            const Panel biases = chip_[place], above = chip_[place + 1], below = chip_[place + 2];
            for (int lane = 0; lane < lanes_in(panel); ++lane) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=PANEL
                const int32_t x = input(panel * PANEL + lane);
                const int32_t factor = x > threshold ? above.v[lane] : below.v[lane];
                const int64_t sum = add_product(from_bias(biases.v[lane]), x, factor);
                finish(panel * PANEL + lane, step_[STEP_CEILING] ? clamp<int64_t>(sum, 0, ceiling) : sum);
            }
        }
    }

    void lookup(const Constants* constants) {
        const int table = fetch(constants, 0, TABLE_SIZE / PANEL);
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            const int32_t x = input(column);
            const int64_t curve = from_bias(entry(table, x, TABLE_SLOTS / 2));
            finish(column, add_product(curve, x > 0 ? x : 0, step_[STEP_SLOPE]));
        }
    }

    void softmax(const Constants* constants) {
        const int table = fetch(constants, 0, (TABLE_SIZE + (automatic() ? 0 : INVERSE_SLOTS)) / PANEL);
        int64_t largest = INT32_MIN, total = 0;
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            if (input(column) > largest) largest = input(column);
        }
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            total += entry(table, largest - input(column), 0);
            if (step_[STEP_SUM_BITS]) overflows_ += scale_down(largest - input(column), 1 - job_.bits) != 0;
        }
        const int32_t factor = inverse(table, total);
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            const int64_t product = int64_t(entry(table, largest - input(column), 0)) * factor;
            finish(column, product >> step_[STEP_PRODUCT_SHIFT]);
        }
    }

    int32_t inverse(int table, int64_t total) {
        if (automatic()) return int32_t((int64_t(1) << INVERSE_BITS) / total);
        const int64_t wrapped = step_[STEP_SUM_BITS] ? wrap(total, step_[STEP_SUM_BITS]) : total;
        overflows_ += wrapped != total;
        const int64_t slot = ((wrapped + step_[STEP_SUM_HALF]) >> step_[STEP_SUM_SHIFT]) + INVERSE_SLOTS / 2;
        return constant(table, TABLE_SIZE + int(clamp<int64_t>(slot, 0, INVERSE_SLOTS - 1)));
    }

    template <typename Out>
    void emit(const Constants* constants, Out& out) {
        const int scales = fetch(constants, 0, panels_in(step_[STEP_WIDTH]));
        for (int column = 0; column < step_[STEP_WIDTH]; ++column) {
#pragma HLS pipeline II=1
#pragma HLS loop_tripcount max=MAX_WIDTH
            const int exponent = source_exponent_ + constant(scales, column);
            out.write(raw_element(job_.arithmetic == HLS4ML_DOUBLE
                                      ? same_bits<uint64_t>(input(column) * double_power(exponent))
                                      : same_bits<uint32_t>(float(input(column)) * single_power(exponent))));
        }
    }
};

}  // namespace nn
