// With the constants of Gymnasium's MountainCar-v0.
#include "mountain_car.h"

static void env_setup(Env *env, ErlSetup *setup) {
    declare_car(env, setup);
    erl_discrete_action(setup, 3);
    erl_time_limit(setup, 200);
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    return (ErlStep){.reward = -1, .terminated = drive(env, 0.001 * (action[0] - 1), 0.5)};
}
