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

// `grad` is the gradient of the loss with respect to the outputs. `units` are the ReLU outputs that form this
// layer's last `count` inputs, and are replaced by the gradient with respect to the inputs of those ReLUs.
FUNCTION void dense_backward(Dense layer, const Row *grad, Row *units, Int count) {
    const float *columns = layer.matrix + 1 + layer.inputs - count;
    Product p = {columns, 1, 1 + layer.inputs, layer.outputs, grad, (float *)units, PANEL, 0};
    multiply(p, THROUGH_RELU, count, ROW_VECTORS);
}

// The same for the first layer of a residual block, whose inputs have no ReLU. They are also added to the
// block's outputs, whose gradient is `skip_grad`.
FUNCTION void block_backward(Dense layer, const Row *grad, const Row *skip_grad, Row *units) {
    for (Int i = 0; i < layer.inputs; i++) units[i] = skip_grad[i];
    Product p = {layer.matrix + 1, 1, 1 + layer.inputs, layer.outputs, grad, (float *)units, PANEL, 0};
    multiply(p, ADDED, layer.inputs, ROW_VECTORS);
}

// Adds one panel's gradient of the weights. It works in whole registers, so it adds zeros to as many as
// LANES - 1 floats after the matrix.
FUNCTION void dense_gradient(Arena arena, Dense layer, const Row *inputs, const Row *grad, float *gradient) {
    Int step = 1 + layer.inputs;
    for (Int output = 0; output < layer.outputs; output++)
        gradient[output * step] += sum_of_lanes(grad[output]);
    Row *samples = allocate(&arena, PANEL);
    for (Int first = 0; first < layer.inputs; first += PANEL) {
        Int count = min_int(PANEL, layer.inputs - first);
        transpose(inputs + first, count, samples);
        Product p = {(const float *)grad, PANEL, 1, PANEL, samples, gradient + 1 + first, step, 0};
        multiply(p, ADDED, layer.outputs, (count + LANES - 1) / LANES);
    }
}

// Layer normalisation without weights of its own, then a ReLU. The `count` Rows of `sums` are standardised in
// place. The next Row receives the inverse standard deviation, and the `count` Rows after that the units.
FUNCTION void normalise(Row *sums, Int count) {
    Row mean = 0, variance = 0;
    for (Int i = 0; i < count; i++) mean += sums[i];
    mean /= (float)count;
    for (Int i = 0; i < count; i++) variance += (sums[i] - mean) * (sums[i] - mean);
    Row factor = sums[count] = 1 / square_root(variance / (float)count + 1e-5f);
    for (Int i = 0; i < count; i++) {
        sums[i] = (sums[i] - mean) * factor;
        sums[count + 1 + i] = maximum(sums[i], 0);
    }
}

// From the gradient with respect to the standardised `scores`, replaces them by that with respect to the sums.
FUNCTION void normalise_backward(const Row *grad, Row *scores, Int count) {
    Row mean = 0, projection = 0;
    for (Int i = 0; i < count; i++) mean += grad[i], projection += grad[i] * scores[i];
    mean /= (float)count, projection /= (float)count;
    Row factor = scores[count];
    for (Int i = 0; i < count; i++) scores[i] = factor * (grad[i] - mean - scores[i] * projection);
}
