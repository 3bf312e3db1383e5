// Streams: hls::stream under Vitis, ihc::stream under Intel's i++, and a checked queue under g++.
// The Intel form has never been compiled with i++.
//
// A stream cannot be copied, so it is always passed by reference. Intel's compiler tells three kinds apart:
//   StreamIn<T>   enters a component, which reads it. Whatever surrounds the component calls feed().
//   StreamOut<T>  leaves a component, which writes it. Whatever surrounds the component calls drain().
//   Stream<T>     links two stages.
//
// Intel also wants links at file scope, and Vitis wants them in the dataflow function. A kernel for both
// gives the same declarations to FILE_SCOPE_LINKS and to FUNCTION_SCOPE_LINKS, and each compiler sees one.
#pragma once

#include "common/simulation.h"

#if defined(__INTELFPGA_COMPILER__)

#include <HLS/hls.h>

template <typename T>
using Stream = ihc::stream<T>;
template <typename T>
using StreamIn = ihc::stream_in<T>;
template <typename T>
using StreamOut = ihc::stream_out<T>;

#elif defined(__SYNTHESIS__)

#include <hls_stream.h>

template <typename T>
using Stream = hls::stream<T>;
template <typename T>
using StreamIn = hls::stream<T>;
template <typename T>
using StreamOut = hls::stream<T>;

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

// Using a port in the wrong direction, or as a link, does not compile.
template <typename T>
class StreamIn : Stream<T> {
public:
    using Stream<T>::Stream;
    using Stream<T>::read;
    template <typename U>
    friend void feed(StreamIn<U>& port, const U& value);
};

template <typename T>
class StreamOut : Stream<T> {
public:
    using Stream<T>::Stream;
    using Stream<T>::write;
    template <typename U>
    friend U drain(StreamOut<U>& port);
};

#endif

template <typename T>
void feed(StreamIn<T>& port, const T& value) {
#pragma HLS inline
    port.write(value);
}

template <typename T>
T drain(StreamOut<T>& port) {
#pragma HLS inline
    return port.read();
}

#ifdef __INTELFPGA_COMPILER__
#define FILE_SCOPE_LINKS(...) __VA_ARGS__
#define FUNCTION_SCOPE_LINKS(...)
#define NAMED(stream) stream
#else
#define FILE_SCOPE_LINKS(...)
#define FUNCTION_SCOPE_LINKS(...) __VA_ARGS__
#define NAMED(stream) stream(#stream)
#endif
