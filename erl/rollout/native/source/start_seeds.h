// The generator that `np.random.default_rng(seed)` gives: PCG64 (O'Neill 2014), seeded through SeedSequence.
// With it, an episode draws the same numbers here as in the Gymnasium form of its environment.
#pragma once
#include "rows.h"

typedef unsigned __int128 Wide;
typedef struct {
    Wide state, increment;
} Pcg64;

INLINE void advance(Pcg64 *generator) {
    const Wide multiplier = (Wide)0x2360ed051fc65da4 << 64 | 0x4385df649fccf645;
    generator->state = generator->state * multiplier + generator->increment;
}

static double next_double(void *state) {
    Pcg64 *generator = state;
    advance(generator);
    Bits folded = (Bits)(generator->state >> 64) ^ (Bits)generator->state;
    return (__builtin_rotateright64(folded, generator->state >> 122) >> 11) * 0x1p-53;
}

// The key changes with every use.
INLINE unsigned hashed(unsigned value, unsigned *key, unsigned multiplier) {
    value ^= *key;
    value *= *key *= multiplier;
    return value ^ value >> 16;
}

FUNCTION void seed_generator(Pcg64 *generator, Bits seed) {
    unsigned pool[4], key = 0x43b0d7e5;
    for (int i = 0; i < 4; i++) pool[i] = hashed(i < 2 ? seed >> 32 * i : 0, &key, 0x931e8875);
    for (int from = 0; from < 4; from++) {
        for (int to = 0; to < 4; to++) {
            if (to == from) continue;
            unsigned mixed = 0xca01f9dd * pool[to] - 0x4973f715 * hashed(pool[from], &key, 0x931e8875);
            pool[to] = mixed ^ mixed >> 16;
        }
    }
    Bits words[4];
    key = 0x8b51f9dd;
    for (int i = 0; i < 4; i++) {
        words[i] = hashed(pool[2 * i % 4], &key, 0x58f38ded);
        words[i] |= (Bits)hashed(pool[2 * i % 4 + 1], &key, 0x58f38ded) << 32;
    }
    generator->increment = ((Wide)words[2] << 64 | words[3]) << 1 | 1;
    generator->state = generator->increment + ((Wide)words[0] << 64 | words[1]);
    advance(generator);
}
