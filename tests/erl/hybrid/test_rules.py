"""The rules of a run."""

import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import erl
from erl.hybrid.build.engine import assemble
from erl.rollout.local import LocalRunner
from erl.settings.presets import PRESETS
from tests.envs import Recorder, Sampled
from tests.runs import CLOCK_COLUMNS, ROOT, TINY, UNPROBED, assert_same_run, log, tiny

# The members get their turns in a short run, however they score.
EXPLORING = "adaptive,exploration=2"
MODES = {"hybrid": {}, "evolution": {"learners": "none"}, "gradient": {"population": 0}}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("frames", [1, 1001, 2000])
def test_the_frame_limit_is_exact_and_the_last_row_has_a_score(tmp_path, mode, frames):
    steps = []
    run = erl.train(
        tiny(
            tmp_path,
            env=lambda: Recorder(steps),
            max_episode_steps=200,
            frames=frames,
            **UNPROBED,
            **MODES[mode],
        )
    )
    last, random_steps = log(tmp_path).iloc[-1], log(tmp_path, "probes").steps.sum()
    assert last.frames == run.frames == len(steps) - last.evaluation_frames - random_steps == frames
    assert last.test_return == run.test_return < 0


def test_an_episode_cut_by_the_limit_feeds_replay_but_not_selection():
    engine = assemble(tiny(None, frames=50))
    report = engine.generation(LocalRunner(engine.tasks))
    assert len(engine.portfolio.replay) == 50
    assert np.isfinite(report.latest("population").fitness).tolist() == [True, True, False, False, False]
    assert report.latest("population").outcome is None
    assert np.isnan(engine.portfolio.allocator.values).all()


@pytest.mark.parametrize("terminal_at", [None, 4])
def test_replay_holds_copies_in_the_engines_units_and_only_terminals_end_it(terminal_at):
    steps = []

    def env():
        return TimeLimit(Recorder(steps, low=(-1, 10), high=(1, 20), terminal_at=terminal_at), 4)

    engine = assemble(
        tiny(
            None,
            env=env,
            max_episode_steps="auto",
            population=0,
            rollouts=1,
            learners="td3,noise=5",
            **UNPROBED,
        )
    )
    engine.generation(LocalRunner(engine.tasks))
    stored = engine.portfolio.replay.read(0, 4)
    assert stored["steps"][:, [0, 3]].tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]
    assert stored["terminal"].tolist() == [terminal_at == 4] * 4
    actions = stored["steps"][:, 1:3]
    assert np.abs(actions).max() == 1
    np.testing.assert_allclose(steps[:4], actions * [1, 5] + [0, 15], rtol=1e-6)


