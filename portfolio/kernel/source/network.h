// Passes of one panel through a ReLU network of any depth and widths.
#pragma once
#include "layers.h"
#include "parts.h"

typedef enum { ONLINE, TARGET } Side;

// A forward pass. Its layers' units lie one after the other, and end with `outputs`.
// To go back, write the slope over `outputs`. Going back uses the pass up.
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

FUNCTION Pass forward(Arena *arena, const Part *part, Side side, Int copy, const Row *inputs) {
    Pass pass = {part, copy, inputs, 0};
    const float *matrix = (side == TARGET ? part->target : part->weights) + copy * part->size;
    for (Int layer = 0; layer < part->layers; layer++) {
        Dense dense = {matrix, part->widths[layer], part->widths[layer + 1]};
        int hidden = layer + 1 < part->layers;
        pass.outputs = take(arena, dense.outputs);
        dense_forward(dense, inputs, pass.outputs, hidden && !part->normalised);
        if (hidden && part->normalised) {
            Row *units = take(arena, 1 + dense.outputs) + 1;
            normalise(pass.outputs, dense.outputs);
            pass.outputs = units;
        }
        inputs = pass.outputs;
        matrix += matrix_size(part, layer);
    }
    return pass;
}

// Adds the panel's share to the part's gradient.
FUNCTION void backward(Arena arena, Pass pass) {
    const Part *part = pass.part;
    Int start = (pass.copy + 1) * part->size;
    Row *slope = pass.outputs;
    for (Int layer = part->layers - 1; layer >= 0; layer--) {
        start -= matrix_size(part, layer);
        Dense dense = {part->weights + start, part->widths[layer], part->widths[layer + 1]};
        const Row *inputs = layer ? slope - dense.inputs : pass.inputs;
        dense_gradient(arena, dense, inputs, slope, part->gradient + start);
        if (layer) {
            dense_backward(dense, slope, slope - dense.inputs, dense.inputs);
            slope -= dense.inputs;
            if (part->normalised) slope = normalise_backward(slope, dense.inputs);
        }
    }
}

// The slope at the last `count` inputs. The gradient is left alone.
FUNCTION Row *input_slope(Arena *arena, Pass pass, Int count) {
    const Part *part = pass.part;
    Int start = (pass.copy + 1) * part->size;
    Row *slope = pass.outputs, *result = take(arena, count);
    for (Int i = 0; i < count; i++) result[i] = 1;  // inputs have no ReLU, so all count as active
    for (Int layer = part->layers - 1; layer >= 0; layer--) {
        start -= matrix_size(part, layer);
        Dense dense = {part->weights + start, part->widths[layer], part->widths[layer + 1]};
        Row *before = layer ? slope - dense.inputs : result;
        dense_backward(dense, slope, before, layer ? dense.inputs : count);
        slope = layer && part->normalised ? normalise_backward(before, dense.inputs) : before;
    }
    return result;
}

// Each output's least value over the copies.
FUNCTION Row *least_outputs(Arena *arena, const Part *part, Side side, const Row *inputs) {
    Int count = part->widths[part->layers];
    Row *least = take(arena, count);
    for (Int copy = 0; copy < part->copies; copy++) {
        Arena scratch = *arena;
        const Row *outputs = forward(&scratch, part, side, copy, inputs).outputs;
        for (Int i = 0; i < count; i++) least[i] = copy ? minimum(least[i], outputs[i]) : outputs[i];
    }
    return least;
}
