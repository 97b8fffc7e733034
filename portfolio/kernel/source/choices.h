// Arithmetic on factored discrete actions. Each array has a Row for every factor and choice.
#pragma once
#include "burst.h"

INLINE Int choice_count(const Burst *burst) { return burst->sizes.acted * burst->head.widest; }

// 1 for a choice that the factor has and the observation's mask allows. An empty mask allows all.
FUNCTION Row *allowed_choices(const Burst *burst, Arena *arena, const Row *observations) {
    Head head = burst->head;
    Row *result = take(arena, choice_count(burst));
    Int mask_at = head.mask_at;
    for (Int factor = 0; factor < burst->sizes.acted; factor++) {
        Row *allowed = result + factor * head.widest, count = 0;
        for (Int i = 0; i < head.widest; i++) allowed[i] = all(i < head.choices[factor]);
        if (head.mask_at < 0) continue;
        const Row *mask = observations + mask_at;
        mask_at += head.choices[factor];
        for (Int i = 0; i < head.choices[factor]; i++) count += mask[i];
        for (Int i = 0; i < head.choices[factor]; i++) allowed[i] = count > 0 ? mask[i] : all(1);
    }
    return result;
}

FUNCTION Row allowed_count(const Burst *burst, const Row *allowed, Int factor) {
    Row count = 0;
    for (Int i = 0; i < burst->head.widest; i++) count += allowed[factor * burst->head.widest + i];
    return count;
}

// From each factor's choice number.
FUNCTION Row *one_hot(const Burst *burst, Arena *arena, const Row *actions) {
    Int widest = burst->head.widest;
    Row *result = take(arena, choice_count(burst));
    for (Int factor = 0; factor < burst->sizes.acted; factor++)
        for (Int i = 0; i < widest; i++)
            result[factor * widest + i] = actions[factor] == (float)i ? all(1) : all(0);
    return result;
}

// Each factor's allowed choice with the highest score. Of equals it is the first.
FUNCTION Row *best_choices(const Burst *burst, Arena *arena, const Row *scores, const Row *allowed) {
    Int widest = burst->head.widest;
    Row *best = take(arena, burst->sizes.acted);
    for (Int factor = 0; factor < burst->sizes.acted; factor++, scores += widest, allowed += widest) {
        Row highest = -__builtin_inff();
        best[factor] = 0;
        for (Int i = 0; i < widest; i++) {
            Row score = allowed[i] > 0 ? scores[i] : highest;
            best[factor] = score > highest ? all(i) : best[factor];
            highest = maximum(highest, score);
        }
    }
    return best;
}

// The sum over choices and the mean over factors of `a * b`.
FUNCTION Row expectation(const Burst *burst, const Row *a, const Row *b) {
    Row sum = 0;
    for (Int i = 0; i < choice_count(burst); i++) sum += a[i] * b[i];
    return sum / (float)burst->sizes.acted;
}

// Both are 0 for a choice that is not allowed, so that it drops out of every sum.
typedef struct {
    Row *chances, *logs;
} Policy;

FUNCTION Policy softmax(const Burst *burst, Arena *arena, const Row *logits, const Row *allowed) {
    Int count = choice_count(burst), widest = burst->head.widest;
    Row *chances = take(arena, count), *logs = take(arena, count);
    for (Int first = 0; first < count; first += widest) {
        Row highest = -__builtin_inff(), sum = 0;
        for (Int i = first; i < first + widest; i++) {
            logs[i] = allowed[i] > 0 ? logits[i] : all(-__builtin_inff());
            highest = maximum(highest, logs[i]);
        }
        for (Int i = first; i < first + widest; i++) {
            chances[i] = exponential(logs[i] - highest);
            sum += chances[i];
        }
        Row log_sum = logarithm(sum);
        for (Int i = first; i < first + widest; i++) {
            chances[i] /= sum;
            logs[i] = allowed[i] > 0 ? logs[i] - highest - log_sum : all(0);
        }
    }
    return (Policy){chances, logs};
}
