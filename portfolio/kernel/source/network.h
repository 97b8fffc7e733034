// Passes of one panel through a ReLU network of any depth and widths.
#pragma once
#include "layers.h"
#include "parts.h"

typedef enum { ONLINE, TARGET } WeightSet;

// A forward pass. Its layers' units lie one after the other, and end with `outputs`.
// For the backward pass, overwrite `outputs` with the gradient of the loss with respect to them. The backward
// pass overwrites the units, so it can be taken only once.
typedef struct {
    const Part *part;
    Int copy;
    const Row *inputs;
    Row *outputs;
} Pass;

INLINE Int matrix_size(const Part *part, Int layer) {
    return (1 + part->widths[layer]) * part->widths[layer + 1];
}

FUNCTION Int unit_count(const Part *part) {
    Int count = 0;
    for (Int layer = 1; layer <= part->layers; layer++) count += part->widths[layer];
    return part->normalised ? 2 * count + part->layers : count;
}

FUNCTION Pass forward(Arena *arena, const Part *part, WeightSet weight_set, Int copy, const Row *inputs) {
    Pass pass = {part, copy, inputs, 0};
    const float *matrix = (weight_set == TARGET ? part->target : part->weights) + copy * part->size;
    for (Int layer = 0; layer < part->layers; layer++) {
        Dense dense = {matrix, part->widths[layer], part->widths[layer + 1]};
        int hidden = layer + 1 < part->layers;
        pass.outputs = allocate(arena, dense.outputs);
        dense_forward(dense, inputs, pass.outputs, hidden && !part->normalised);
        if (hidden && part->normalised) {
            Row *units = allocate(arena, 1 + dense.outputs) + 1;
            normalise(pass.outputs, dense.outputs);
            pass.outputs = units;
        }
        inputs = pass.outputs;
        matrix += matrix_size(part, layer);
    }
    return pass;
}

// Adds the panel's contribution to the part's gradient.
FUNCTION void backward(Arena arena, Pass pass) {
    const Part *part = pass.part;
    Int start = (pass.copy + 1) * part->size;
    Row *grad = pass.outputs;
    for (Int layer = part->layers - 1; layer >= 0; layer--) {
        start -= matrix_size(part, layer);
        Dense dense = {part->weights + start, part->widths[layer], part->widths[layer + 1]};
        const Row *inputs = layer ? grad - dense.inputs : pass.inputs;
        dense_gradient(arena, dense, inputs, grad, part->gradient + start);
        if (layer) {
            dense_backward(dense, grad, grad - dense.inputs, dense.inputs);
            grad -= dense.inputs;
            if (part->normalised) grad = normalise_backward(grad, dense.inputs);
        }
    }
}

// The gradient with respect to the last `count` inputs. The gradient of the weights is not changed.
FUNCTION Row *input_grad(Arena *arena, Pass pass, Int count) {
    const Part *part = pass.part;
    Int start = (pass.copy + 1) * part->size;
    Row *grad = pass.outputs, *result = allocate(arena, count);
    for (Int i = 0; i < count; i++) result[i] = 1;  // inputs have no ReLU, so all count as active
    for (Int layer = part->layers - 1; layer >= 0; layer--) {
        start -= matrix_size(part, layer);
        Dense dense = {part->weights + start, part->widths[layer], part->widths[layer + 1]};
        Row *before = layer ? grad - dense.inputs : result;
        dense_backward(dense, grad, before, layer ? dense.inputs : count);
        grad = layer && part->normalised ? normalise_backward(before, dense.inputs) : before;
    }
    return result;
}

// The minimum of each output over the copies.
FUNCTION Row *min_outputs(Arena *arena, const Part *part, WeightSet weight_set, const Row *inputs) {
    Int count = part->widths[part->layers];
    Row *lowest = allocate(arena, count);
    for (Int copy = 0; copy < part->copies; copy++) {
        Arena scratch = *arena;
        const Row *outputs = forward(&scratch, part, weight_set, copy, inputs).outputs;
        for (Int i = 0; i < count; i++) lowest[i] = copy ? minimum(lowest[i], outputs[i]) : outputs[i];
    }
    return lowest;
}
