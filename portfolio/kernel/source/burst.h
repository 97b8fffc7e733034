// A burst is a run of consecutive updates. This file has its inputs, which `structures.py` mirrors, and the
// steps that all algorithms share.
#pragma once
#include "network.h"
#include "sampling.h"

// For discrete actions: `action_size` factors, each with room for `max_choices` choices.
typedef struct {
    const Int *choices;
    Int max_choices;
    Int mask_at;  // where an observation holds its mask, or -1
} Head;

// Each algorithm reads only the options that apply to it.
typedef struct {
    double tau, target_entropy, entropy_share, target_noise, target_noise_clip;
    Int policy_delay, double_q, dueling;
} Options;

// Means over the last update's batch.
typedef struct {
    double critic_loss, policy_q, entropy;
} Report;

typedef struct {
    Part actor, critic, log_alpha;
    Sizes sizes;
    Head head;
    Options options;
    Replay replay;
    Prepared prepared;  // used in place of `replay` if it has inputs
    Arena arena;
    Bits seed;
    Int start, stop;  // the updates to take, numbered within the burst
    Report report;
    Int next_rows[PANEL];
} Burst;

// One update on a batch of `count` panels, which it fills by `load`.
typedef void Update(Burst *burst, Arena arena, Panel *panels, Int count);

INLINE int actor_is_due(const Burst *burst, const Panel *panel) {
    return (panel->update + 1) % burst->options.policy_delay == 0;
}

INLINE Row noise(const Burst *burst, const Panel *panel, Purpose purpose, Int dimension) {
    return normal(stream(burst->seed, panel->update, purpose, dimension), panel->first);
}

INLINE float batch_mean(const Panel *panel, Row values) { return sum_of_lanes(panel->mean_weights * values); }

INLINE float temperature(const Burst *burst) { return exponential(broadcast(*burst->log_alpha.weights)).x; }

INLINE void sample_next_rows(Burst *burst, Int update, Int first) {
    Bits key = stream(burst->seed, update, FOR_ROWS, 0);
    sample_rows(&burst->replay, burst->sizes, key, first, burst->next_rows);
}

// Panels must be loaded in order. Loading each just before its use keeps it in cache.
FUNCTION void load(Burst *burst, Panel *panel) {
    Sizes sizes = burst->sizes;
    if (burst->prepared.inputs) {
        read_prepared(&burst->prepared, sizes, panel->update - burst->start, panel);
        return;
    }
    read_rows(&burst->replay, sizes, burst->next_rows, panel);
    scale_observations(&burst->replay, sizes.observation_size, panel->mean_weights, panel->inputs);
    scale_observations(&burst->replay, sizes.observation_size, panel->mean_weights, panel->next_inputs);
    int last = panel->first + PANEL >= sizes.batch;
    sample_next_rows(burst, panel->update + last, last ? 0 : panel->first + PANEL);
}

FUNCTION void record_losses(Burst *burst, const Panel *panel, Row losses) {
    burst->report.critic_loss += batch_mean(panel, losses);
    if (!burst->prepared.losses) return;
    float *out = burst->prepared.losses + (panel->update - burst->start) * burst->sizes.batch + panel->first;
    for (Int lane = 0; lane < panel->count; lane++) out[lane] = ((const float *)&losses)[lane];
}

// Adds the gradient of each critic's squared error, for critics that take the action as an input.
FUNCTION void fit_critics(Burst *burst, Arena arena, const Panel *panel, Row target) {
    Row losses = 0;
    for (Int copy = 0; copy < burst->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &burst->critic, ONLINE, copy, panel->inputs);
        Row error = critic.outputs[0] - target;
        critic.outputs[0] = error * panel->weights;
        backward(scratch, critic);
        losses += error * error;
    }
    record_losses(burst, panel, losses / (float)burst->critic.copies);
}
