"""Episodes in which the user's controller chooses the actions, in the environment's own units.

It may keep state, so its episodes are played one at a time.
"""

import copy
import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from erl.envs import generators
from erl.envs.spaces import MASK, OBSERVATION
from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.rollout.episode_buffer import EpisodeBuffer
from erl.rollout.jobs import Monitor
from erl.rollout.lockstep import step_together
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.networks.protocol import Network


@dataclass(frozen=True)
class _NoNetwork:
    """Marks the actor that stands for a task's controller."""


# A job with this actor is played by its task's `controller`.
CONTROLLER = Actor(cast(Network, _NoNetwork()), np.zeros(0, np.float32), Scaling(*np.zeros((3, 0))))
_SIGNATURE = "Write it as def act(observation), or as a class with such a method."


def is_controller(network: Network) -> bool:
    return isinstance(network, _NoNetwork)


def require_controller(found: Any, name: Any) -> None:
    """Refuses, before any episode, what cannot be called with an observation."""
    name, is_class = getattr(name, "__name__", name), isinstance(found, type)
    if not (hasattr(found, "act") or ("__call__" in dir(found) if is_class else callable(found))):
        raise InputError(f"The controller {name} is no function, and has no method act. {_SIGNATURE}")
    try:
        if is_class:
            inspect.signature(found).bind()
        else:
            function = getattr(found, "act", found)
            inspect.signature(function).bind(None, **{MASK: None} if _takes_mask(function) else {})
    except TypeError as error:
        how = "made without arguments" if is_class else "called with an observation alone"
        raise InputError(f"The controller {name} cannot be {how}: {error}. {_SIGNATURE}") from None
    except ValueError:  # a compiled function need not have a signature
        pass


def _takes_mask(function: Callable[..., Any]) -> bool:
    try:
        return MASK in inspect.signature(function).parameters
    except ValueError:
        return False


@contextmanager
def controlling(task: Task, seed: int) -> Iterator[Callable[[], "ControllerEpisode"]]:
    """For one job. The result starts the controller, once for each agent.

    An episode depends only on its job, so a controller that was named leaves no state behind. An object
    that the user passed is theirs, and is only reset.
    """
    from erl.plugins.user_state.restoring import variables_restored

    code = task.source.load(task.controller)
    with ExitStack() as undo:
        if task.play == "together":  # in the other modes, the generators have been seeded for the episode
            undo.enter_context(generators.preserved())
            generators.seed_all(seed)
        if isinstance(task.controller, str):
            undo.enter_context(variables_restored(code))
        yield lambda: ControllerEpisode(task, code, seed)


class ControllerEpisode:
    def __init__(self, task: Task, code: Any, seed: int) -> None:
        self._task, self._seed, self._step = task, seed, 0
        with self._errors_explained():
            # The agents of a team act in turn, so they cannot share an object's state.
            made = code() if isinstance(code, type) else copy.deepcopy(code) if task.agents else code
            self._act = getattr(made, "act", made)
            if reset := getattr(getattr(self._act, "__self__", made), "reset", None):
                reset()
        self._takes_mask = _takes_mask(self._act)

    def act(self, observation: Any, encoded: np.ndarray) -> np.ndarray:
        """The action `[1, size]` in the engine's units, for the user's observation and its encoded form."""
        codec, self._step = self._task.actions, self._step + 1
        mask = None if codec.head.mask_at is None else encoded[self._task.observations.mask].astype(np.int8)
        with self._errors_explained():
            given = self._act(observation, action_mask=mask) if self._takes_mask else self._act(observation)
        action = codec.encode(self._numbers(given))
        if codec.head.discrete:
            if not ((action >= 0) & (action < codec.head.choices) & (action % 1 == 0)).all():
                last = codec.start + codec.head.choices - 1
                self._refuse(given, f"It must be whole, from {codec.start.squeeze()} to {last.squeeze()}.")
            if mask is not None and not codec.are_allowed(action, mask[None]).all():
                self._refuse(given, "The mask forbids that. To get it, write act(observation, action_mask).")
        return action

    def _numbers(self, given: Any) -> np.ndarray:
        codec = self._task.actions
        try:
            values = np.asarray(given.detach() if hasattr(given, "detach") else given, float).reshape(1, -1)
        except (TypeError, ValueError):
            values = np.zeros((1, 0))
        if values.size != codec.head.size or not np.isfinite(values).all():
            self._refuse(
                given, f"It must return the action alone: finite numbers of the shape {codec.shape}."
            )
        return values

    def _refuse(self, given: Any, remedy: str) -> None:
        raise RunError(f"The controller returned {given!r:.60} {self._when()}. {remedy}")

    def _when(self) -> str:
        moment = f"at step {self._step}" if self._step else "at the start"
        return f"{moment} of the episode with seed {self._seed}"

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:  # a saved policy names the cause itself
            raise RunError(f"The controller failed {self._when()}. {error}") from error
        except (Exception, SystemExit) as error:
            raise RunError(
                f"The controller raised {self._when()}:\n{traceback.format_exc().rstrip()}"
            ) from error


def own_observation(task: Task, observation: Any) -> Any:
    """What the user's environment and wrappers gave, without the engine's stacked frames and added mask."""
    observation = observation[OBSERVATION] if task.observations.has_separate_mask else observation
    if task.source.wrapper_config.frame_stack == 1:
        return observation
    from erl.envs.vector.observations import lane_of

    return lane_of(observation, -1)


@dataclass
class _SingleEpisode:
    """Replaces an `ActorBatch`."""

    task: Task
    buffer: EpisodeBuffer
    controller: ControllerEpisode

    def act(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        action = self.controller.act(own_observation(self.task, self.buffer.latest), observations[0])
        return action, action


def step_controller(
    task: Task, buffers: list[EpisodeBuffer], observations: np.ndarray, monitor: Monitor | None
) -> None:
    """Like `step_together`, for a single episode."""
    (buffer,) = buffers
    with controlling(task, buffer.job.seed) as new_episode:
        step_together(task, buffers, observations, monitor, _SingleEpisode(task, buffer, new_episode()))
