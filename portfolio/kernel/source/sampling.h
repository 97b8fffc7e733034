// Filling a panel of samples: from the replay buffer, or from batches that the caller prepared.
#pragma once
#include "random.h"

// The columns of `Replay`, and one learner's way of drawing from them.
typedef struct {
    const float *steps, *rewards;
    const int *steps_left;
    const unsigned char *terminal;
    const short *producer;
    Int capacity, written;
    const float *shift, *scale, *limit;
    double reward_shift, reward_scale, ending;  // see `RewardView`
    Int n_step;
    const float *powers;  // of the discount, [n_step + 1]
    Int recent;           // how many samples of a batch come from the newest steps
    Int recent_steps;
    Int own_producer;
    int *own_rows;  // room for `recent_steps` rows, or null if everyone's steps count as the newest
    Int own_count;
} Replay;

// Scaled `[updates, 1 + observed + acted, batch]` inputs, and `[updates, batch]` for the rest.
typedef struct {
    const float *inputs, *next_inputs, *returns, *discounts, *weights;
    float *losses;  // written: each sample's loss, for its priority
} Prepared;

typedef struct {
    Int observed, acted, batch;
} Sizes;

// Lanes beyond the end of the batch have no weight or share.
typedef struct {
    Row returns, discounts;
    Row weights;       // in the critic's loss
    Row shares;        // in a plain mean over the batch
    Row *now, *later;  // observations, each followed by an action or by room for one
    Int update, first, count;
} Panel;

FUNCTION void find_own_rows(Replay *replay) {
    Int row = replay->written % replay->capacity, count = 0;
    Int stored = fewer(replay->written, replay->capacity);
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

// Draws rows for the samples from `first` on, and asks memory for them, to be read one panel later.
FUNCTION void choose_rows(const Replay *replay, Sizes sizes, Bits key, Int first, Int *rows) {
    Int stored = fewer(replay->written, replay->capacity), newest = (replay->written - 1) % replay->capacity;
    Int given = sizes.observed + sizes.acted, width = given + sizes.observed;
    for (Int sample = first; sample < fewer(first + PANEL, sizes.batch); sample++) {
        Int row;
        if (sample >= replay->recent) {
            row = random_below(key, sample, stored);
        } else if (replay->own_count) {
            row = replay->own_rows[random_below(key, sample, replay->own_count)];
        } else {
            row = newest - random_below(key, sample, fewer(replay->recent_steps, stored));
            if (row < 0) row += replay->capacity;
        }
        rows[sample - first] = row;
        Int ahead = fewer(replay->n_step, replay->capacity - row);
        __builtin_prefetch(replay->steps_left + row, 0, 3);
        prefetch(replay->rewards + row, ahead);
        prefetch(replay->steps + row * width, given);
        prefetch(replay->steps + (row + ahead - 1) * width + given, sizes.observed);
    }
}

// Left to itself, the compiler may use scatter instructions, which many processors are slow at.
#define ONE_BY_ONE _Pragma("clang loop vectorize(disable)")

// A sum stops at its episode's end. Only a terminal state, never a time limit, stops bootstrapping.
FUNCTION void read_rows(const Replay *replay, Sizes sizes, const Int *rows, Panel *panel) {
    Int given = sizes.observed + sizes.acted, width = given + sizes.observed;
    float *now = (float *)panel->now, *later = (float *)panel->later;
    for (Int lane = 0; lane < panel->count; lane++) {
        Int row = rows[lane], left = replay->steps_left[row], taken = fewer(left, replay->n_step);
        float sum = 0, shift = replay->reward_shift;
        for (Int k = 0; k < taken; k++)
            sum += replay->powers[k] * (replay->rewards[wrapped(replay, row + k)] - shift);
        int ends = taken == left && replay->terminal[row];
        double ending = ends ? replay->ending * replay->powers[taken] : 0;
        ((float *)&panel->returns)[lane] = (sum + ending) * replay->reward_scale;
        ((float *)&panel->discounts)[lane] = ends ? 0 : replay->powers[taken];
        const float *step = replay->steps + row * width;
        const float *last = replay->steps + wrapped(replay, row + taken - 1) * width + given;
        ONE_BY_ONE for (Int i = 0; i < given; i++) now[i * PANEL + lane] = step[i];
        ONE_BY_ONE for (Int i = 0; i < sizes.observed; i++) later[i * PANEL + lane] = last[i];
    }
    panel->weights = panel->shares;
}

FUNCTION void scale_observations(const Replay *replay, Int observed, Row shares, Row *rows) {
    for (Int i = 0; i < observed; i++) {
        float limit = replay->limit[i];
        Row scaled = clip((rows[i] - replay->shift[i]) * replay->scale[i], -limit, limit);
        rows[i] = shares > 0 ? scaled : all(0);
    }
}

FUNCTION void copy_lanes(const float *from, Int count, Row *to) {
    for (Int lane = 0; lane < count; lane++) ((float *)to)[lane] = from[lane];
}

FUNCTION void read_prepared(const Prepared *prepared, Sizes sizes, Int update, Panel *panel) {
    Int given = sizes.observed + sizes.acted, start = update * sizes.batch + panel->first;
    for (Int i = 0; i < given; i++) {
        Int feature = (update * (1 + given) + 1 + i) * sizes.batch + panel->first;
        copy_lanes(prepared->inputs + feature, panel->count, panel->now + i);
        copy_lanes(prepared->next_inputs + feature, panel->count, panel->later + i);
    }
    copy_lanes(prepared->returns + start, panel->count, &panel->returns);
    copy_lanes(prepared->discounts + start, panel->count, &panel->discounts);
    copy_lanes(prepared->weights + start, panel->count, &panel->weights);
}
