// Calls compiled kernels on coefficients that valgrind takes to be undefined, so that it reports every branch
// and address that depends on one. test_secrets.py writes calls.h and links the code that Numba emitted.
#include <stdlib.h>
#include <valgrind/memcheck.h>

#include "spec.h"

// Numba passes a one-dimensional array as seven words, after a place for the result and one for an exception.
#define ARRAY(data, size) (void*)0, (void*)0, long(size), long(sizeof *data), data, long(size), long(sizeof *data)
#define NUMBA(function, ...) function(&unused, &unused, __VA_ARGS__)

using Port = Word<int32_t>*;

constexpr int SIZE = 1 << 16;
static int32_t a[SIZE], b[SIZE], c[SIZE];
static int64_t wide[SIZE];
static void* unused;

// Proves that the secret did flow through the call: otherwise there would have been nothing to find.
static void expect_secret_result() {
    unsigned undefined_bits = 0;
    if (VALGRIND_GET_VBITS(c, &undefined_bits, sizeof undefined_bits) != 1 || !undefined_bits) abort();
    VALGRIND_MAKE_MEM_DEFINED(c, sizeof c);
}

#include "calls.h"

int main() {
    VALGRIND_MAKE_MEM_UNDEFINED(a, sizeof a);
    VALGRIND_MAKE_MEM_UNDEFINED(b, sizeof b);
    VALGRIND_MAKE_MEM_UNDEFINED(wide, sizeof wide);
    calls();
}
