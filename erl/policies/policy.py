"""A trained policy, with everything that it needs to act."""

from pathlib import Path
from typing import Any

import numpy as np

from erl import storage
from erl.envs.codecs import described_codec
from erl.envs.spaces import ActionCodec, ObservationCodec
from erl.envs.task import Task
from erl.errors import InputError
from erl.policies.kinds import described_network
from erl.user_code import located
from populations.networks.acting import Actor, greedy_actions
from populations.networks.normaliser import Normaliser, Scaling
from populations.networks.protocol import outputs_on

POLICY_FILE = "policy.safetensors"
PORTABLE_POLICY_FILE = "graph-policy.safetensors"


class Policy:
    """Greedy, and in the environment's own units. Get one from `load_policy`.

    `info` records where it came from: the environment, the origin, the frames, and the test seeds
    and score.
    """

    def __init__(
        self, actor: Actor, observations: ObservationCodec, actions: ActionCodec, info: dict[str, Any]
    ) -> None:
        self._actor, self._observations, self._actions, self.info = actor, observations, actions, info

    def act(self, observation: Any) -> Any:
        """The action for one observation, ready for `env.step`."""
        return self._actions.each(self._decide(observation, batched=False))[0]

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, None]:
        """Stable-Baselines3's signature: one observation or a batch. The actions are always greedy."""
        batched = self._observations.is_batch(observation)
        actions = self._actions.decode(self._decide(observation, batched))
        return (actions if batched else actions[0]), None

    def save(self, path: str | Path) -> None:
        """Write one file that `load_policy` reads."""
        file = Path(path).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        storage.save(file, "policy", policy_tree(self))

    def _decide(self, observations: Any, batched: bool) -> np.ndarray:
        actor, encoded = self._actor, self._observations.encode(observations, batched)
        if not np.isfinite(encoded).all():
            raise InputError("An observation holds NaN or infinity, so no action can be chosen.")
        return greedy_actions(
            actor.network.head, outputs_on(actor.network, actor.weights, actor.scaling(encoded))
        )


def parts_of(policy: Policy) -> tuple[Actor, ObservationCodec, ActionCodec]:
    """For the engine's own use; these types are not public."""
    return policy._actor, policy._observations, policy._actions


def fitted(policy: Policy, task: Task) -> tuple[Actor, Task]:
    """The policy as it acts in `task`, and the task as the policy sees it."""
    actor, observations, actions = parts_of(policy)
    task = task.as_seen_by(observations, actions)
    if actor.network.portable:
        network = described_network(actor.network.describe(), task.observations, task.actions.head)
        return Actor(network, actor.weights, Normaliser(task.observations.continuous()).scaling), task
    if observations.resized_from(task.observations):
        raise InputError(
            "This policy is a table with a row for each node of its own graph, so it cannot play another. "
            f"Use {PORTABLE_POLICY_FILE} in its run folder, which is the run's best graph network."
        )
    return actor, task


def policy_tree(policy: Policy) -> dict[str, Any]:
    actor, observations, actions = parts_of(policy)
    return {
        "network": actor.network.describe(),
        "weights": actor.weights,
        "scaling": vars(actor.scaling),
        "observations": observations.leaves,
        "actions": actions.description,
        "info": policy.info,
    }


def policy_from_tree(tree: dict[str, Any]) -> Policy:
    observations, actions = described_codec(tree["observations"]), ActionCodec(tree["actions"])
    network = described_network(tree["network"], observations, actions.head)
    return Policy(
        Actor(network, tree["weights"], Scaling(**tree["scaling"])), observations, actions, tree["info"]
    )


def load_policy(path: str | Path) -> Policy:
    """The champion of a run folder, or the policy in a file."""
    place = located(Path(path).expanduser())
    file = place / POLICY_FILE if place.is_dir() else place
    if not file.is_file():
        raise InputError(
            f"There is no policy at {path}. Give a policy file, or a run folder that has been evaluated."
        )
    return policy_from_tree(storage.load(file, "policy"))
