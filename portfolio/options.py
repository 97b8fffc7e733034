"""The options that all learners share, and those of each algorithm. Both forms of a learner use them."""

import copy
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

GaeLambda = Annotated[
    float, Field(ge=0, le=1, description="From one-step advantages (0) to whole returns (1).")
]
PolicyDelay = Annotated[int, Field(ge=1, le=16, description="Critic steps per actor and target step.")]
EntropyBonus = Annotated[float, Field(ge=0, description="Weight of the policy's entropy in its objective.")]
ValueWeight = Annotated[float, Field(ge=0, description="Weight of the critic's squared error.")]
ActionNoise = Annotated[
    float, Field(ge=0, description="Standard deviation of the exploration noise, for actions in [-1, 1].")
]


class Settings(BaseModel):
    """The options that every learner has."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    gamma: float = Field(0.99, ge=0, le=1, description="Discount.")
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size.")
    max_grad_norm: float = Field(
        0.0, ge=0, description="Clip each network's gradient to this norm; 0 is off."
    )
    window: int = Field(
        16, ge=1, le=1000, description="With memory: consecutive steps that are trained together."
    )
    device: str = Field("", description="Its own device, in place of --device.")
    precision: Literal["float32", "bf16"] = Field(
        "float32", description="The precision of the matrix products in its updates. Weights stay in float32."
    )


class ReplaySettings(Settings):
    """The further options of a learner that trains from the replay buffer."""

    n_step: int = Field(1, ge=1, le=100, description="Rewards summed before bootstrapping.")
    burn_in: int = Field(
        16, ge=0, le=1000, description="With memory: steps before a window that only build up the state."
    )
    tau: float = Field(0.02, gt=0, le=1, description="The rate of the target networks' Polyak updates.")
    correlation: float = Field(0.0, ge=0, lt=1, description="Step-to-step correlation of exploration noise.")
    recent_share: float = Field(0.0, ge=0, le=1, description="Share of each batch from the newest steps.")
    recent_steps: int = Field(20_000, ge=1, description="How many steps count as the newest.")
    recent_own: bool = Field(False, description="Count only this learner's own steps as the newest.")
    priority_exponent: float = Field(0.0, ge=0, le=2, description="Draw steps by their error to this power.")
    importance_exponent: float = Field(0.5, ge=0, le=1, description="How much of that bias to correct.")
    hindsight_share: float = Field(0.0, ge=0, le=1, description="Share of each batch with a relabelled goal.")
    normalize_rewards: bool = Field(
        False, description="Learn from rewards that are shifted and scaled to a standard size."
    )
    drop_survival_bonus: bool = Field(
        False, description="Where episodes end by themselves, take the warm-up's mean reward off every step."
    )
    spread: Literal["off", "on", "auto"] = Field(
        "off",
        description="Redistribute returns evenly over their episodes. auto: while paid in rare lumps.",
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


class ActionValueSettings(ReplaySettings):
    """The further options of a learner whose critics take the action as an input."""

    layer_norm: bool | Literal["auto"] = Field(
        False, description="Normalise the critics' hidden layers. auto: if episodes end by themselves."
    )


class SoftSettings(ReplaySettings):
    """The further options of a learner with a squashed Gaussian policy and an entropy bonus."""

    policy_delay: PolicyDelay = 2
    alpha: float = Field(0.1, gt=0, description="Initial entropy temperature.")
    alpha_learning_rate: float = Field(1e-3, ge=0, description="The temperature's step size; 0 fixes it.")
    target_entropy: float = Field(-1.0, description="Target entropy, per action dimension.")

    def exploration_correlation(self, has_trained: bool) -> float:
        return self.correlation


class SacSettings(SoftSettings, ActionValueSettings):
    def passes_per_update(self) -> tuple[float, float]:
        """Forward passes through the actor and through one critic. A backward pass counts as two."""
        return 1 + 3 / self.policy_delay, 8 + 4 / self.policy_delay


class DiscreteSacSettings(ReplaySettings):
    policy_delay: PolicyDelay = 2
    alpha: float = Field(0.1, gt=0, description="Initial entropy temperature.")
    alpha_learning_rate: float = Field(1e-3, ge=0, description="The temperature's step size; 0 fixes it.")
    entropy_share: float = Field(0.4, ge=0, lt=1, description="Target entropy, as a share of the maximum.")

    def passes_per_update(self) -> tuple[float, float]:
        return 1 + 3 / self.policy_delay, 8


class Td3Settings(ActionValueSettings):
    actor_learning_rate: float = Field(
        1e-3, gt=0, description="The actor's step size; by default learning_rate."
    )
    noise: ActionNoise = 0.1
    critics: int = Field(2, ge=1, le=10, description="Critics whose minimum is the target.")
    policy_delay: PolicyDelay = 2
    target_noise: float = Field(0.2, ge=0, description="Standard deviation of the noise on target actions.")
    target_noise_clip: float = Field(0.5, ge=0, description="Bound of the noise on target actions.")

    @model_validator(mode="before")
    @classmethod
    def _actor_rate_defaults_to_learning_rate(cls, options: dict[str, Any]) -> dict[str, Any]:
        if "learning_rate" in options:
            return {"actor_learning_rate": options["learning_rate"]} | options
        return options

    def passes_per_update(self) -> tuple[float, float]:
        return 1 + 3 / self.policy_delay, 4 * self.critics + 2 / self.policy_delay

    def exploration_noise(self, has_trained: bool) -> float:
        """The first rollouts try all actions, or the critic would drive the actor to a bound of the space."""
        return self.noise if has_trained else max(self.noise, 1.0)


class DdpgSettings(Td3Settings):
    critics: int = Field(1, ge=1, le=10, description="Critics whose minimum is the target.")
    policy_delay: PolicyDelay = 1
    target_noise: float = Field(0.0, ge=0, description="Standard deviation of the noise on target actions.")


class ValueRange(BaseModel):
    """The options of a learner with a categorical critic."""

    value_low: float = Field(-1.0, description="The lowest atom at the start. The range grows as needed.")
    value_high: float = Field(1.0, validate_default=True, description="The highest atom at the start.")

    @field_validator("value_high")
    @classmethod
    def _above_low(cls, high: float, known: ValidationInfo) -> float:
        if high <= known.data.get("value_low", -float("inf")):
            raise ValueError("it must be above value_low")
        return high


class D4pgSettings(ValueRange, ReplaySettings):
    noise: ActionNoise = 0.3
    atoms: int = Field(51, ge=2, le=255, description="Atoms of the value distribution.")


class XqcSettings(ValueRange, SoftSettings):
    atoms: int = Field(51, ge=2, le=255, description="Atoms of the value distribution.")
    critics: int = Field(2, ge=1, le=10, description="Critics whose minimum is the target.")

    def passes_per_update(self) -> tuple[float, float]:
        return 1 + 3 / self.policy_delay, self.critics * (4 + 2 / self.policy_delay)

    def exploration_correlation(self, has_trained: bool) -> float:
        """The first rollouts hold their actions for longer, which finds rewards that dithering misses."""
        return self.correlation if has_trained else max(self.correlation, 0.9)


class DqnSettings(ValueRange, ReplaySettings):
    epsilon: float = Field(0.1, ge=0, le=1, description="Chance of a random choice in rollouts.")
    double: bool = Field(False, description="Choose the next action with the online network.")
    dueling: bool = Field(False, description="Split Q into a state's value and centred advantages.")
    noisy: bool = Field(False, description="Explore with learned noise on the weights.")
    noise_scale: float = Field(0.5, ge=0, description="Initial size of that noise, times sqrt(inputs).")
    atoms: int = Field(1, ge=1, le=255, description="Atoms of the value distribution; 1 learns the mean.")

    def passes_per_update(self) -> tuple[float, float]:
        """The arithmetic on noisy weights and on atoms costs about as much as some more passes."""
        return 4 + self.double + 2 * self.noisy + 4 * (self.atoms > 1), 0


class A2cSettings(Settings):
    gae_lambda: GaeLambda = 0.95
    entropy_bonus: EntropyBonus = 0.01
    critic_steps: int = Field(8, ge=1, le=1000, description="Critic steps per batch.")


class PpoSettings(Settings):
    steps: int = Field(1024, ge=1, le=1_000_000, description="Steps to gather before learning from them.")
    epochs: int = Field(6, ge=1, le=1000, description="Passes over those steps, in batches of --batch-size.")
    clip: float = Field(0.2, gt=0, description="The probability ratio is clipped to 1 plus or minus this.")
    gae_lambda: GaeLambda = 0.95
    entropy_bonus: EntropyBonus = 0.0
    value_weight: ValueWeight = 0.5
    log_spread: float = Field(
        -0.5, ge=-5, le=2, description="Initial log standard deviation of continuous actions."
    )


class PixelA2cSettings(Settings):
    gae_lambda: GaeLambda = 0.9
    entropy_bonus: EntropyBonus = 0.01
    value_weight: ValueWeight = 0.25
    average_share: float = Field(
        0.2, ge=0, le=1, description="Evaluate the policy's mean over this share of its updates; 0 is off."
    )
    reach: int = Field(0, ge=0, le=4, description="A pixel's next value is the mean over this radius.")


class SearchSettings(Settings):
    simulations: int = Field(32, ge=1, le=10_000, description="Leaves that the search expands for each step.")
    root: Literal["puct", "gumbel"] = Field("puct", description="How the search selects actions at its root.")
    exploration: float = Field(1.25, ge=0, description="Weight of the prior against the values, in PUCT.")
    optimism: float = Field(0.25, ge=0, le=1, description="From a node's mean value (0) to its best (1).")
    n_step: int = Field(10, ge=1, le=100, description="Rewards summed before bootstrapping.")
    steps: int = Field(
        20_000, ge=2, le=10_000_000, description="How many of its newest steps it keeps to learn from."
    )
    reuse: float = Field(16.0, gt=0, le=10_000, description="Samples trained on for each new step.")
    value_weight: ValueWeight = 1.0


class ExitSettings(SearchSettings):
    skip_repeats: bool = Field(True, description="Search no observation twice. It must tell the whole state.")


class MuZeroSettings(SearchSettings):
    unroll: int = Field(4, ge=1, le=50, description="Steps for which the model is unrolled in training.")
    reanalysis: float = Field(1.0, ge=0, le=100, description="Old steps searched again for each new one.")
    consistency: float = Field(2.0, ge=0, description="Weight of the error of a predicted latent state.")
    latent: int = Field(32, ge=1, le=4096, description="Length of the model's state.")
    width: int = Field(64, ge=1, le=4096, description="Width of the hidden layer in each part of the model.")
