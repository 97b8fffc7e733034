"""The price of a frame, on a clock that only the simulator moves."""

from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import erl
from erl.envs.task import open_task
from erl.hybrid.build.engine import assemble
from erl.probes.frame_cost import price
from tests.erl.probes.simulators import simulator
from tests.runs import assert_same_run, measured

pytestmark = pytest.mark.usefixtures("new_machine")


@pytest.fixture
def pendulum(clock, monkeypatch):
    """Each step of Pendulum-v1 takes the next of `clock.milliseconds`, round and round."""

    def step(self, action, step=PendulumEnv.step):
        clock.spend(clock.milliseconds[clock.steps % len(clock.milliseconds)])
        clock.steps += 1
        return step(self, action)

    monkeypatch.setattr(PendulumEnv, "step", step)


def resolved(**settings):
    return assemble(erl.Config(**{"env": "Pendulum-v1", "hidden": 4, "critic_hidden": 4} | settings)).config


@pytest.mark.parametrize("milliseconds", np.geomspace(0.001, 1000, 14).tolist())
def test_a_price_is_within_a_factor_of_four_from_a_microsecond_to_a_second(milliseconds):
    task = open_task("Pendulum-v1", {})
    for timing in (milliseconds, 3.9 * milliseconds, milliseconds / 30):  # whatever is remembered
        assert 1 / 4 < price(task, timing) / timing < 4


@pytest.mark.parametrize("milliseconds", [0.02, 0.7, 30, 1000])
def test_a_run_times_its_frames_and_takes_few_steps_on_a_slow_simulator(clock, pendulum, milliseconds):
    clock.milliseconds = [milliseconds]
    assert 1 / 4 < resolved().frame_cost / milliseconds < 4
    assert 0 < clock.steps <= max(8, 256 / milliseconds)


def test_frames_in_c_are_timed_in_c(clock):
    """On this clock a step in Python takes no time, which leaves the engine's 10 microseconds."""
    assert resolved(env="erl/Pendulum-v1").frame_cost < resolved().frame_cost


@pytest.mark.parametrize("lanes", [0, 4])
@pytest.mark.parametrize(("step", "reset"), [(0.1, 0), (2.2, 0), (1000, 0), (0.1, 100), (10, 3000)])
def test_the_price_of_a_users_simulator_includes_its_resets(clock, lanes, step, reset):
    single = simulator(clock, step, reset)
    env = (lambda: gymnasium.vector.SyncVectorEnv([single] * lanes)) if lanes else single
    assert 1 / 4 < resolved(env=env).frame_cost / (step + reset / 100) < 4


def test_a_step_that_is_slow_only_once_does_not_count(clock, pendulum):
    clock.milliseconds = [10] + [0.05] * 99
    assert 1 / 4 < resolved().frame_cost / 0.05 < 4


@pytest.mark.parametrize("knows_its_waits", [True, False])
@pytest.mark.parametrize(
    "times", [{"step": 1.7, "length": 1500}, {"step": 7, "length": 200}, {"make": 18}, {"step": 700}]
)
def test_a_busy_core_changes_nothing_that_the_probes_decide(
    clock, monkeypatch, tmp_path, times, knows_its_waits
):
    """Where the system tells how long a thread waited, that holds with nothing remembered."""
    env = simulator(clock, **times)
    idle, steps = resolved(env=env), clock.steps
    if knows_its_waits:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    else:
        monkeypatch.setattr("erl.envs.timing._nanoseconds_waited", lambda: 0)
    clock.load = 10 if knows_its_waits else 1.9
    assert resolved(env=env) == idle and clock.steps == 2 * steps


def test_a_simulator_that_paces_itself_by_the_clock_keeps_its_price_on_a_busy_core():
    task = open_task("Pendulum-v1", {})
    assert price(task, 10) == price(task, 2, wall=12) == 16


def test_runs_that_start_at_once_agree_on_a_price():
    for gravity in range(10):
        task = open_task("Pendulum-v1", {"g": gravity})
        with ThreadPoolExecutor(2) as threads:
            assert len(set(threads.map(price, [task, task], [1.9, 2.1]))) == 1


def test_a_price_is_remembered_for_its_task_while_timings_stay_near_it():
    task, other = open_task("Pendulum-v1", {}), open_task("Pendulum-v1", {"g": 2.0})
    assert [price(task, timing) for timing in (1.9, 2.1, 3.9, 0.3, 4.1, 1.9)] == [1, 1, 1, 1, 4, 4]
    assert price(other, 1.9) == 1


@pytest.mark.parametrize("text", ["", "nan", "0", "-1", "\0\0", "words"])
def test_a_damaged_memory_is_replaced(tmp_path, text):
    task = open_task("Pendulum-v1", {})
    price(task, 1)
    (file,) = (tmp_path / "state").rglob("frame-costs/*")
    file.write_text(text)
    assert [price(task, 1.9), price(task, 2.1)] == [1, 1]


def test_without_a_place_to_remember_the_timing_alone_decides(tmp_path):
    (tmp_path / "state").touch()
    assert [price(open_task("Pendulum-v1", {}), timing) for timing in (1.9, 2.1)] == [1, 4]


