"""What every model has: a file, and a record of where it came from."""

from pathlib import Path
from typing import Any

from erl import storage
from erl.errors import InputError, require_extra
from erl.plugins.trust import StoredCode
from erl.policies.policy import POLICY_FILE, policy_file


class Model:
    """`info` records the objective with its options, the seed, the origin, the frames and the test scores."""

    def __init__(self, tree: dict[str, Any], folder: Path | None = None) -> None:
        self._tree, self.info, self._folder = tree, tree["info"], folder

    def save(self, path: str | Path) -> None:
        """Write one file that `load_model` reads."""
        storage.save_as(path, "policy", self._tree)


def holds_model(path: str | Path) -> bool:
    return policy_file(path).is_file() and "model" in storage.load(policy_file(path), "policy")


def load_model(path: str | Path, network: Any = None, *, trust: bool = False) -> Any:
    """The `Generator` or `Predictor` of a run folder or a file.

    `network` replaces the code that it names. `trust` lets the code of someone else's run be run.
    """
    tree = storage.load(file, "policy") if (file := policy_file(path)).is_file() else {}
    if "model" not in tree:
        raise InputError(
            f"There is no model at {path}. Give a run of --objective gan or supervised, or its {POLICY_FILE}."
        )
    if tree["model"] == "generator":
        from erl.data.gan.generator import Generator

        return Generator(tree, file.parent)
    require_extra("torch", "A supervised model", "torch")
    from erl.data.supervised.predictor import Predictor, recorded_network

    return Predictor(tree, recorded_network(tree, StoredCode.beside(file, trust), network), file.parent)


def tree_of(model: Model) -> dict[str, Any]:
    """For the engine's own use."""
    return model._tree


def folder_of(model: Model) -> Path | None:
    """Where it was loaded from. For the engine's own use."""
    return model._folder
