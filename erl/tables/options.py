"""The options with which a SPEC says how its CSV file is written, and names the file's columns."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from erl.tables.table import Dialect


def _as_text(value: Any) -> Any:
    """A SPEC reads a name such as 64 as a number."""
    return str(value) if type(value) in (int, float) else value


def as_list(value: Any) -> Any:
    """The user gives a list, or names joined by +."""
    if isinstance(value, list | tuple):
        return [*dict.fromkeys(map(_as_text, value))]
    return [*dict.fromkeys(each.strip() for each in str(value).split("+"))]


def _unquoted(value: Any) -> Any:
    """Windows' shell and a TOML file leave the quotes of separator=';' in the value."""
    is_quoted = isinstance(value, str) and len(value) > 2 and value[0] == value[-1] == "'"
    return value[1:-1] if is_quoted else value


Name = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class TableOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    separator: Annotated[str, BeforeValidator(_unquoted)] = Field(
        "auto", pattern=r'^(auto|tab|space|[^\w"\r\n])$'
    )
    decimal: Annotated[Literal[".", ","], BeforeValidator(_unquoted)] = "."
    encoding: str = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _is_known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError("Python has no such encoding; try utf-8, cp1252 or utf-16") from None
        return codecs.lookup(name).name

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.separator, self.decimal, self.encoding)
