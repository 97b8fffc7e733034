// Soft actor-critic for discrete actions. The torch learner `discrete_sac.py` is the reference.
#pragma once
#include "choices.h"

FUNCTION Row discrete_sac_target(const Training *train, Arena arena, const Panel *panel, float alpha) {
    const Row *values = min_outputs(&arena, &train->critic, TARGET, panel->next_inputs);
    const Row *logits = forward(&arena, &train->actor, ONLINE, 0, panel->next_inputs).outputs;
    Policy policy = softmax(train, &arena, logits, allowed_choices(train, &arena, panel->next_inputs));
    Row entropy = -expectation(train, policy.probabilities, policy.log_probabilities);
    return panel->returns +
           panel->discounts * (expectation(train, policy.probabilities, values) + alpha * entropy);
}

// Adds the critics' gradients, and writes the minimum of their values for each choice to `lowest`.
FUNCTION void fit_choice_critics(Training *train, Arena arena, const Panel *panel, Row target, Row *lowest) {
    const Row *taken = one_hot(train, &arena, panel->inputs + train->sizes.observation_size);
    Row losses = 0;
    for (Int copy = 0; copy < train->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &train->critic, ONLINE, copy, panel->inputs);
        Row error = expectation(train, critic.outputs, taken) - target;
        Row grad = error * panel->weights / (float)train->sizes.action_size;
        for (Int i = 0; i < choice_count(train); i++) {
            lowest[i] = copy ? minimum(lowest[i], critic.outputs[i]) : critic.outputs[i];
            critic.outputs[i] = taken[i] * grad;
        }
        backward(scratch, critic, panel->mean_weights);
        losses += error * error;
    }
    record_losses(train, panel, losses / (float)train->critic.copies);
}

// Adds the gradients of the actor and of the temperature.
FUNCTION void discrete_sac_improve_actor(Training *train, Arena arena, const Panel *panel, const Row *values,
                                         float alpha) {
    Int action_size = train->sizes.action_size, max_choices = train->head.max_choices;
    const Row *allowed = allowed_choices(train, &arena, panel->inputs);
    Pass actor = forward(&arena, &train->actor, ONLINE, 0, panel->inputs);
    Policy policy = softmax(train, &arena, actor.outputs, allowed);
    Row *grad = actor.outputs, max_entropy = 0, mean_weights = panel->mean_weights / (float)action_size;
    for (Int factor = 0; factor < action_size; factor++) {
        Row mean_loss = 0;
        for (Int i = factor * max_choices; i < (factor + 1) * max_choices; i++) {
            grad[i] = alpha * policy.log_probabilities[i] - values[i];
            mean_loss += policy.probabilities[i] * grad[i];
        }
        for (Int i = factor * max_choices; i < (factor + 1) * max_choices; i++)
            grad[i] = policy.probabilities[i] * (grad[i] - mean_loss) * mean_weights;
        max_entropy += logarithm(allowed_count(train, allowed, factor)) / (float)action_size;
    }
    backward(arena, actor, panel->mean_weights);

    float entropy = -batch_mean(panel, expectation(train, policy.probabilities, policy.log_probabilities));
    *train->log_alpha.gradient += entropy - train->options.entropy_share * batch_mean(panel, max_entropy);
    train->report.entropy += entropy;
    train->report.policy_q += batch_mean(panel, expectation(train, policy.probabilities, values));
}

FUNCTION void discrete_sac_update(Training *train, Arena arena, Panel *panels, Int count) {
    float alpha = temperature(train);
    Row *values = allocate(&arena, choice_count(train));
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(train, panel);
        fit_choice_critics(train, arena, panel, discrete_sac_target(train, arena, panel, alpha), values);
        // The actor's loss uses the values from before the critics' step, which saves a pass.
        if (actor_is_due(train, panel)) discrete_sac_improve_actor(train, arena, panel, values, alpha);
    }
    adam_step(&train->critic);
    if (!actor_is_due(train, panels)) return;

    adam_step(&train->actor);
    adam_step(&train->log_alpha);
    polyak_update(&train->critic, train->options.tau);
}
