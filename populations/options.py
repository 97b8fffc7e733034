"""Marking a setting or a SPEC option that older stored runs do not have."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class IfAbsent:
    """`Annotated[int, IfAbsent(1)]`: a stored run without this goes on as it began when it gets 1."""

    value: Any
