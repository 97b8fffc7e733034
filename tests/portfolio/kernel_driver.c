// Trains each algorithm on made-up steps and acts with it, through the kernel's exported functions.
// On Windows it is a program that loads kernel.dll and prints its numbers. Elsewhere it is a library.
#include "acting.h"
#include "platform.h"

enum { OBSERVED = 5, CAPACITY = 300, ALGORITHMS = 5, REPORTED = 256 };
typedef void *Lookup(void *library, const char *name);

EXPORT float results[ALGORITHMS][2][REPORTED];
static Row memory[25000];
static Row *unused = memory;
static Training trainings[ALGORITHMS];
static Player players[ALGORITHMS];

FUNCTION float *floats(Int count, float size) {
    float *values = (float *)unused;
    unused += count / PANEL + 2;
    for (Int i = 0; i < count; i++) values[i] = size * (random_below(unused - memory, i, 2001) - 1000) / 1000;
    return values;
}

FUNCTION void set_up(Part *part, const Int *widths, Int layers, Int copies) {
    part->layers = layers, part->widths = widths, part->copies = copies, part->size = !layers;
    for (Int layer = 0; layer < layers; layer++) part->size += matrix_size(part, layer);
    Int count = weight_count(part);
    part->weights = floats(count, 0.2f), part->target = floats(count, 0.2f);
    part->first_moment = floats(count, 0), part->second_moment = floats(count, 0);
    part->gradient = floats(count, 0), part->steps = (Int *)floats(2, 0);
    part->learning_rate = 1e-3, part->max_norm = 1;
}

// Variances must be positive, so all of the critics' numbers are.
FUNCTION void set_up_xqc(Training *train) {
    Part *critic = &train->critic;
    for (Int i = 0; i < weight_count(critic); i++)
        critic->weights[i] = critic->target[i] = __builtin_fabsf(critic->weights[i]);
    train->support = floats(2, 0), train->support[1] = 1;
}

FUNCTION void set_up_replay(Replay *replay, int discrete) {
    static int steps_left[CAPACITY];
    static unsigned char terminal[CAPACITY];
    static const float powers[] = {1, 0.9f, 0.81f}, ones[OBSERVED] = {1, 1, 1, 1, 1};
    float *steps = floats(CAPACITY * (2 * OBSERVED + 1), 1);
    for (Int row = 0; row < CAPACITY; row++) {
        steps_left[row] = 10 - row % 10, terminal[row] = row / 10 % 2;
        if (discrete) steps[row * (2 * OBSERVED + 1) + OBSERVED] = row % 3;
    }
    replay->steps = steps, replay->rewards = floats(CAPACITY, 1);
    replay->steps_left = steps_left, replay->terminal = terminal;
    replay->capacity = CAPACITY, replay->written = (1LL << 33) * CAPACITY;  // more than 32 bits can count
    replay->shift = floats(OBSERVED, 0.1f), replay->scale = replay->limit = ones;
    replay->reward_scale = 1, replay->n_step = 2, replay->powers = powers;
    replay->recent = 20, replay->recent_steps = 50;
}

// On Windows, a frame of many pages goes through the stack probe.
FUNCTION int use_a_large_frame(int value) {
    volatile int frame[50000];
    frame[0] = value, frame[49999] = 1;
    return frame[0] + frame[49999];
}

EXPORT int drive(void *kernel, Lookup *lookup) {
    static const char *const names[] = {"sac", "td3", "discrete_sac", "dqn", "xqc"};
    static const Int actors[][4] = {{OBSERVED, 67, 9, 2}, {OBSERVED, 67, 9, 1}, {OBSERVED, 67, 9, 3}};
    static const Int critic[] = {OBSERVED + 1, 33, 70, 1}, categorical[] = {OBSERVED + 1, 33, 70, 33, 11},
                     choices[] = {3};
    for (int index = 0; index < ALGORITHMS; index++) {
        Training *train = trainings + index;
        int discrete = index == 2 || index == 3, is_xqc = index == 4;
        set_up(&train->actor, actors[discrete ? 2 : index == 1], 3, 1);
        train->critic.norm = is_xqc ? BATCH_NORM : NO_NORM;
        set_up(&train->critic, discrete ? actors[2] : is_xqc ? categorical : critic, 3 + is_xqc, 2);
        if (is_xqc) set_up_xqc(train);
        set_up(&train->log_alpha, choices, 0, 1);
        set_up_replay(&train->replay, discrete);
        train->sizes = (Sizes){OBSERVED, 1, 70};
        train->head = (Head){discrete ? choices : 0, discrete ? 3 : 1, -1};
        train->options.tau = 0.1, train->options.policy_delay = 1;
        train->options.target_noise = train->options.target_noise_clip = 0.2;
        train->seed = 0xfedcba9876543210, train->stop = 20;
        train->arena.next = unused;
        train->arena.end = unused += ((Int(*)(Training *))lookup(kernel, "scratch_rows"))(train);
        if (!((int (*)(Training *))lookup(kernel, names[index]))(train)) return 1;
        for (Int i = 0; i < REPORTED; i++) results[index][0][i] = train->actor.weights[3 * i];

        Player *player = players + index;
        player->layers = 3, player->widths = actors[discrete ? 2 : 1], player->action_size = 1;
        player->head = train->head, player->weights = train->actor.weights;
        player->shift = train->replay.shift, player->scale = player->limit = train->replay.scale;
        player->observations = floats(REPORTED * OBSERVED, 1), player->actions = results[index][1];
        for (int i = 0; i < 3; i++) player->units[i] = floats(2 * PANEL, 0);
        for (Int step = 0; step < REPORTED; step++)
            if (((int (*)(Player *))lookup(kernel, "act"))(player) < 0) return 2;
    }
    return use_a_large_frame(trainings->stop) == 21 ? 0 : 4;
}

#if defined(_WIN32)
void *LoadLibraryA(const char *name), *GetProcAddress(void *library, const char *name), *GetStdHandle(int);
int WriteFile(void *file, const void *bytes, unsigned count, unsigned *written, void *overlapped);
void ExitProcess(unsigned status);

void mainCRTStartup(void) {
    void *kernel = LoadLibraryA("kernel.dll");
    unsigned status = kernel ? drive(kernel, GetProcAddress) : 3, written;
    WriteFile(GetStdHandle(-11), results, sizeof results, &written, 0);
    ExitProcess(status);
}
#endif
