"""What a study's comparison is made from, and what it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from trackers.cells import keep_as_text
from trackers.studies.ranking import Ranking
from trackers.studies.scales import Scale

MEASURES = {
    "test_return": "Test return",
    "hypervolume": "Hypervolume",
    "feasible_share": "Feasible share",
    "takeover": "Takeover",
    "diversity": "Diversity",
    "selection_intensity": "Selection intensity",
    "coverage": "Coverage",
    "qd_score": "QD-score",
}
"""The columns of progress.csv that get a curve where runs have them, and their titles."""

SCORES = {"test_return": "test_return", "auc": "auc", "frames_to_threshold": "restricted_frames"}
"""For each metric, its column in `runs`."""

TABLES = ("runs", "summary", "pairs", "overall", "improvement", "curves", "ranks", "ert", "ecdf")
_TEXT_COLUMNS = ["variant", "env", "a", "b", "folder", "error", "engine_version", "champion_origin"]


@dataclass(frozen=True)
class Problem:
    """What is known of an environment or a function."""

    measure: str = "test_return"
    """The column of progress.csv that scores a run."""
    precision: float = 0.0
    """If above 0, the best possible score is 0, and errors below this count as solved."""
    genes: int = 0
    """0 for an environment."""
    bbob_function: int = 0

    def column_for(self, metric: str) -> str:
        """The column of a comparison's `runs` that is compared."""
        return self.measure if metric == "test_return" else SCORES[metric]

    @property
    def group(self) -> str:
        """The problems of a group share an ECDF, since their frames are alike."""
        if self.bbob_function:
            return f"BBOB, {self.genes} genes"
        return "Functions" if self.genes else "Environments"


@dataclass(frozen=True)
class RunResult:
    """One run of a study: its progress log if it finished, else why it did not."""

    variant: str
    env: str
    seed: int
    folder: str
    progress: pd.DataFrame | None
    error: str = ""
    limit: int | None = None
    """The frames that it was allowed. By default, those of the environment's longest run."""
    engine_version: str = ""
    improvements: pd.DataFrame | None = None
    """For a function without noise: `frames` and `fitness` of each evaluation that beat all before it."""
    instance: int = 1
    violation: float | None = None
    """For a run that found nothing feasible, and so has no score: the least violation that it saw."""


@dataclass(frozen=True)
class Comparison:
    """A study's results. Each table is saved as the CSV file of the same name."""

    metric: str
    """What `pairs`, `overall`, `improvement` and `ranks` compare."""
    runs: pd.DataFrame
    summary: pd.DataFrame
    pairs: pd.DataFrame
    overall: pd.DataFrame
    improvement: pd.DataFrame
    curves: pd.DataFrame
    ranks: pd.DataFrame
    ert: pd.DataFrame
    ecdf: pd.DataFrame
    ranking: Ranking | None = field(repr=False)
    problems: Mapping[str, Problem] = field(repr=False)
    scales: Mapping[str, Scale] = field(repr=False)
    """By problem, the scale of the metric."""
    final_scales: Mapping[str, Scale] = field(repr=False)
    """By problem, the scale of the final score, whatever the metric."""

    @property
    def score(self) -> str:
        """The column of `runs` and `summary` that holds the metric."""
        return SCORES[self.metric]

    def score_on(self, env: str) -> str:
        """The same, but the hypervolume stands in for the test return where there are several objectives."""
        return self.problems[env].column_for(self.metric)

    @property
    def fewer_is_better(self) -> bool:
        return self.metric == "frames_to_threshold"

    @property
    def variants(self) -> list[str]:
        return list(self.runs["variant"].unique())

    @property
    def envs(self) -> list[str]:
        return list(self.runs["env"].unique())

    @property
    def failures(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "failed"]

    def has_medians(self, env: str) -> bool:
        """Whether means would mislead."""
        return self.final_scales[env].name != "linear" or (
            self.metric == "auc" and self.scales[env].name != "linear"
        )

    def groups(self) -> dict[str, list[str]]:
        """The problems, by their group."""
        groups: dict[str, list[str]] = {}
        for env in self.envs:
            groups.setdefault(self.problems[env].group, []).append(env)
        return groups

    def measures(self, env: str) -> list[str]:
        """Those that have a curve."""
        present = set(self.curves.loc[self.curves["env"] == env, "measure"])
        return [measure for measure in MEASURES if measure in present]

    def save(self, folder: Path) -> None:
        for name in TABLES:
            table = getattr(self, name)
            for column in table.columns.intersection(_TEXT_COLUMNS):
                as_text = {each: keep_as_text(each) for each in table[column].dropna().unique()}
                table = table.assign(**{column: table[column].map(as_text)})
            table.to_csv(folder / f"{name}.csv", index=False, encoding="utf-8", lineterminator="\n")
