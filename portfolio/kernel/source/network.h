// Passes of one panel through a ReLU network of any depth and widths.
#pragma once
#include "batch_norm.h"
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

// With any statistics that follow it.
INLINE Int matrix_size(const Part *part, Int layer) {
    Int statistics = part->norm == BATCH_NORM && layer + 1 < part->layers ? 2 : 0;
    return (1 + part->widths[layer] + statistics) * part->widths[layer + 1];
}

INLINE Dense dense_at(const Part *part, Int layer, Int start) {
    return (Dense){part->weights + start, part->widths[layer], part->widths[layer + 1]};
}

// Whether this layer and the next form a residual block, by the rule in `portfolio/residual.py`.
INLINE int starts_block(const Part *part, Int layer) {
    return part->norm == BATCH_NORM && layer % 2 == 1 && layer + 2 < part->layers &&
           part->widths[layer] == part->widths[layer + 2];
}

FUNCTION Int unit_count(const Part *part) {
    Int count = 0;
    for (Int layer = 1; layer <= part->layers; layer++) count += part->widths[layer];
    return part->norm ? 2 * count + part->layers : count;
}

FUNCTION Pass forward(Arena *arena, const Part *part, WeightSet weight_set, Int copy, const Row *inputs) {
    Pass pass = {part, copy, inputs, 0};
    const float *matrix = (weight_set == TARGET ? part->target : part->weights) + copy * part->size;
    const Row *skipped = 0;
    for (Int layer = 0; layer < part->layers; layer++) {
        Dense dense = {matrix, part->widths[layer], part->widths[layer + 1]};
        int hidden = layer + 1 < part->layers;
        pass.outputs = allocate(arena, dense.outputs);
        dense_forward(dense, inputs, pass.outputs, hidden && !part->norm);
        if (hidden && part->norm) {
            Row *units = allocate(arena, 1 + dense.outputs) + 1;
            if (part->norm == LAYER_NORM) normalise(pass.outputs, dense.outputs);
            else batch_normalise(dense, pass.outputs, skipped, units, !starts_block(part, layer + 1));
            pass.outputs = units;
        }
        skipped = starts_block(part, layer) ? inputs : 0;
        inputs = pass.outputs;
        matrix += matrix_size(part, layer);
    }
    return pass;
}

// From the gradient with respect to a layer's sums, overwrites the units before them with their own gradient.
INLINE Row *earlier_grad(const Part *part, Int layer, Dense dense, Row *grad) {
    Row *units = grad - dense.inputs;
    // The block's outputs come after this layer's sums and units, and after the next one's sums.
    Int to_block_outputs = 2 * dense.outputs + dense.inputs + 2;
    if (starts_block(part, layer)) block_backward(dense, grad, grad + to_block_outputs, units);
    else dense_backward(dense, grad, units, dense.inputs);
    return units;
}

// Adds the panel's contribution to the part's gradient.
FUNCTION void backward(Arena arena, Pass pass, Row mean_weights) {
    const Part *part = pass.part;
    Int start = (pass.copy + 1) * part->size;
    Row *grad = pass.outputs;
    for (Int layer = part->layers - 1; layer >= 0; layer--) {
        start -= matrix_size(part, layer);
        Dense dense = dense_at(part, layer, start);
        if (layer + 1 < part->layers && part->norm) {
            Row *scores = grad - dense.outputs - 1;
            if (part->norm == LAYER_NORM) normalise_backward(grad, scores, dense.outputs);
            else batch_norm_backward(dense, grad, scores, mean_weights, part->gradient + start);
            grad = scores;
        }
        const Row *inputs = layer ? grad - dense.inputs : pass.inputs;
        dense_gradient(arena, dense, inputs, grad, part->gradient + start);
        if (layer) grad = earlier_grad(part, layer, dense, grad);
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
        Dense dense = dense_at(part, layer, start);
        if (layer + 1 < part->layers && part->norm) {
            Row *scores = grad - dense.outputs - 1;
            if (part->norm == LAYER_NORM) normalise_backward(grad, scores, dense.outputs);
            else frozen_norm_backward(dense, grad, scores);
            grad = scores;
        }
        if (layer) grad = earlier_grad(part, layer, dense, grad);
        else dense_backward(dense, grad, result, count);
    }
    return result;
}

// For a part with BATCH_NORM, after the backward passes of a whole batch and before Adam's step.
FUNCTION void update_all_statistics(const Part *part) {
    for (Int copy = 0; copy < part->copies; copy++) {
        for (Int layer = 0, start = copy * part->size; layer + 1 < part->layers; layer++) {
            Int at = start + statistics_start(dense_at(part, layer, start));
            update_statistics(part->weights + at, part->gradient + at, part->widths[layer + 1]);
            start += matrix_size(part, layer);
        }
    }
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
