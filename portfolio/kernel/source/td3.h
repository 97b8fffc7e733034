// TD3 and DDPG. The torch learner `td3.py` is the reference.
#pragma once
#include "training.h"

FUNCTION Row td3_target(const Training *train, Arena arena, const Panel *panel) {
    float deviation = train->options.target_noise, bound = train->options.target_noise_clip;
    Arena scratch = arena;
    const Row *outputs = forward(&scratch, &train->actor, TARGET, 0, panel->next_inputs).outputs;
    for (Int i = 0; i < train->sizes.action_size; i++) {
        Row offset =
            deviation ? clip(deviation * noise(train, panel, FOR_TARGET, i), -bound, bound) : broadcast(0);
        panel->next_inputs[train->sizes.observation_size + i] = clip(squash(outputs[i]) + offset, -1, 1);
    }
    return panel->returns +
           panel->discounts * *min_outputs(&arena, &train->critic, TARGET, panel->next_inputs);
}

// The actor maximises the first critic's value.
FUNCTION void td3_improve_actor(Training *train, Arena arena, const Panel *panel) {
    Int action_size = train->sizes.action_size;
    Row *actions = panel->inputs + train->sizes.observation_size;
    Pass actor = forward(&arena, &train->actor, ONLINE, 0, panel->inputs);
    for (Int i = 0; i < action_size; i++) actions[i] = squash(actor.outputs[i]);

    Arena scratch = arena;
    Pass critic = forward(&scratch, &train->critic, ONLINE, 0, panel->inputs);
    train->report.policy_q += batch_mean(panel, critic.outputs[0]);
    critic.outputs[0] = -panel->mean_weights;
    const Row *grad = input_grad(&scratch, critic, action_size);
    for (Int i = 0; i < action_size; i++) actor.outputs[i] = grad[i] * (1 - actions[i] * actions[i]);
    backward(arena, actor, panel->mean_weights);
}

FUNCTION void td3_update(Training *train, Arena arena, Panel *panels, Int count) {
    for (Panel *panel = panels; panel < panels + count; panel++) {
        load(train, panel);
        fit_critics(train, arena, panel, td3_target(train, arena, panel));
    }
    adam_step(&train->critic);
    if (!actor_is_due(train, panels)) return;

    for (Panel *panel = panels; panel < panels + count; panel++) td3_improve_actor(train, arena, panel);
    adam_step(&train->actor);
    polyak_update(&train->actor, train->options.tau);
    polyak_update(&train->critic, train->options.tau);
}
