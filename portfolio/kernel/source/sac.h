// Soft actor-critic for continuous actions. The torch learner `sac.py` is the reference.
#pragma once
#include "categorical.h"

static const float LOG_STD_LOW = -5, LOG_STD_HIGH = 2, SQUASH_EPSILON = 1e-6f;
static const float LOG_ROOT_TWO_PI = 0.918938533f;

// Actions drawn from the policy. `offsets` are the draws' distances from the means, and `entropy` is -log pi.
typedef struct {
    Row entropy;
    Pass actor;
    Row *offsets;
} Sample;

// Writes the actions after the observations in `inputs`.
FUNCTION Sample sac_sample(const Training *train, Arena *arena, const Panel *panel, Row *inputs,
                           Purpose purpose) {
    Int action_size = train->sizes.action_size;
    Row *offsets = allocate(arena, action_size), *actions = inputs + train->sizes.observation_size,
        entropy = 0;
    Pass actor = forward(arena, &train->actor, ONLINE, 0, inputs);
    for (Int i = 0; i < action_size; i++) {
        Row log_std = clip(actor.outputs[action_size + i], LOG_STD_LOW, LOG_STD_HIGH);
        Row draw = noise(train, panel, purpose, i);
        offsets[i] = exponential(log_std) * draw;
        actions[i] = squash(actor.outputs[i] + offsets[i]);
        entropy += 0.5f * draw * draw + LOG_ROOT_TWO_PI + log_std;
        entropy += logarithm(1 - actions[i] * actions[i] + SQUASH_EPSILON);
    }
    return (Sample){entropy, actor, offsets};
}

FUNCTION Row sac_target(const Training *train, Arena arena, const Panel *panel, float alpha) {
    Arena scratch = arena;
    Row entropy = sac_sample(train, &scratch, panel, panel->next_inputs, FOR_TARGET).entropy;
    Row value = *min_outputs(&arena, &train->critic, TARGET, panel->next_inputs);
    return panel->returns + panel->discounts * (value + alpha * entropy);
}

// Returns the value that a critic's outputs stand for, and replaces them by its gradient with respect to them.
INLINE Row value_and_grad(const Training *train, Row *outputs) {
    if (train->support) return categorical_value(support_of(train), outputs);
    Row value = *outputs;
    *outputs = 1;
    return value;
}

// Returns the minimum of the critics' values, and writes its gradient with respect to the actions to `grad`.
FUNCTION Row min_value_grad(const Training *train, Arena arena, const Panel *panel, Row *grad) {
    Row lowest = __builtin_inff();
    for (Int copy = 0; copy < train->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &train->critic, ONLINE, copy, panel->inputs);
        Row value = value_and_grad(train, critic.outputs);
        const Row *own = input_grad(&scratch, critic, train->sizes.action_size);
        for (Int i = 0; i < train->sizes.action_size; i++)
            grad[i] = !copy ? own[i] : value < lowest ? own[i] : grad[i];
        lowest = minimum(value, lowest);
    }
    return lowest;
}

// The actor's loss is -(min Q + alpha * entropy), differentiated through the sampled action.
FUNCTION void sac_improve_actor(Training *train, Arena arena, const Panel *panel, float alpha) {
    Int action_size = train->sizes.action_size;
    Row *value_grad = allocate(&arena, action_size), *actions = panel->inputs + train->sizes.observation_size;
    Sample sample = sac_sample(train, &arena, panel, panel->inputs, FOR_ACTOR);
    train->report.policy_q += batch_mean(panel, min_value_grad(train, arena, panel, value_grad));
    train->report.entropy += batch_mean(panel, sample.entropy);

    Row *means = sample.actor.outputs, *log_stds = means + action_size;
    for (Int i = 0; i < action_size; i++) {
        Row tanh_derivative = 1 - actions[i] * actions[i];
        Row grad =
            (2 * alpha * actions[i] / (tanh_derivative + SQUASH_EPSILON) - value_grad[i]) * tanh_derivative;
        IntRow unclipped = clip(log_stds[i], LOG_STD_LOW, LOG_STD_HIGH) == log_stds[i];
        means[i] = grad * panel->mean_weights;
        log_stds[i] = unclipped ? (grad * sample.offsets[i] - alpha) * panel->mean_weights : broadcast(0);
    }
    backward(arena, sample.actor, panel->mean_weights);
}

// The part of an update that is taken at every `policy_delay`-th step.
FUNCTION void sac_delayed_steps(Training *train, Arena arena, Panel *panels, Int count) {
    float alpha = temperature(train);
    for (Panel *panel = panels; panel < panels + count; panel++)
        sac_improve_actor(train, arena, panel, alpha);
    adam_step(&train->actor);
    *train->log_alpha.gradient =
        train->report.entropy - train->options.target_entropy * train->sizes.action_size;
    adam_step(&train->log_alpha);
    polyak_update(&train->critic, train->options.tau);
}

FUNCTION void sac_update(Training *train, Arena arena, Panel *panels, Int count) {
    float alpha = temperature(train);
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(train, panel);
        fit_critics(train, arena, panel, sac_target(train, arena, panel, alpha));
    }
    adam_step(&train->critic);
    if (actor_is_due(train, panels)) sac_delayed_steps(train, arena, panels, count);
}
