"""A reading looks the same to the network whatever its unit, its offset or its code for no reading."""

import numpy as np
import pytest
from gymnasium import spaces

import erl
from populations.networks.normaliser import CLIP, Normaliser
from tests.quirky_envs import Copy, plain_loop_returns
from tests.runs import assert_same_run, tiny
from tests.stopped_runs import crashed

READINGS = np.random.default_rng(0).normal(size=4000)


def scaling_after(values, frozen=None):
    normaliser = Normaliser(np.ones(1, bool), frozen)
    for batch in np.array_split(np.float32(values)[:, None], 40):
        normaliser.update(batch)
    return normaliser.scaling


def with_values(places, values):
    readings = READINGS.copy()
    readings[places] = values
    return readings


@pytest.mark.parametrize("unit", [1e-7, 1e-20, 1e12])
def test_a_reading_is_standardised_in_any_unit(unit):
    scaled = scaling_after(READINGS * unit)(np.float32(READINGS * unit)[:, None])
    np.testing.assert_allclose(scaled[:, 0], READINGS, atol=0.1)


@pytest.mark.parametrize(
    "readings",
    [
        with_values(slice(None, None, 100), -9999),
        with_values(slice(None, None, 6), -999),
        with_values(slice(200), -9999),  # a sensor that warms up
        with_values(3000, 1e30),
        with_values(slice(None, None, 20), [-9999, -8888, 65535, 65535] * 50),
        with_values(slice(None, None, 100), np.linspace(1e4, 1e6, 40)),
    ],
)
def test_codes_and_glitches_are_clipped_and_squash_nothing(readings):
    scaled, is_usual = scaling_after(readings)(np.float32(readings)[:, None])[:, 0], np.abs(readings) < 9
    np.testing.assert_allclose(scaled[is_usual], readings[is_usual], atol=0.4)
    assert (np.abs(scaled[~is_usual]) == CLIP).all()


@pytest.mark.parametrize(
    "readings",
    [
        np.exp(2 * READINGS),
        with_values(slice(None, None, 8), np.linspace(1e3, 1e4, 500)),
        with_values(slice(None, None, 100), np.linspace(1e9, 1e10, 40)) * 1e-9,  # at rest, with jitter
        np.maximum(READINGS - 2, 0),
    ],
)
def test_far_readings_that_are_no_codes_count(readings):
    variance = readings.var() / np.mean(readings != 0)  # per step on which it is not zero
    assert scaling_after(readings).scale[0] == pytest.approx(variance**-0.5)


def test_a_frozen_scaling_gives_way_only_where_it_would_clip():
    frozen = scaling_after(READINGS)
    assert scaling_after(2 * READINGS + 3, frozen) is frozen
    assert scaling_after(READINGS + 30, frozen).shift[0] == pytest.approx(30, abs=0.1)


class Clock(Copy):
    """The target is the last digits of a timestamp."""

    observation_space = spaces.Dict(at=spaces.Box(0, np.inf, (1,), np.float64), side=spaces.Discrete(2))

    def _read(self):
        return {"at": np.array([1.7e9 + self.target]), "side": 0}

    def reset(self, **options):
        super().reset(**options)
        return self._read(), {}

    def step(self, action):
        return self._read(), *super().step(action)[1:]


def test_a_huge_offset_is_learnt_through_and_resumes_and_exports_alike(tmp_path):
    settings = {"env": f"{__file__}:Clock", "learners": "td3", "population": 0, "updates_per_frame": 1}
    settings |= {"critic_hidden": (32, 32), "frames": 1000, "checkpoint_every": 100}
    run = erl.train(tiny(tmp_path / "whole", **settings))
    assert (
        plain_loop_returns(run.policy, Clock()).mean() > -1
        and erl.evaluate(run.folder)["mean"] == run.test_return
    )
    stopped = crashed(tiny(tmp_path / "stopped", **settings).model_dump(exclude_unset=True), frames=500)
    assert_same_run(run.folder, erl.resume(stopped).folder)

    batch = {"at": 1.7e9 + np.linspace(-1, 1, 9)[:, None], "side": np.zeros(9, np.int64)}
    actions = run.policy.predict(batch)[0]
    np.testing.assert_allclose(run.policy.to_torch()(batch).detach(), actions, atol=1e-5)
    pytest.importorskip("onnxruntime")
    from erl.deploy.onnx_export import run_model, write_onnx

    write_onnx(run.policy, file := tmp_path / "policy.onnx")
    feeds = {f"observation.{key}": values for key, values in batch.items()}
    np.testing.assert_allclose(run_model(file.read_bytes(), feeds, ["action"])[0], actions, atol=1e-5)
