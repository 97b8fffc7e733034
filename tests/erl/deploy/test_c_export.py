"""A policy as a C header."""

import re

import numpy as np
import pytest
from gymnasium import spaces

import erl
from erl.cli import main
from erl.deploy import c_export
from erl.deploy.c_export import run_header, write_header
from erl.deploy.c_header import header_text
from erl.envs.actions import ActionCodec
from erl.envs.native.program import compile_with_libc
from erl.envs.spaces import ObservationCodec
from erl.policies.policy import Policy
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Scaling
from populations.networks.table import Table
from tests.runs import tiny

BOX = spaces.Box(-3, 3, (2, 2))
THROTTLES = spaces.Box(np.float32([-2, 0, 5]), np.float32([2, 0.1, 5]))
NESTED = spaces.Dict(
    a=spaces.MultiDiscrete([3, 2], start=[-1, 5]), b=BOX, c=spaces.MultiBinary(5), d=spaces.Discrete(4)
)


def policy_for(observation_space, action_space, hidden=(9, 20), mask=None, offsets=(), **info):
    observations, actions = ObservationCodec.of(observation_space), ActionCodec.of(action_space)
    if mask:
        observations = observations.with_mask([mask], "entry")
        actions = ActionCodec(actions.description | {"mask_at": observations.mask.start})
    observations, rng = observations.with_offsets(offsets), np.random.default_rng(0)
    size, is_real = observations.size, observations.continuous()
    network = Table(size, actions.head) if hidden is None else Mlp(size, hidden, actions.head)
    scaling = np.float32([is_real * rng.normal(size=size), 1 + is_real * rng.random(size), np.full(size, 2)])
    weights = network.initial(rng) + rng.normal(0, 0.1, network.layout.size).astype(np.float32)
    return Policy(
        Actor(network, weights, Scaling(*scaling)), observations, actions, {"env": "Test-v0"} | info
    )


def flat(observation):
    parts = observation.values() if isinstance(observation, dict) else [observation]
    return np.concatenate([np.ravel(part) for part in parts])


@pytest.mark.parametrize(
    ("observation_space", "action_space", "options"),
    [
        (BOX, THROTTLES, {}),
        (
            spaces.Box(999, 1001, (2,)),
            spaces.Box(-9, 9, (2,), int),
            {"offsets": [(1, 1000.0001)], "hidden": ()},
        ),
        (NESTED, spaces.MultiDiscrete([2, 3], start=[-4, 1]), {"mask": "c"}),
        (spaces.Discrete(7, start=2), spaces.Discrete(4), {"hidden": None}),
    ],
    ids=["continuous", "offsets", "nested and masked", "table"],
)
def test_the_header_acts_as_the_policy_does(tmp_path, observation_space, action_space, options):
    policy = policy_for(observation_space, action_space, **options)
    assert write_header(policy, tmp_path / "policy.h") < 1e-5
    observation_space.seed(0)
    samples = [observation_space.sample() for _ in range(100)]
    expected = np.array([np.ravel(policy.act(each)) for each in samples])
    rows = np.array([*map(flat, samples), flat(samples[0]) + np.nan, flat(samples[0]) + 0.5])
    text = (tmp_path / "policy.h").read_text()
    actions = run_header(text, rows, expected.shape[1])
    np.testing.assert_allclose(actions[:-2], expected, atol=1e-5)
    assert len(np.unique(expected, axis=0)) > 1 and np.isnan(actions[-2]).all()
    assert np.isnan(actions[-1]).all() != isinstance(observation_space, spaces.Box)
    assert re.findall("#include.*", text) == ["#include <math.h>"]


def test_a_header_that_acts_otherwise_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(c_export, "header_text", lambda policy: header_text(policy).replace("tanhf", "sinf"))
    with pytest.raises(erl.RunError, match="differs from the engine"):
        write_header(policy_for(BOX, THROTTLES), tmp_path / "policy.h")
    assert not any(tmp_path.iterdir())


def test_it_is_also_valid_as_c_plus_plus(tmp_path):
    (tmp_path / "policy.h").write_text(header_text(policy_for(NESTED, spaces.Discrete(5), mask="c")))
    (tmp_path / "use.cpp").write_text('#include "policy.h"\nint use(float *x) { return policy_act(x, x); }')
    flags = ["-std=c++11", "-pedantic", "-Wall", "-Werror", "-O1", tmp_path / "use.cpp"]
    assert compile_with_libc(flags, tmp_path / "use.so").exists()


def test_users_text_stays_text_and_paths_and_secrets_stay_out(tmp_path):
    nasty = 'x */ #error "no" /* ??/\n\\'
    policy = policy_for(
        spaces.Dict({nasty: BOX}),
        THROTTLES,
        env=f"/home/ada/work/{nasty[:4]}é.py:Env",
        env_kwargs={"password": "hunter2-hunter2"},
        wrappers=["/home/ada/w.py:Log,api_key=sk-123456789"],
        frame_stack=2,
    )
    write_header(policy, tmp_path / "policy.h")
    text = (tmp_path / "policy.h").read_text("ascii")
    assert "w.py:Log" in text and "last 2 frames" in text and "#error" in text
    assert not re.search("/home|ada/|hunter2|sk-123", text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((BOX, THROTTLES, (9,), None, [(0, 1e9)]), "entry 0 varies too little"),
        ((BOX, spaces.Discrete(2, start=2**30)), "too large for a C float"),
        ((BOX, THROTTLES, (60_000,)), "too large for a C header"),
    ],
)
def test_what_floats_or_a_stack_cannot_hold_is_refused(arguments, message):
    with pytest.raises(erl.InputError, match=message):
        header_text(policy_for(*arguments))


def test_the_command_exports_a_run_and_refuses_a_torch_module_by_name(tmp_path, capsys):
    erl.train(tiny(tmp_path / "plain", frames=100, learners="none"))
    assert main(["export", str(tmp_path / "plain"), "--to", str(tmp_path / "plain.h")]) == 0
    assert "Compiled, it is within" in capsys.readouterr().out
    assert "policy_act(const float *observation, float *action)" in (tmp_path / "plain.h").read_text()

    erl.train(tiny(tmp_path / "gru", frames=20, learners="none", network="gru"))
    assert main(["export", str(tmp_path / "gru"), "--to", str(tmp_path / "gru.h")]) == 2
    assert "the torch module gru" in capsys.readouterr().err and not (tmp_path / "gru.h").exists()
