// A policy's actions, with its exploration. `populations/networks/acting.py` has the plain form. The noise
// has the same distribution as there, but comes from another generator.
#pragma once
#include "forward.h"
#include "random.h"
#include "structures.h"

static const float LOG_STD_LOW = -5, LOG_STD_HIGH = 2;

// Random numbers of one kind, made a Row at a time.
typedef struct {
    Row values;
    Bits key;
    Int used;
} Draws;

typedef struct {
    Draws shaped;  // normal for continuous actions, and Gumbel for discrete ones
    Bits uniform_key;
    Int uniforms_used;
    const Job *job;
    const Int *widths;
    const float *weights, *scaling;
    LastLayer output, log_std;
    Row *units[2], *stds;
    float *noise;         // each output's latest draw
    float *random_choice;  // for each factor, the latest choice of epsilon-greedy exploration, or -1
    int is_first_step;
} Policy;

FUNCTION Row gumbel(Bits key, Int first) {
    union { Row row; float each[PANEL]; } u;
    for (Int lane = 0; lane < PANEL; lane++) u.each[lane] = (int)(random_bits(key, first + lane) >> 41);
    return -logarithm(-logarithm((u.row + 0.5f) * 0x1p-23f));
}

INLINE float next_draw(Draws *draws, Row make(Bits, Int)) {
    if (draws->used % PANEL == 0) draws->values = make(draws->key, draws->used);
    return ((float *)&draws->values)[(Bits)draws->used++ % PANEL];
}

INLINE double next_uniform(Policy *policy) {
    return (Int)(random_bits(policy->uniform_key, policy->uniforms_used++) >> 11) * 0x1p-53;
}

INLINE void exponentiate_stds(Policy *policy) {
    for (Int row = 0; row < rows_for(policy->log_std.outputs); row++)
        policy->stds[row] = exponential(clip(policy->stds[row], LOG_STD_LOW, LOG_STD_HIGH));
}

INLINE Int widest_layer(const Int *widths, Int layers) {
    Int widest = 0;
    for (Int i = 0; i <= layers; i++) widest = widths[i] > widest ? widths[i] : widest;
    return widest;
}

// Two Rows of units, three arrays over the outputs, and two transposed layers.
INLINE Int policy_rows(Int widest) { return (5 + 2 * MOST_DOT_PRODUCTS) * rows_for(widest); }

FUNCTION void prepare_policy(Policy *policy, const Simulator *simulator, const char *batch, const Job *job,
                             Arena *arena) {
    const Int *widths = policy->widths = (const Int *)(batch + job->widths), layers = job->layers;
    const float *matrix = policy->weights = (const float *)(batch + job->weights);
    Int rows = rows_for(widest_layer(widths, layers));
    policy->job = job, policy->scaling = (const float *)(batch + job->scaling), policy->is_first_step = 1;
    for (int i = 0; i < 2; i++) policy->units[i] = allocate(arena, rows);
    policy->stds = allocate(arena, rows);
    policy->noise = (float *)allocate(arena, rows), policy->random_choice = (float *)allocate(arena, rows);
    policy->shaped.key = random_bits(job->noise_seed, 0), policy->shaped.used = 0;
    policy->uniform_key = random_bits(job->noise_seed, 1), policy->uniforms_used = 0;

    for (Int i = 0; i + 1 < layers; i++) matrix += (widths[i] + 1) * widths[i + 1];
    policy->output = (LastLayer){matrix, widths[layers - 1], widths[layers], layers == 1, 0};
    prepare_last_layer(&policy->output, arena);
    if (!job->log_std) return;
    const float *log_std = (const float *)(batch + job->log_std);
    int is_constant = !job->log_std_inputs;
    policy->log_std =
        (LastLayer){log_std, job->log_std_inputs, simulator->action_size, layers == 1 || is_constant, 0};
    prepare_last_layer(&policy->log_std, arena);
    if (!is_constant) return;
    for (Int row = 0; row < rows_for(simulator->action_size); row++)
        policy->stds[row] = ((const UnalignedRow *)log_std)[row];
    exponentiate_stds(policy);
}

