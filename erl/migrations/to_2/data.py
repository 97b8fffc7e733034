"""Models, and runs on data."""

from typing import Any


def migrate(kind: str, tree: Any) -> Any:
    return tree
