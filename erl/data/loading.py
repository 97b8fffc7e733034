"""Opening a saved model. A generator needs no torch, and asking whether a file holds a model no pandas."""

from pathlib import Path
from typing import Any

from erl import storage
from erl.errors import InputError
from erl.plugins.trust import StoredCode
from erl.policies.policy import POLICY_FILE, policy_file


def holds_model(path: str | Path) -> bool:
    return policy_file(path).is_file() and "model" in storage.load(policy_file(path), "policy")


def load_model(path: str | Path, network: Any = None, *, trust: bool = False) -> Any:
    """The `Generator` or `Predictor` of a run folder or a file.

    `network` replaces the code that it names. `trust` lets the code of someone else's run be run.
    """
    file = policy_file(path)
    tree = storage.load(file, "policy") if file.is_file() else {}
    if "model" not in tree:
        raise InputError(
            f"There is no model at {path}. Give a run of --objective gan or supervised, or its {POLICY_FILE}."
        )
    if tree["model"] == "generator":
        from erl.data.gan.model import Generator

        return Generator(tree, file.parent)
    from erl.data.supervised.model import Predictor, recorded_network

    return Predictor(tree, recorded_network(tree, StoredCode.beside(file, trust), network), file.parent)
