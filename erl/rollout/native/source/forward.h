// The layers of one policy, on one observation. A matrix is a genome's: [inputs + 1, outputs], with the bias
// last. Here a Row holds 64 units of one layer. Whole Rows are read and written, so every array is followed
// by a Row that may be read. The order of all sums is fixed, so the bits do not depend on the register width.
#pragma once
#include "products.h"

// A block of outputs is summed in these registers, twice over, which keeps both multipliers of a core busy.
enum { BLOCK_VECTORS = 4, BLOCK = BLOCK_VECTORS * LANES };
// A last layer with no more outputs than this is faster as one dot product for each.
enum { MOST_DOT_PRODUCTS = 8 };

typedef _Bool RowMask __attribute__((ext_vector_type(PANEL)));
typedef float UnalignedRow __attribute__((ext_vector_type(PANEL), aligned(4)));
typedef struct {
    Vector part[BLOCK_VECTORS];
} Block;

INLINE Int rows_for(Int count) { return (count + PANEL - 1) / PANEL; }

// A bit for each of the first `count` units of a Row.
INLINE Bits first_lanes(Int count) { return count < PANEL ? (1ULL << count) - 1 : ~0ULL; }

INLINE void add_scaled(Block *sums, float factor, const float *weights) {
    UNROLLED for (int j = 0; j < BLOCK_VECTORS; j++) sums->part[j] += factor * ((const Vector *)weights)[j];
}

// The first layer has few inputs, which are rarely zero. The inputs of the others come from a ReLU, so about
// half are zero, and skipping those halves the work.
INLINE void layer(const float *matrix, Int inputs, Int outputs, const Row *in, Row *out, int is_first,
                  int relu) {
    const float *values = (const float *)in;
    for (Int first = 0; first < outputs; first += BLOCK) {
        const float *columns = matrix + first;
        Block even, odd;
        UNROLLED for (int j = 0; j < BLOCK_VECTORS; j++)
            even.part[j] = ((const Vector *)(columns + inputs * outputs))[j], odd.part[j] = 0;

        if (is_first) {
            for (Int i = 0; i < inputs; i++) add_scaled(&even, values[i], columns + i * outputs);
        }
        for (Int start = 0; !is_first && start < inputs; start += PANEL) {
            RowMask is_active = __builtin_convertvector(in[start / PANEL] != 0, RowMask);
            Bits active = __builtin_bit_cast(Bits, is_active) & first_lanes(inputs - start);
            const float *value = values + start, *lines = columns + start * outputs;
            while (active) {
                Int i = __builtin_ctzll(active);
                add_scaled(&even, value[i], lines + i * outputs);
                if (!(active &= active - 1)) break;
                i = __builtin_ctzll(active);
                add_scaled(&odd, value[i], lines + i * outputs);
                active &= active - 1;
            }
        }

        const Vector zero = 0;
        UNROLLED for (int j = 0; j < BLOCK_VECTORS; j++) {
            Vector sum = is_first ? even.part[j] : even.part[j] + odd.part[j];
            ((Vector *)((float *)out + first))[j] = relu ? (zero > sum ? zero : sum) : sum;
        }
    }
}

// A layer without a ReLU. `transposed` has each output's weights in whole Rows, or is null if it has none.
typedef struct {
    const float *matrix;
    Int inputs, outputs;
    int is_first;
    Row *transposed;
} LastLayer;

FUNCTION void prepare_last_layer(LastLayer *last, Arena *arena) {
    last->transposed = 0;
    if (last->is_first || last->outputs > MOST_DOT_PRODUCTS) return;
    Int rows = rows_for(last->inputs);
    last->transposed = allocate(arena, last->outputs * rows);
    for (Int output = 0; output < last->outputs; output++) {
        float *weights = (float *)(last->transposed + output * rows);
        _Pragma("clang loop vectorize(disable)") for (Int i = 0; i < last->inputs; i++)
            weights[i] = last->matrix[i * last->outputs + output];
    }
}

INLINE void last_layer(const LastLayer *last, const Row *in, Row *out) {
    Int inputs = last->inputs, outputs = last->outputs, rows = rows_for(inputs);
    if (last->is_first) return layer(last->matrix, inputs, outputs, in, out, 1, 0);
    if (!last->transposed) return layer(last->matrix, inputs, outputs, in, out, 0, 0);
    // The lanes after the last input hold arbitrary numbers.
    RowMask is_input = __builtin_bit_cast(RowMask, first_lanes(inputs - (rows - 1) * PANEL));
    for (Int output = 0; output < outputs; output++) {
        const Row *weights = last->transposed + output * rows;
        Row sums = is_input ? in[rows - 1] * weights[rows - 1] : broadcast(0);
        for (Int row = 0; row < rows - 1; row++) sums += in[row] * weights[row];
        ((float *)out)[output] = last->matrix[inputs * outputs + output] + sum_of_lanes(sums);
    }
}

// tanh x = x / (1 + x^2 / (3 + x^2 / (5 + ...))). This is that fraction, cut after the term 25 and multiplied
// out, which is within 1e-7 of tanh where |x| < 9. Beyond that, tanh rounds to 1.
INLINE float hyperbolic_tangent(float input) {
    double x = __builtin_fmin(__builtin_fmax(input, -9), 9), s = x * x, s2 = s * s, s4 = s2 * s2;
    double above = (7905853580625 + 1159525191825 * s) + s2 * (41247931725 + 523783260 * s) +
                   s4 * ((2552550 + 4095 * s) + s2);
    double below = (7905853580625 + 3794809718700 * s) + s2 * (252070693875 + 5237832600 * s) +
                   s4 * ((41351310 + 120120 * s) + 91 * s2);
    return __builtin_fminf(__builtin_fmaxf(x * above / below, -1), 1);
}
