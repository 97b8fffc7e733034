"""Learners, replay and operators."""

from typing import Any


def migrate(kind: str, tree: Any) -> Any:
    return tree
