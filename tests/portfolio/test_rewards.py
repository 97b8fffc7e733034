"""What learners see of rewards: no unit, no offset, and late reward_options spread out."""

import gymnasium as gym
import numpy as np
import pytest

import erl
from erl.errors import InputError
from portfolio.options import ReplaySettings
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.sampling import n_step_returns
from portfolio.replay.store import Replay
from tests.runs import UNPROBED, log, tiny

NORMALISED = ReplaySettings(normalize_rewards=True, gamma=0.9)


def statistics_of(warm_up, *later, terminated=False, goal_reward=0.0):
    """`terminated` is how the later episodes end."""
    statistics = RewardStatistics(goal_reward)
    statistics.add([np.array(warm_up, float)], False)
    statistics.freeze_shift()
    for rewards in later:
        statistics.add([np.array(rewards, float)], terminated)
    return statistics


def test_the_shift_is_the_warm_ups_mean_and_the_unit_follows_all_rewards():
    view = statistics_of([1, 3], [2, 8], [-4]).view(NORMALISED)
    assert view.shift == 2 and view.unit == pytest.approx(np.sqrt(np.mean(np.square([-1, 1, 0, 6, -6]))))


def test_nothing_is_shifted_where_the_warm_up_has_a_terminal_state_or_there_is_no_discount():
    statistics = RewardStatistics()
    statistics.add([np.array([3.0, 3.0])], False)
    assert statistics.view(ReplaySettings(normalize_rewards=True, gamma=1)) == ("rewards", 0, 3, 0)
    statistics.add([np.array([3.0])], True)
    assert statistics.view(NORMALISED) == ("rewards", 0, 3, 0)


@pytest.mark.parametrize("usual", [0, 0.1, 100])
def test_equal_rewards_are_seen_as_zeros_and_a_first_other_one_is_bounded(usual):
    view = statistics_of([usual] * 70, [usual] * 29).view(NORMALISED)
    assert view.scale == 0 and view.in_raw_units(5.0) == pytest.approx(10 * usual)
    for outlier in (usual + 1, 1e30):
        view = statistics_of([usual] * 70, [usual] * 29, [outlier]).view(NORMALISED)
        assert (outlier - view.shift) * view.scale == pytest.approx(10, rel=1e-5)


def test_a_first_terminal_state_or_hindsight_gives_equal_rewards_a_unit():
    assert statistics_of([-2] * 50, [-2], terminated=True).view(NORMALISED).unit == 2
    hindsight = ReplaySettings(normalize_rewards=True, hindsight_share=0.5)
    assert statistics_of([-2] * 50, goal_reward=1).view(hindsight).unit == 3


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("terminated", [False, True])
def test_a_target_is_the_plain_one_in_other_units_even_at_a_terminal_state(n_step, terminated):
    rewards, replay, rows = np.array([5.0, 7, 4, 9, 6]), Replay(5, 1, 1), np.arange(5)
    replay.add(np.zeros((6, 1)), np.zeros((5, 1)), rewards, terminated, 0)
    view = statistics_of([3, 5], rewards, terminated=terminated).view(NORMALISED)
    plain, discounts, _ = n_step_returns(replay, rows, n_step, 0.9)
    seen, seen_discounts, _ = n_step_returns(replay, rows, n_step, 0.9, view)
    for value in (-3.0, 11.0):
        target = view.in_raw_units(seen + seen_discounts * value)
        np.testing.assert_allclose(target, plain + discounts * view.in_raw_units(value), rtol=1e-5)


def test_spreading_keeps_each_return_and_auto_does_it_while_rewards_are_rare():
    late, auto = [1] * 39 + [41], ReplaySettings(spread="auto", normalize_rewards=True)
    replay = Replay(30, 1, 1)
    replay.add(np.zeros((41, 1)), np.zeros((40, 1)), np.array(late, float), False, 0)
    view = statistics_of(late).view(ReplaySettings(spread="auto"))
    assert n_step_returns(replay, np.arange(30), 1, 1, view)[0].tolist() == [2] * 30
    assert statistics_of(late, [1] * 39 + [121]).view(auto)[:3] == (
        "spread_rewards",
        2,
        pytest.approx(2**0.5),
    )
    assert statistics_of(late, range(10)).view(auto).column == "rewards"
    assert statistics_of(range(10)).view(ReplaySettings(spread="on")).column == "spread_rewards"


def with_rewards(name, unit=1.0, bonus=0.0):
    """Whole rewards, so that adding a bonus rounds nothing."""
    return gym.wrappers.TransformReward(gym.make(name), lambda reward: round(reward) * unit + bonus)


