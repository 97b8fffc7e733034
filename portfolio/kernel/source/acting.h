// One policy's action for one observation. `populations/networks/acting.py` has the plain form.
// Here a Row holds 64 units of one sample, and a matrix is a genome's: [inputs + 1, outputs], bias last.
#pragma once
#include "sac.h"

enum { BAD_OBSERVATION = -1, BAD_ACTION = -2 };
typedef float LooseRow __attribute__((ext_vector_type(PANEL), aligned(4)));

// Whole Rows are read and written, so the weights and the scratch arrays have a Row to spare at their ends.
typedef struct {
    Int layers;
    const Int *widths;
    Int acted;
    Head head;  // without choices for continuous actions
    const float *weights, *shift, *scale, *limit;
    const float *spread;  // a matrix from the last features to each decision's log-spread, or null
    Int spread_inputs;    // 0 if it is a bias alone
    Int adds_noise;
    const float *inner, *outer;  // a block of noise, [steps, outputs] each
    float *observations;         // a block, [steps + 1, observed]
    float *actions;              // a block, [steps, acted], in the engine's units
    const double *middle, *half, *low, *high;  // of a Box, or null
    float *decoded;                            // the action within that Box
    float *units[3];
    Int step;  // within the block
} Player;

FUNCTION void apply(const float *matrix, Int inputs, Int outputs, const float *in, float *out, int relu) {
    for (Int first = 0; first < outputs; first += PANEL) {
        Row sums = *(const LooseRow *)(matrix + inputs * outputs + first);
        for (Int i = 0; i < inputs; i++) sums += in[i] * *(const LooseRow *)(matrix + i * outputs + first);
        *(LooseRow *)(out + first) = relu ? maximum(sums, all(0)) : sums;
    }
}

INLINE double bounded(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

INLINE void add_spread_noise(const Player *player, const float *features, float *outputs) {
    Int widest = player->head.widest;
    float *spreads = player->units[2];
    apply(player->spread, player->spread_inputs, player->acted, features, spreads, 0);
    for (Int first = 0; first < player->acted; first += PANEL) {
        LooseRow *row = (LooseRow *)(spreads + first);
        *row = exponential(clip(*row, LOG_SPREAD_LOW, LOG_SPREAD_HIGH));
    }
    const float *noise = player->inner + player->step * player->acted * widest;
    for (Int i = 0; i < player->acted; i++)
        for (Int j = i * widest; j < (i + 1) * widest; j++) outputs[j] += noise[j] * spreads[i];
}

INLINE void choose(const Player *player, const float *observation, const float *outputs, float *action) {
    Head head = player->head;
    const float *mask = observation + head.mask_at;
    const float *noise = player->outer + player->step * player->acted * head.widest;
    for (Int factor = 0; factor < player->acted; mask += head.choices[factor++]) {
        int masked = 0;
        for (Int i = 0; head.mask_at >= 0 && i < head.choices[factor]; i++) masked |= mask[i] != 0;
        Int best = -1;
        float highest = 0;
        for (Int i = 0, at = factor * head.widest; i < head.choices[factor]; i++, at++) {
            float score = player->adds_noise ? outputs[at] + noise[at] : outputs[at];
            if ((!masked || mask[i] != 0) && (best < 0 || score > highest)) best = i, highest = score;
        }
        action[factor] = best;
    }
}

INLINE void steer(const Player *player, float *outputs, float *action) {
    const float *noise = player->outer + player->step * player->acted;
    for (Int first = 0; first < player->acted; first += PANEL)
        *(LooseRow *)(outputs + first) = squash(*(LooseRow *)(outputs + first));
    for (Int i = 0; i < player->acted; i++) {
        action[i] = player->adds_noise ? bounded(outputs[i] + noise[i], -1, 1) : outputs[i];
        if (!player->middle) continue;
        double value = action[i] * player->half[i] + player->middle[i];
        player->decoded[i] = bounded(value, player->low[i], player->high[i]);
    }
}

// Acts on the block's next observation. Returns the first factor's choice, 0, or what was not finite.
FUNCTION int take_action(Player *player) {
    Int observed = player->widths[0];
    const float *observation = player->observations + player->step * observed, *matrix = player->weights;
    float *features = player->units[0], *outputs = player->units[1];
    if (!all_finite(observation, observed)) return BAD_OBSERVATION;
    for (Int i = 0; i < observed; i++) {
        float scaled = (observation[i] - player->shift[i]) * player->scale[i];
        outputs[i] = bounded(scaled, -player->limit[i], player->limit[i]);
    }
    for (Int layer = 0; layer < player->layers; layer++) {
        float *free = features;
        features = outputs, outputs = free;
        Int inputs = player->widths[layer], units = player->widths[layer + 1];
        apply(matrix, inputs, units, features, outputs, layer + 1 < player->layers);
        matrix += (inputs + 1) * units;
    }
    if (player->spread) add_spread_noise(player, features, outputs);
    if (!all_finite(outputs, player->widths[player->layers])) return BAD_ACTION;

    float *action = player->actions + player->step * player->acted;
    if (player->head.choices) choose(player, observation, outputs, action);
    else steer(player, outputs, action);
    player->step++;
    return player->head.choices ? (int)action[0] : 0;
}
