// Random numbers that are a pure function of where they are used, so there is no state to store.
#pragma once
#include "rows.h"

typedef enum { FOR_ROWS, FOR_TARGET, FOR_ACTOR, PURPOSES } Purpose;

// Output number `index` of the SplitMix64 generator (Steele et al. 2014) that starts at `key`.
INLINE Bits random_bits(Bits key, Bits index) {
    Bits z = key + (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// The key of a generator that has one output for each sample of a batch.
INLINE Bits stream(Bits seed, Int update, Purpose purpose, Int dimension) {
    return random_bits(random_bits(seed, update), dimension * PURPOSES + purpose);
}

INLINE Int random_below(Bits key, Int sample, Int count) {
    return (unsigned __int128)random_bits(key, sample) * (Bits)count >> 64;
}

// Standard normal draws for the samples from `first` on, by the Box-Muller transform.
FUNCTION Row normal(Bits key, Int first) {
    union { Row row; float each[PANEL]; } u, v;
    for (Int lane = 0; lane < PANEL; lane++) {
        Bits bits = random_bits(key, first + lane);
        u.each[lane] = (int)(bits >> 41);
        v.each[lane] = (int)(bits & 0x7fffff);
    }
    Row radius = square_root(-2 * logarithm((u.row + 0.5f) * 0x1p-23f));
    Row x = ((v.row + 0.5f) * 0x1p-23f - 0.5f) * 3.14159265f, x2 = x * x;
    Row sine = 1;
    for (int power = 11; power > 1; power -= 2) sine = 1 - sine * x2 * (1.f / (power * (power - 1)));
    return radius * x * sine;
}
