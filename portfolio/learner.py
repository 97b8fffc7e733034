"""One learner as the portfolio sees it, and the options that learners share."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, create_model, field_validator

from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from portfolio.replay.store import Trajectory

# Means over the last update's batch: any of COMMON_COLUMNS, and of a learner's own `columns`.
Measurements = dict[str, float]
COMMON_COLUMNS = ("critic_loss", "policy_q", "entropy")


class Settings(BaseModel):
    """The options of one learner. Learners stack when they agree on those named in `structure`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    structure: ClassVar[tuple[str, ...]] = ()

    gamma: float = Field(0.99, ge=0, le=1, description="Discount.")
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size.")
    max_grad_norm: float = Field(
        0.0, ge=0, description="Clip each network's gradient to this norm; 0 is off."
    )
    window: int = Field(
        16, ge=1, le=1000, description="With memory: steps in a row that are trained together."
    )
    device: str = Field("", description="Its own device, in place of --device.")
    precision: Literal["float32", "bf16"] = Field(
        "float32", description="Of the products in its updates. Weights stay in float32."
    )


class ReplaySettings(Settings):
    """The further options of a learner that trains from the replay buffer."""

    n_step: int = Field(1, ge=1, le=100, description="Rewards summed before bootstrapping.")
    burn_in: int = Field(
        16, ge=0, le=1000, description="With memory: steps before a window that only build up the state."
    )
    tau: float = Field(0.02, gt=0, le=1, description="How far target networks move at each move.")
    correlation: float = Field(0.0, ge=0, lt=1, description="Step-to-step correlation of exploration noise.")
    recent_share: float = Field(0.0, ge=0, le=1, description="Share of each batch from the newest steps.")
    recent_steps: int = Field(20_000, ge=1, description="How many steps count as the newest.")
    recent_own: bool = Field(False, description="Count only this learner's own steps as the newest.")
    priority_exponent: float = Field(0.0, ge=0, le=2, description="Draw steps by their error to this power.")
    importance_exponent: float = Field(0.5, ge=0, le=1, description="How much of that bias to correct.")
    hindsight_share: float = Field(0.0, ge=0, le=1, description="Share of each batch with a relabelled goal.")
    normalize_rewards: bool = Field(
        False, description="Learn from rewards with their unit and offset taken out."
    )
    drop_survival_bonus: bool = Field(
        False, description="Where episodes end by themselves, take the warm-up's mean reward off every step."
    )
    spread: Literal["off", "on", "auto"] = Field(
        "off", description="Spread each episode's return evenly over its steps. auto: while rewards are rare."
    )
    average_share: float = Field(
        0.0, ge=0, le=1, description="Evaluate the policy's mean over this share of its updates; 0 is off."
    )

    @field_validator("drop_survival_bonus")
    @classmethod
    def _only_with_normalising(cls, drops: bool, known: ValidationInfo) -> bool:
        if drops and not known.data.get("normalize_rewards"):
            raise ValueError("it needs normalize_rewards=true")
        return drops

    @field_validator("spread")
    @classmethod
    def _not_with_hindsight(cls, spread: str, known: ValidationInfo) -> str:
        if spread != "off" and known.data.get("hindsight_share"):
            raise ValueError("hindsight recomputes the rewards, so give each to a learner of its own")
        return spread


def with_defaults(settings_type: type[Settings], **defaults: Any) -> type[Settings]:
    """The same options, bounds and descriptions, with other defaults."""
    fields: dict[str, Any] = {}
    for name, default in defaults.items():
        field = copy.deepcopy(settings_type.model_fields[name])
        field.default = default
        fields[name] = (field.annotation, field)
    return create_model(settings_type.__name__, __base__=settings_type, **fields)


@dataclass(frozen=True)
class LearnerSpec:
    """`name` is unique in a run, and `algorithm_name` is a key of the table, unless `own` makes the agent."""

    name: str
    algorithm_name: str
    settings: Settings
    own: Any = None


class Learner(Protocol):
    """Costs are estimated milliseconds, from a fixed formula. A learner shares no state with another."""

    name: str
    algorithm_name: str
    settings: Any
    columns: tuple[str, ...]
    # It learns through `observe`, at `sample_cost` a step. If on-policy, it takes no updates from replay.
    observes: bool
    on_policy: bool
    sample_cost: float
    update_cost: float
    # Updates come in multiples of this number, so that delayed steps keep their rhythm.
    cycle: int
    # `train` may run beside other learners', and lets go of the GIL for long enough to gain by it.
    threaded: bool

    def actor(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        """A copy of the policy, with its exploration noise. `rng` draws noise on the weights."""

    def genome(self) -> np.ndarray:
        """A copy of the greedy policy's weights, as the population's network holds them."""

    def load(self, genome: np.ndarray) -> None:
        """Act as `genome` does."""

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The critic's opinion `[N]` of scaled states and actions."""

    def observe(
        self, episodes: Sequence[Trajectory], scaling: Scaling, rng: np.random.Generator
    ) -> Measurements | None:
        """Learn from episodes that this policy has just played under `scaling`. None means it diverged."""

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        """Set the work of the next `train`. Every learner is told its work before any of them trains."""

    def train(self) -> Measurements | None:
        """Take the assigned updates from replay. None means that it diverged."""

    def reset(self, rng: np.random.Generator) -> None:
        """Start again from new weights."""

    def state(self) -> dict[str, Any]:
        """Arrays on the host and JSON values, valid until the learner next changes."""

    def restore(self, state: dict[str, Any]) -> None: ...
