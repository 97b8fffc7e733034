// A call takes several updates in a row. This file has its inputs, which `structures.py` mirrors, and the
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
    float *support;  // the lowest and the highest atom of a categorical critic, or null
    Sizes sizes;
    Head head;
    Options options;
    Replay replay;
    Prepared prepared;  // used in place of `replay` if it has inputs
    Arena arena;
    Bits seed;
    Int start, stop;  // the updates to take, numbered from the start of the learner's turn
    Report report;
    Int next_rows[PANEL];
} Training;

// One update on a batch of `count` panels, which it fills by `load`.
typedef void Update(Training *train, Arena arena, Panel *panels, Int count);

INLINE int actor_is_due(const Training *train, const Panel *panel) {
    return (panel->update + 1) % train->options.policy_delay == 0;
}

INLINE Row noise(const Training *train, const Panel *panel, Purpose purpose, Int dimension) {
    return normal(stream(train->seed, panel->update, purpose, dimension), panel->first);
}

INLINE float batch_mean(const Panel *panel, Row values) { return sum_of_lanes(panel->mean_weights * values); }

INLINE float temperature(const Training *train) {
    return exponential(broadcast(*train->log_alpha.weights)).x;
}

INLINE void sample_next_rows(Training *train, Int update, Int first) {
    Bits key = stream(train->seed, update, FOR_ROWS, 0);
    sample_rows(&train->replay, train->sizes, key, first, train->next_rows);
}

// Panels must be loaded in order. Loading each just before its use keeps it in cache.
FUNCTION void load(Training *train, Panel *panel) {
    Sizes sizes = train->sizes;
    if (train->prepared.inputs) {
        read_prepared(&train->prepared, sizes, panel->update - train->start, panel);
        return;
    }
    read_rows(&train->replay, sizes, train->next_rows, panel);
    scale_observations(&train->replay, sizes.observation_size, panel->mean_weights, panel->inputs);
    scale_observations(&train->replay, sizes.observation_size, panel->mean_weights, panel->next_inputs);
    int last = panel->first + PANEL >= sizes.batch;
    sample_next_rows(train, panel->update + last, last ? 0 : panel->first + PANEL);
}

FUNCTION void record_losses(Training *train, const Panel *panel, Row losses) {
    train->report.critic_loss += batch_mean(panel, losses);
    if (!train->prepared.losses) return;
    float *out = train->prepared.losses + (panel->update - train->start) * train->sizes.batch + panel->first;
    for (Int lane = 0; lane < panel->count; lane++) out[lane] = ((const float *)&losses)[lane];
}

// Adds the gradient of each critic's squared error, for critics that take the action as an input.
FUNCTION void fit_critics(Training *train, Arena arena, const Panel *panel, Row target) {
    Row losses = 0;
    for (Int copy = 0; copy < train->critic.copies; copy++) {
        Arena scratch = arena;
        Pass critic = forward(&scratch, &train->critic, ONLINE, copy, panel->inputs);
        Row error = critic.outputs[0] - target;
        critic.outputs[0] = error * panel->weights;
        backward(scratch, critic, panel->mean_weights);
        losses += error * error;
    }
    record_losses(train, panel, losses / (float)train->critic.copies);
}
