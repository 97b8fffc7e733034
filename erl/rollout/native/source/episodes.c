// Whole episodes of an environment in C. Like the kernel, whose headers it uses, this library calls no other,
// allocates nothing and has no global state. `kernel_stepping.py` has the same loop in Python.
#include "platform.h"
#include "policy.h"
#include "start_seeds.h"

static const double LARGEST_REWARD = 1e38;

INLINE void copy_floats(float *to, const float *from, Int count) {
    SCALAR_LOOP for (Int i = 0; i < count; i++) to[i] = from[i];
}

// Applies the task's offsets, and returns whether every entry is finite.
INLINE int accept_observation(const Simulator *simulator, float *observation) {
    int finite = 1;
    SCALAR_LOOP for (Int i = 0; i < simulator->observation_size; i++) {
        if (simulator->offsets) observation[i] -= simulator->offsets[i];
        finite &= is_finite(observation[i]);
    }
    return finite;
}

INLINE void to_environment_units(const Simulator *simulator, const float *action, float *decoded) {
    SCALAR_LOOP for (Int i = 0; i < simulator->action_size; i++) {
        double value = action[i] * simulator->half_range[i] + simulator->middle[i];
        value = value < simulator->low[i] ? simulator->low[i] : value;
        decoded[i] = value > simulator->high[i] ? simulator->high[i] : value;
    }
}

INLINE void track(const Simulator *simulator, const char *env, double *info, int is_first_step) {
    for (Int i = 0; i < simulator->tracked_count; i++, info += 3) {
        double value = *(const double *)(env + simulator->tracked[i]);
        info[0] = is_first_step ? value : info[0] + value;
        info[1] = value;
        info[2] = is_first_step || value > info[2] ? value : info[2];
    }
}

// Appends the last value of each tracked entry.
INLINE void record_info(const Simulator *simulator, double *info, Int step) {
    double *row = info + (3 + step) * simulator->tracked_count;
    SCALAR_LOOP for (Int i = 0; i < simulator->tracked_count; i++) row[i] = info[3 * i + 1];
}

FUNCTION void play_episode(const Simulator *shared, Batch *batch, Job *job, Arena arena) {
    const Simulator *restrict simulator = shared;
    Int observation_size = simulator->observation_size, action_size = simulator->action_size;
    Policy policy;
    prepare_policy(&policy, simulator, (char *)batch, job, &arena);
    float *action = (float *)allocate(&arena, rows_for(action_size));
    float *decoded = simulator->choices ? action : (float *)allocate(&arena, rows_for(action_size));
    // The spare Row takes a few entries that a faulty environment writes past the end.
    float *observation = (float *)allocate(&arena, rows_for(observation_size) + 1);
    Row *env = allocate(&arena, simulator->env_rows);
    for (Int row = 0; row < simulator->env_rows; row++) env[row] = simulator->initial[row];
    // An entry that the environment does not write must not keep a value from another episode.
    for (Int i = 0; i < observation_size; i++) observation[i] = __builtin_nanf("");

    double *rewards = (double *)((char *)batch + job->steps), *info = (double *)((char *)batch + job->info);
    float *observations = (float *)(rewards + job->step_cap);
    float *actions = observations + (job->step_cap + 1) * observation_size;
    int records = job->steps != 0;

    Pcg64 generator;
    seed_generator(&generator, job->seed);
    ErlRandom random = {next_double, &generator};
    simulator->reset(env, &random, observation);

    Int length = 0, flags = accept_observation(simulator, observation) ? 0 : BAD_OBSERVATION;
    ErlStep step = {0, 0, 0};
    double total = 0;
    if (records) copy_floats(observations, observation, observation_size);
    while (!flags && length < job->step_cap && !__atomic_load_n(&batch->stop, __ATOMIC_RELAXED)) {
        const float *outputs = policy_outputs(&policy, observation_size, observation);
        if (!(simulator->choices ? discrete_action(&policy, simulator, outputs, action)
                                 : continuous_action(&policy, simulator, outputs, action))) {
            flags = BAD_ACTION;
            break;
        }
        if (!simulator->choices) to_environment_units(simulator, action, decoded);
        simulator->step(env, decoded, &random, observation, &step);

        int is_finite = accept_observation(simulator, observation);
        if (job->info) track(simulator, (char *)env, info, !length);
        if (records) {
            rewards[length] = step.reward;
            copy_floats(actions + length * action_size, action, action_size);
            copy_floats(observations + (length + 1) * observation_size, observation, observation_size);
            if (simulator->records_info) record_info(simulator, info, length);
        }
        length++, policy.is_first_step = 0;
        if (step.terminated) flags |= TERMINATED;
        if (step.truncated || length == simulator->time_limit) flags |= TRUNCATED;
        if (!is_finite) flags |= flags || length == job->step_cap ? BAD_LAST_OBSERVATION : BAD_OBSERVATION;
        if (__builtin_fabs(step.reward) < LARGEST_REWARD) total += step.reward;
        else flags |= BAD_REWARD;
    }
    job->length = length, job->flags = flags, job->total = total, job->last_reward = step.reward;
}

EXPORT Int scratch_rows(const Simulator *simulator, Int widest_layer) {
    return policy_rows(widest_layer) + 3 * rows_for(widest_layer) + 1 + simulator->env_rows;
}

// Takes waiting jobs until none is left, or until it has played `enough_steps`. Any number of threads and
// processes may call it on one batch. Returns the number of steps, or -1 if it found no job.
EXPORT Int play(const Simulator *simulator, Batch *batch, Row *scratch, Int worker, Int enough_steps) {
    Job *jobs = (Job *)(batch + 1);
    Arena arena = {scratch, scratch + scratch_rows(simulator, batch->widest_layer)};
    Int steps = 0, played = 0;
    while (steps < enough_steps && !__atomic_load_n(&batch->stop, __ATOMIC_RELAXED)) {
        Int index = __atomic_fetch_add(&batch->next_job, 1, __ATOMIC_RELAXED);
        if (index >= batch->job_count) break;
        if (jobs[index].status == DONE) continue;  // the batch is being played again, after a crash
        __atomic_store_n(&jobs[index].status, worker, __ATOMIC_RELAXED);
        play_episode(simulator, batch, jobs + index, arena);
        __atomic_store_n(&jobs[index].status, DONE, __ATOMIC_RELEASE);
        steps += jobs[index].length, played++;
    }
    return played ? steps : -1;
}

INLINE float *append(float *restrict to, const float *restrict from, Int count) {
    for (Int i = 0; i < count; i++) to[i] = from[i];
    return to + count;
}

// Copies the steps of the recorded episodes out of the batch, one episode after the other.
EXPORT void gather_steps(const Simulator *simulator, const Batch *batch, float *observations, float *actions,
                         double *restrict rewards) {
    const Job *jobs = (const Job *)(batch + 1);
    for (const Job *job = jobs; job < jobs + batch->job_count; job++) {
        if (!job->steps) continue;
        const double *own_rewards = (const double *)((const char *)batch + job->steps);
        const float *own_observations = (const float *)(own_rewards + job->step_cap);
        const float *own_actions = own_observations + (job->step_cap + 1) * simulator->observation_size;
        for (Int i = 0, length = job->length; i < length; i++) *rewards++ = own_rewards[i];
        observations =
            append(observations, own_observations, (job->length + 1) * simulator->observation_size);
        actions = append(actions, own_actions, job->length * simulator->action_size);
    }
}
