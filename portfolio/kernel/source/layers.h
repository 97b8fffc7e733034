// A dense layer, forward and backward. Its matrix is [outputs, 1 + inputs], with the bias in column 0.
#pragma once
#include "products.h"

typedef struct {
    const float *matrix;
    Int inputs, outputs;
} Dense;

FUNCTION void dense_forward(Dense layer, const Row *inputs, Row *outputs, int relu) {
    float floor = relu ? 0 : -__builtin_inff();
    Product p = {layer.matrix + 1, 1 + layer.inputs, 1, layer.inputs, inputs, (float *)outputs, PANEL, floor};
    multiply(p, WITH_BIAS, layer.outputs, ROW_VECTORS);
}

// Replaces `units`, the ReLU outputs that are this layer's last `count` inputs, by the slope before the ReLU.
FUNCTION void dense_backward(Dense layer, const Row *slope, Row *units, Int count) {
    const float *columns = layer.matrix + 1 + layer.inputs - count;
    Product p = {columns, 1, 1 + layer.inputs, layer.outputs, slope, (float *)units, PANEL, 0};
    multiply(p, THROUGH_RELU, count, ROW_VECTORS);
}

// Adds a panel's gradient. Whole registers are added, so zeros are added to up to LANES - 1 floats beyond it.
FUNCTION void dense_gradient(Arena arena, Dense layer, const Row *inputs, const Row *slope, float *gradient) {
    Int step = 1 + layer.inputs;
    for (Int output = 0; output < layer.outputs; output++) gradient[output * step] += total(slope[output]);
    Row *samples = take(&arena, PANEL);
    for (Int first = 0; first < layer.inputs; first += PANEL) {
        Int count = fewer(PANEL, layer.inputs - first);
        transpose(inputs + first, count, samples);
        Product p = {(const float *)slope, PANEL, 1, PANEL, samples, gradient + 1 + first, step, 0};
        multiply(p, ADDED, layer.outputs, (count + LANES - 1) / LANES);
    }
}

// Layer normalisation without weights of its own, then a ReLU. The `count` Rows of `sums` become standard
// scores, the next Row their factor, and the `count` Rows after that the units.
FUNCTION void normalise(Row *sums, Int count) {
    Row mean = 0, variance = 0;
    for (Int i = 0; i < count; i++) mean += sums[i];
    mean /= (float)count;
    for (Int i = 0; i < count; i++) variance += (sums[i] - mean) * (sums[i] - mean);
    Row factor = sums[count] = 1 / root(variance / (float)count + 1e-5f);
    for (Int i = 0; i < count; i++) {
        sums[i] = (sums[i] - mean) * factor;
        sums[count + 1 + i] = maximum(sums[i], 0);
    }
}

// From the slope at the scores, which lies over the units, to the slope at the sums, which replaces them.
FUNCTION Row *normalise_backward(Row *slope, Int count) {
    Row *scores = slope - count - 1, mean = 0, along = 0;
    for (Int i = 0; i < count; i++) mean += slope[i], along += slope[i] * scores[i];
    mean /= (float)count, along /= (float)count;
    Row factor = scores[count];
    for (Int i = 0; i < count; i++) scores[i] = factor * (slope[i] - mean - scores[i] * along);
    return scores;
}
