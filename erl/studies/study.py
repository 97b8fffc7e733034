"""What a study is: variants x environments x seeds, checked and expanded into one config per run."""

import hashlib
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from erl.errors import InputError
from erl.evolution.breeders import operators_used
from erl.settings.config import AUTO, GROWING, Config
from erl.settings.stored import map_files, with_data_file, with_secrets
from erl.studies import keys
from erl.studies.variants import take_variants, unused_operator

METRICS = ("test_return", "auc", "frames_to_threshold")
DEFAULT_SEEDS = 5
DEFAULT_OUT = "studies/study"

# Whole runs go side by side, which uses the cores better than workers within each would.
_RUN_DEFAULTS = {"workers": 0, "threads": 1}
# An operator can show only in the frames that its children play. With these, that is most of them.
_OPERATOR_DEFAULTS = {"split": "fixed", "population": 20, "elite_share": 0.1, "rollouts": 1}


@dataclass(frozen=True)
class PlannedRun:
    variant: str
    env: str
    folder: str
    """Relative to the study's folder, with forward slashes."""
    config: Config
    given: frozenset[str]
    """The settings that the command named."""

    def __str__(self) -> str:
        return f"{self.variant} on {self.env}, seed {self.config.seed}"


@dataclass(frozen=True)
class Study:
    out: Path
    envs: list[str]
    """The names of the environments, then of the objectives."""
    objectives: dict[str, Any]
    seeds: list[int]
    variants: dict[str, dict[str, Any]]
    shared: dict[str, Any]
    per_env: dict[str, dict[str, Any]]
    thresholds: dict[str, float]
    metric: str | None
    home: Path
    """Where else to look for a code file that is not in the current folder: beside the study file."""
    keeps_training_defaults: bool = False
    """Whether each run is to be the very one that `erl train` would make, as a tuning needs."""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], home: Path = Path()) -> Self:
        """Read the keys of a study file. Those that are not about the study are training settings."""
        shared = keys.with_underscores(settings)
        suites = keys.read_suites(keys.read_objectives(shared.pop("objective", [])))
        objectives = {name: spec for members in suites.values() for name, spec in members.items()}
        envs = [*keys.read_envs(shared.pop("env", [])), *itertools.chain(*suites.values())]
        if not envs:
            raise InputError(
                "A study needs an environment or a function. Add --env CartPole-v1 or --objective sphere, "
                "or env = [...] to its file."
            )
        keys.check_distinct(envs, "environment")
        variants = take_variants(shared, partial(_operators_of, home=home))
        seeds = keys.read_seeds(shared.pop("seeds", DEFAULT_SEEDS), shared.pop("seed", None))
        thresholds = keys.read_thresholds(keys.for_members(shared.pop("threshold", {}), suites), envs)
        per_env = keys.read_tables(shared.pop("per_env", {}), "per_env", forbidden=keys.SET_BY_THE_STUDY)
        per_env = keys.for_members(per_env, suites)
        keys.check_known(per_env, envs, "per_env")
        metric = shared.pop("metric", None)
        if metric not in (None, *METRICS):
            raise InputError(f"There is no metric {metric!r}. Choose {' or '.join(METRICS)}.")
        out = shared.pop("out", DEFAULT_OUT)
        if not out or not isinstance(out, str | Path):
            raise InputError(
                f"out is {out!r}. Give a folder for the runs and results, such as studies/selection."
            )
        return cls(
            Path(out).expanduser(),
            envs,
            objectives,
            seeds,
            variants,
            shared,
            per_env,
            thresholds,
            metric,
            home,
        )

    def runs(self) -> list[PlannedRun]:
        """Seed by seed, so that a study that is cut short has whole pairs."""
        firsts = [self._plan(variant, env) for env, variant in itertools.product(self.envs, self.variants)]
        for operator in self.shared.keys() & keys.OPERATORS:
            if not any(operator in run.given for run in firsts):
                raise unused_operator(operator)
        return [self._with_seed(run, seed) for seed in self.seeds for run in firsts]

    def scoring(self, runs: list[PlannedRun]) -> tuple[str, dict[str, float]]:
        """The metric and the thresholds. Runs that stop at a return are compared by how soon they did."""
        stops = {run.env: run.config.stop_at for run in runs if run.config.stop_at is not None}
        for env, stop in stops.items():
            if self.thresholds.get(env, stop) > stop:
                raise InputError(
                    f"On {env}, runs stop at {stop:g}, before the threshold of {self.thresholds[env]:g}. "
                    "Raise --stop-at, or lower --threshold."
                )
        return self.metric or ("frames_to_threshold" if stops else "test_return"), stops | self.thresholds

    def _with_seed(self, run: PlannedRun, seed: int) -> PlannedRun:
        folder = f"{run.folder}/seed-{seed}"
        return replace(
            run, folder=folder, config=run.config.replace(seed=seed, out=self.out.absolute() / folder)
        )

    def _plan(self, variant: str, env: str) -> PlannedRun:
        """The run, but for its seed."""
        folder, locate = f"runs/{_folder_name(env)}/{_folder_name(variant)}", partial(_locate, home=self.home)
        objective = self.objectives.get(env)
        subject = {"objective": objective} if objective else {"env": env}
        settings = (
            ({} if objective else _RUN_DEFAULTS)
            | self.shared
            | self.per_env.get(env, {})
            | self.variants[variant]
        )
        if settings.get("time_limit") is not None:
            raise InputError(
                "A time limit would stop runs at unequal frames. Remove it: "
                "Ctrl-C stops a study, and the same command continues it."
            )
        try:
            if "evolution" in (own := self.variants[variant]):
                # A shared operator is for the strategies that use one.
                unused = {*keys.OPERATORS} - _operators_of(own["evolution"], self.home) - own.keys()
                settings = {name: value for name, value in settings.items() if name not in unused}
            config = with_data_file(map_files(with_secrets(Config(**subject | settings)), locate), locate)
        except InputError as error:
            raise InputError(f"Variant {variant!r} on {env}: {error}") from None
        if not config.population and set(self.variants[variant]) == {"selection"}:
            raise InputError(
                f"Variant {variant!r} sets only the selection, which needs a population above 0."
            )
        unused = self.variants[variant].keys() & keys.OPERATORS
        if (
            unused
            and "evolution" not in self.variants[variant]
            and (unused := unused - operators_used(config))
        ):
            raise InputError(
                f"Variant {variant!r} sets the {min(unused)}, which --evolution {config.evolution} does not "
                "use. Use --evolution genetic."
            )
        config = config if self.keeps_training_defaults else self._with_study_defaults(config)
        return PlannedRun(variant, env, folder, config, frozenset(settings))

    def _with_study_defaults(self, config: Config) -> Config:
        if config.eval_every == AUTO:
            # Left to itself, each variant would be evaluated on a schedule of its own, by its cost.
            # A share of the limit would not do either, since a study can be extended.
            config = config.replace(eval_every=GROWING)
        if config.founders == AUTO and not config.objective:
            # Left to itself, a variant without learners would start from another first population.
            config = config.replace(founders="mixed")
        if (
            self._compares_operators()
            and not config.objective
            and config.learners
            and "split" not in config.model_fields_set
        ):
            open_settings = _OPERATOR_DEFAULTS.keys() - config.model_fields_set
            config = config.replace(**{name: _OPERATOR_DEFAULTS[name] for name in open_settings})
        return config

    def _compares_operators(self) -> bool:
        return any({"selection", "mutation", "crossover"} & each.keys() for each in self.variants.values())


def _locate(file: Path, home: Path) -> Path:
    return (file if file.is_file() or not (home / file).is_file() else home / file).resolve()


def _operators_of(evolution: Any, home: Path) -> set[str]:
    config = Config(objective="sphere", evolution=evolution)  # any problem would do
    return operators_used(map_files(config, partial(_locate, home=home)))


def _folder_name(name: str) -> str:
    """Readable, legal everywhere, and distinct even where the file system ignores case."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:40] or "unnamed"
    return f"{readable}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
