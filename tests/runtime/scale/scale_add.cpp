// result = factor * x + y
#include "common/stream.h"
#include "spec.h"

namespace {

using Values = Word<int32_t>;

void read_words(const Values* port, int count, Stream<Values>& words) {
    for (int i = 0; i < words_for<int32_t>(count); i++) {
#pragma HLS pipeline II=1
        words.write(load(port, i));
    }
}

void combine(Stream<Values>& xs, Stream<Values>& ys, int count, int factor, Values* result) {
    REQUIRE(count <= spec::MAX_COUNT);
    for (int i = 0; i < words_for<int32_t>(count); i++) {
#pragma HLS pipeline II=1
        const Values x = xs.read();
        Values sum = ys.read();
        for (int j = 0; j < Values::LANES; j++) {
#pragma HLS unroll
            sum.lane[j] = uint32_t(factor) * x.lane[j] + sum.lane[j];
        }
        store(result, i, sum);
    }
}

}  // namespace

extern "C" void scale_add(const Values* x, const Values* y, Values* result, int count, int factor) {
#pragma HLS interface mode=m_axi port=x bundle=gmem0 offset=slave max_read_burst_length=64 max_write_burst_length=64
#pragma HLS interface mode=m_axi port=y bundle=gmem1 offset=slave max_read_burst_length=64
#pragma HLS interface mode=m_axi port=result bundle=gmem0 offset=slave max_read_burst_length=64 max_write_burst_length=64
#pragma HLS dataflow
    Stream<Values> xs("xs"), ys("ys");
    read_words(x, count, xs);
    read_words(y, count, ys);
    combine(xs, ys, count, factor, result);
}
