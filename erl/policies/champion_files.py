"""The policy files of a run folder."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from erl import storage
from erl.policies.policy import NOISE_FILE, POLICY_FILE, PORTABLE_POLICY_FILE, Policy, policy_tree

_SECONDS_BETWEEN_SYNCS = 2


def latest_policy_file(folder: Path, learner: str) -> Path:
    return folder / "policies" / f"latest-{learner}.safetensors"


class ChampionWriter:
    """Remembers what it has written, so that a generation without a new champion writes nothing.

    On a cheap simulator a sync takes longer than a generation. So champions that follow each other closely
    are written at once, but synced only every few seconds and at the end. Resuming also writes them again.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._saved: list[Policy] | None = None
        self._saved_portable_champion: Policy | None = None
        self._next_sync, self._has_unsynced = -math.inf, False

    def save(self, champions: Sequence[Policy], portable_champion: Policy | None, is_last: bool) -> None:
        """Make the folder hold these champions, of which the last is the present one, and no others."""
        if portable_champion and portable_champion is not self._saved_portable_champion:
            _save(portable_champion, self.folder / PORTABLE_POLICY_FILE)
            self._saved_portable_champion = portable_champion
        synced = is_last or time.monotonic() >= self._next_sync
        if synced and self._has_unsynced:
            self._saved = None
        if self._saved == list(champions):
            return
        folder = self.folder / "policies"
        wanted = {folder / f"frames-{policy.info['frames']:012d}.safetensors": policy for policy in champions}
        for path, policy in wanted.items():
            if policy not in (self._saved or ()):
                folder.mkdir(exist_ok=True)
                _save(policy, path, synced)
        if champions:
            _save(champions[-1], self.folder / POLICY_FILE, synced)
        for path in folder.glob("frames-*"):
            if path not in wanted:
                path.unlink()
        self._saved, self._has_unsynced = list(champions), not synced
        if synced and champions:
            self._next_sync = time.monotonic() + _SECONDS_BETWEEN_SYNCS


def _save(policy: Policy, path: Path, synced: bool = True) -> None:
    """A run's policy files hold the greedy policy. The champion's exploration noise has a file of its own."""
    tree = policy_tree(policy)
    noise = tree.pop("spread", None)
    if path.name == POLICY_FILE and noise:
        storage.save(
            path.with_name(NOISE_FILE), "spread", {"weights": tree["weights"], "spread": noise}, synced
        )
    elif path.name == POLICY_FILE:
        path.with_name(NOISE_FILE).unlink(missing_ok=True)
    storage.save(path, "policy", tree, synced)
