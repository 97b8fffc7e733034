// TD3 and DDPG. The torch learner `td3.py` is the plain form.
#pragma once
#include "burst.h"

FUNCTION Row td3_target(const Burst *burst, Arena arena, const Panel *panel) {
    float deviation = burst->options.target_noise, bound = burst->options.target_noise_clip;
    Arena scratch = arena;
    const Row *outputs = forward(&scratch, &burst->actor, TARGET, 0, panel->next_inputs).outputs;
    for (Int i = 0; i < burst->sizes.action_size; i++) {
        Row offset =
            deviation ? clip(deviation * noise(burst, panel, FOR_TARGET, i), -bound, bound) : broadcast(0);
        panel->next_inputs[burst->sizes.observation_size + i] = clip(squash(outputs[i]) + offset, -1, 1);
    }
    return panel->returns +
           panel->discounts * *min_outputs(&arena, &burst->critic, TARGET, panel->next_inputs);
}

// The actor maximises the first critic's value.
FUNCTION void td3_improve_actor(Burst *burst, Arena arena, const Panel *panel) {
    Int action_size = burst->sizes.action_size;
    Row *actions = panel->inputs + burst->sizes.observation_size;
    Pass actor = forward(&arena, &burst->actor, ONLINE, 0, panel->inputs);
    for (Int i = 0; i < action_size; i++) actions[i] = squash(actor.outputs[i]);

    Arena scratch = arena;
    Pass critic = forward(&scratch, &burst->critic, ONLINE, 0, panel->inputs);
    burst->report.policy_q += batch_mean(panel, critic.outputs[0]);
    critic.outputs[0] = -panel->mean_weights;
    const Row *grad = input_grad(&scratch, critic, action_size);
    for (Int i = 0; i < action_size; i++) actor.outputs[i] = grad[i] * (1 - actions[i] * actions[i]);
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
    polyak_update(&burst->actor, burst->options.tau);
    polyak_update(&burst->critic, burst->options.tau);
}
