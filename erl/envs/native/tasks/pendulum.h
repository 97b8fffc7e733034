// A uniform rod of unit mass and length on a motorised pivot. The angle is 0 when the rod points up.
#include "erl_env.h"

static const double SECONDS = 0.05, TOP_SPEED = 8;

typedef struct {
    double gravity, angle, spin;
    double sine, cosine;  // of the angle
} Rod;

static void declare_rod(Rod *rod, ErlSetup *setup, double most_torque) {
    rod->gravity = erl_option(setup, "g", 10);
    erl_observations(setup, 2, -1, 1);
    erl_observations(setup, 1, -TOP_SPEED, TOP_SPEED);
    erl_continuous_actions(setup, 1, -most_torque, most_torque);
}

// The speed limit keeps a step well under one turn.
static void set_angle(Rod *rod, double angle) {
    rod->angle = angle >= ERL_PI ? angle - 2 * ERL_PI : angle < -ERL_PI ? angle + 2 * ERL_PI : angle;
    rod->sine = sin(rod->angle), rod->cosine = cos(rod->angle);
}

static void swing(Rod *rod, double torque) {
    double acceleration = 1.5 * rod->gravity * rod->sine + 3 * torque;
    rod->spin = erl_clip(rod->spin + SECONDS * acceleration, -TOP_SPEED, TOP_SPEED);
    set_angle(rod, rod->angle + SECONDS * rod->spin);
}

static void observe_rod(const Rod *rod, float *observation) {
    observation[0] = rod->cosine;
    observation[1] = rod->sine;
    observation[2] = rod->spin;
}
