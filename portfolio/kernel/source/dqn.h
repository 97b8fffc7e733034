// Deep Q-learning, plain, double or dueling. The torch learner `dqn.py` is the plain form.
#pragma once
#include "choices.h"

// The weight of each output in an action's value. Dueling subtracts the mean over the allowed choices.
FUNCTION Row *score_weights(const Burst *burst, Arena *arena, const Row *actions, const Row *allowed) {
    Int max_choices = burst->head.max_choices;
    Row *weights = one_hot(burst, arena, actions);
    for (Int factor = 0; burst->options.dueling && factor < burst->sizes.action_size; factor++) {
        Row share = 1 / allowed_count(burst, allowed, factor);
        for (Int i = factor * max_choices; i < (factor + 1) * max_choices; i++)
            weights[i] -= allowed[i] * share;
    }
    return weights;
}

// A dueling network's last output is the state's value.
INLINE Row action_value(const Burst *burst, const Row *outputs, const Row *weights) {
    Row score = expectation(burst, outputs, weights);
    return burst->options.dueling ? outputs[choice_count(burst)] + score : score;
}

FUNCTION Row dqn_next_value(const Burst *burst, Arena arena, const Panel *panel) {
    const Row *allowed = allowed_choices(burst, &arena, panel->next_inputs);
    const Row *outputs = min_outputs(&arena, &burst->actor, TARGET, panel->next_inputs), *chooser = outputs;
    if (burst->options.double_q)
        chooser = forward(&arena, &burst->actor, ONLINE, 0, panel->next_inputs).outputs;
    const Row *best = best_choices(burst, &arena, chooser, allowed);
    return action_value(burst, outputs, score_weights(burst, &arena, best, allowed));
}

FUNCTION void dqn_fit(Burst *burst, Arena arena, const Panel *panel) {
    Row next_value = dqn_next_value(burst, arena, panel);
    const Row *allowed = allowed_choices(burst, &arena, panel->inputs);
    const Row *weights = score_weights(burst, &arena, panel->inputs + burst->sizes.observation_size, allowed);
    Pass online = forward(&arena, &burst->actor, ONLINE, 0, panel->inputs);
    Row target = panel->returns + panel->discounts * next_value;
    Row error = action_value(burst, online.outputs, weights) - target;

    Row grad = error * panel->weights, score_grad = grad / (float)burst->sizes.action_size;
    for (Int i = 0; i < choice_count(burst); i++) online.outputs[i] = weights[i] * score_grad;
    if (burst->options.dueling) online.outputs[choice_count(burst)] = grad;
    backward(arena, online);
    record_losses(burst, panel, error * error);
    burst->report.policy_q += batch_mean(panel, next_value);
}

FUNCTION void dqn_update(Burst *burst, Arena arena, Panel *panels, Int count) {
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(burst, panel);
        dqn_fit(burst, arena, panel);
    }
    adam_step(&burst->actor);
    polyak_update(&burst->actor, burst->options.tau);
}