def test_the_same_seed_gives_the_same_run_and_another_does_not(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        np.random.seed(ord(name))  # noqa: NPY002
        erl.train(tiny(tmp_path / name, seed=seed))
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert not log(tmp_path / "a").fitness_best.equals(log(tmp_path / "c").fitness_best)


def test_evaluating_never_changes_training(tmp_path):
    erl.train(tiny(tmp_path / "often", split=EXPLORING, eval_every=1, test_episodes=3))
    erl.train(tiny(tmp_path / "once", split=EXPLORING, eval_every="1M"))
    assert log(tmp_path / "once").test_return.count() == 1 < log(tmp_path / "often").test_return.count()
    # An evaluation may end a generation of the run, so only the rows' stamps may differ.
    members = (
        log(tmp_path / name, "population").drop(columns=["generation", "frames"])
        for name in ("often", "once")
    )
    pd.testing.assert_frame_equal(*members)


def test_eval_every_is_kept(tmp_path):
    settings = {"env": "erl/Pendulum-v1", "max_episode_steps": 200, "frames": 16_000, "eval_every": 1000}
    config = {name: value for name, value in TINY.items() if name != "population"} | settings
    scored = erl.train(erl.Config(**config, out=tmp_path)).log().dropna(subset="test_return")
    assert len(scored) >= 12 and (scored.frames // 1000).is_unique


def test_the_saved_policy_scores_what_the_log_says_here_and_in_stable_baselines3(tmp_path):
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv

    erl.train(tiny(tmp_path, max_episode_steps="auto", frames=2500))
    assert erl.evaluate(tmp_path)["mean"] == log(tmp_path).test_return.iloc[-1]
    envs = DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")] * 3)
    envs.seed(40)
    returns, _ = evaluate_policy(erl.load_policy(tmp_path), envs, 3, return_episode_rewards=True, warn=False)
    assert returns == pytest.approx(erl.evaluate(tmp_path, episodes=3, seed=40)["returns"], rel=1e-6)


def test_the_logs_tell_one_consistent_story(tmp_path):
    erl.train(tiny(tmp_path, frames=4000, split="fixed", learners=["sac", "td3"], rollouts=3))
    progress, learners, members = (log(tmp_path, name) for name in ("progress", "learners", "population"))
    by_generation = members.groupby("generation")
    assert (by_generation.size() == 5).all()
    assert by_generation.fitness.max().tolist() == progress.fitness_best.tolist()
    assert (learners.groupby("generation").rollouts.sum() == 3).all()
    assert learners.groupby("generation").updates.sum().tolist() == progress.updates.tolist()
    assert progress.updates.iloc[-1] == pytest.approx(400, abs=4)
    assert learners.dropna(subset="entropy").algorithm.unique().tolist() == ["sac"]
    for generation, group in list(by_generation)[1:]:
        before = by_generation.get_group(generation - 1)
        parents = {
            int(float(each))
            for text in group.query("origin != 'elite'").parents.dropna()
            for each in str(text).split()
        }
        assert set(group.query("origin == 'elite'").member) == set(before.query("fate == 'elite'").member)
        assert parents <= set(before.query("fate != 'discarded'").member)
    migrants = members.query("origin == 'migrant'")
    assert progress.migrant_elite_rate.iloc[-1] == pytest.approx((migrants.fate == "elite").mean())
    assert progress.migrant_selection_rate.iloc[-1] == pytest.approx((migrants.fate != "discarded").mean())


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_learns(tmp_path, mode):
    def env():
        return Sampled(spaces.Discrete(2))

    learners = ["sac,learning_rate=0.005,gamma=0", "td3,learning_rate=0.005,gamma=0"]
    settings = {"learners": learners, "updates_per_frame": 0.3} | MODES[mode]
    seeds = range(3 if mode == "evolution" else 1)  # five members alone now and then find a local optimum
    runs = [
        erl.train(tiny(tmp_path / str(seed), env=env, frames=5000, warmup_frames=300, seed=seed, **settings))
        for seed in seeds
    ]
    assert runs[0].log().test_return.iloc[0] < -2
    assert np.median([run.test_return for run in runs]) > -1  # doing nothing scores -10


def test_evolution_learns_when_there_is_nothing_to_observe(tmp_path):
    run = erl.train(tiny(tmp_path, env=lambda: Sampled(spaces.Box(0, 0, (2,))), learners="none", frames=5000))
    assert run.test_return > -1


@pytest.mark.parametrize(("population", "migrants"), [(1, "auto"), (2, "auto"), (6, 4)])
@pytest.mark.parametrize("split", ["fixed", EXPLORING])
def test_small_populations_work(tmp_path, population, migrants, split):
    settings = {"population": population, "migrants": migrants, "learners": ["td3"] * 4, "rollouts": 4}
    erl.train(tiny(tmp_path, **settings, split=split, frames=1200 if split == "fixed" else 2500))
    members = log(tmp_path, "population").dropna(subset="fate")
    assert (members.loc[members.groupby("lineage_generation").fitness.idxmax()].fate == "elite").all()
    # The limit may cut this generation short, which leaves its members without a fate.
    migrated = log(tmp_path, "population").query("lineage_generation == 3 and origin == 'migrant'")
    assert len(migrated) == min(population - 1, 4)


NESTED = spaces.Dict(
    [
        ("z", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, ())])),
        ("a", spaces.MultiBinary((2, 2))),
    ]
)


@pytest.mark.parametrize(
    "observations",
    [
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Box(0, 9, (2,), np.int32),
        spaces.Discrete(4, start=2),
        spaces.MultiDiscrete([2, 3], start=[-1, 5]),
        spaces.MultiBinary(3),
        NESTED,
    ],
    ids=lambda space: type(space).__name__,
)
def test_every_kind_of_observation_trains_and_acts_alone_or_in_a_batch(tmp_path, observations):
    run = erl.train(tiny(tmp_path, env=lambda: Sampled(copy.deepcopy(observations)), frames=200))
    env, policy = Sampled(observations), run.policy
    seen, total = [env.reset(seed=policy.info["test_seeds"][0])[0]], 0
    for _ in range(5):
        observation, reward, *_ = env.step(policy.act(seen[-1]))
        seen, total = [*seen, observation], total + reward
    assert total == pytest.approx(erl.evaluate(policy, env=lambda: Sampled(observations), episodes=1)["mean"])
    utils = gymnasium.vector.utils
    batch = utils.concatenate(observations, seen, utils.create_empty_array(observations, len(seen)))
    np.testing.assert_array_equal(policy.predict(batch)[0], [policy.act(each) for each in seen])
    np.testing.assert_array_equal(policy.predict(seen[0])[0], policy.act(seen[0]))


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Box(0.1, 0.3, ()),
        spaces.Box(np.float32([0.1, 5]), np.float32([0.7, 5])),
        spaces.Box(-3, 4, (2, 2), np.int64),
        spaces.Box(-1e-3, 1e9, (1,), np.float64),
    ],
    ids=str,
)
def test_any_finite_bounds_are_kept(tmp_path, actions):
    env = Sampled(spaces.Box(0, 1, (1,)), actions)
    run = erl.train(tiny(tmp_path, env=lambda: copy.deepcopy(env), frames=300, learners="td3,noise=9"))
    assert actions.contains(run.policy.act(np.zeros(1)))


