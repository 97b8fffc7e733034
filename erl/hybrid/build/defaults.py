"""Defaults that depend on a task's spaces. Nothing here may look at an environment's name."""

from collections.abc import Collection
from typing import Any

from erl.envs.task import Task
from erl.hybrid.build.networks import make_network
from erl.policies.module_factory import PLAIN
from erl.settings.config import AUTO, Config
from portfolio import costs

_UNITLESS = "normalize_rewards=true"
_QUICK = f"{_UNITLESS},average_share=0.06,recent_share=0.5,learning_rate=0.002,tau=0.05"
CONTINUOUS_LEARNERS = (
    f"sac,{_QUICK},layer_norm=auto,gamma=0.99,n_step=3,spread=auto",
    # A far-sighted learner would settle for standing still, if that paid.
    f"td3,{_QUICK},layer_norm=auto,gamma=0.997,n_step=16,noise=0.3,correlation=0.7,recent_steps=10000,"
    "recent_own=true,drop_survival_bonus=true",
)
SLOW_FRAME_LEARNERS = ("xqc",)
_DQN = "dqn,double=true,dueling=true"
DISCRETE_LEARNERS = (
    # With a shorter horizon it keeps away from a risky end of the episode, however well that pays.
    f"sac,{_QUICK},gamma=0.997,n_step=3,spread=auto",
    # Holding a random choice for some steps finds rewards that dithering never reaches.
    f"{_DQN},{_QUICK},gamma=0.99,n_step=8,correlation=0.9",
)
# Protected members do the searching, so the lineage that takes migrants can be small.
FOCUSED: dict[str, Any] = {"population": 6, "rollouts": 2}
# Listed states are quickly fitted. What is hard is to tell close values apart under chance, which
# takes unbiased one-step targets, small steps and many validation episodes.
LISTED_STATES: dict[str, Any] = {
    "learners": (
        f"{_DQN},{_UNITLESS},gamma=0.99,epsilon=0.05,learning_rate=3e-4",
        f"{_DQN},{_UNITLESS},gamma=0.98",
    ),
    "updates_per_frame": 0.2,
    "validation_episodes": 200,
}
BY_NETWORK_KIND: dict[str, dict[str, Any]] = {
    "graph": {
        "learners": ("sac,gamma=0.99,n_step=3", "sac,gamma=0.997,n_step=8"),
        "hidden": (16, 16),
        "critic_hidden": (16, 16),
        "batch_size": 16,
    }
}
# Steps are few and expensive, as when each one times a device, and no episode differs from the next.
ONE_DECISION: dict[str, Any] = {
    "population": 20,
    "mutation": "ssne,fraction=0.3",
    "learners": ("sac,learning_rate=0.01,alpha=1,alpha_learning_rate=0.01,entropy_share=0.3",),
    "rollouts": 1,
    "split": "fixed",
    "updates_per_frame": 0.25,
    "warmup_frames": 100,
    "validation_episodes": 1,
    "test_episodes": 1,
    "workers": 0,
}
# An update of a torch module costs as much as hundreds of compiled ones, so there are far fewer.
_MODULE_DQN = f"{_DQN},{_UNITLESS},max_grad_norm=10"
_MODULE_SAC = f"sac,{_UNITLESS},n_step=3,tau=0.05"
_MEMORY_PPO = "ppo,steps=512,epochs=4,learning_rate=0.003,gae_lambda=0.9"
# By whether actions are discrete, and whether the network has memory.
MODULE_LEARNERS = {
    (True, False): (f"{_MODULE_DQN},n_step=3",),
    (False, False): (_MODULE_SAC,),
    # What to remember is found soonest with a short horizon.
    (True, True): (f"{_MODULE_DQN},gamma=0.95,n_step=2,learning_rate=0.003,tau=0.05", _MEMORY_PPO),
    (False, True): (_MODULE_SAC, _MEMORY_PPO),
}
_MOST_MODULE_FRAME_COST = 1.5
_MOST_MEMBERS = 4096
# A frame holds a decision for each pixel, so an episode is a large batch, and its return is a steady mean.
_FOR_MAPS = {"rollouts": 2, "hidden": (16, 16, 16), "population": 3, "boltzmann_share": 0.0}


def module_frame_cost(network: Any) -> float:
    """Milliseconds for a frame and a module's action. It stays below what makes a simulator slow."""
    return round(min(0.3 + 2 * costs.TORCH.of_sample(network.products), _MOST_MODULE_FRAME_COST), 2)


def _module_defaults(task: Task, config: Config) -> dict[str, Any]:
    defaults: dict[str, Any] = {"updates_per_frame": 0.1, "validation_episodes": 20}
    if task.actions.head.grid:
        return defaults | _FOR_MAPS | ({"learners": ("pixel_a2c",)} if config.learners == (AUTO,) else {})
    has_memory = bool(make_network(config, task).memory)
    if task.observations.pictures and not has_memory:
        defaults |= {"hidden": (128,), "critic_hidden": (128, 128), "batch_size": 64}
    if config.learners != (AUTO,):
        return defaults
    return defaults | _focused(config) | {"learners": MODULE_LEARNERS[task.actions.head.discrete, has_memory]}


def _focused(config: Config) -> dict[str, Any]:
    needs_room = config.model_fields_set & {"migrants", "elite_share"}
    return {name: value for name, value in FOCUSED.items() if not (needs_room and name == "population")}


def lane_defaults(task: Task, config: Config, typed: Collection[str]) -> dict[str, Any]:
    """An idle lane costs as much as a playing one, so any breeder's generation has an episode for each."""
    members = min(task.lanes, _MOST_MEMBERS) // config.fitness_episodes
    sizes = [name for name in ("population", "island_size") if name not in typed]
    return {name: members for name in sizes if members > getattr(config, name)}


def defaults_for(task: Task, config: Config) -> dict[str, Any]:
    """Settings that replace `Config`'s own defaults. A preset or the user's word overrides them."""
    if own := BY_NETWORK_KIND.get(task.observations.network_kind):
        return own | (ONE_DECISION if task.is_one_decision else {})
    # Biases start at 0, and only migrants would bring others.
    defaults = {} if config.learners else {"mutation": "ssne,bias_noise=0.1"}
    if config.network != PLAIN:
        return defaults | _module_defaults(task, config)
    if task.actions.head.discrete and task.observations.is_state:
        return defaults | LISTED_STATES
    if config.learners != (AUTO,):
        return defaults | ({"updates_per_frame": 0.3} if task.actions.head.discrete else {})
    defaults |= _focused(config)
    if task.actions.head.discrete:
        return defaults | {"learners": DISCRETE_LEARNERS, "updates_per_frame": 1.0}
    return defaults | {"learners": CONTINUOUS_LEARNERS, "updates_per_frame": 0.5}
