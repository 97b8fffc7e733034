"""Policies, and the state of the hybrid loop."""

from typing import Any


def migrate(kind: str, tree: Any) -> Any:
    return tree