def test_a_policy_keeps_its_key_order_in_an_equal_dict_space(tmp_path):
    run = erl.train(tiny(tmp_path, env=lambda: Sampled(copy.deepcopy(NESTED)), frames=200))
    observation = NESTED.sample()
    np.testing.assert_array_equal(
        run.policy.act(observation), run.policy.act(dict(reversed(observation.items())))
    )


def test_one_environment_object_plays_all_episodes_in_turn(tmp_path):
    env = Recorder()
    shared = erl.train(tiny(tmp_path / "shared", env=lambda: env, frames=300, kernel="torch"))
    fresh = erl.train(tiny(tmp_path / "fresh", env=Recorder, frames=300, kernel="torch"))
    assert shared.config.play == "single"
    assert shared.log("population").equals(fresh.log("population"))


CHANGES = {
    "boltzmann_share": 0.8,
    "elite_share": 0.5,
    "fitness_episodes": 2,
    "founders": "linear",
    "mutation_rate": 0.1,
    "crossover_rate": 1,
    "migrants": 0,
    "migration_period": 3,
    "hidden": [6],
    "critic_hidden": [6],
    "rollouts": 20,
    "allocator": "uniform",
    "split": "fixed",
    "protected": 2,
    "updates_per_frame": 0.2,
    "frame_cost": 0.001,
    "overlap": False,
    "warmup_frames": 600,
    "batch_size": 8,
    "buffer_size": 100,
    "normalize_observations": False,
    "env_kwargs": {"g": 2.0},
    "validation_episodes": 1,
    "test_episodes": 3,
}


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    return log(erl.train(tiny(tmp_path_factory.mktemp("unchanged"), split=EXPLORING)).folder).drop(
        columns=CLOCK_COLUMNS
    )


@pytest.mark.parametrize("name", CHANGES)
def test_every_setting_has_an_effect(tmp_path, unchanged, name):
    erl.train(tiny(tmp_path, **{"split": EXPLORING, name: CHANGES[name]}))
    assert not log(tmp_path).drop(columns=CLOCK_COLUMNS).equals(unchanged)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains(tmp_path, preset):
    kept = {name: TINY[name] for name in ("env", "workers", "test_episodes", "validation_episodes")}
    erl.train(
        erl.Config(preset=preset, out=tmp_path, frames=24, max_episode_steps=1, warmup_frames=1, **kept)
    )
    assert log(tmp_path).updates.iloc[-1] > 0


def test_the_cerl_preset_gives_each_of_four_learners_an_update_per_frame(tmp_path):
    small = {name: value for name, value in TINY.items() if name not in ("population", "updates_per_frame")}
    erl.train(erl.Config(**small | {"preset": "cerl", "out": tmp_path, "frames": 400}))
    learners = log(tmp_path, "learners")
    assert learners.gamma.tolist() == [0.9, 0.99, 0.997, 0.9995]
    assert (learners.updates.tolist(), learners.rollouts.sum()) == ([400] * 4, 10)


def test_help_training_and_acting_on_the_cpu_import_neither_torch_nor_what_only_a_feature_needs(tmp_path):
    script = f"""
import contextlib, sys, erl, erl.cli, erl.rollout.worker
with contextlib.suppress(SystemExit):
    erl.cli.main(["--help"])
erl.train(erl.Config(**{TINY}, out={str(tmp_path)!r})).policy.act([0, 0, 0])
print(*sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, capture_output=True, text=True)
    loaded = set(ran.stdout.splitlines()[-1].split())
    features = {"erl.hybrid.constraints", "erl.hybrid.given_demonstrations", "erl.data_parallel.group"}
    assert "erl.hybrid.engine" in loaded and not loaded & {"torch", "pandas", "bs4", "pettingzoo", *features}
