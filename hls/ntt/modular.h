// Arithmetic modulo Q, for Vitis HLS and OpenCL alike. Nothing here branches on a coefficient.
// A "residue" is a value in [0, Q). The constants are those of spec.py.
#ifndef CPSOS_NTT_MODULAR_H
#define CPSOS_NTT_MODULAR_H

// A Value is one coefficient in hardware, and eight in OpenCL. These give the halves of a 64-bit product.
#ifdef __OPENCL_VERSION__
typedef int8 Value;
static inline Value low_product(Value x, Value y) { return as_int8(as_uint8(x) * as_uint8(y)); }
static inline Value high_product(Value x, Value y) {
    return convert_int8(convert_long8(x) * convert_long8(y) >> 32);
}
#else
#include "spec.h"
using namespace spec;
typedef int32_t Value;
static inline Value low_product(Value x, Value y) { return (Value)((int64_t)x * y); }
static inline Value high_product(Value x, Value y) { return (Value)((int64_t)x * y >> 32); }
#endif

// Changes no residue. It tells synthesis that 23 wires are enough.
static inline Value narrow(Value residue) { return residue & 0x7FFFFF; }

// (-Q, Q) -> residue.
static inline Value lift(Value x) { return narrow(x + ((x >> 31) & Q)); }

static inline Value add_mod(Value x, Value y) { return lift(x + y - Q); }

static inline Value subtract_mod(Value x, Value y) { return lift(x - y); }

// Any int32 and a residue -> the residue x * factor / 2^32 (Montgomery).
// Both products lie within 2^31 Q and have equal low halves, so the high halves differ by less than Q.
static inline Value multiply_mod(Value x, Value factor) {
    const Value multiple = low_product(low_product(x, factor), Q_INVERSE);
    return lift(high_product(x, factor) - high_product(multiple, Q));
}

// Residues. zeta carries a factor 2^32, which multiply_mod removes.
static inline void forward_butterfly(Value *low, Value *high, Value zeta) {
    const Value twisted = multiply_mod(*high, zeta);
    *high = subtract_mod(*low, twisted);
    *low = add_mod(*low, twisted);
}

// Undoes forward_butterfly, given 1 / zeta, but for a factor 2.
static inline void inverse_butterfly(Value *low, Value *high, Value inverse_zeta) {
    const Value difference = subtract_mod(*low, *high);
    *low = add_mod(*low, *high);
    *high = multiply_mod(difference, inverse_zeta);
}

// Every step is linear, so all scaling rides on the multiplication that reduces an input as it is read:
// a takes the 1 / N that the inverse transform needs, and b the 2^32 that its product with a loses.
static inline Value reduce_a(Value x, int operation) {
    return multiply_mod(x, (operation & STEP_INVERSE) ? R_OVER_N : R_MOD_Q);
}

static inline Value reduce_b(Value x) { return multiply_mod(x, R_SQUARED); }

#endif
