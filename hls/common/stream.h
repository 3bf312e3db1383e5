// The link between two stages of a dataflow region: hls::stream under Vitis, a checked queue under g++.
#pragma once

#include "common/simulation.h"

#ifdef __SYNTHESIS__

#include <hls_stream.h>

template <typename T>
using Stream = hls::stream<T>;

#else

#include <deque>

// Stages run one after another here, so the queue is unbounded: it cannot show a FIFO that is too shallow.
template <typename T>
class Stream {
public:
    explicit Stream(const char* name = "a stream") : name_(name) {}
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    ~Stream() {
        if (!queue_.empty()) simulation::note_fault(std::string("data was left in ") + name_);
    }

    void write(const T& value) { queue_.push_back(value); }

    T read() {
        if (queue_.empty()) simulation::fail(std::string("it read ") + name_ + " while that was empty");
        const T value = queue_.front();
        queue_.pop_front();
        return value;
    }

private:
    const char* name_;
    std::deque<T> queue_;
};

#endif
