// TD3 and DDPG. `autograd/td3.py` is the plain form.
#pragma once
#include "burst.h"

FUNCTION Row td3_target(const Burst *burst, Arena arena, const Panel *panel) {
    float deviation = burst->options.target_noise, bound = burst->options.target_noise_clip;
    Arena scratch = arena;
    const Row *outputs = forward(&scratch, &burst->actor, TARGET, 0, panel->later).outputs;
    for (Int i = 0; i < burst->sizes.acted; i++) {
        Row offset = deviation ? clip(deviation * noise(burst, panel, FOR_TARGET, i), -bound, bound) : all(0);
        panel->later[burst->sizes.observed + i] = clip(squash(outputs[i]) + offset, -1, 1);
    }
    return panel->returns + panel->discounts * *least_outputs(&arena, &burst->critic, TARGET, panel->later);
}

// The actor climbs the first critic's value.
FUNCTION void td3_improve_actor(Burst *burst, Arena arena, const Panel *panel) {
    Int acted = burst->sizes.acted;
    Row *actions = panel->now + burst->sizes.observed;
    Pass actor = forward(&arena, &burst->actor, ONLINE, 0, panel->now);
    for (Int i = 0; i < acted; i++) actions[i] = squash(actor.outputs[i]);

    Arena scratch = arena;
    Pass critic = forward(&scratch, &burst->critic, ONLINE, 0, panel->now);
    burst->report.policy_q += mean_share(panel, critic.outputs[0]);
    critic.outputs[0] = -panel->shares;
    const Row *slope = input_slope(&scratch, critic, acted);
    for (Int i = 0; i < acted; i++) actor.outputs[i] = slope[i] * (1 - actions[i] * actions[i]);
    backward(arena, actor);
}

FUNCTION void td3_update(Burst *burst, Arena arena, Panel *panels, Int count) {
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(burst, panel);
        fit_critics(burst, arena, panel, td3_target(burst, arena, panel));
    }
    adam_step(&burst->critic);
    if (!actor_is_due(burst, panels)) return;

    for (Panel *panel = panels; panel < panels + count; panel++) td3_improve_actor(burst, arena, panel);
    adam_step(&burst->actor);
    pull_target(&burst->actor, burst->options.tau);
    pull_target(&burst->critic, burst->options.tau);
}
