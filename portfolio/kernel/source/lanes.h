// The actions of many policies of one network, each on the observation of its own lane.
#pragma once
#include "acting.h"

// The fields are a Player's. `lane_players.py` writes them as a row of integers.
typedef struct {
    const float *weights;  // null in a lane that is not playing
    const float *scaling;  // the shift, then the scale, then the limit
    const float *log_std;
    Int log_std_inputs, adds_noise;
    const float *noise;  // a block of `std_noise`, then one of `action_noise`; null without exploration
    Int step;            // within the block
    Int is_faulty;
} Lane;

typedef struct {
    Player *player;
    Lane *lanes;
    Int count, block_steps, calls;
    float *observations, *actions;  // a row for each lane
} Lanes;

// Returns the number of lanes in which a number was not finite.
FUNCTION int take_actions(Lanes *all) {
    Player *player = all->player;
    Int observation_size = player->widths[0], outputs = player->widths[player->layers];
    // The weights of all lanes seldom fit in the cache, but those that were used last are still there.
    int is_reversed = all->calls++ % 2, faults = 0;
    for (Int turn = 0; turn < all->count; turn++) {
        Int index = is_reversed ? all->count - 1 - turn : turn;
        Lane *lane = all->lanes + index;
        if (!lane->weights) continue;
        player->weights = lane->weights, player->shift = lane->scaling;
        player->scale = player->shift + observation_size, player->limit = player->scale + observation_size;
        player->log_std = lane->log_std, player->log_std_inputs = lane->log_std_inputs;
        player->adds_noise = lane->adds_noise;
        if (lane->noise) {
            player->std_noise = lane->noise + lane->step++ * outputs;
            player->action_noise = player->std_noise + all->block_steps * outputs;
        }
        player->observations = all->observations + index * observation_size;
        player->actions = all->actions + index * player->action_size;
        player->step = 0;
        faults += lane->is_faulty = take_action(player, 1) < 0;
    }
    return faults;
}
