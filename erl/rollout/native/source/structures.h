// What Python hands over. `structures.py` mirrors these structs.
#pragma once
#include "rows.h"

// As in erl_env.h, which cannot be included here because it needs the C library.
typedef struct {
    double (*next)(void *state);
    void *state;
} ErlRandom;

typedef struct {
    double reward;
    int terminated, truncated;
} ErlStep;

// One task, as this process has loaded it.
typedef struct {
    void (*reset)(void *env, ErlRandom *random, float *observation);
    void (*step)(void *env, const float *action, ErlRandom *random, float *observation, ErlStep *result);
    const Row *initial;  // the Env after its set-up
    Int env_rows, observation_size, action_size, max_choices, time_limit, tracked_count;
    Int records_info;                                // whether a recorded job keeps each step's tracked values
    const Int *choices;                              // of each factor, or null for continuous actions
    const double *middle, *half_range, *low, *high;  // of continuous actions
    const double *offsets;                           // to subtract from the observation, or null
    const Int *tracked;                              // the byte offsets of doubles in the Env
} Simulator;

// A batch is one block of memory, which processes may share. So it holds byte offsets from its start, and no
// pointers. It begins with this header, followed by its jobs. An offset of 0 stands for null.
typedef struct {
    Int next_job, job_count, widest_layer, padding[5];
    Int stop, more_padding[7];  // in a cache line of its own, since every step reads it
} Batch;

typedef struct {
    Int layers, widths, weights, scaling;
    Int log_std, log_std_inputs;  // a matrix from the last hidden layer, or only a bias if it has no inputs
    double action_noise, correlation;
    Bits seed, noise_seed;
    Int step_cap;
    Int steps;  // room for `step_cap` rewards, then `step_cap + 1` observations, then `step_cap` actions
    Int info;   // room for the sum, the last value and the maximum of each tracked entry, then for any steps'
    // The results.
    Int status, length, flags;
    double total, last_reward;
} Job;

// While a job is being played, its status is its worker's number, which counts from 1.
enum { WAITING = 0, DONE = -1 };
enum {
    TERMINATED = 1,
    TRUNCATED = 2,
    BAD_OBSERVATION = 4,
    BAD_ACTION = 8,
    BAD_REWARD = 16,
    BAD_LAST_OBSERVATION = 32
};
