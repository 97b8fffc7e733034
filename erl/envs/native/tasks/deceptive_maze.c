// A deceptive maze in the manner of Lehman and Stanley (2011), with the walls and rewards of erl/Maze-v0.
// A point in the unit square sees its position and sets its velocity. A step earns the distance that it gains
// on the goal in a straight line, which leads into a dead end. Reaching the goal earns 1 more.
#include "erl_env.h"

static const double GOAL = 0.95, GOAL_RADIUS = 0.07, SPEED = 0.04, GAP = 0.005;

// A wall blocks movement along one axis at `place`, and spans `low` to `high` on the other axis.
static const struct {
    int axis;
    double place, low, high;
} WALLS[] = {{0, 0.65, 0, 0.65}, {0, 0.2, 0.3, 0.65}, {0, 0.5, 0.8, 1}, {1, 0.65, 0.2, 0.65}};

struct Env {
    double position[2], distance, is_success;
};

static void measure_distance(Env *env) {
    double x = env->position[0] - GOAL, y = env->position[1] - GOAL;
    env->distance = sqrt(x * x + y * y);
}

static void env_setup(Env *env, ErlSetup *setup) {
    erl_observations(setup, 2, 0, 1);
    erl_continuous_actions(setup, 2, -1, 1);
    erl_time_limit(setup, 100);
    erl_info(setup, "position", env->position, 2);
    erl_info(setup, "is_success", &env->is_success, 1);
}

static void env_reset(Env *env, ErlRandom *random) {
    for (int axis = 0; axis < 2; axis++) env->position[axis] = erl_uniform(random, 0.02, 0.04);
    measure_distance(env);
}

// The point moves along one axis and then the other, so it slides along walls.
static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    for (int axis = 0; axis < 2; axis++) {
        double start = env->position[axis], across = env->position[1 - axis], low = 0, high = 1;
        for (unsigned i = 0; i < sizeof WALLS / sizeof *WALLS; i++) {
            if (WALLS[i].axis != axis || across < WALLS[i].low || across > WALLS[i].high) continue;
            if (start < WALLS[i].place) high = fmin(high, WALLS[i].place - GAP);
            else low = fmax(low, WALLS[i].place + GAP);
        }
        env->position[axis] = erl_clip(start + SPEED * action[axis], low, high);
    }
    double before = env->distance;
    measure_distance(env);
    int arrived = env->distance < GOAL_RADIUS;
    env->is_success = arrived;
    return (ErlStep){.reward = before - env->distance + arrived, .terminated = arrived};
}

static void env_observe(const Env *env, float *observation) {
    observation[0] = env->position[0];
    observation[1] = env->position[1];
}
