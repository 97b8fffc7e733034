"""A controller plays as it would in the user's own loop."""

import gymnasium
import numpy as np
import pytest

import erl
from erl.demonstrations.controllers import with_controller
from erl.envs.task import open_task
from erl.envs.wrappers import WrapperConfig
from erl.rollout.controller import CONTROLLER
from erl.rollout.jobs import TRAIN, Job
from erl.rollout.runners import single_process_runner
from tests.team_envs import Shifts
from tests.vector_envs import Walk, walks

STATEFUL = """
import numpy as np

total = 0.0

def with_global(observation):
    global total
    total += observation[2]
    return 0.01 * total

def with_default(observation, seen=[]):
    seen.append(float(observation[2]))
    return 0.01 * sum(seen)

class Integrator:
    total = 0.0

    def act(self, observation):
        self.total += observation[2]
        return [0.01 * self.total]

instance = Integrator()

def at_random(observation):
    return np.random.normal() + np.random.default_rng().normal()
"""


def plain_loop(env, act, seed):
    observation, info = env.reset(seed=seed)
    total, is_over = 0.0, False
    while not is_over:
        observation, reward, terminated, truncated, info = env.step(act(observation, info.get("action_mask")))
        total, is_over = total + reward, terminated or truncated
    return total


def play(task, controller, seeds):
    runner = single_process_runner({TRAIN: with_controller(task, controller)}, 10)
    return runner.start([Job("it", CONTROLLER, seed, task.step_cap, record=True) for seed in seeds])()


@pytest.mark.parametrize("name", ["with_global", "with_default", "Integrator", "instance", "instance.act"])
def test_every_episode_begins_with_a_fresh_state(tmp_path, name):
    (tmp_path / "my.py").write_text(STATEFUL)
    result = erl.evaluate(f"{tmp_path}/my.py:{name}", env="Pendulum-v1", episodes=2, seed=5)
    seen = []

    def act(observation, mask):
        seen.append(float(observation[2]))
        return [0.01 * sum(seen)]

    assert result["returns"][1] == pytest.approx(plain_loop(gymnasium.make("Pendulum-v1"), act, 6), 1e-5)


def test_a_random_controller_repeats(tmp_path):
    (tmp_path / "my.py").write_text(STATEFUL)
    task = open_task("erl/SparseSwingUp-v0", {}, max_episode_steps=5)
    first, other, again = (
        each.steps.actions for each in play(task, f"{tmp_path}/my.py:at_random", [1, 2, 1])
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_an_object_is_reset_and_gives_actions_in_the_users_units():
    class Ramp:
        def reset(self):
            self.steps = 0

        def act(self, observation):
            self.steps += 1
            return self.steps

    for episode in play(open_task("Pendulum-v1", {}, max_episode_steps=3), Ramp(), [0, 1]):
        assert episode.steps.actions[:, 0].tolist() == [0.5, 1, 1]  # the torque is at most 2


@pytest.mark.parametrize("env", [Walk, walks])
@pytest.mark.parametrize("stack", [1, 3])
def test_it_sees_its_own_observation_and_the_mask(env, stack):
    def act(observation, action_mask):
        allowed = np.flatnonzero(action_mask)
        return 1 + int(allowed[observation["steps"] // 2 % len(allowed)])

    keywords = {"observed": "dict", "mask": "info"}
    task = open_task(env, keywords, WrapperConfig(frame_stack=stack, action_mask="auto"))
    expected = [plain_loop(Walk(**keywords), act, seed) for seed in range(4)]
    assert [each.total for each in play(task, act, range(4))] == pytest.approx(expected)


def test_each_agent_of_a_team_has_its_own_state():
    class Counter:
        steps = 0

        def act(self, observation):
            self.steps += 1
            return self.steps % 3

    (episode,) = play(open_task(Shifts, {}), Counter(), [0])
    assert [each.steps.actions[:2, 0].tolist() for each in episode.agents] == [[1, 2]] * 4


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda observation, gain: 1, erl.InputError, "cannot be called with an observation alone"),
        (lambda observation: None, erl.RunError, "returned None at step 1 .* finite numbers of the shape"),
        (lambda observation: (np.ones(1), None), erl.RunError, "must return the action alone"),
        (lambda observation: 0, erl.RunError, "must be whole, from 1 to 3"),
        (lambda observation: 1, erl.RunError, "The mask forbids that"),
        (lambda observation: 1 / 0, erl.RunError, "(?s)The controller raised at step 1.*ZeroDivisionError"),
    ],
)
def test_mistakes_are_blamed_on_the_controller(act, error, message):
    with pytest.raises(error, match=message):
        play(open_task(Walk, {"mask": "info"}, WrapperConfig(action_mask="auto")), act, range(5))
