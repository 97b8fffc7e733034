"""The options of the objectives that learn from data. docs/reference/data.md explains each."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from erl.errors import InputError
from erl.settings.refusals import explain
from erl.tables.options import Name, Names, TableOptions, as_list

EVERY_COLUMN = "*"
Loss = Literal["minimax", "non_saturating", "least_squares", "relativistic"]
Optimiser = Literal["adam", "rmsprop", "momentum", "nesterov"]


class DataOptions(TableOptions):
    data: Name = Field(description="a CSV file, or pictures in a .npy or .npz file, as in data=my.csv.")
    ignore: Names = ()
    categories: Names = ()
    numbers: Names = ()
    shape: tuple[Annotated[int, Field(ge=1)], ...] = Field((), max_length=3)
    validation: float = Field(0.15, gt=0, le=0.4)
    test: float = Field(0.15, gt=0, le=0.4)
    shuffle: Literal["auto"] | bool = "auto"
    order: Name = ""
    repeats: Literal["auto", "together", "apart"] = "auto"
    group: Names = ()

    @field_validator("shape")
    @classmethod
    def _has_two_sides(cls, shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(shape) == 1:
            raise ValueError("a picture has two sides, as in shape=[8,8]")
        return shape

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError(explain(error, cls, "option")) from None

    def is_number(self, name: str) -> bool:
        """Whether digits in that column are to be read as plain numbers, even if they look like codes."""
        return name in self.numbers or EVERY_COLUMN in self.numbers


class GanOptions(DataOptions):
    modes: int = Field(0, ge=0, le=10_000)
    losses: Annotated[tuple[Loss, ...], BeforeValidator(as_list)] = Field(
        ("minimax", "non_saturating", "least_squares", "relativistic"), min_length=1
    )
    diversity: float = Field(0.1, ge=0)
    learning_rate: float = Field(3e-3, gt=0, le=1)
    discriminator_steps: int = Field(1, ge=1, le=100)
    rounds: int = Field(100, ge=1, le=100_000)
    latent: int = Field(8, ge=1, le=1024)
    blur: float = Field(0.5, ge=0)
    settling: int = Field(100_000, ge=1)
    reweighing: float = Field(3.0, ge=0, le=1000)


class SupervisedOptions(DataOptions):
    """An option that is `auto` gets its value from the data."""

    target: Name = Field(description="the column or the array to predict, as in target=price.")
    task: Literal["auto", "classification", "regression"] = "auto"
    ensemble: Literal["average", "svgd", "hypernetwork"] = "average"
    repulsion: float = Field(1.0, ge=0)
    optimisers: Annotated[tuple[Optimiser, ...], BeforeValidator(as_list)] = Field(
        ("adam", "rmsprop", "momentum", "nesterov"), min_length=1
    )
    rate: float = Field(1.0, gt=0, le=1000)
    weight_decay: float = Field(1e-4, ge=0, le=1)
    steps: Literal["auto"] | Annotated[int, Field(ge=1, le=1_000_000)] = "auto"
    schedule: Literal["cosine", "constant"] = "cosine"
    smoothing: Literal["auto"] | Annotated[float, Field(ge=0, lt=1)] = "auto"
    mixup: Literal["auto"] | Annotated[float, Field(ge=0, le=100)] = "auto"
    average: Literal["auto"] | bool = "auto"