// The environment has just stored these numbers one by one, and a vector load would have to wait for that.
#define SCALAR_LOOP _Pragma("clang loop vectorize(disable) interleave(disable)")

INLINE float *policy_outputs(Policy *policy, Int observation_size, const float *observation) {
    const float *shift = policy->scaling, *scale = shift + observation_size,
                *limit = scale + observation_size;
    Row *in = policy->units[0], *out = policy->units[1];
    SCALAR_LOOP for (Int i = 0; i < observation_size; i++) {
        float scaled = (observation[i] - shift[i]) * scale[i];
        scaled = scaled > limit[i] ? limit[i] : scaled;
        ((float *)in)[i] = scaled < -limit[i] ? -limit[i] : scaled;
    }
    const float *matrix = policy->weights;
    for (Int index = 0; index + 1 < policy->job->layers; index++) {
        Int inputs = policy->widths[index], outputs = policy->widths[index + 1];
        if (index) layer(matrix, inputs, outputs, in, out, 0, 1);
        else layer(matrix, inputs, outputs, in, out, 1, 1);
        matrix += (inputs + 1) * outputs;
        Row *spare = in;
        in = out, out = spare;
    }
    last_layer(&policy->output, in, out);
    if (policy->job->log_std_inputs) {
        last_layer(&policy->log_std, in, policy->stds);
        exponentiate_stds(policy);
    }
    return (float *)out;
}

INLINE int is_finite(float value) { return __builtin_fabsf(value) < __builtin_inff(); }

// These two write the action in the engine's units, and return whether all outputs were finite.
INLINE int continuous_action(Policy *policy, const Simulator *simulator, const float *outputs,
                             float *action) {
    const Job *job = policy->job;
    int finite = 1;
    SCALAR_LOOP for (Int i = 0; i < simulator->action_size; i++) {
        float output = outputs[i], noise = 0;
        if (job->log_std || job->action_noise) {
            noise = next_draw(&policy->shaped, normal);
            if (job->correlation && !policy->is_first_step) {
                double kept = job->correlation;
                noise = kept * policy->noise[i] + __builtin_sqrt(1 - kept * kept) * noise;
            }
            policy->noise[i] = noise;
            if (job->log_std) output += noise * ((float *)policy->stds)[i];
        }
        finite &= is_finite(output);
        action[i] = hyperbolic_tangent(output);
        if (job->action_noise)
            action[i] = __builtin_fminf(__builtin_fmaxf(action[i] + (float)job->action_noise * noise, -1), 1);
    }
    return finite;
}

INLINE int keeps_its_draw(Policy *policy) {
    return policy->job->correlation && !policy->is_first_step &&
           next_uniform(policy) < policy->job->correlation;
}

INLINE int discrete_action(Policy *policy, const Simulator *simulator, const float *outputs, float *action) {
    const Job *job = policy->job;
    int finite = 1, draws_noise = job->log_std && !keeps_its_draw(policy);
    int draws_choices = job->action_noise && !keeps_its_draw(policy);
    for (Int factor = 0; factor < simulator->action_size; factor++) {
        int best = 0, choices = simulator->choices[factor];
        float highest = -__builtin_inff();
        SCALAR_LOOP for (int i = 0, at = factor * simulator->max_choices; i < choices; i++, at++) {
            if (draws_noise) policy->noise[at] = next_draw(&policy->shaped, gumbel);
            float score = outputs[at];
            if (job->log_std) score += policy->noise[at] * ((float *)policy->stds)[factor];
            finite &= is_finite(score);
            best += (i - best) * (score > highest);  // a branch here would often be mispredicted
            highest = score > highest ? score : highest;
        }
        if (draws_choices) {
            int explores = next_uniform(policy) < job->action_noise;
            policy->random_choice[factor] = explores ? (int)(next_uniform(policy) * choices) : -1;
        }
        int explores = job->action_noise && policy->random_choice[factor] >= 0;
        action[factor] = explores ? policy->random_choice[factor] : best;
    }
    return finite;
}
