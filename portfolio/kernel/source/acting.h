// One policy's action for one observation. `populations/networks/acting.py` has the reference.
// Here a Row holds 64 units of one sample, and a matrix is a genome's: [inputs + 1, outputs], bias last.
#pragma once
#include "sac.h"

enum { BAD_OBSERVATION = -1, BAD_ACTION = -2 };
typedef float UnalignedRow __attribute__((ext_vector_type(PANEL), aligned(4)));

// Whole Rows are read and written, so the weights and the scratch arrays end with one Row of padding.
typedef struct {
    Int layers;
    const Int *widths;
    Int action_size;
    Head head;  // its `choices` is null for continuous actions
    const float *weights, *shift, *scale, *limit;
    const float *log_std;  // a matrix from the last hidden layer to each log standard deviation, or null
    Int log_std_inputs;    // 0 if that matrix is only a bias
    Int adds_noise;
    const float *std_noise, *action_noise;  // for a block of steps, [steps, outputs] each
    float *observations;         // a block, [steps + 1, observation_size]
    float *actions;              // a block, [steps, action_size], in [-1, 1] or as choice numbers
    const double *middle, *half_range, *low, *high;  // of a Box, or null
    float *decoded;                            // the action within that Box
    float *units[3];
    Int step;  // within the block
} Player;

FUNCTION void apply_layer(const float *matrix, Int inputs, Int outputs, const float *in, float *out,
                          int relu) {
    for (Int first = 0; first < outputs; first += PANEL) {
        Row sums = *(const UnalignedRow *)(matrix + inputs * outputs + first);
        for (Int i = 0; i < inputs; i++)
            sums += in[i] * *(const UnalignedRow *)(matrix + i * outputs + first);
        *(UnalignedRow *)(out + first) = relu ? maximum(sums, broadcast(0)) : sums;
    }
}

// The same sums, without the inputs that are zero. After a ReLU, that leaves half of the matrix unread.
FUNCTION void apply_sparse_layer(const float *matrix, Int inputs, Int outputs, const float *in, float *out,
                                 int relu) {
    typedef _Bool Flags __attribute__((ext_vector_type(PANEL)));
    for (Int first = 0; first < outputs; first += PANEL) {
        Row sums = *(const UnalignedRow *)(matrix + inputs * outputs + first);
        for (Int start = 0; start < inputs; start += PANEL) {
            Flags is_used = __builtin_convertvector(*(const UnalignedRow *)(in + start) != 0, Flags);
            Bits used = __builtin_bit_cast(Bits, is_used);
            if (inputs - start < PANEL) used &= (1ULL << (inputs - start)) - 1;
            for (; used; used &= used - 1) {
                Int i = start + __builtin_ctzll(used);
                sums += in[i] * *(const UnalignedRow *)(matrix + i * outputs + first);
            }
        }
        *(UnalignedRow *)(out + first) = relu ? maximum(sums, broadcast(0)) : sums;
    }
}

INLINE double bounded(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

INLINE void add_policy_noise(const Player *player, const float *features, float *outputs) {
    Int max_choices = player->head.max_choices;
    float *stds = player->units[2];
    apply_layer(player->log_std, player->log_std_inputs, player->action_size, features, stds, 0);
    for (Int first = 0; first < player->action_size; first += PANEL) {
        UnalignedRow *row = (UnalignedRow *)(stds + first);
        *row = exponential(clip(*row, LOG_STD_LOW, LOG_STD_HIGH));
    }
    const float *noise = player->std_noise + player->step * player->action_size * max_choices;
    for (Int i = 0; i < player->action_size; i++)
        for (Int j = i * max_choices; j < (i + 1) * max_choices; j++) outputs[j] += noise[j] * stds[i];
}

INLINE void discrete_action(const Player *player, const float *observation, const float *outputs,
                            float *action) {
    Head head = player->head;
    const float *mask = observation + head.mask_at;
    const float *noise = player->action_noise + player->step * player->action_size * head.max_choices;
    for (Int factor = 0; factor < player->action_size; mask += head.choices[factor++]) {
        int masked = 0;
        for (Int i = 0; head.mask_at >= 0 && i < head.choices[factor]; i++) masked |= mask[i] != 0;
        Int best = -1;
        float highest = 0;
        for (Int i = 0, at = factor * head.max_choices; i < head.choices[factor]; i++, at++) {
            float score = player->adds_noise ? outputs[at] + noise[at] : outputs[at];
            if ((!masked || mask[i] != 0) && (best < 0 || score > highest)) best = i, highest = score;
        }
        action[factor] = best;
    }
}

INLINE void continuous_action(const Player *player, float *outputs, float *action) {
    const float *noise = player->action_noise + player->step * player->action_size;
    for (Int first = 0; first < player->action_size; first += PANEL)
        *(UnalignedRow *)(outputs + first) = squash(*(UnalignedRow *)(outputs + first));
    for (Int i = 0; i < player->action_size; i++) {
        action[i] = player->adds_noise ? bounded(outputs[i] + noise[i], -1, 1) : outputs[i];
        if (!player->middle) continue;
        double value = action[i] * player->half_range[i] + player->middle[i];
        player->decoded[i] = bounded(value, player->low[i], player->high[i]);
    }
}

// Acts on the block's next observation. Returns the first factor's choice, 0 for continuous actions, or
// BAD_OBSERVATION or BAD_ACTION if a number was not finite.
FUNCTION int take_action(Player *player, int skips_zeros) {
    Int observation_size = player->widths[0];
    const float *observation = player->observations + player->step * observation_size,
                *matrix = player->weights;
    float *features = player->units[0], *outputs = player->units[1];
    if (!all_finite(observation, observation_size)) return BAD_OBSERVATION;
    for (Int i = 0; i < observation_size; i++) {
        float scaled = (observation[i] - player->shift[i]) * player->scale[i];
        outputs[i] = bounded(scaled, -player->limit[i], player->limit[i]);
    }
    for (Int layer = 0; layer < player->layers; layer++) {
        float *spare = features;
        features = outputs, outputs = spare;
        Int inputs = player->widths[layer], units = player->widths[layer + 1];
        int relu = layer + 1 < player->layers;
        if (skips_zeros && layer) apply_sparse_layer(matrix, inputs, units, features, outputs, relu);
        else apply_layer(matrix, inputs, units, features, outputs, relu);
        matrix += (inputs + 1) * units;
    }
    if (player->log_std) add_policy_noise(player, features, outputs);
    if (!all_finite(outputs, player->widths[player->layers])) return BAD_ACTION;

    float *action = player->actions + player->step * player->action_size;
    if (player->head.choices) discrete_action(player, observation, outputs, action);
    else continuous_action(player, outputs, action);
    player->step++;
    return player->head.choices ? (int)action[0] : 0;
}
