// Flies the quadrotor from 100 random starts with an exported policy, and with no Python.
// docs/guides/c-environments.md has the commands that make policy.h and build this program.
#include <stdio.h>
#include <stdlib.h>

#include "policy.h"
#include "quadrotor.c"

static double next_random(void *unused) { return rand() / (RAND_MAX + 1.0); }

int main(void) {
    ErlRandom random = {next_random, NULL};
    int hovers = 0;
    for (int start = 0; start < 100; start++) {
        Env env = {0};
        env_setup(&env, NULL);
        env_reset(&env, &random);
        float observation[POLICY_OBSERVATION_SIZE], action[POLICY_ACTION_SIZE];
        for (int step = 0; step < 250; step++) {
            env_observe(&env, observation);
            if (policy_act(observation, action) || env_step(&env, action, &random).terminated) break;
        }
        hovers += env.is_success != 0;
    }
    printf("It hovers in %d starts of 100.\n", hovers);
    return 0;
}
