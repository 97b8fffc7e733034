// A quadrotor of half a kilogram that must fly to the origin and hover there. It starts up to a metre away
// along each axis, moving, tilted and spinning. The action is the throttle of its four rotors.
#include "erl_env.h"

static const double SECONDS = 0.02, GRAVITY = 9.81, ARM = 0.12, DRAG_TORQUE = 0.02, MOTOR_LAG = 0.04;
static const double INERTIA[3] = {0.004, 0.004, 0.007}, MOST_THRUST = 2.5;  // of one rotor, in newtons

struct Env {
    double position[3], velocity[3];  // in the world's frame, where z points up
    double axes[3][3];                // the body's x, y and z axes, in the world's frame
    double spin[3], thrust[4];        // in the body's frame
    double mass, steady_steps, is_success;
};

static double dot(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

// Turns the body about one of its own axes, by twice the arctangent of `half`.
static void turn(Env *env, int axis, double half) {
    double *a = env->axes[(axis + 1) % 3], *b = env->axes[(axis + 2) % 3];
    double cosine = (1 - half * half) / (1 + half * half), sine = 2 * half / (1 + half * half);
    for (int i = 0; i < 3; i++) {
        double old = a[i];
        a[i] = cosine * old + sine * b[i];
        b[i] = cosine * b[i] - sine * old;
    }
}

static void env_setup(Env *env, ErlSetup *setup) {
    env->mass = erl_option(setup, "mass", 0.5);
    erl_observations(setup, 12, -INFINITY, INFINITY);
    erl_continuous_actions(setup, 4, 0, 1);
    erl_time_limit(setup, 250);
    erl_info(setup, "is_success", &env->is_success, 1);
}

static void env_reset(Env *env, ErlRandom *random) {
    for (int i = 0; i < 3; i++) {
        env->position[i] = erl_uniform(random, -1, 1);
        env->velocity[i] = erl_uniform(random, -0.5, 0.5);
        env->spin[i] = erl_uniform(random, -1, 1);
        env->axes[i][i] = 1;
    }
    turn(env, 2, tan(erl_uniform(random, -ERL_PI, ERL_PI) / 2));
    for (int i = 0; i < 2; i++) turn(env, i, tan(erl_uniform(random, -0.5, 0.5) / 2));
    for (int i = 0; i < 4; i++) env->thrust[i] = MOST_THRUST / 2;
}

static ErlStep env_step(Env *env, const float *action, ErlRandom *random) {
    double *f = env->thrust, *w = env->spin, gyroscopic[3];
    for (int i = 0; i < 4; i++) f[i] += (MOST_THRUST * action[i] - f[i]) * SECONDS / MOTOR_LAG;
    // The rotors are at the front left, the back left, the back right and the front right.
    double torque[3] = {ARM * (f[0] + f[1] - f[2] - f[3]), ARM * (f[1] + f[2] - f[0] - f[3]),
                        DRAG_TORQUE * (f[0] + f[2] - f[1] - f[3])};
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        gyroscopic[i] = (INERTIA[j] - INERTIA[k]) * w[j] * w[k];
    }
    for (int i = 0; i < 3; i++) {
        w[i] += SECONDS * (torque[i] + gyroscopic[i]) / INERTIA[i];
        turn(env, i, SECONDS * w[i] / 2);
    }
    for (int i = 0; i < 3; i++) {
        double lift = (f[0] + f[1] + f[2] + f[3]) / env->mass * env->axes[2][i];
        env->velocity[i] += SECONDS * (lift - (i == 2) * GRAVITY);
        env->position[i] += SECONDS * env->velocity[i];
    }

    double distance = sqrt(dot(env->position, env->position)),
           speed = sqrt(dot(env->velocity, env->velocity));
    double spin = sqrt(dot(w, w));
    // It hovers if for the last second it has been within 10 cm, under 20 cm/s and under 1 rad/s.
    env->steady_steps = distance < 0.1 && speed < 0.2 && spin < 1 ? env->steady_steps + 1 : 0;
    env->is_success = env->steady_steps * SECONDS >= 1;
    return (ErlStep){.reward = 1 / (1 + 2 * distance + 0.2 * speed + 0.2 * spin),
                     .terminated = distance > 3 || env->axes[2][2] < 0};
}

// As its sensors would tell it, in the body's frame.
static void env_observe(const Env *env, float *observation) {
    for (int i = 0; i < 3; i++) {
        observation[i] = dot(env->axes[i], env->position);
        observation[3 + i] = dot(env->axes[i], env->velocity);
        observation[6 + i] = env->axes[i][2];
        observation[9 + i] = env->spin[i];
    }
}
