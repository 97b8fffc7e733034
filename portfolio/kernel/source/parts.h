// A trainable part of a learner, with Adam and Polyak averaging on its flat weights.
#pragma once
#include "rows.h"

// How each hidden layer is normalised before its ReLU.
enum { NO_NORM, LAYER_NORM, BATCH_NORM };

// `copies` networks of `size` weights each, one after the other. A plain vector has no layers.
typedef struct {
    Int layers;
    const Int *widths;  // [layers + 1]
    Int size, copies, norm;
    float *weights, *target, *first_moment, *second_moment;
    float *gradient;  // zero between steps, and followed by one Row of padding
    Int *steps;
    double learning_rate, max_norm;
} Part;

INLINE Int weight_count(const Part *part) { return part->size * part->copies; }

INLINE double power(double base, Int exponent) {
    double result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

// What the gradient is multiplied by, so that its norm over all copies is at most `max_norm`.
INLINE float clipping_factor(const Part *part) {
    if (!part->max_norm) return 1;
    Row squares = 0;
    for (Int i = 0; i * PANEL < weight_count(part); i++) {
        Row grad = ((const Row *)part->gradient)[i];
        squares += grad * grad;
    }
    float factor = (float)part->max_norm / (__builtin_sqrtf(sum_of_lanes(squares)) + 1e-6f);
    return factor > 1 ? 1 : factor;
}

// The moments are stored without their `1 - beta` factors, which are folded into the step size.
FUNCTION void adam_step(const Part *part) {
    const double beta1 = 0.9, beta2 = 0.999;
    Int step = ++*part->steps, count = weight_count(part);
    double correction = __builtin_sqrt((1 - power(beta2, step)) / (1 - beta2));
    float size = part->learning_rate * correction * (1 - beta1) / (1 - power(beta1, step));
    float epsilon = 1e-8 * correction, factor = clipping_factor(part);
    float *restrict weights = part->weights, *restrict gradient = part->gradient;
    float *restrict first_moment = part->first_moment, *restrict second_moment = part->second_moment;
    _Pragma("clang loop vectorize(assume_safety) interleave_count(1)") for (Int i = 0; i < count; i++) {
        float grad = factor * gradient[i];
        first_moment[i] = (float)beta1 * first_moment[i] + grad;
        second_moment[i] = (float)beta2 * second_moment[i] + grad * grad;
        weights[i] -= size * (first_moment[i] / (__builtin_sqrtf(second_moment[i]) + epsilon));
        gradient[i] = 0;
    }
    // A pass that diverged leaves NaN in the padding too, where resetting the learner would not clear it.
    for (Int i = 0; i < PANEL; i++) gradient[count + i] = 0;
}

FUNCTION void polyak_update(const Part *part, float tau) {
    float *restrict target = part->target, *restrict weights = part->weights;
    for (Int i = 0, count = weight_count(part); i < count; i++) target[i] += tau * (weights[i] - target[i]);
}

FUNCTION int all_finite(const float *values, Int count) {
    int finite = 1;
    for (Int i = 0; i < count; i++) finite &= __builtin_fabsf(values[i]) < __builtin_inff();
    return finite;
}

INLINE int is_finite(const Part *part) {
    Int count = weight_count(part);
    return all_finite(part->weights, count) && all_finite(part->first_moment, count) &&
           all_finite(part->second_moment, count) && all_finite(part->target, part->target ? count : 0);
}
