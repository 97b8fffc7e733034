// A batch is processed in panels of 64 samples. A Row is a vector that holds one quantity for every sample of
// a panel, so arithmetic on Rows reads as it would for one sample. The compiler splits a Row into as many
// registers as the processor needs.
#pragma once

// These have 64 bits on every system, whereas `long` has 32 on Windows.
typedef long long Int;
typedef unsigned long long Bits;

enum { PANEL = 64 };
typedef float Row __attribute__((ext_vector_type(PANEL), aligned(64)));
typedef int IntRow __attribute__((ext_vector_type(PANEL), aligned(64)));

#define INLINE static inline __attribute__((always_inline))
// Larger functions are not inlined, which keeps the compilation short.
#define FUNCTION static __attribute__((noinline))

INLINE Int min_int(Int a, Int b) { return a < b ? a : b; }

INLINE Row broadcast(float value) { return value; }
// As in NumPy, a NaN in `a` gives NaN.
INLINE Row minimum(Row a, Row b) { return b < a ? b : a; }
INLINE Row maximum(Row a, Row b) { return b > a ? b : a; }
INLINE Row clip(Row a, float low, float high) { return minimum(maximum(a, broadcast(low)), broadcast(high)); }
INLINE Row square_root(Row a) { return __builtin_elementwise_sqrt(a); }

// The order of the additions is fixed, so the bits do not depend on the width of a register.
INLINE float sum_of_lanes(Row a) {
    __auto_type a32 = a.lo + a.hi;
    __auto_type a16 = a32.lo + a32.hi;
    __auto_type a8 = a16.lo + a16.hi;
    __auto_type a4 = a8.lo + a8.hi;
    __auto_type a2 = a4.lo + a4.hi;
    return a2.x + a2.y;
}

// exp(x) = 2^n exp(r), with r small enough for a short series. Below -87 it is exactly 0.
FUNCTION Row exponential(Row x) {
    const float rounder = 0x1.8p23f;  // adding it leaves the nearest integer in the lowest bits
    Row bounded = clip(x, -87, 88);
    Row shifted = bounded * 1.44269504f + rounder;
    Row n = shifted - rounder;
    Row r = bounded - n * 0.693359375f + n * 2.12194440e-4f;  // log 2, in two parts
    Row series = 1 / 720.f + r * (1 / 5040.f);
    series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * series)))));
    Row power = (Row)((((IntRow)shifted + 127) & 255) << 23);
    return x < -87 ? broadcast(0) : series * power;
}

// For positive x = 2^n m, with m near 1: log x = n log 2 + 2 atanh((m - 1) / (m + 1)).
FUNCTION Row logarithm(Row x) {
    const int root_of_half = 0x3f3504f3;
    IntRow n = ((IntRow)x - root_of_half) >> 23;
    Row m = (Row)((IntRow)x - n * (1 << 23));
    Row s = (m - 1) / (m + 1), s2 = s * s;
    Row series = 2 + s2 * (2 / 3.f + s2 * (2 / 5.f + s2 * (2 / 7.f + s2 * (2 / 9.f))));
    return __builtin_convertvector(n, Row) * 0.693147181f + s * series;
}

FUNCTION Row squash(Row x) {
    Row size = 1 - 2 / (exponential(2 * __builtin_elementwise_abs(x)) + 1);  // tanh |x|
    return x < 0 ? -size : size;
}

// Scratch memory, allocated as on a stack. A function that receives an Arena by value frees its allocations
// when it returns, so the next function reuses memory that is still in cache.
typedef struct {
    Row *next, *end;
} Arena;

INLINE Row *allocate(Arena *arena, Int rows) {
    if (rows > arena->end - arena->next) __builtin_trap();  // `scratch_rows` counts too few
    arena->next += rows;
    return arena->next - rows;
}
