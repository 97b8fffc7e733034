// Swinging a pendulum up and holding it there, with the constants of Gymnasium's Pendulum-v1.
#include "pendulum.h"

struct Env {
    Rod rod;
};

static void env_setup(Env *env, ErlSetup *setup) {
    declare_rod(&env->rod, setup, 2);
    erl_time_limit(setup, 200);
}

static void env_reset(Env *env, ErlRandom *random) {
    set_angle(&env->rod, erl_uniform(random, -ERL_PI, ERL_PI));
    env->rod.spin = erl_uniform(random, -1, 1);
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    double angle = env->rod.angle, spin = env->rod.spin, torque = action[0];
    swing(&env->rod, torque);
    return (ErlStep){.reward = -(angle * angle + 0.1 * spin * spin + 0.001 * torque * torque)};
}

static void env_observe(const Env *env, float *observation) { observe_rod(&env->rod, observation); }
