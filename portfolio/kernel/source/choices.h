// Arithmetic on factored discrete actions. Each array has a Row for every factor and choice.
#pragma once
#include "training.h"

INLINE Int choice_count(const Training *train) { return train->sizes.action_size * train->head.max_choices; }

// 1 for a choice that the factor has and the observation's mask allows. An empty mask allows all.
FUNCTION Row *allowed_choices(const Training *train, Arena *arena, const Row *observations) {
    Head head = train->head;
    Row *result = allocate(arena, choice_count(train));
    Int mask_at = head.mask_at;
    for (Int factor = 0; factor < train->sizes.action_size; factor++) {
        Row *allowed = result + factor * head.max_choices, count = 0;
        for (Int i = 0; i < head.max_choices; i++) allowed[i] = broadcast(i < head.choices[factor]);
        if (head.mask_at < 0) continue;
        const Row *mask = observations + mask_at;
        mask_at += head.choices[factor];
        for (Int i = 0; i < head.choices[factor]; i++) count += mask[i];
        for (Int i = 0; i < head.choices[factor]; i++) allowed[i] = count > 0 ? mask[i] : broadcast(1);
    }
    return result;
}

FUNCTION Row allowed_count(const Training *train, const Row *allowed, Int factor) {
    Row count = 0;
    for (Int i = 0; i < train->head.max_choices; i++) count += allowed[factor * train->head.max_choices + i];
    return count;
}

// The one-hot encoding of each factor's choice.
FUNCTION Row *one_hot(const Training *train, Arena *arena, const Row *actions) {
    Int max_choices = train->head.max_choices;
    Row *result = allocate(arena, choice_count(train));
    for (Int factor = 0; factor < train->sizes.action_size; factor++)
        for (Int i = 0; i < max_choices; i++)
            result[factor * max_choices + i] = actions[factor] == (float)i ? broadcast(1) : broadcast(0);
    return result;
}

// Each factor's allowed choice with the highest score. A tie goes to the first.
FUNCTION Row *best_choices(const Training *train, Arena *arena, const Row *scores, const Row *allowed) {
    Int max_choices = train->head.max_choices;
    Row *best = allocate(arena, train->sizes.action_size);
    for (Int factor = 0; factor < train->sizes.action_size;
         factor++, scores += max_choices, allowed += max_choices) {
        Row highest = -__builtin_inff();
        best[factor] = 0;
        for (Int i = 0; i < max_choices; i++) {
            Row score = allowed[i] > 0 ? scores[i] : highest;
            best[factor] = score > highest ? broadcast(i) : best[factor];
            highest = maximum(highest, score);
        }
    }
    return best;
}

// The sum over choices and the mean over factors of `a * b`.
FUNCTION Row expectation(const Training *train, const Row *a, const Row *b) {
    Row sum = 0;
    for (Int i = 0; i < choice_count(train); i++) sum += a[i] * b[i];
    return sum / (float)train->sizes.action_size;
}

// Both are 0 for a choice that is not allowed, so that it drops out of every sum.
typedef struct {
    Row *probabilities, *log_probabilities;
} Policy;

FUNCTION Policy softmax(const Training *train, Arena *arena, const Row *logits, const Row *allowed) {
    Int count = choice_count(train), max_choices = train->head.max_choices;
    Row *probabilities = allocate(arena, count), *log_probabilities = allocate(arena, count);
    for (Int first = 0; first < count; first += max_choices) {
        Row highest = -__builtin_inff(), sum = 0;
        for (Int i = first; i < first + max_choices; i++) {
            log_probabilities[i] = allowed[i] > 0 ? logits[i] : broadcast(-__builtin_inff());
            highest = maximum(highest, log_probabilities[i]);
        }
        for (Int i = first; i < first + max_choices; i++) {
            probabilities[i] = exponential(log_probabilities[i] - highest);
            sum += probabilities[i];
        }
        Row log_sum = logarithm(sum);
        for (Int i = first; i < first + max_choices; i++) {
            probabilities[i] /= sum;
            log_probabilities[i] = allowed[i] > 0 ? log_probabilities[i] - highest - log_sum : broadcast(0);
        }
    }
    return (Policy){probabilities, log_probabilities};
}
