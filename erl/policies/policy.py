"""A trained policy, with everything that it needs to act."""

import contextlib
import warnings
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from erl import storage
from erl.envs.actions import ActionCodec
from erl.envs.codecs import described_codec
from erl.envs.recognition import found_environment
from erl.envs.spaces import MASK, OBSERVATION, ObservationCodec
from erl.envs.task import Task
from erl.envs.teams import is_pettingzoo
from erl.envs.wrappers import WrapperConfig
from erl.errors import InputError
from erl.plugins.trust import NO_RUN, StoredCode
from erl.plugins.user_code import is_placeholder, load_object, located
from erl.policies.kinds import described_network
from erl.policies.module_factory import ModuleFactory, recorded_factory
from erl.settings.secrets import hidden, remembered_secrets, revealed
from erl.settings.specs import Spec, parse_spec
from populations.networks.acting import Actor, ActorBatch, Exploration, greedy_actions
from populations.networks.normaliser import Normaliser, Scaling

POLICY_FILE = "policy.safetensors"
PORTABLE_POLICY_FILE = "graph-policy.safetensors"
NOISE_FILE = "spread.safetensors"
_NO_NOISE_WARNING = (
    "This policy, from {}, has no noise to sample from, so deterministic=False gives its greedy actions."
)


class Policy:
    """Greedy, and in the environment's own units. Get one from `load_policy`.

    `info` records where it came from: the environment, the origin, the frames, and the test seeds
    and score.
    """

    def __init__(
        self,
        actor: Actor,
        observations: ObservationCodec,
        actions: ActionCodec,
        info: dict[str, Any],
        code: StoredCode = NO_RUN,
    ) -> None:
        self._code = code
        self._actor, self._observations, self._actions, self.info = actor, observations, actions, info
        self._rng: np.random.Generator | None = None
        self.reset()

    def reset(self) -> None:
        """Begin an episode: `act` forgets the last one. Only a policy with memory needs this."""
        self._memory = np.zeros((1, self._actor.network.memory), np.float32)

    def act(self, observation: Any, action_mask: Any = None, *, reset: bool = False) -> Any:
        """The action for one observation, ready for `env.step`. `action_mask` adds to the task's mask."""
        encoded = self._encoded(self._with_mask(observation, action_mask), batched=False)
        if reset:
            self.reset()
        return self._actions.each(self._chosen(self._outputs(encoded, self._memory), encoded, action_mask))[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray] | None]:
        """Stable-Baselines3's signature: one observation or a batch. With memory, pass the state back in."""
        observation = self._with_mask(observation, action_masks)
        batched = self._observations.is_batch(observation)
        encoded = self._encoded(observation, batched)
        memory = self._memory_from(state, episode_start, len(encoded))
        outputs = (self._outputs if deterministic else self._sampled_outputs)(encoded, memory)
        actions = self._actions.decode(self._chosen(outputs, encoded, action_masks))
        return (actions if batched else actions[0]), ((memory[None],) if memory.size else None)

    def to_torch(self) -> Any:
        """A new `nn.Module`, from raw observations to the environment's actions."""
        from erl.policies.torch_policy import TorchPolicy

        return TorchPolicy(self._actor, self._observations, self._actions).eval()

    def _memory_from(self, state: Any, episode_start: Any, count: int) -> np.ndarray:
        memory = np.zeros((count, self._actor.network.memory), np.float32)
        if state is None or not memory.size:
            return memory
        starts = np.zeros(count, bool) if episode_start is None else np.ravel(episode_start).astype(bool)
        if np.shape(state) != (1, 1, *memory.shape) or len(starts) not in (1, count):
            raise InputError(
                f"For {count} observations, give the state that predict last returned for as many, or None, "
                "and one episode_start for each."
            )
        return np.where(starts[:, None], memory, np.asarray(state[0][0], np.float32))

    def wrap(self, env: Any) -> Any:
        """`env` with the wrappers, skipped and stacked frames and masks that this policy was trained with."""
        config = replace(wrapper_config_of(self), wrappers=recorded_wrappers(self))
        if is_pettingzoo(type(env)):
            from erl.envs.teams.making import with_wrappers

            return with_wrappers(type(env).__name__, env, config, load_object)
        return config.applied(env, load_object)

    def save(self, path: str | Path) -> None:
        """Write one file that `load_policy` reads."""
        storage.save_as(path, "policy", policy_tree(self))

    def _with_mask(self, observation: Any, mask: Any) -> Any:
        source, is_beside = wrapper_config_of(self).action_mask, self._observations.has_separate_mask
        is_wrapped = isinstance(observation, dict) and observation.keys() == {OBSERVATION, MASK}
        if is_beside and mask is None and not is_wrapped:
            raise InputError(
                f"This policy needs the mask from {source}. Pass it too, or play in policy.wrap(env)."
            )
        if not is_beside or is_wrapped:
            return observation
        return {OBSERVATION: observation, MASK: _flat(mask)}

    def _chosen(self, outputs: np.ndarray, encoded: np.ndarray, mask: Any) -> np.ndarray:
        head = self._actor.network.head
        if mask is None:
            return greedy_actions(head, outputs, encoded)
        if not head.discrete:
            raise InputError("This policy's actions are continuous, so a mask means nothing. Leave it out.")
        given, size = np.asarray(_flat(mask)), sum(head.choices)
        if given.size not in (size, size * len(encoded)) or not np.isin(given, (0, 1)).all():
            raise InputError(
                f"An action mask must have {size} entries for each observation, 1 for an allowed choice and "
                f"0 for a forbidden one, not {mask!r:.60}."
            )
        allowed = np.broadcast_to(given.reshape(-1, size) != 0, (len(encoded), size))
        if head.mask_at is not None:
            allowed = allowed & (encoded[:, head.mask_at : head.mask_at + size] != 0)
        if not np.logical_or.reduceat(allowed, np.cumsum([0, *head.choices[:-1]]), axis=1).all():
            raise InputError("The action mask leaves no choice that the task allows. Allow at least one.")
        return greedy_actions(replace(head, mask_at=0), outputs, allowed)

    def _encoded(self, observations: Any, batched: bool) -> np.ndarray:
        try:
            encoded = self._observations.encode(observations, batched)
        except InputError as error:
            if (wrapper_config := wrapper_config_of(self)).wrappers or wrapper_config.frame_stack > 1:
                raise InputError(
                    f"{error} This policy sees wrapped or stacked frames: play in policy.wrap(env)."
                ) from None
            raise
        if not np.isfinite(encoded).all():
            raise InputError("An observation holds NaN or infinity, so no action can be chosen.")
        return encoded

    def _outputs(self, encoded: np.ndarray, memory: np.ndarray) -> np.ndarray:
        network, weights, scaled = self._actor.network, self._actor.weights, self._actor.scaling(encoded)
        if memory.size:
            return network.passes([weights] * len(encoded))(scaled, memory)[0]
        return network.outputs_on(weights, scaled)

    def _sampled_outputs(self, encoded: np.ndarray, memory: np.ndarray) -> np.ndarray:
        if self._actor.exploration is None:
            warnings.warn(_NO_NOISE_WARNING.format(self.info["origin"]), stacklevel=3)
            return self._outputs(encoded, memory)
        self._rng = self._rng or np.random.default_rng()
        batch = ActorBatch(
            [self._actor] * len(encoded), self._rng.integers(2**62, size=len(encoded)).tolist()
        )
        batch.memory = memory
        return batch.act(encoded)[1]


