// The matrix products of a layer. All three are one loop, which keeps a tile of sums in registers.
#pragma once
#include "rows.h"

// A tile is up to 6 lines of TILE_VECTORS registers: 24 of 32 registers, or 12 of 16.
#if defined(__AVX512F__)
enum { LANES = 16, TILE_VECTORS = 4 };
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX__)
enum { LANES = 8, TILE_VECTORS = 2 };
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#if defined(__aarch64__)
enum { LANES = 4, TILE_VECTORS = 4 };
#else
enum { LANES = 4, TILE_VECTORS = 2 };
#endif
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif
enum { TILE_LINES = 6, ROW_VECTORS = PANEL / LANES };

typedef float Vector __attribute__((ext_vector_type(LANES), aligned(4)));
#define UNROLLED _Pragma("clang loop unroll(full)")

// What is done with a tile's sums.
typedef enum {
    WITH_BIAS,     // stored, with the number before each line of `left` added
    THROUGH_RELU,  // stored where `out` holds an active unit, and 0 elsewhere
    ADDED,         // added to `out`
} Finish;

// out[i][j] comes from the sum over k < depth of left[i * line_step + k * depth_step] * right[k][j].
typedef struct {
    const float *left;
    Int line_step, depth_step, depth;
    const Row *right;
    float *out;
    Int out_step;
    float floor;  // the lowest value that WITH_BIAS stores, so 0 makes a ReLU
} Product;

INLINE void tile(Product p, Finish finish, Int line, int lines, Int vector, int vectors) {
    const float *left = p.left + line * p.line_step;
    Vector sums[TILE_LINES][TILE_VECTORS];
    UNROLLED for (int i = 0; i < lines; i++)
        UNROLLED for (int j = 0; j < vectors; j++)
            sums[i][j] = finish == WITH_BIAS ? left[i * p.line_step - 1] : 0;

    _Pragma("clang loop unroll(disable)") for (Int k = 0; k < p.depth; k++) {
        const Vector *right = (const Vector *)(p.right + k) + vector;
        UNROLLED for (int i = 0; i < lines; i++)
            UNROLLED for (int j = 0; j < vectors; j++)
                sums[i][j] += left[i * p.line_step + k * p.depth_step] * right[j];
    }

    const Vector floor = p.floor, zero = 0;
    UNROLLED for (int i = 0; i < lines; i++) {
        Vector *out = (Vector *)(p.out + (line + i) * p.out_step) + vector;
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (finish == WITH_BIAS) out[j] = floor > sums[i][j] ? floor : sums[i][j];
            if (finish == THROUGH_RELU) out[j] = out[j] > zero ? sums[i][j] : zero;
            if (finish == ADDED) out[j] += sums[i][j];
        }
    }
}

INLINE void strip(Product p, Finish finish, Int lines, Int vector, int vectors) {
    Int line = 0;
    for (; line + TILE_LINES <= lines; line += TILE_LINES) tile(p, finish, line, TILE_LINES, vector, vectors);
    if (line + 4 <= lines) tile(p, finish, line, 4, vector, vectors), line += 4;
    if (line + 2 <= lines) tile(p, finish, line, 2, vector, vectors), line += 2;
    if (line < lines) tile(p, finish, line, 1, vector, vectors);
}

INLINE void multiply(Product p, Finish finish, Int lines, Int vectors) {
    Int vector = 0;
    for (; vector + TILE_VECTORS <= vectors; vector += TILE_VECTORS)
        strip(p, finish, lines, vector, TILE_VECTORS);
    if (TILE_VECTORS > 2 && vector + 2 <= vectors) strip(p, finish, lines, vector, 2), vector += 2;
    if (vector < vectors) strip(p, finish, lines, vector, 1);
}

// Turns up to PANEL Rows, one per feature, into a Row per sample. The last register is filled with zeros.
FUNCTION void transpose(const Row *features, Int count, Row *samples) {
    for (Int first = 0; first < count; first += LANES) {
        for (Int vector = 0; vector < ROW_VECTORS; vector++) {
            Vector block[LANES], interleaved[LANES];
            UNROLLED for (int i = 0; i < LANES; i++)
                block[i] = first + i < count ? ((const Vector *)(features + first + i))[vector] : (Vector)0;
            UNROLLED for (int round = 1; round < LANES; round *= 2) {
                UNROLLED for (int i = 0; i < LANES / 2; i++) {
                    interleaved[2 * i] = __builtin_shufflevector(block[i], block[i + LANES / 2], LOW_HALVES);
                    interleaved[2 * i + 1] =
                        __builtin_shufflevector(block[i], block[i + LANES / 2], HIGH_HALVES);
                }
                UNROLLED for (int i = 0; i < LANES; i++) block[i] = interleaved[i];
            }
            UNROLLED for (int i = 0; i < LANES; i++)
                ((Vector *)(samples + vector * LANES + i))[first / LANES] = block[i];
        }
    }
}
