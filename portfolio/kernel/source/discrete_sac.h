// Soft actor-critic for discrete actions. The torch learner `discrete_sac.py` is the plain form.
#pragma once
#include "choices.h"

FUNCTION Row discrete_sac_target(const Burst *burst, Arena arena, const Panel *panel, float alpha) {
    const Row *values = min_outputs(&arena, &burst->critic, TARGET, panel->next_inputs);
    const Row *logits = forward(&arena, &burst->actor, ONLINE, 0, panel->next_inputs).outputs;
    Policy policy = softmax(burst, &arena, logits, allowed_choices(burst, &arena, panel->next_inputs));
    Row entropy = -expectation(burst, policy.probabilities, policy.log_probabilities);
    return panel->returns +
           panel->discounts * (expectation(burst, policy.probabilities, values) + alpha * entropy);
}

// Adds the critics' gradients, and writes the minimum of their values for each choice to `lowest`.
FUNCTION void fit_choice_critics(Burst *burst, Arena arena, const Panel *panel, Row target, Row *lowest) {
    const Row *taken = one_hot(burst, &arena, panel->inputs + burst->sizes.observation_size);
    Row losses = 0;
    for (Int copy = 0; copy < burst->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &burst->critic, ONLINE, copy, panel->inputs);
        Row error = expectation(burst, critic.outputs, taken) - target;
        Row grad = error * panel->weights / (float)burst->sizes.action_size;
        for (Int i = 0; i < choice_count(burst); i++) {
            lowest[i] = copy ? minimum(lowest[i], critic.outputs[i]) : critic.outputs[i];
            critic.outputs[i] = taken[i] * grad;
        }
        backward(scratch, critic);
        losses += error * error;
    }
    record_losses(burst, panel, losses / (float)burst->critic.copies);
}

// Adds the gradients of the actor and of the temperature.
FUNCTION void discrete_sac_improve_actor(Burst *burst, Arena arena, const Panel *panel, const Row *values,
                                         float alpha) {
    Int action_size = burst->sizes.action_size, max_choices = burst->head.max_choices;
    const Row *allowed = allowed_choices(burst, &arena, panel->inputs);
    Pass actor = forward(&arena, &burst->actor, ONLINE, 0, panel->inputs);
    Policy policy = softmax(burst, &arena, actor.outputs, allowed);
    Row *grad = actor.outputs, max_entropy = 0, mean_weights = panel->mean_weights / (float)action_size;
    for (Int factor = 0; factor < action_size; factor++) {
        Row mean_loss = 0;
        for (Int i = factor * max_choices; i < (factor + 1) * max_choices; i++) {
            grad[i] = alpha * policy.log_probabilities[i] - values[i];
            mean_loss += policy.probabilities[i] * grad[i];
        }
        for (Int i = factor * max_choices; i < (factor + 1) * max_choices; i++)
            grad[i] = policy.probabilities[i] * (grad[i] - mean_loss) * mean_weights;
        max_entropy += logarithm(allowed_count(burst, allowed, factor)) / (float)action_size;
    }
    backward(arena, actor);

    float entropy = -batch_mean(panel, expectation(burst, policy.probabilities, policy.log_probabilities));
    *burst->log_alpha.gradient += entropy - burst->options.entropy_share * batch_mean(panel, max_entropy);
    burst->report.entropy += entropy;
    burst->report.policy_q += batch_mean(panel, expectation(burst, policy.probabilities, values));
}

FUNCTION void discrete_sac_update(Burst *burst, Arena arena, Panel *panels, Int count) {
    float alpha = temperature(burst);
    Row *values = allocate(&arena, choice_count(burst));
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(burst, panel);
        fit_choice_critics(burst, arena, panel, discrete_sac_target(burst, arena, panel, alpha), values);
        // The actor's loss uses the values from before the critics' step, which saves a pass.
        if (actor_is_due(burst, panel)) discrete_sac_improve_actor(burst, arena, panel, values, alpha);
    }
    adam_step(&burst->critic);
    if (!actor_is_due(burst, panels)) return;

    adam_step(&burst->actor);
    adam_step(&burst->log_alpha);
    polyak_update(&burst->critic, burst->options.tau);
}
