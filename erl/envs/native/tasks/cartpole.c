// Balancing a pole on a cart (Barto, Sutton and Anderson 1983), with the constants of Gymnasium's
// CartPole-v1.
#include "erl_env.h"

static const double GRAVITY = 9.8, POLE_MASS = 0.1, TOTAL_MASS = 1.1, HALF_LENGTH = 0.5, FORCE = 10;
static const double SECONDS = 0.02, TRACK_LIMIT = 2.4, ANGLE_LIMIT = 12 * ERL_PI / 180;

struct Env {
    double position, velocity, angle, spin;
    int only_failure_counts;
};

static void env_setup(Env *env, ErlSetup *setup) {
    env->only_failure_counts = erl_option(setup, "sutton_barto_reward", 0) != 0;
    erl_observations(setup, 1, -2 * TRACK_LIMIT, 2 * TRACK_LIMIT);
    erl_observations(setup, 1, -INFINITY, INFINITY);
    erl_observations(setup, 1, -2 * ANGLE_LIMIT, 2 * ANGLE_LIMIT);
    erl_observations(setup, 1, -INFINITY, INFINITY);
    erl_discrete_action(setup, 2);
    erl_time_limit(setup, 500);
}

static void env_reset(Env *env, ErlRandom *random) {
    env->position = erl_uniform(random, -0.05, 0.05);
    env->velocity = erl_uniform(random, -0.05, 0.05);
    env->angle = erl_uniform(random, -0.05, 0.05);
    env->spin = erl_uniform(random, -0.05, 0.05);
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    double sine = sin(env->angle), cosine = cos(env->angle), moment = POLE_MASS * HALF_LENGTH;
    double push = (FORCE * (2 * action[0] - 1) + moment * env->spin * env->spin * sine) / TOTAL_MASS;
    double inertia = HALF_LENGTH * (4.0 / 3 - POLE_MASS / TOTAL_MASS * cosine * cosine);
    double angular_acceleration = (GRAVITY * sine - cosine * push) / inertia;
    env->position += SECONDS * env->velocity;
    env->velocity += SECONDS * (push - moment / TOTAL_MASS * cosine * angular_acceleration);
    env->angle += SECONDS * env->spin;
    env->spin += SECONDS * angular_acceleration;
    int failed = fabs(env->position) > TRACK_LIMIT || fabs(env->angle) > ANGLE_LIMIT;
    return (ErlStep){.reward = env->only_failure_counts ? -failed : 1, .terminated = failed};
}

static void env_observe(const Env *env, float *observation) {
    observation[0] = env->position;
    observation[1] = env->velocity;
    observation[2] = env->angle;
    observation[3] = env->spin;
}
