// Batch renormalisation. The torch module in `batch_norm.py` is the reference.
// The layer's matrix is followed by each unit's running mean, and then by each unit's running variance.
#pragma once
#include "layers.h"

static const float NORM_EPSILON = 1e-5f, NORM_MOMENTUM = 0.05f;

INLINE Int statistics_start(Dense layer) { return layer.outputs * (1 + layer.inputs); }

INLINE float inverse_std(Dense layer, Int unit) {
    return 1 / __builtin_sqrtf(layer.matrix[statistics_start(layer) + layer.outputs + unit] + NORM_EPSILON);
}

// Standardises the sums in place, and writes the units. The bias moves from before that to after it.
// Any `skipped` units are added before the ReLU.
FUNCTION void batch_normalise(Dense layer, Row *sums, const Row *skipped, Row *units, int relu) {
    float floor = relu ? 0 : -__builtin_inff();
    const float *means = layer.matrix + statistics_start(layer);
    for (Int i = 0; i < layer.outputs; i++) {
        float bias = layer.matrix[i * (1 + layer.inputs)];
        sums[i] = (sums[i] - (bias + means[i])) * inverse_std(layer, i);
        units[i] = maximum(skipped ? sums[i] + bias + skipped[i] : sums[i] + bias, floor);
    }
}

// Replaces the standardised `scores` by the gradient with respect to the sums, with the statistics held fixed.
FUNCTION void frozen_norm_backward(Dense layer, const Row *grad, Row *scores) {
    for (Int i = 0; i < layer.outputs; i++) scores[i] = grad[i] * inverse_std(layer, i);
}

// The same, with the gradient flowing through the panel's own mean and variance. It adds the biases'
// gradient to the layer's `gradient`, and the panel's part of the batch's moments to the statistics' places.
FUNCTION void batch_norm_backward(Dense layer, const Row *grad, Row *scores, Row mean_weights,
                                  float *gradient) {
    float share = sum_of_lanes(mean_weights), *moments = gradient + statistics_start(layer);
    Row weights = mean_weights / share, is_sample = mean_weights > 0 ? broadcast(1) : broadcast(0);
    float count = sum_of_lanes(is_sample);
    for (Int i = 0; i < layer.outputs; i++) {
        float factor = inverse_std(layer, i), grad_sum = sum_of_lanes(grad[i]);
        float mean = sum_of_lanes(weights * scores[i]);
        Row centred = scores[i] - mean;
        float variance = sum_of_lanes(weights * centred * centred);
        float slope = sum_of_lanes(grad[i] * centred) / (variance + NORM_EPSILON);
        scores[i] = factor * (grad[i] - is_sample * (grad_sum + centred * slope) * (1 / count));
        gradient[i * (1 + layer.inputs)] += grad_sum;
        moments[i] += share * mean / factor;
        moments[layer.outputs + i] += share * (variance + mean * mean) / (factor * factor);
    }
}

// `moments` are the batch's first two about the running means. They are cleared, so Adam leaves these alone.
FUNCTION void update_statistics(float *means, float *moments, Int count) {
    float *variances = means + count;
    for (Int i = 0; i < count; i++) {
        means[i] += NORM_MOMENTUM * moments[i];
        variances[i] += NORM_MOMENTUM * (moments[count + i] - variances[i]);
        moments[i] = moments[count + i] = 0;
    }
}
