// Soft actor-critic for continuous actions. `autograd/sac.py` is the plain form.
#pragma once
#include "burst.h"

static const float LOG_SPREAD_LOW = -5, LOG_SPREAD_HIGH = 2, SQUASH_EPSILON = 1e-6f;
static const float LOG_ROOT_TWO_PI = 0.918938533f;

// Actions drawn from the policy. `offsets` are the draws' distances from the means, and `entropy` is -log pi.
typedef struct {
    Row entropy;
    Pass actor;
    Row *offsets;
} Sample;

// Writes the actions after the observations in `inputs`.
FUNCTION Sample sac_sample(const Burst *burst, Arena *arena, const Panel *panel, Row *inputs,
                           Purpose purpose) {
    Int acted = burst->sizes.acted;
    Row *offsets = take(arena, acted), *actions = inputs + burst->sizes.observed, entropy = 0;
    Pass actor = forward(arena, &burst->actor, ONLINE, 0, inputs);
    for (Int i = 0; i < acted; i++) {
        Row log_spread = clip(actor.outputs[acted + i], LOG_SPREAD_LOW, LOG_SPREAD_HIGH);
        Row draw = noise(burst, panel, purpose, i);
        offsets[i] = exponential(log_spread) * draw;
        actions[i] = squash(actor.outputs[i] + offsets[i]);
        entropy += 0.5f * draw * draw + LOG_ROOT_TWO_PI + log_spread;
        entropy += logarithm(1 - actions[i] * actions[i] + SQUASH_EPSILON);
    }
    return (Sample){entropy, actor, offsets};
}

FUNCTION Row sac_target(const Burst *burst, Arena arena, const Panel *panel, float alpha) {
    Arena scratch = arena;
    Row entropy = sac_sample(burst, &scratch, panel, panel->later, FOR_TARGET).entropy;
    Row value = *least_outputs(&arena, &burst->critic, TARGET, panel->later);
    return panel->returns + panel->discounts * (value + alpha * entropy);
}

// The slope of the least critic's value at the actions in `panel->now`, and that value.
FUNCTION Row least_value_slope(const Burst *burst, Arena arena, const Panel *panel, Row *slope) {
    Row least = __builtin_inff();
    for (Int copy = 0; copy < burst->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &burst->critic, ONLINE, copy, panel->now);
        Row value = critic.outputs[0];
        critic.outputs[0] = 1;
        const Row *own = input_slope(&scratch, critic, burst->sizes.acted);
        for (Int i = 0; i < burst->sizes.acted; i++)
            slope[i] = !copy ? own[i] : value < least ? own[i] : slope[i];
        least = minimum(value, least);
    }
    return least;
}

// The actor descends -(min Q + alpha * entropy), through the sample.
FUNCTION void sac_improve_actor(Burst *burst, Arena arena, const Panel *panel, float alpha) {
    Int acted = burst->sizes.acted;
    Row *value_slope = take(&arena, acted), *actions = panel->now + burst->sizes.observed;
    Sample sample = sac_sample(burst, &arena, panel, panel->now, FOR_ACTOR);
    burst->report.policy_q += mean_share(panel, least_value_slope(burst, arena, panel, value_slope));
    burst->report.entropy += mean_share(panel, sample.entropy);

    Row *means = sample.actor.outputs, *log_spreads = means + acted;
    for (Int i = 0; i < acted; i++) {
        Row squashing = 1 - actions[i] * actions[i];
        Row slope = (2 * alpha * actions[i] / (squashing + SQUASH_EPSILON) - value_slope[i]) * squashing;
        IntRow unclipped = clip(log_spreads[i], LOG_SPREAD_LOW, LOG_SPREAD_HIGH) == log_spreads[i];
        means[i] = slope * panel->shares;
        log_spreads[i] = unclipped ? (slope * sample.offsets[i] - alpha) * panel->shares : all(0);
    }
    backward(arena, sample.actor);
}

FUNCTION void sac_update(Burst *burst, Arena arena, Panel *panels, Int count) {
    float alpha = temperature(burst);
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(burst, panel);
        fit_critics(burst, arena, panel, sac_target(burst, arena, panel, alpha));
    }
    adam_step(&burst->critic);
    if (!actor_is_due(burst, panels)) return;

    for (Panel *panel = panels; panel < panels + count; panel++)
        sac_improve_actor(burst, arena, panel, alpha);
    adam_step(&burst->actor);
    *burst->log_alpha.gradient = burst->report.entropy - burst->options.target_entropy * burst->sizes.acted;
    adam_step(&burst->log_alpha);
    pull_target(&burst->critic, burst->options.tau);
}
