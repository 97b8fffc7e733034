// A car in a valley, whose engine is too weak to drive straight up the hill (Moore 1990).
#include "erl_env.h"

static const double LEFT_END = -1.2, RIGHT_END = 0.6, TOP_SPEED = 0.07, GRAVITY = 0.0025;

struct Env {
    double position, velocity, goal_velocity;
};

static void declare_car(Env *env, ErlSetup *setup) {
    env->goal_velocity = erl_option(setup, "goal_velocity", 0);
    erl_observations(setup, 1, LEFT_END, RIGHT_END);
    erl_observations(setup, 1, -TOP_SPEED, TOP_SPEED);
}

static void env_reset(Env *env, ErlRandom *random) { env->position = erl_uniform(random, -0.6, -0.4); }

// Returns whether the car has reached the goal.
static int drive(Env *env, double thrust, double goal) {
    double acceleration = thrust - GRAVITY * cos(3 * env->position);
    env->velocity = erl_clip(env->velocity + acceleration, -TOP_SPEED, TOP_SPEED);
    env->position = erl_clip(env->position + env->velocity, LEFT_END, RIGHT_END);
    if (env->position == LEFT_END && env->velocity < 0) env->velocity = 0;
    return env->position >= goal && env->velocity >= env->goal_velocity;
}

static void env_observe(const Env *env, float *observation) {
    observation[0] = env->position;
    observation[1] = env->velocity;
}
