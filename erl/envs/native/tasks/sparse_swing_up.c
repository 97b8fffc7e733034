// A pendulum that starts hanging, with a motor too weak to lift it. A step earns 1 if it ends with the rod
// nearly upright and nearly still, and otherwise nothing, so no reward shows the way up.
#include "pendulum.h"

struct Env {
    Rod rod;
    double tolerance;
};

static void env_setup(Env *env, ErlSetup *setup) {
    declare_rod(&env->rod, setup, erl_option(setup, "torque", 1));
    env->tolerance = erl_option(setup, "tolerance", 0.2);
    erl_time_limit(setup, 300);
}

static void env_reset(Env *env, ErlRandom *random) {
    set_angle(&env->rod, ERL_PI + erl_uniform(random, -0.1, 0.1));
    env->rod.spin = erl_uniform(random, -0.1, 0.1);
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    swing(&env->rod, action[0]);
    return (ErlStep){.reward = fabs(env->rod.angle) < env->tolerance && fabs(env->rod.spin) < 1};
}

static void env_observe(const Env *env, float *observation) { observe_rod(&env->rod, observation); }
