// An environment in C. Include this header, define `struct Env` and the four functions at its end, and train
// with `erl train --env my_env.c`. The C standard library, with math.h, is there to use.
#ifndef ERL_ENV_H
#define ERL_ENV_H

#include <math.h>

#define ERL_PI 3.14159265358979323846

// All that changes during an episode belongs in this struct, and not in global variables. The engine copies
// it byte by byte, so it must hold no pointer to itself or to other memory that an episode changes.
typedef struct Env Env;

// The result of a step. `terminated` says that the task has ended, so no more reward can follow. `truncated`
// says that the episode was cut short, and could have gone on.
typedef struct {
    double reward;
    int terminated, truncated;
} ErlStep;

// ---- Random numbers. Draw them only from here, so that an episode depends on nothing but its seed.

typedef struct {
    double (*next)(void *state);  // uniform in [0, 1)
    void *state;
} ErlRandom;

// For a given seed, these are the numbers that `self.np_random.uniform` gives a Gymnasium environment.
static inline double erl_uniform(ErlRandom *random, double low, double high) {
    return low + (high - low) * random->next(random->state);
}

// A whole number from 0 to `count - 1`.
static inline int erl_integer(ErlRandom *random, int count) { return (int)erl_uniform(random, 0, count); }

static inline double erl_normal(ErlRandom *random, double mean, double deviation) {
    double radius = sqrt(-2 * log(1 - erl_uniform(random, 0, 1)));
    return mean + deviation * radius * cos(erl_uniform(random, 0, 2 * ERL_PI));
}

// A NaN is returned as it is, so that the engine notices it.
static inline double erl_clip(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

// ---- Declarations, for `env_setup`. A program of your own may pass it NULL, and gets the usual options.

typedef struct {
    double (*option)(const char *name, double usual);
    void (*observations)(int count, double low, double high);
    void (*continuous_actions)(int count, double low, double high);
    void (*discrete_action)(int choices);
    void (*time_limit)(int steps);
    void (*info)(const char *name, const double *values, int count);
} ErlSetup;

// A number that `--env-kwargs` can set by its name. True and false arrive as 1 and 0.
static inline double erl_option(ErlSetup *setup, const char *name, double usual) {
    return setup ? setup->option(name, usual) : usual;
}

// Adds `count` entries to the observation. The bounds may be -INFINITY and INFINITY.
static inline void erl_observations(ErlSetup *setup, int count, double low, double high) {
    if (setup) setup->observations(count, low, high);
}

// Adds `count` entries to a continuous action. The bounds must be finite.
static inline void erl_continuous_actions(ErlSetup *setup, int count, double low, double high) {
    if (setup) setup->continuous_actions(count, low, high);
}

// Adds one entry to a discrete action. It is a whole number from 0 to `choices - 1`.
static inline void erl_discrete_action(ErlSetup *setup, int choices) {
    if (setup) setup->discrete_action(choices);
}

// Episodes are truncated after this many steps.
static inline void erl_time_limit(ErlSetup *setup, int steps) {
    if (setup) setup->time_limit(steps);
}

// Reports `count` doubles inside the Env in every step's `info`, for --track-info and --behaviour.
static inline void erl_info(ErlSetup *setup, const char *name, const double *values, int count) {
    if (setup) setup->info(name, values, count);
}

// ---- The functions that an environment defines.

// Called once, on an Env of zeros. It reads the options and declares the spaces.
static void env_setup(Env *env, ErlSetup *setup);

// Begins an episode, on a fresh copy of the Env that `env_setup` left.
static void env_reset(Env *env, ErlRandom *random);

// Takes one step. `action` has the declared entries, each within its bounds.
static ErlStep env_step(Env *env, const float *action, ErlRandom *random);

// Writes every entry of the observation. It is called after each reset and each step.
static void env_observe(const Env *env, float *observation);

#endif
