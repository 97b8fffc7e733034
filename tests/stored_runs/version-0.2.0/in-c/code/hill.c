// A ball on a hill, which rolls off unless it is pushed back to the top.
#include "erl_env.h"

struct Env {
    double position, velocity, steepness;
};

static void env_setup(Env *env, ErlSetup *setup) {
    env->steepness = erl_option(setup, "steepness", 1);
    erl_observations(setup, 2, -INFINITY, INFINITY);
    erl_continuous_actions(setup, 1, -2, 2);
    erl_time_limit(setup, 200);
}

static void env_reset(Env *env, ErlRandom *random) { env->position = erl_uniform(random, -1, 1); }

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    double gust = erl_normal(random, 0, 0.1);
    env->velocity += 0.05 * (env->steepness * sin(env->position) + action[0] + gust);
    env->position += 0.05 * env->velocity;
    return (ErlStep){.reward = cos(env->position), .terminated = fabs(env->position) > ERL_PI / 2};
}

static void env_observe(const Env *env, float *observation) {
    observation[0] = env->position;
    observation[1] = env->velocity;
}
