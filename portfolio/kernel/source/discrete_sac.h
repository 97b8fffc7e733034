// Soft actor-critic for discrete actions. `autograd/discrete_sac.py` is the plain form.
#pragma once
#include "choices.h"

FUNCTION Row discrete_sac_target(const Burst *burst, Arena arena, const Panel *panel, float alpha) {
    const Row *values = least_outputs(&arena, &burst->critic, TARGET, panel->later);
    const Row *logits = forward(&arena, &burst->actor, ONLINE, 0, panel->later).outputs;
    Policy policy = softmax(burst, &arena, logits, allowed_choices(burst, &arena, panel->later));
    Row entropy = -expectation(burst, policy.chances, policy.logs);
    return panel->returns + panel->discounts * (expectation(burst, policy.chances, values) + alpha * entropy);
}

// Adds the critics' gradients, and leaves their least value of each choice in `least`.
FUNCTION void fit_choice_critics(Burst *burst, Arena arena, const Panel *panel, Row target, Row *least) {
    const Row *taken = one_hot(burst, &arena, panel->now + burst->sizes.observed);
    Row losses = 0;
    for (Int copy = 0; copy < burst->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &burst->critic, ONLINE, copy, panel->now);
        Row error = expectation(burst, critic.outputs, taken) - target;
        Row slope = error * panel->weights / (float)burst->sizes.acted;
        for (Int i = 0; i < choice_count(burst); i++) {
            least[i] = copy ? minimum(least[i], critic.outputs[i]) : critic.outputs[i];
            critic.outputs[i] = taken[i] * slope;
        }
        backward(scratch, critic);
        losses += error * error;
    }
    record_losses(burst, panel, losses / (float)burst->critic.copies);
}

// Adds the gradients of the actor and of the temperature.
FUNCTION void discrete_sac_improve_actor(Burst *burst, Arena arena, const Panel *panel, const Row *values,
                                         float alpha) {
    Int acted = burst->sizes.acted, widest = burst->head.widest;
    const Row *allowed = allowed_choices(burst, &arena, panel->now);
    Pass actor = forward(&arena, &burst->actor, ONLINE, 0, panel->now);
    Policy policy = softmax(burst, &arena, actor.outputs, allowed);
    Row *slope = actor.outputs, most_entropy = 0, shares = panel->shares / (float)acted;
    for (Int factor = 0; factor < acted; factor++) {
        Row mean_cost = 0;
        for (Int i = factor * widest; i < (factor + 1) * widest; i++) {
            slope[i] = alpha * policy.logs[i] - values[i];
            mean_cost += policy.chances[i] * slope[i];
        }
        for (Int i = factor * widest; i < (factor + 1) * widest; i++)
            slope[i] = policy.chances[i] * (slope[i] - mean_cost) * shares;
        most_entropy += logarithm(allowed_count(burst, allowed, factor)) / (float)acted;
    }
    backward(arena, actor);

    float entropy = -mean_share(panel, expectation(burst, policy.chances, policy.logs));
    *burst->log_alpha.gradient += entropy - burst->options.entropy_share * mean_share(panel, most_entropy);
    burst->report.entropy += entropy;
    burst->report.policy_q += mean_share(panel, expectation(burst, policy.chances, values));
}

FUNCTION void discrete_sac_update(Burst *burst, Arena arena, Panel *panels, Int count) {
    float alpha = temperature(burst);
    Row *values = take(&arena, choice_count(burst));
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(burst, panel);
        fit_choice_critics(burst, arena, panel, discrete_sac_target(burst, arena, panel, alpha), values);
        // The actor is judged by the values from before the critics' step, which saves a pass.
        if (actor_is_due(burst, panel)) discrete_sac_improve_actor(burst, arena, panel, values, alpha);
    }
    adam_step(&burst->critic);
    if (!actor_is_due(burst, panels)) return;

    adam_step(&burst->actor);
    adam_step(&burst->log_alpha);
    pull_target(&burst->critic, burst->options.tau);
}
