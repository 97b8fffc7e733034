// Deep Q-learning, plain, double or dueling. `autograd/dqn.py` is the plain form.
#pragma once
#include "choices.h"

// The weight of each score in an action's value. Dueling measures it against the allowed choices' mean.
FUNCTION Row *score_weights(const Burst *burst, Arena *arena, const Row *actions, const Row *allowed) {
    Int widest = burst->head.widest;
    Row *weights = one_hot(burst, arena, actions);
    for (Int factor = 0; burst->options.dueling && factor < burst->sizes.acted; factor++) {
        Row share = 1 / allowed_count(burst, allowed, factor);
        for (Int i = factor * widest; i < (factor + 1) * widest; i++) weights[i] -= allowed[i] * share;
    }
    return weights;
}

// A dueling network's last output is the state's value.
INLINE Row action_value(const Burst *burst, const Row *outputs, const Row *weights) {
    Row score = expectation(burst, outputs, weights);
    return burst->options.dueling ? outputs[choice_count(burst)] + score : score;
}

FUNCTION Row dqn_next_value(const Burst *burst, Arena arena, const Panel *panel) {
    const Row *allowed = allowed_choices(burst, &arena, panel->later);
    const Row *outputs = least_outputs(&arena, &burst->actor, TARGET, panel->later), *chooser = outputs;
    if (burst->options.double_q) chooser = forward(&arena, &burst->actor, ONLINE, 0, panel->later).outputs;
    const Row *best = best_choices(burst, &arena, chooser, allowed);
    return action_value(burst, outputs, score_weights(burst, &arena, best, allowed));
}

FUNCTION void dqn_fit(Burst *burst, Arena arena, const Panel *panel) {
    Row next_value = dqn_next_value(burst, arena, panel);
    const Row *allowed = allowed_choices(burst, &arena, panel->now);
    const Row *weights = score_weights(burst, &arena, panel->now + burst->sizes.observed, allowed);
    Pass online = forward(&arena, &burst->actor, ONLINE, 0, panel->now);
    Row target = panel->returns + panel->discounts * next_value;
    Row error = action_value(burst, online.outputs, weights) - target;

    Row slope = error * panel->weights, score_slope = slope / (float)burst->sizes.acted;
    for (Int i = 0; i < choice_count(burst); i++) online.outputs[i] = weights[i] * score_slope;
    if (burst->options.dueling) online.outputs[choice_count(burst)] = slope;
    backward(arena, online);
    record_losses(burst, panel, error * error);
    burst->report.policy_q += mean_share(panel, next_value);
}

FUNCTION void dqn_update(Burst *burst, Arena arena, Panel *panels, Int count) {
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(burst, panel);
        dqn_fit(burst, arena, panel);
    }
    adam_step(&burst->actor);
    pull_target(&burst->actor, burst->options.tau);
}
