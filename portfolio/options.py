"""The options of each algorithm, which all its forms share."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationInfo, field_validator, model_validator

from portfolio.learner import ReplaySettings, Settings

GaeLambda = Annotated[
    float, Field(ge=0, le=1, description="From one-step advantages (0) to whole returns (1).")
]
PolicyDelay = Annotated[int, Field(ge=1, le=16, description="Critic steps per actor and target step.")]
EntropyBonus = Annotated[float, Field(ge=0, description="Weight of the policy's entropy in its objective.")]
ValueWeight = Annotated[float, Field(ge=0, description="Weight of the critic's squared error.")]
ActionNoise = Annotated[
    float, Field(ge=0, description="Deviation of the exploration noise, for actions in [-1, 1].")
]


class ActionValueSettings(ReplaySettings):
    """The further options of a learner whose critics take the action as an input."""

    layer_norm: bool | Literal["auto"] = Field(
        False, description="Normalise the critics' hidden layers. auto: if episodes end by themselves."
    )


class SacSettings(ActionValueSettings):
    structure: ClassVar[tuple[str, ...]] = ("policy_delay", "layer_norm")

    policy_delay: PolicyDelay = 2
    alpha: float = Field(0.1, gt=0, description="First entropy temperature.")
    alpha_learning_rate: float = Field(1e-3, ge=0, description="The temperature's step size; 0 fixes it.")
    target_entropy: float = Field(-1.0, description="Entropy to aim for, per action dimension.")


class DiscreteSacSettings(ReplaySettings):
    structure: ClassVar[tuple[str, ...]] = ("policy_delay",)

    policy_delay: PolicyDelay = 2
    alpha: float = Field(0.1, gt=0, description="First entropy temperature.")
    alpha_learning_rate: float = Field(1e-3, ge=0, description="The temperature's step size; 0 fixes it.")
    entropy_share: float = Field(0.4, ge=0, lt=1, description="Entropy to aim for, as a share of the most.")


class Td3Settings(ActionValueSettings):
    structure: ClassVar[tuple[str, ...]] = ("critics", "policy_delay", "layer_norm")

    actor_learning_rate: float = Field(
        1e-3, gt=0, description="The actor's step size; by default learning_rate."
    )
    noise: ActionNoise = 0.1
    critics: int = Field(2, ge=1, le=10, description="Critics whose minimum is the target.")
    policy_delay: PolicyDelay = 2
    target_noise: float = Field(0.2, ge=0, description="Deviation of the noise on target actions.")
    target_noise_clip: float = Field(0.5, ge=0, description="Bound of the noise on target actions.")

    @model_validator(mode="before")
    @classmethod
    def _one_rate_unless_told(cls, options: dict[str, Any]) -> dict[str, Any]:
        if "learning_rate" in options:
            return {"actor_learning_rate": options["learning_rate"]} | options
        return options


class DdpgSettings(Td3Settings):
    critics: int = Field(1, ge=1, le=10, description="Critics whose minimum is the target.")
    policy_delay: PolicyDelay = 1
    target_noise: float = Field(0.0, ge=0, description="Deviation of the noise on target actions.")


class ValueRange(BaseModel):
    """The options of a learner with a categorical critic."""

    value_low: float = Field(-1.0, description="The lowest atom at the start. The range grows as needed.")
    value_high: float = Field(1.0, validate_default=True, description="The highest atom at the start.")

    @field_validator("value_high")
    @classmethod
    def _above_low(cls, high: float, known: ValidationInfo) -> float:
        if high <= known.data.get("value_low", -np.inf):
            raise ValueError("it must be above value_low")
        return high

    def first_range(self) -> np.ndarray:
        return np.array([self.value_low, self.value_high], np.float32)


class D4pgSettings(ValueRange, ReplaySettings):
    structure: ClassVar[tuple[str, ...]] = ("atoms",)

    noise: ActionNoise = 0.3
    atoms: int = Field(51, ge=2, le=255, description="Atoms of the value distribution.")


class DqnSettings(ValueRange, ReplaySettings):
    structure: ClassVar[tuple[str, ...]] = ("double", "dueling", "noisy", "atoms")

    epsilon: float = Field(0.1, ge=0, le=1, description="Chance of a random choice in rollouts.")
    double: bool = Field(False, description="Choose the next action with the online network.")
    dueling: bool = Field(False, description="Split Q into a state's value and centred advantages.")
    noisy: bool = Field(False, description="Explore with learned noise on the weights.")
    noise_scale: float = Field(0.5, ge=0, description="First deviation of that noise, over sqrt(inputs).")
    atoms: int = Field(1, ge=1, le=255, description="Atoms of the value distribution; 1 learns the mean.")


class A2cSettings(Settings):
    structure: ClassVar[tuple[str, ...]] = ("critic_steps",)

    gae_lambda: GaeLambda = 0.95
    entropy_bonus: EntropyBonus = 0.01
    critic_steps: int = Field(8, ge=1, le=1000, description="Critic steps per batch.")


class PpoSettings(Settings):
    steps: int = Field(1024, ge=1, le=1_000_000, description="Steps to gather before learning from them.")
    epochs: int = Field(6, ge=1, le=1000, description="Passes over those steps, in batches of --batch-size.")
    clip: float = Field(0.2, gt=0, description="How far an action's probability ratio may gain from moving.")
    gae_lambda: GaeLambda = 0.95
    entropy_bonus: EntropyBonus = 0.0
    value_weight: ValueWeight = 0.5
    log_spread: float = Field(-0.5, ge=-5, le=2, description="First log-deviation of continuous actions.")


class PixelA2cSettings(Settings):
    gae_lambda: GaeLambda = 0.9
    entropy_bonus: EntropyBonus = 0.01
    value_weight: ValueWeight = 0.25
    average_share: float = Field(
        0.2, ge=0, le=1, description="Evaluate the policy's mean over this share of its updates; 0 is off."
    )
    reach: int = Field(0, ge=0, le=4, description="A pixel's future is the mean of those this near to it.")


class SearchSettings(Settings):
    simulations: int = Field(32, ge=1, le=10_000, description="Leaves that a search tries for each action.")
    root: Literal["puct", "gumbel"] = Field("puct", description="How the search shares them out at its root.")
    exploration: float = Field(1.25, ge=0, description="Weight of the prior against the values, in PUCT.")
    optimism: float = Field(0.25, ge=0, le=1, description="From a node's mean value (0) to its best (1).")
    n_step: int = Field(10, ge=1, le=100, description="Rewards summed before bootstrapping.")
    steps: int = Field(
        20_000, ge=2, le=10_000_000, description="Its newest steps, which it keeps to learn from."
    )
    reuse: float = Field(16.0, gt=0, le=10_000, description="Samples trained on for each new step.")
    value_weight: ValueWeight = 1.0


class ExitSettings(SearchSettings):
    skip_repeats: bool = Field(True, description="Search no observation twice. It must tell the whole state.")


class MuZeroSettings(SearchSettings):
    unroll: int = Field(4, ge=1, le=50, description="Steps for which the model is unrolled in training.")
    reanalysis: float = Field(1.0, ge=0, le=100, description="Old steps searched again for each new one.")
    consistency: float = Field(2.0, ge=0, description="Weight of an imagined state's error.")
    latent: int = Field(32, ge=1, le=4096, description="Length of the model's state.")
    width: int = Field(64, ge=1, le=4096, description="Of the hidden layer in each part of the model.")
