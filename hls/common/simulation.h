// The checks that run under g++. Synthesis sees none of them.
#pragma once

#if defined(__SYNTHESIS__) || defined(__INTELFPGA_COMPILER__)

#define SIMULATE(statement)
#define REQUIRE(condition)

#else

#include <stdint.h>

#include <stdexcept>
#include <string>

#define SIMULATE(statement) statement
#define REQUIRE(condition) ((condition) ? void() : simulation::fail("it requires " #condition))

namespace simulation {

enum Access { READ, WRITE };

struct Launch {
    const uint64_t* starts = nullptr;  // of each argument's buffer
    const uint64_t* sizes = nullptr;   // in bytes; 0 for a scalar
    int count = 0;                     // 0 outside run(), where a test bench passes its own memory
    uint64_t bytes[2] = {0, 0};        // by Access
    std::string fault;                 // the first one
};

inline Launch& launch() {
    static Launch current;
    return current;
}

// For destructors, which cannot throw.
inline void note_fault(const std::string& cause) {
    if (launch().fault.empty()) launch().fault = cause;
}

[[noreturn]] inline void fail(const std::string& cause) {
    note_fault(cause);
    throw std::logic_error(cause);
}

inline void access(const void* word, Access kind) {
    Launch& current = launch();
    current.bytes[kind] += 16;
    for (int i = 0; i < current.count; i++) {
        if (reinterpret_cast<uintptr_t>(word) - current.starts[i] < current.sizes[i]) return;
    }
    if (current.count) fail(kind == READ ? "it read outside its buffers" : "it wrote outside its buffers");
}

// Returns the fault, or null.
template <typename Body>
const char* run(const uint64_t* starts, const uint64_t* sizes, int count, uint64_t* traffic, Body body) {
    Launch& current = launch() = Launch{starts, sizes, count, {0, 0}, ""};
    try {
        body();
    } catch (const std::exception& error) {
        note_fault(error.what());
    }
    traffic[READ] = current.bytes[READ];
    traffic[WRITE] = current.bytes[WRITE];
    return current.fault.empty() ? nullptr : current.fault.c_str();
}

}  // namespace simulation

#endif
