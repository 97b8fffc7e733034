"""The papers' presets, held to the values in the papers' own code."""

import math

import pytest

import erl
from erl.hybrid.build.engine import assemble


def resolved(preset):
    return assemble(erl.Config(env="Pendulum-v1", preset=preset, workers=0, frames=100)).config


def numbers(spec, *names):
    options = dict(option.split("=") for option in str(spec).split(",")[1:])
    return [float(options[name]) for name in names]


def test_erl_explores_as_its_ornstein_uhlenbeck_process_does_and_clips_gradients():
    theta, sigma, scale = 0.15, 0.2, 0.3
    deviation = scale * sigma / math.sqrt(1 - (1 - theta) ** 2)
    (learner,) = resolved("erl").learners
    assert numbers(learner, "noise", "correlation", "max_grad_norm") == pytest.approx(
        [deviation, 1 - theta, 10], abs=5e-4
    )


def test_cerl_has_the_same_noise_as_a_share_of_the_range_of_actions():
    for learner in resolved("cerl").learners:
        noises = numbers(learner, "noise", "target_noise", "target_noise_clip")
        assert [noise / 2 for noise in noises] == [0.1, 0.2, 0.5]


def test_cerl_mutates_and_allocates_at_its_own_rates():
    config = resolved("cerl")
    assert [config.mutation_rate, *numbers(config.mutation, "fraction", "strength")] == [0.2, 0.03, 0.02]
    assert numbers(config.allocator, "exploration") == [0.9]
