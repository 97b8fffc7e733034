"""Entries of `info` are logged as --track-info asks."""

import gymnasium
import pytest

import erl
from tests.quirky_envs import Copy
from tests.runs import tiny


class Succeeding(Copy):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": None if self.steps == 1 else self.steps > 3}


@pytest.mark.parametrize("frame_skip", [1, 3])
def test_a_tracked_entry_reads_as_its_sum_last_value_mean_or_peak(tmp_path, frame_skip):
    keys = [f"is_success{how}" for how in ("", ":last", ":mean", ":max")]
    run = erl.train(tiny(tmp_path, env=Succeeding, track_info=keys, frames=50, frame_skip=frame_skip))
    expected = {"is_success": 2, "is_success_last": 1, "is_success_mean": 0.5, "is_success_max": 1}
    assert {name: run.log()[f"info_{name}"].iloc[-1] for name in expected} == expected
    assert erl.evaluate(tmp_path)["info"] == expected


def test_an_array_in_a_tracked_entry_is_refused_before_a_folder_is_made(tmp_path):
    (taxi,) = (name for name in gymnasium.registry if name.startswith("Taxi"))
    with pytest.raises(erl.InputError, match="Leave it out of --track-info"):
        erl.train(tiny(tmp_path / "run", env=taxi, track_info=["action_mask"]))
    assert not (tmp_path / "run").exists()
