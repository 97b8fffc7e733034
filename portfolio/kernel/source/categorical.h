// Critics whose outputs are logits over evenly spaced atoms. `categorical.py` is the reference.
#pragma once
#include "training.h"

typedef struct {
    float low, high;
    Int atoms;
} Support;

INLINE Support support_of(const Training *train) {
    return (Support){train->support[0], train->support[1], train->critic.widths[train->critic.layers]};
}

INLINE float atom(Support support, Int index) {
    return support.low + (support.high - support.low) * ((float)index / (support.atoms - 1));
}

// Replaces the logits by probabilities, and returns the logarithm of the sum that normalises them.
FUNCTION Row to_probabilities(Row *logits, Int count) {
    Row highest = logits[0], sum = 0;
    for (Int i = 1; i < count; i++) highest = maximum(highest, logits[i]);
    for (Int i = 0; i < count; i++) sum += logits[i] = exponential(logits[i] - highest);
    Row factor = 1 / sum;
    for (Int i = 0; i < count; i++) logits[i] *= factor;
    return highest + logarithm(sum);
}

FUNCTION Row mean_value(Support support, const Row *probabilities) {
    Row mean = 0;
    for (Int i = 0; i < support.atoms; i++) mean += probabilities[i] * atom(support, i);
    return mean;
}

FUNCTION Row categorical_value(Support support, Row *outputs) {
    to_probabilities(outputs, support.atoms);
    Row mean = mean_value(support, outputs);
    for (Int i = 0; i < support.atoms; i++) outputs[i] *= atom(support, i) - mean;
    return mean;
}

// Moves each end of `grown` outward by the panel's part of the mean distance by which the targets exceed it.
FUNCTION void grow_support(Support support, const Panel *panel, const Row *next, float *grown) {
    Row below = 0, above = 0;
    for (Int i = 0; i < support.atoms; i++) {
        Row value = panel->returns + panel->discounts * atom(support, i);
        below += next[i] * maximum(support.low - value, 0);
        above += next[i] * maximum(value - support.high, 0);
    }
    grown[0] -= sum_of_lanes(panel->weights * below);
    grown[1] += sum_of_lanes(panel->weights * above);
}

// The distribution of `returns + discounts * next value` on the atoms of `to`. `next` is on those of `from`.
FUNCTION Row *project(Arena *arena, Support from, Support to, const Panel *panel, const Row *next) {
    Int last = to.atoms - 1;
    Row *target = allocate(arena, to.atoms);
    for (Int i = 0; i <= last; i++) target[i] = 0;
    for (Int i = 0; i <= last; i++) {
        Row value = panel->returns + panel->discounts * atom(from, i);
        Row position = (value - to.low) * (last / (to.high - to.low));
        position = position > 0 ? minimum(position, last) : broadcast(0);  // NaN must not become an index
        IntRow lower = __builtin_convertvector(minimum(position, last - 1), IntRow);
        Row upper_share = next[i] * (position - __builtin_convertvector(lower, Row));
        Row lower_share = next[i] - upper_share;
        NOT_VECTORISED for (Int lane = 0; lane < PANEL; lane++) {
            float *mass = (float *)(target + ((const int *)&lower)[lane]) + lane;
            mass[0] += ((const float *)&lower_share)[lane];
            mass[PANEL] += ((const float *)&upper_share)[lane];
        }
    }
    return target;
}

// Adds the gradient of each critic's KL divergence from the target.
FUNCTION void fit_distributions(Training *train, Arena arena, const Panel *panel, const Row *target) {
    Int atoms = support_of(train).atoms;
    Row cross_entropy = 0, entropy = 0;
    for (Int i = 0; i < atoms; i++) entropy -= target[i] * logarithm(target[i] + 1e-20f);
    for (Int copy = 0; copy < train->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &train->critic, ONLINE, copy, panel->inputs);
        for (Int i = 0; i < atoms; i++) cross_entropy -= target[i] * critic.outputs[i];
        cross_entropy += to_probabilities(critic.outputs, atoms);
        for (Int i = 0; i < atoms; i++) critic.outputs[i] = (critic.outputs[i] - target[i]) * panel->weights;
        backward(scratch, critic, panel->mean_weights);
    }
    record_losses(train, panel, maximum(cross_entropy / (float)train->critic.copies - entropy, 0));
}
