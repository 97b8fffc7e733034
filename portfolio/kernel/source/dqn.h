// Deep Q-learning, plain, double or dueling. The torch learner `dqn.py` is the reference.
#pragma once
#include "choices.h"

// The weight of each output in an action's value. Dueling subtracts the mean over the allowed choices.
FUNCTION Row *score_weights(const Training *train, Arena *arena, const Row *actions, const Row *allowed) {
    Int max_choices = train->head.max_choices;
    Row *weights = one_hot(train, arena, actions);
    for (Int factor = 0; train->options.dueling && factor < train->sizes.action_size; factor++) {
        Row share = 1 / allowed_count(train, allowed, factor);
        for (Int i = factor * max_choices; i < (factor + 1) * max_choices; i++)
            weights[i] -= allowed[i] * share;
    }
    return weights;
}

// A dueling network's last output is the state's value.
INLINE Row action_value(const Training *train, const Row *outputs, const Row *weights) {
    Row score = expectation(train, outputs, weights);
    return train->options.dueling ? outputs[choice_count(train)] + score : score;
}

FUNCTION Row dqn_next_value(const Training *train, Arena arena, const Panel *panel) {
    const Row *allowed = allowed_choices(train, &arena, panel->next_inputs);
    const Row *outputs = min_outputs(&arena, &train->actor, TARGET, panel->next_inputs), *chooser = outputs;
    if (train->options.double_q)
        chooser = forward(&arena, &train->actor, ONLINE, 0, panel->next_inputs).outputs;
    const Row *best = best_choices(train, &arena, chooser, allowed);
    return action_value(train, outputs, score_weights(train, &arena, best, allowed));
}

FUNCTION void dqn_fit(Training *train, Arena arena, const Panel *panel) {
    Row next_value = dqn_next_value(train, arena, panel);
    const Row *allowed = allowed_choices(train, &arena, panel->inputs);
    const Row *weights = score_weights(train, &arena, panel->inputs + train->sizes.observation_size, allowed);
    Pass online = forward(&arena, &train->actor, ONLINE, 0, panel->inputs);
    Row target = panel->returns + panel->discounts * next_value;
    Row error = action_value(train, online.outputs, weights) - target;

    Row grad = error * panel->weights, score_grad = grad / (float)train->sizes.action_size;
    for (Int i = 0; i < choice_count(train); i++) online.outputs[i] = weights[i] * score_grad;
    if (train->options.dueling) online.outputs[choice_count(train)] = grad;
    backward(arena, online, panel->mean_weights);
    record_losses(train, panel, error * error);
    train->report.policy_q += batch_mean(panel, next_value);
}

FUNCTION void dqn_update(Training *train, Arena arena, Panel *panels, Int count) {
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(train, panel);
        dqn_fit(train, arena, panel);
    }
    adam_step(&train->actor);
    polyak_update(&train->actor, train->options.tau);
}
