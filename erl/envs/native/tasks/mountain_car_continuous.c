// With the constants of Gymnasium's MountainCarContinuous-v0.
#include "mountain_car.h"

static void env_setup(Env *env, ErlSetup *setup) {
    declare_car(env, setup);
    erl_continuous_actions(setup, 1, -1, 1);
    erl_time_limit(setup, 999);
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    double throttle = action[0];
    int arrived = drive(env, 0.0015 * throttle, 0.45);
    return (ErlStep){.reward = 100 * arrived - 0.1 * throttle * throttle, .terminated = arrived};
}
