// Filling a panel of samples: from the replay buffer, or from batches that the caller prepared.
#pragma once
#include "random.h"

// The columns of the replay buffer, and the settings with which one learner samples from them.
typedef struct {
    const float *steps, *rewards;
    const int *steps_left;
    const unsigned char *terminal;
    const short *producer;
    Int capacity, written;
    const float *shift, *scale, *limit;
    double reward_shift, reward_scale, terminal_reward;  // see `RewardView`
    Int n_step;
    const float *powers;  // of the discount, [n_step + 1]
    Int recent;           // how many samples of a batch come from the newest steps
    Int recent_steps;
    Int own_producer;
    int *own_rows;  // room for `recent_steps` rows, or null to draw recent steps from every producer
    Int own_count;
} Replay;

// Scaled `[updates, 1 + observation_size + action_size, batch]` inputs, and `[updates, batch]` for the rest.
typedef struct {
    const float *inputs, *next_inputs, *returns, *discounts, *weights;
    float *losses;  // written: each sample's loss, for its priority
} Prepared;

typedef struct {
    Int observation_size, action_size, batch;
} Sizes;

// Lanes beyond the end of the batch have weights of zero.
typedef struct {
    Row returns, discounts;
    Row weights;       // of each sample in the critic's loss
    Row mean_weights;        // of each sample in a plain mean over the batch
    Row *inputs, *next_inputs;  // observations, each followed by an action or by room for one
    Int update, first, count;
} Panel;

FUNCTION void find_own_rows(Replay *replay) {
    Int row = replay->written % replay->capacity, count = 0;
    Int stored = min_int(replay->written, replay->capacity);
    for (Int age = 0; replay->own_rows && age < stored && count < replay->recent_steps; age++) {
        row = (row ? row : replay->capacity) - 1;
        if (replay->producer[row] == replay->own_producer) replay->own_rows[count++] = row;
    }
    replay->own_count = count;
}

INLINE Int wrapped(const Replay *replay, Int row) {
    return row < replay->capacity ? row : row % replay->capacity;
}

INLINE void prefetch(const float *start, Int count) {
    for (Int i = 0; i < count; i += 16) __builtin_prefetch(start + i, 0, 3);
    __builtin_prefetch(start + count - 1, 0, 3);
}

// Draws rows for the samples from `first` on, and prefetches them. They are read one panel later.
FUNCTION void sample_rows(const Replay *replay, Sizes sizes, Bits key, Int first, Int *rows) {
    Int stored = min_int(replay->written, replay->capacity),
        newest = (replay->written - 1) % replay->capacity;
    Int input_size = sizes.observation_size + sizes.action_size, width = input_size + sizes.observation_size;
    for (Int sample = first; sample < min_int(first + PANEL, sizes.batch); sample++) {
        Int row;
        if (sample >= replay->recent) {
            row = random_below(key, sample, stored);
        } else if (replay->own_count) {
            row = replay->own_rows[random_below(key, sample, replay->own_count)];
        } else {
            row = newest - random_below(key, sample, min_int(replay->recent_steps, stored));
            if (row < 0) row += replay->capacity;
        }
        rows[sample - first] = row;
        Int ahead = min_int(replay->n_step, replay->capacity - row);
        __builtin_prefetch(replay->steps_left + row, 0, 3);
        prefetch(replay->rewards + row, ahead);
        prefetch(replay->steps + row * width, input_size);
        prefetch(replay->steps + (row + ahead - 1) * width + input_size, sizes.observation_size);
    }
}

// Without this, the compiler may use scatter instructions, which many processors are slow at.
#define NOT_VECTORISED _Pragma("clang loop vectorize(disable)")

// An n-step sum stops at its episode's end. Only a terminal state, never a time limit, stops bootstrapping.
FUNCTION void read_rows(const Replay *replay, Sizes sizes, const Int *rows, Panel *panel) {
    Int input_size = sizes.observation_size + sizes.action_size, width = input_size + sizes.observation_size;
    float *inputs = (float *)panel->inputs, *next_inputs = (float *)panel->next_inputs;
    for (Int lane = 0; lane < panel->count; lane++) {
        Int row = rows[lane], left = replay->steps_left[row], taken = min_int(left, replay->n_step);
        float sum = 0, shift = replay->reward_shift;
        for (Int k = 0; k < taken; k++)
            sum += replay->powers[k] * (replay->rewards[wrapped(replay, row + k)] - shift);
        int ends = taken == left && replay->terminal[row];
        double terminal_reward = ends ? replay->terminal_reward * replay->powers[taken] : 0;
        ((float *)&panel->returns)[lane] = (sum + terminal_reward) * replay->reward_scale;
        ((float *)&panel->discounts)[lane] = ends ? 0 : replay->powers[taken];
        const float *step = replay->steps + row * width;
        const float *last = replay->steps + wrapped(replay, row + taken - 1) * width + input_size;
        NOT_VECTORISED for (Int i = 0; i < input_size; i++) inputs[i * PANEL + lane] = step[i];
        NOT_VECTORISED for (Int i = 0; i < sizes.observation_size; i++) next_inputs[i * PANEL + lane] =
            last[i];
    }
    panel->weights = panel->mean_weights;
}

FUNCTION void scale_observations(const Replay *replay, Int observation_size, Row mean_weights, Row *rows) {
    for (Int i = 0; i < observation_size; i++) {
        float limit = replay->limit[i];
        Row scaled = clip((rows[i] - replay->shift[i]) * replay->scale[i], -limit, limit);
        rows[i] = mean_weights > 0 ? scaled : broadcast(0);
    }
}

FUNCTION void copy_lanes(const float *from, Int count, Row *to) {
    for (Int lane = 0; lane < count; lane++) ((float *)to)[lane] = from[lane];
}

FUNCTION void read_prepared(const Prepared *prepared, Sizes sizes, Int update, Panel *panel) {
    Int input_size = sizes.observation_size + sizes.action_size, start = update * sizes.batch + panel->first;
    for (Int i = 0; i < input_size; i++) {
        Int feature = (update * (1 + input_size) + 1 + i) * sizes.batch + panel->first;
        copy_lanes(prepared->inputs + feature, panel->count, panel->inputs + i);
        copy_lanes(prepared->next_inputs + feature, panel->count, panel->next_inputs + i);
    }
    copy_lanes(prepared->returns + start, panel->count, &panel->returns);
    copy_lanes(prepared->discounts + start, panel->count, &panel->discounts);
    copy_lanes(prepared->weights + start, panel->count, &panel->weights);
}