def _flat(mask: Any) -> Any:
    has_factors = isinstance(mask, tuple) and np.ndim(mask[0]) > 0
    return np.concatenate(mask, axis=-1) if has_factors else mask


def wrapper_config_of(policy: Policy) -> WrapperConfig:
    recorded = {name: policy.info[name] for name in vars(WrapperConfig()) if name in policy.info}
    return replace(WrapperConfig(**recorded), wrappers=tuple(recorded.get("wrappers", ())))


def recorded_wrappers(policy: Policy) -> tuple[str, ...]:
    """With their secrets, and with code that may run."""
    code, found = policy._code, []
    for text in revealed("wrapper", wrapper_config_of(policy).wrappers, remembered_secrets(code.run)):
        if is_placeholder(text):
            raise InputError(
                f"This policy's wrapper was the Python object {text}. Name it with --wrapper, or wrapper=."
            )
        spec = parse_spec(text)
        code.check_keywords(spec.options)
        found.append(str(Spec(found_environment(spec.name, code), spec.options)))
    return tuple(found)


def trusted(policy: Policy) -> Policy:
    code = replace(policy._code, is_trusted=True)
    return Policy(policy._actor, policy._observations, policy._actions, policy.info, code)


def with_info(policy: Policy, info: dict[str, Any]) -> Policy:
    return Policy(policy._actor, policy._observations, policy._actions, info, policy._code)