def test_a_busy_core_gives_the_same_run_and_a_resumed_run_keeps_its_price(clock, pendulum, tmp_path):
    clock.milliseconds = [0.45]
    idle = erl.train(measured(tmp_path / "idle", frames=400))
    clock.milliseconds = [0.9]
    busy = erl.train(measured(tmp_path / "busy", frames=400))
    assert idle.config.frame_cost == busy.config.frame_cost
    assert_same_run(idle.folder, busy.folder)
    clock.milliseconds = [100]
    assert erl.resume(idle.folder, frames=500).config.frame_cost == idle.config.frame_cost


def test_cheap_frames_buy_members_and_expensive_ones_buy_updates():
    cheap, usual, expensive = (resolved(frame_cost=each) for each in (0.001, 0.1, 50))
    assert cheap.population > usual.population > expensive.population
    assert cheap.updates_per_frame < usual.updates_per_frame < expensive.updates_per_frame
    assert resolved(frame_cost=50, updates_per_frame=0.3).updates_per_frame == 0.3


def test_slow_frames_get_the_sample_efficient_learner_unless_the_user_names_others():
    def learners(**settings):
        return [spec.partition(",")[0] for spec in resolved(**settings).learners]

    assert learners(frame_cost=1) == ["sac", "td3"] and learners(frame_cost=4) == ["xqc"]
    assert learners(frame_cost=4, learners="td3") == ["td3"]
    assert learners(frame_cost=4, env="CartPole-v1") == ["sac", "dqn"]
    assert resolved(frame_cost=4).hidden == (4,)


@pytest.mark.parametrize(("frame_cost", "width"), [(1, 64), (4, 128), (64, 128)])
def test_the_discrete_learners_get_width_in_place_of_further_updates(frame_cost, width):
    config = assemble(erl.Config(env="CartPole-v1", frame_cost=frame_cost)).config
    assert config.updates_per_frame == 2
    assert config.hidden == config.critic_hidden == (width, width)


@pytest.mark.parametrize(("frame_cost", "width"), [(16, 128), (64, 192), (1024, 192)])
def test_xqc_gets_width_in_place_of_further_updates(frame_cost, width):
    config = assemble(erl.Config(env="Pendulum-v1", frame_cost=frame_cost)).config
    assert (config.updates_per_frame, config.critic_hidden) == (2, (width,) * 5)


@pytest.mark.parametrize("frame_cost", [4, 16, 64])
def test_updates_take_less_time_than_the_quickest_frames_of_their_price(frame_cost):
    engine = assemble(erl.Config(env="Pendulum-v1", frame_cost=frame_cost, critic_hidden=(256, 256)))
    assert engine.config.updates_per_frame > 0.5
    assert engine.learners.cost_per_frame() < frame_cost / 2
    assert engine.portfolio.genome(0).size == engine.population.layout.size


@pytest.mark.usefixtures("pendulum")
@pytest.mark.parametrize(("milliseconds", "frame_cost"), [(0.05, 16), (64, 64)])
def test_the_sample_efficient_preset_treats_any_simulator_as_slow(clock, milliseconds, frame_cost):
    clock.milliseconds = [milliseconds]
    preset, slow = resolved(preset="sample-efficient"), resolved(frame_cost=frame_cost)
    assert preset.frame_cost == frame_cost
    assert (preset.learners, preset.updates_per_frame) == (slow.learners, slow.updates_per_frame)


@pytest.mark.parametrize("preset", ["erl", "cerl"])
def test_the_papers_presets_do_not_follow_the_price(preset):
    cheap, expensive = (resolved(preset=preset, frame_cost=each) for each in (0.001, 50))
    assert (cheap.population, cheap.updates_per_frame) == (expensive.population, expensive.updates_per_frame)


def test_a_run_on_expensive_frames_takes_more_updates(tmp_path):
    settings = {
        "env": "Pendulum-v1",
        "max_episode_steps": 20,
        "frames": 300,
        "warmup_frames": 20,
        "workers": 0,
    }
    settings |= {"hidden": 4, "critic_hidden": 4, "batch_size": 8, "test_episodes": 1, "population": 2}
    usual, expensive = (
        erl.train(erl.Config(**settings, frame_cost=each, out=tmp_path / str(each))).log()
        for each in (0.1, 50)
    )
    assert expensive.updates.iloc[-1] > 2 * usual.updates.iloc[-1] > 0


def test_a_cluster_plays_a_slow_simulators_rollouts_side_by_side_and_its_updates_keep_up():
    settings = {"env": "Pendulum-v1", "frame_cost": 16}
    alone, wide = (assemble(erl.Config(**settings, **more)) for more in ({}, {"ray": "127.0.0.1:1"}))
    assert (alone.config.rollouts, wide.config.rollouts) == (1, 8)
    assert wide.learners.cost_per_frame() < 16 / 8 < alone.learners.cost_per_frame()
    frugal = assemble(erl.Config(**settings, ray="127.0.0.1:1", preset="sample-efficient"))
    assert frugal.config.rollouts == 1
