"""The demonstrations' role in a generation."""

from collections.abc import Sequence

import numpy as np

from erl.champion.racing import Candidate
from erl.hybrid.learners import Learners
from erl.hybrid.lineage import Lineage
from erl.hybrid.record import GenerationRecord
from erl.rollout.jobs import Runner
from populations.networks.normaliser import Scaling


class Demonstrations:
    """Those of a run that has none. With `--demonstrations`, a subclass takes its place."""

    def begin(
        self, runner: Runner, record: GenerationRecord, learners: Learners, lineages: Sequence[Lineage]
    ) -> None:
        """Called before a generation's first step."""

    def record(self, record: GenerationRecord, learners: Learners) -> None:
        """Called after each step, when the learners have stored its episodes."""

    def migrants(self, generation: int, scaling: Scaling) -> dict[str, np.ndarray]:
        """Genomes by name, for the open lineage after its generation of that number."""
        return {}

    def candidates(self) -> list[Candidate]:
        """They race for the first champion, and are fallbacks after that."""
        return []
