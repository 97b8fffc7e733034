"""The options that learners share."""

import copy
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, create_model


class Settings(BaseModel):
    """The options of one learner. Learners stack when they agree on those named in `structure`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    structure: ClassVar[tuple[str, ...]] = ()

    gamma: float = Field(0.99, ge=0, le=1, description="Discount.")
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size.")
    max_grad_norm: float = Field(
        0.0, ge=0, description="Clip each network's gradient to this norm; 0 is off."
    )


class ReplaySettings(Settings):
    """The further options of a learner that trains from the replay buffer."""

    n_step: int = Field(1, ge=1, le=100, description="Rewards summed before bootstrapping.")
    tau: float = Field(0.02, gt=0, le=1, description="How far target networks move at each move.")
    correlation: float = Field(0.0, ge=0, lt=1, description="Step-to-step correlation of exploration noise.")
    recent_share: float = Field(0.0, ge=0, le=1, description="Share of each batch from the newest steps.")
    recent_steps: int = Field(20_000, ge=1, description="How many steps count as the newest.")
    recent_own: bool = Field(False, description="Count only this learner's own steps as the newest.")
    priority_exponent: float = Field(0.0, ge=0, le=2, description="Draw steps by their error to this power.")
    importance_exponent: float = Field(0.5, ge=0, le=1, description="How much of that bias to correct.")
    hindsight_share: float = Field(0.0, ge=0, le=1, description="Share of each batch with a relabelled goal.")


def with_defaults(settings_type: type[Settings], **defaults: Any) -> type[Settings]:
    """The same options, bounds and descriptions, with other defaults."""
    fields: dict[str, Any] = {}
    for name, default in defaults.items():
        field = copy.deepcopy(settings_type.model_fields[name])
        field.default = default
        fields[name] = (field.annotation, field)
    return create_model(settings_type.__name__, __base__=settings_type, **fields)
