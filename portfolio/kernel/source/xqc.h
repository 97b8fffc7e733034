// SAC with batch-normalised, categorical critics. The torch learner `xqc.py` is the reference.
#pragma once
#include "sac.h"

// Writes the next state's distribution by the target critic with the lowest mean, and adds the entropy bonus
// to the panel's returns.
FUNCTION void xqc_next_distribution(const Training *train, Arena arena, Panel *panel, Row *next) {
    Support support = support_of(train);
    Arena scratch = arena;
    Row entropy = sac_sample(train, &scratch, panel, panel->next_inputs, FOR_TARGET).entropy, lowest = 0;
    panel->returns += panel->discounts * temperature(train) * entropy;
    for (Int copy = 0; copy < train->critic.copies; copy++) {
        scratch = arena;
        Row *own = forward(&scratch, &train->critic, TARGET, copy, panel->next_inputs).outputs;
        to_probabilities(own, support.atoms);
        Row mean = mean_value(support, own);
        for (Int i = 0; i < support.atoms; i++) next[i] = !copy ? own[i] : mean < lowest ? own[i] : next[i];
        lowest = copy ? minimum(mean, lowest) : mean;
    }
}

FUNCTION void xqc_update(Training *train, Arena arena, Panel *panels, Int count) {
    Support before = support_of(train);
    Row *next = allocate(&arena, count * before.atoms);
    float grown[] = {before.low, before.high};
    for (Int i = 0; i < count; i++) {
        load(train, panels + i);
        xqc_next_distribution(train, arena, panels + i, next + i * before.atoms);
        grow_support(before, panels + i, next + i * before.atoms, grown);
    }
    train->support[0] = grown[0], train->support[1] = grown[1];

    for (Int i = 0; i < count; i++) {
        Arena scratch = arena;
        Row *target = project(&scratch, before, support_of(train), panels + i, next + i * before.atoms);
        fit_distributions(train, scratch, panels + i, target);
    }
    update_all_statistics(&train->critic);
    adam_step(&train->critic);
    if (actor_is_due(train, panels)) sac_delayed_steps(train, arena, panels, count);
}
