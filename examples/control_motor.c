// One step of the controller that docs/tutorial.md exports as policy.h.
#include <stdio.h>

#include "policy.h"

int main(void) {
    float observation[POLICY_OBSERVATION_SIZE] = {0.5f, 0, 0};  // target, speed, current
    float voltage[POLICY_ACTION_SIZE];
    if (policy_act(observation, voltage)) return 1;  // a reading was NaN
    printf("%.4f\n", voltage[0]);
    return 0;
}
