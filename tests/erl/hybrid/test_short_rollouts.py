"""Early rollouts are cut short where that teaches more per frame, and no score comes from a cut one."""

import gymnasium
import numpy as np
import pytest

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from tests.runs import UNPROBED, assert_same_run, log, tiny
from tests.stopped_runs import crashed

LIMIT, SHORT, SERIES = 40, 10, 30
PAYMENTS = {
    "position": lambda position, action, step: position,
    "nothing": lambda position, action, step: 0.0,
    "effort": lambda position, action, step: 1 - 0.1 * action**2,
    "position and a late prize": lambda position, action, step: position + 100 * (step == LIMIT),
}


class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, pays="position", falls_at=0):
        self.pay, self.falls_at = PAYMENTS[pays], falls_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = 0.0, 0
        return np.float32([0]), {}

    def step(self, action):
        self.position, self.steps = self.np_random.uniform(-1, 1), self.steps + 1
        reward = self.pay(self.position, float(action[0]), self.steps)
        return np.float32([self.position]), reward, self.steps == self.falls_at, False, {}


def walk(out, frames=300, gamma=0.95, **changes):
    alone = {"population": 0, "rollouts": 1, "learners": f"sac,gamma={gamma}", "split": "fixed"}
    task = {"env": f"{__name__}:Walk", "max_episode_steps": LIMIT, "frames": frames, "eval_every": "1M"}
    return tiny(out, **UNPROBED | alone | task | {"short_rollouts": SERIES} | changes)


def lengths(config):
    """With fixed shares, each row of the log is one rollout."""
    return erl.train(config).log()["episode_length"].tolist()


def test_after_a_trial_series_of_short_rollouts_alternate_with_whole_ones(tmp_path):
    assert lengths(walk(tmp_path, 150)) == [10, *[10, 10, 10, 40] * 2]


def test_short_rollouts_grow_with_the_run_until_all_are_whole(tmp_path):
    played = np.array(lengths(walk(tmp_path, 2400, short_rollouts=100, updates_per_frame=0))[:-1])
    before = np.cumsum(played) - played
    is_short = played < LIMIT
    assert played[is_short].tolist() == np.maximum(SHORT, (before[is_short] / 50).round()).tolist()
    assert played[is_short].max() > 30 and not is_short[before >= 2000].any()


@pytest.mark.parametrize("pays", ["nothing", "effort"])
def test_rollouts_stay_whole_while_the_rewards_say_nothing_of_the_states(tmp_path, pays):
    assert lengths(walk(tmp_path, 130, env_kwargs={"pays": pays})) == [10, 40, 40, 40]


@pytest.mark.parametrize(
    ("keywords", "whole"), [({"pays": "position and a late prize"}, 40), ({"falls_at": 20}, 20)]
)
def test_they_stay_whole_once_an_episodes_end_is_seen_to_matter(tmp_path, keywords, whole):
    assert lengths(walk(tmp_path, 40 + 3 * whole, env_kwargs=keywords)) == [10] * 4 + [whole] * 3


@pytest.mark.parametrize("gamma", [0.985, 1])
def test_no_rollout_is_cut_for_a_learner_that_looks_further_than_a_series(tmp_path, gamma):
    assert lengths(walk(tmp_path, 120, gamma)) == [40] * 3


def test_only_whole_rollouts_are_scored_and_all_are_learned_from(tmp_path):
    run = erl.train(walk(tmp_path, 150, warmup_frames=1, updates_per_frame=1))
    progress, learners = run.log(), run.log("learners")
    is_whole = progress["episode_length"] == LIMIT
    assert progress["train_return"].notna().equals(is_whole)
    assert learners["rollout_length"].dropna().tolist() == [LIMIT] * 2
    assert learners["value"].first_valid_index() == is_whole.idxmax()
    assert progress["updates"].iloc[-1] == 150 and run.policy.info["test_length"] == LIMIT


def test_an_evaluation_waits_until_whole_episodes_can_be_afforded(tmp_path):
    settings = {"max_episode_steps": 5000, "short_rollouts": 5000, "test_episodes": 1, "eval_every": "auto"}
    progress = erl.train(walk(tmp_path, 4500, 0.995, evaluation_share=1, **settings)).log()
    assert progress["evaluation_frames"].tolist() == [0] * 44 + [5000]


def test_a_run_resumes_in_the_middle_of_a_series(tmp_path):
    erl.train(walk(tmp_path / "whole", checkpoint_every=1))
    folder = crashed(walk(tmp_path / "resumed", checkpoint_every=1).model_dump(exclude_unset=True), 100)
    assert log(folder)["episode_length"].iloc[-1] == SHORT
    erl.resume(folder)
    assert_same_run(tmp_path / "whole", folder)


def test_they_are_the_default_only_for_a_fresh_start_of_the_slow_simulators_learner(tmp_path):
    def resolved(**settings):
        return assemble(erl.Config(**{"env": "Pendulum-v1", "frame_cost": 4} | settings)).config

    assert resolved().short_rollouts == 3000
    start = erl.train(tiny(tmp_path, frames=40)).folder
    for change in (
        {"short_rollouts": 0},
        {"frame_cost": 1},
        {"learners": "sac"},
        {"env": "CartPole-v1"},
        {"init_policy": str(start)},
        {"demonstrations": str(start)},
        {"constraint": "length>=5"},
    ):
        assert resolved(**change).short_rollouts == 0, change
    with pytest.raises(erl.InputError, match="Leave out --short-rollouts"):
        resolved(constraint="length>=5", short_rollouts=100)


def test_a_run_that_is_repeated_with_a_constraint_plays_whole_rollouts(tmp_path):
    erl.train(tiny(tmp_path / "first", frames=40, short_rollouts=SERIES))
    command = ["--config", str(tmp_path / "first" / "config.toml"), "--constraint", "episode_length>=5"]
    assert main([*command, "--out", str(tmp_path / "again")]) == 0
    assert "short_rollouts = 0" in (tmp_path / "again" / "config.toml").read_text()
    assert main([*command, "--short-rollouts", "100", "--out", str(tmp_path / "refused")]) == 2
