// A noisy walk towards the origin. Its options change its spaces, and make it fail in chosen ways.
#include <stdio.h>
#include <stdlib.h>

#include "erl_env.h"

struct Env {
    double position[2], steps, radius, choices, truncate_at, nan_observation_at, nan_reward_at, crash_at,
        hang_at;
};

static double gain;

static void env_setup(Env *env, ErlSetup *setup) {
    gain = erl_option(setup, "gain", 1);
    env->radius = erl_option(setup, "radius", 0.05);
    env->truncate_at = erl_option(setup, "truncate_at", -1);
    env->nan_observation_at = erl_option(setup, "nan_observation_at", -1);
    env->nan_reward_at = erl_option(setup, "nan_reward_at", -1);
    env->crash_at = erl_option(setup, "crash_at", -1);
    env->hang_at = erl_option(setup, "hang_at", -1);
    erl_observations(setup, 2, -INFINITY, INFINITY);
    if ((env->choices = erl_option(setup, "discrete", 0))) {
        erl_discrete_action(setup, 3);
        erl_discrete_action(setup, 5);
    } else {
        erl_continuous_actions(setup, 1, -1, 1);
        erl_continuous_actions(setup, 1, -1, 3);
    }
    erl_time_limit(setup, 30);
    erl_info(setup, "position", env->position, 2);
    erl_info(setup, "steps", &env->steps, 1);
}

static void env_reset(Env *env, ErlRandom *random) {
    for (int i = 0; i < 2; i++) env->position[i] = erl_uniform(random, -1, 1);
}

// If WALK_ONCE names a file, it fails only while that is there, and deletes it.
static int fails_at(const Env *env, double step) {
    return env->steps == step && (!getenv("WALK_ONCE") || !remove(getenv("WALK_ONCE")));
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    env->steps++;
    if (fails_at(env, env->crash_at)) *(volatile int *)8 = 0;
    for (volatile int hangs = fails_at(env, env->hang_at); hangs;) continue;
    for (int i = 0; i < 2; i++)
        env->position[i] += 0.1 * (action[i] - (env->choices ? i + 1 : 0)) + erl_normal(random, 0, 0.01);
    double distance = hypot(env->position[0], env->position[1]);
    double reward = env->steps == env->nan_reward_at ? NAN : -gain * distance;
    return (ErlStep){reward, distance < env->radius, env->steps == env->truncate_at};
}

static void env_observe(const Env *env, float *observation) {
    observation[0] = env->position[0];
    observation[1] = env->steps == env->nan_observation_at ? NAN : env->position[1];
}