def trained(folder, name, learners, kernel, **reward_options):
    settings = {"population": 0, "rollouts": 2, "frames": 500, "warmup_frames": 100, "allocator": "uniform"}
    learners = [f"{each},normalize_rewards=true" for each in learners]
    env = {"env": f"{__name__}:with_rewards", "env_kwargs": {"name": name, **reward_options}}
    erl.train(
        tiny(folder, **env, **settings, **UNPROBED, learners=learners, kernel=kernel, updates_per_frame=0.05)
    )
    return log(folder, "learners").dropna(subset="policy_q")


@pytest.mark.parametrize("kernel", ["compiled", "torch"])
@pytest.mark.parametrize(
    ("name", "learners"),
    [("Pendulum-v1", ["sac,n_step=3", "td3,spread=on"]), ("CartPole-v1", ["dqn,priority_exponent=1", "sac"])],
)
def test_the_unit_changes_nothing_but_the_logged_values(tmp_path, kernel, name, learners):
    small, large = (trained(tmp_path / str(n), name, learners, kernel, unit=2.0**n) for n in (-14, 14))
    assert len(small) > 1 and small["critic_loss"].tolist() == large["critic_loss"].tolist()
    np.testing.assert_allclose(large["policy_q"], 2**28 * small["policy_q"], rtol=1e-3)


def test_a_bonus_changes_nothing_but_the_logged_values(tmp_path):
    plain, raised = (trained(tmp_path / str(n), "Pendulum-v1", ["sac"], "auto", bonus=n) for n in (0, 100))
    np.testing.assert_allclose(raised["critic_loss"], plain["critic_loss"], rtol=1e-2)
    np.testing.assert_allclose(raised["policy_q"], plain["policy_q"] + 100 / (1 - 0.99), atol=0.1)


def test_a_run_resumes_to_the_byte_after_its_buffer_has_wrapped(tmp_path):
    learners = ["sac,normalize_rewards=true,spread=on", "td3,normalize_rewards=true,spread=auto"]
    settings = {"learners": learners, "population": 0, "rollouts": 1, "buffer_size": 330} | UNPROBED
    erl.train(tiny(tmp_path / "whole", frames=1200, **settings))
    erl.train(tiny(tmp_path / "parts", frames=600, **settings))
    erl.resume(tmp_path / "parts", frames=1200)
    ends = [log(tmp_path / name, "learners").tail(2).reset_index(drop=True) for name in ("whole", "parts")]
    assert ends[0].equals(ends[1]) and ends[0]["critic_loss"].notna().any()


def test_hindsight_and_return_redistribution_are_refused_together(tmp_path):
    with pytest.raises(InputError, match=r"spread cannot be 'on'.*hindsight"):
        erl.train(tiny(tmp_path, learners=["sac,spread=on,hindsight_share=0.5"]))


def test_without_the_survival_bonus_a_step_of_the_warm_up_is_worth_nothing_and_an_end_costs_nothing():
    dropping = ReplaySettings(normalize_rewards=True, drop_survival_bonus=True)

    def view(rewards, terminated):
        statistics = RewardStatistics()
        statistics.add([np.array(rewards, float)], terminated)
        statistics.freeze_shift()
        statistics.add([np.full(4, 50.0)], terminated)
        return statistics.view(dropping), statistics.view(ReplaySettings(normalize_rewards=True))

    dropped, kept = view([1, 2, 3], terminated=True)
    assert (dropped.shift, dropped.terminal_value, dropped.unit) == (2, 0, kept.unit) and kept.shift == 0
    for dropped, kept in (view([1, 2, 3], terminated=False), view([-1, -2], terminated=True)):
        assert dropped == kept
    with pytest.raises(ValueError, match="needs normalize_rewards"):
        ReplaySettings(drop_survival_bonus=True)


@pytest.mark.parametrize("kernel", ["compiled", "torch"])
@pytest.mark.parametrize(("env", "becomes"), [("Pendulum-v1", "false"), (f"{__name__}:falling", "true")])
def test_automatic_layer_norm_follows_the_warm_up_and_survives_resuming(tmp_path, kernel, env, becomes):
    def settings(choice):
        learners = [f"sac,layer_norm={choice}", "td3"]
        alone = {"population": 0, "split": "fixed"}  # so that a short run has several rows
        return {"env": env, "learners": learners, "kernel": kernel, "frames": 400} | alone | UNPROBED

    erl.train(tiny(tmp_path / "fixed", **settings(becomes)))
    erl.train(tiny(tmp_path / "auto", **settings("auto") | {"frames": 250, "checkpoint_every": 50}))
    erl.resume(tmp_path / "auto", frames=400)
    fixed, auto = (log(tmp_path / name, "learners").critic_loss.dropna() for name in ("fixed", "auto"))
    assert len(auto) > 4 and auto.equals(fixed)


class Falling(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, bool(abs(observation[2]) > 1.5), truncated, info


def falling():
    return Falling(gym.make("Pendulum-v1"))