def code_of(policy: Policy) -> StoredCode:
    """Where the code that it names is looked for, and whether that is trusted."""
    return policy._code


def parts_of(policy: Policy) -> tuple[Actor, ObservationCodec, ActionCodec]:
    """For the engine's own use; these types are not public."""
    return policy._actor.greedy(), policy._observations, policy._actions


def planner_of(policy: Policy) -> Any:
    """The search of the learner that it came from, if that had one."""
    return policy._actor.planner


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
    beside = {"spread": vars(noise)} if (noise := policy._actor.exploration) else {}
    beside |= {"search": planner.tree()} if (planner := planner_of(policy)) else {}
    return {
        "network": actor.network.describe(),
        "weights": actor.weights,
        "scaling": vars(actor.scaling),
        "observations": observations.leaves,
        "actions": actions.description,
        "info": policy.info | _hidden_secrets(policy.info),
    } | beside


def _hidden_secrets(info: dict[str, Any]) -> dict[str, Any]:
    settings = {"env_kwargs": "env_kwargs", "wrappers": "wrapper"}
    return {name: hidden(setting, info[name]) for name, setting in settings.items() if name in info}


def policy_from_tree(tree: dict[str, Any], maker: Any = None, code: StoredCode = NO_RUN) -> Policy:
    """A torch module is made by `maker`: a factory, or what `load_policy` takes. Else the tree names it."""
    observations, actions = described_codec(tree["observations"]), ActionCodec(tree["actions"])
    description = tree["network"]
    if description["kind"] == "module":
        factory = maker if isinstance(maker, ModuleFactory) else recorded_factory(description, code, maker)
        description = description | {"factory": factory}
    network = described_network(description, observations, actions.head)
    return Policy(
        Actor(
            network,
            tree["weights"],
            Scaling(**tree["scaling"]),
            Exploration(**tree["spread"]) if "spread" in tree else None,
            resolve_name("portfolio.search.planner:Planner").from_tree(tree["search"])
            if "search" in tree
            else None,
        ),
        observations,
        actions,
        tree["info"],
        code,
    )


def policy_file(path: str | Path) -> Path:
    """That of a run folder, or the file itself. It may hold a model or a vector too."""
    place = located(Path(path).expanduser())
    return place / POLICY_FILE if place.is_dir() else place


def load_policy(path: str | Path, network: Any = None, *, trust: bool = False) -> Policy:
    """The champion of a run folder, or the policy in a file.

    `network` replaces the code that it names. `trust` lets the code of someone else's run be run.
    """
    if not (file := policy_file(path)).is_file():
        raise InputError(
            f"There is no policy at {path}. Give a policy file, or a run folder that has been evaluated."
        )
    tree = storage.load(file, "policy")
    if "vector" in tree:
        raise InputError(f"{path} holds a function's best vector, not a policy. Read run.best, or best.txt.")
    if "model" in tree:
        raise InputError(
            f"{path} holds a model of data, not a policy. Read run.model, or use erl.load_model."
        )
    if file.name == POLICY_FILE and file.with_name(NOISE_FILE).is_file():
        with contextlib.suppress(storage.DamagedFile):  # then `predict` warns, if it is asked to sample
            beside = storage.load(file.with_name(NOISE_FILE), "spread")
            tree |= {"spread": beside["spread"]} if np.array_equal(beside["weights"], tree["weights"]) else {}
    return policy_from_tree(tree, network, StoredCode.beside(file, trust))
