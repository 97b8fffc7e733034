// Swinging up two links with a motor at the elbow (Sutton 1996), with the constants of Gymnasium's
// Acrobot-v1. Each link has unit mass, length and moment of inertia, and its centre of mass halfway along.
#include "erl_env.h"

static const double GRAVITY = 9.8, SECONDS = 0.2, TOP_SPEED[] = {4 * ERL_PI, 9 * ERL_PI};

// The shoulder's and the elbow's.
typedef struct {
    double angle[2], spin[2];
} State;

typedef struct {
    double sine[2], cosine[2];
} Directions;

struct Env {
    State state;
    Directions directions;
};

static Directions directions_of(State s) {
    return (Directions){{sin(s.angle[0]), sin(s.angle[1])}, {cos(s.angle[0]), cos(s.angle[1])}};
}

// The rate of change of the state. It solves M a = f for the accelerations, where M is the mass matrix.
static State rates(State s, Directions d, double torque) {
    double m00 = 3.5 + d.cosine[1], m01 = 1.25 + 0.5 * d.cosine[1], m11 = 1.25, coupling = 0.5 * d.sine[1];
    double outer_weight = 0.5 * GRAVITY * (d.sine[0] * d.cosine[1] + d.cosine[0] * d.sine[1]);
    double f0 = coupling * s.spin[1] * (s.spin[1] + 2 * s.spin[0]) - 1.5 * GRAVITY * d.sine[0] - outer_weight;
    double f1 = torque - coupling * s.spin[0] * s.spin[0] - outer_weight;
    double inverse = 1 / (m00 * m11 - m01 * m01);
    return (State){{s.spin[0], s.spin[1]},
                   {(m11 * f0 - m01 * f1) * inverse, (m00 * f1 - m01 * f0) * inverse}};
}

static State advanced(State s, State rate, double seconds) {
    for (int i = 0; i < 2; i++) s.angle[i] += seconds * rate.angle[i], s.spin[i] += seconds * rate.spin[i];
    return s;
}

static void env_setup(Env *env, ErlSetup *setup) {
    erl_observations(setup, 4, -1, 1);
    for (int i = 0; i < 2; i++) erl_observations(setup, 1, -TOP_SPEED[i], TOP_SPEED[i]);
    erl_discrete_action(setup, 3);
    erl_time_limit(setup, 500);
}

// Gymnasium rounds the first state to float32.
static void env_reset(Env *env, ErlRandom *random) {
    for (int i = 0; i < 2; i++) env->state.angle[i] = (float)erl_uniform(random, -0.1, 0.1);
    for (int i = 0; i < 2; i++) env->state.spin[i] = (float)erl_uniform(random, -0.1, 0.1);
    env->directions = directions_of(env->state);
}

// One step of the classical Runge-Kutta method.
static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    static const double reach[] = {0.5, 0.5, 1}, weight[] = {2, 2, 1};
    double torque = action[0] - 1;
    State rate = rates(env->state, env->directions, torque), sum = rate;
    for (int stage = 0; stage < 3; stage++) {
        State trial = advanced(env->state, rate, reach[stage] * SECONDS);
        rate = rates(trial, directions_of(trial), torque);
        sum = advanced(sum, rate, weight[stage]);
    }
    State next = advanced(env->state, sum, SECONDS / 6);
    for (int i = 0; i < 2; i++) {
        if (fabs(next.angle[i]) > ERL_PI) next.angle[i] = remainder(next.angle[i], 2 * ERL_PI);
        next.spin[i] = erl_clip(next.spin[i], -TOP_SPEED[i], TOP_SPEED[i]);
    }
    Directions d = directions_of(next);
    env->state = next, env->directions = d;
    double tip_height = -d.cosine[0] - (d.cosine[0] * d.cosine[1] - d.sine[0] * d.sine[1]);
    return (ErlStep){.reward = tip_height > 1 ? 0 : -1, .terminated = tip_height > 1};
}

static void env_observe(const Env *env, float *observation) {
    for (int i = 0; i < 2; i++) {
        observation[2 * i] = env->directions.cosine[i];
        observation[2 * i + 1] = env->directions.sine[i];
        observation[4 + i] = env->state.spin[i];
    }
}
