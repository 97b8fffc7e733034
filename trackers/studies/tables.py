"""Turns the logs of a study's runs into tables of results."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trackers.studies import curves, statistics
from trackers.studies.fixed_target import Trace, expected_running_time, fixed_target_tables
from trackers.studies.pairs import pairs_table
from trackers.studies.ranking import Ranking, rank_variants
from trackers.studies.results import MEASURES, SCORES, Comparison, Problem, RunResult
from trackers.studies.scales import Scale, choose_scale, on_scale
from trackers.studies.statistics import ALPHA, Floats

_RUN_COLUMNS = (
    "variant env seed frames test_return auc threshold frames_to_threshold seconds status folder error limit "
    "restricted_frames engine_version hypervolume violation operator_share champion_origin"
)
_LAST_VALUES = ("frames", "test_return", "hypervolume", "seconds", "operator_share", "champion_origin")
_COUNTS = ("frames", "frames_to_threshold", "limit", "restricted_frames")


@dataclass(frozen=True)
class _Finished:
    """`tested` has the scores in progress.csv, and `exact` has each improvement, where those are logged."""

    result: RunResult
    progress: pd.DataFrame
    tested: Trace
    exact: Trace


def compare_runs(
    results: Sequence[RunResult],
    *,
    metric: str = "test_return",
    thresholds: Mapping[str, float] | None = None,
    problems: Mapping[str, Problem] | None = None,
) -> Comparison:
    """Compare variants on `metric`, a key of `SCORES`. Variants and environments keep their order.

    An environment with no entry in `thresholds` gets the median final score of its runs.
    """
    if metric not in SCORES:
        raise ValueError(f"There is no metric {metric!r}. Choose from: {', '.join(SCORES)}.")
    problems = {result.env: Problem() for result in results} | dict(problems or {})
    limits = _limits(results)
    finished = {env: _finished(results, env, problems[env], limits[env]) for env in limits}
    runs = _runs_table(results, finished, thresholds or {}, limits, problems)
    variants = list(runs["variant"].unique())
    scores, values, scales, final_scales = {}, {}, {}, {}
    for env, group in runs.groupby("env", sort=False):
        scores[env], values[env], scales[env] = _scaled(group, metric, problems[env], variants)
        final_scales[env] = _scaled(group, "test_return", problems[env], variants)[2]
    pairs = pairs_table(scores, values, scales, variants)
    ranking = rank_variants(list(values.values()), variants, differ=bool((pairs["p"] < ALPHA).any()))
    by_variant = {env: _by_variant(own) for env, own in finished.items() if own}
    traces = {
        env: {variant: [run.exact for run in own] for variant, own in groups.items()}
        for env, groups in by_variant.items()
    }
    ert, ecdf = fixed_target_tables(traces, problems, limits)
    tested = [table for table in values.values() if not np.isnan(table).all()]
    return Comparison(
        metric=metric,
        runs=runs,
        summary=_summary_table(runs, metric, problems, traces),
        pairs=pairs,
        overall=_overall_table(tested, variants),
        improvement=_improvement_table(tested, variants),
        curves=_curves_table(by_variant, problems, limits),
        ranks=_ranks_table(ranking),
        ert=ert,
        ecdf=ecdf,
        ranking=ranking,
        problems=problems,
        scales=scales,
        final_scales=final_scales,
    )


def scores_of_runs(
    results: Sequence[RunResult], metric: str, thresholds: Mapping[str, float], problem: Problem
) -> Floats:
    """The score by which `compare_runs` would rank each run of one problem. Higher is better."""
    limits, env = _limits(results), results[0].env
    finished = {env: _finished(results, env, problem, limits[env])}
    return _signed(_runs_table(results, finished, thresholds, limits, {env: problem}), metric, problem)[1]


def _limits(results: Sequence[RunResult]) -> dict[str, int]:
    """Per environment, the frames over which runs are compared: as many as all of them were allowed."""
    longest: dict[str, int] = {}
    allowed: dict[str, int] = {}
    for result in results:
        if result.limit is not None:
            allowed[result.env] = min(allowed.get(result.env, result.limit), result.limit)
        elif result.progress is not None:
            longest[result.env] = max(longest.get(result.env, 0), int(result.progress["frames"].iloc[-1]))
    return longest | allowed


def _finished(results: Sequence[RunResult], env: str, problem: Problem, limit: int) -> list[_Finished]:
    own = [(run, run.progress) for run in results if run.env == env and run.progress is not None]
    # A run with exact frames would have an advantage over one that is seen only at its evaluations.
    is_exact = all(run.improvements is not None or run.violation is not None for run, _ in own)
    finished = []
    for run, progress in own:
        tested = curves.measured(progress, problem.measure)
        if run.violation is not None:
            tested = Trace(np.empty(0), np.empty(0), limit)
        exact = (
            curves.measured(run.improvements, "fitness")
            if is_exact and run.improvements is not None
            else tested
        )
        finished.append(_Finished(run, progress, tested, exact._replace(used=min(tested.used, limit))))
    return finished


def _by_variant(runs: Sequence[_Finished]) -> dict[str, list[_Finished]]:
    groups: dict[str, list[_Finished]] = {}
    for run in runs:
        groups.setdefault(run.result.variant, []).append(run)
    return groups


def _runs_table(
    results: Sequence[RunResult],
    finished: Mapping[str, Sequence[_Finished]],
    thresholds: Mapping[str, float],
    limits: Mapping[str, int],
    problems: Mapping[str, Problem],
) -> pd.DataFrame:
    thresholds, scores = dict(thresholds), dict[int, dict[str, object]]()
    for env, own in finished.items():
        scored = [run.tested.scores for run in own if len(run.tested.scores)]
        threshold = thresholds.setdefault(
            env, np.median([each[-1] for each in scored]) if scored else math.nan
        )
        worst = min((each.min() for each in scored), default=math.nan)
        scale = Scale()
        if scored and problems[env].genes:
            finals = np.array([each[-1] for each in scored])
            scale = choose_scale(finals, problems[env].precision).covering(np.concatenate(scored))
        scores |= {id(run.result): _scores_of(run, threshold, limits[env], worst, scale) for run in own}
    rows = [
        {
            name: getattr(result, name)
            for name in ("variant", "env", "seed", "folder", "error", "engine_version")
        }
        | {"threshold": thresholds.get(result.env, math.nan), "limit": limits.get(result.env)}
        | scores.get(id(result), {"status": "failed"})
        for result in results
    ]
    return pd.DataFrame(rows, columns=_RUN_COLUMNS.split()).astype(dict.fromkeys(_COUNTS, "Int64"))


def _scores_of(run: _Finished, threshold: float, limit: int, worst: float, scale: Scale) -> dict[str, object]:
    """`worst` is the lowest score of any run at any time."""
    if (violation := run.result.violation) is not None:
        return {"status": "infeasible", "violation": violation, "frames": limit, "restricted_frames": limit}
    progress, (needed,) = run.progress, run.exact.frames_to(np.array([threshold]))
    last = [name for name in _LAST_VALUES if name in progress]
    # Holding a late first score back to frame 0 would reward a run for the time that it was infeasible.
    before = worst if "violation" in progress else None
    return {name: progress[name].to_numpy()[-1] for name in last} | {
        "status": "finished",
        "auc": curves.area_under_log_curve(run.tested, limit, before, scale)
        if scale.is_of_errors
        else curves.area_under_curve(run.tested, limit, before),
        "frames_to_threshold": needed if needed <= limit else math.nan,
        "restricted_frames": min(needed, limit),
    }


def _signed(runs: pd.DataFrame, metric: str, problem: Problem) -> tuple[Floats, Floats]:
    """The scores as they are, and such that higher is better."""
    scores = runs[problem.column_for(metric)].to_numpy(dtype=np.float64, na_value=math.nan)
    if metric == "frames_to_threshold":
        # By rank, a run that got there on its last frame still beats one that never did.
        return scores, -scores - runs["frames_to_threshold"].isna().to_numpy()
    return scores, np.where(runs["status"] == "infeasible", -math.inf, scores)


def _scaled(
    runs: pd.DataFrame, metric: str, problem: Problem, variants: list[str]
) -> tuple[Floats, Floats, Scale]:
    """One problem's scores as they are and as they are tested: a row per seed, a column per variant."""
    scores, signed = _signed(runs, metric, problem)
    scale = choose_scale(signed, problem.precision if metric == "test_return" else 0.0)
    values = on_scale(scale, signed, runs["violation"].to_numpy(dtype=np.float64))
    seeds, rows = np.unique(runs["seed"].to_numpy(), return_inverse=True)
    tables = np.full((2, len(seeds), len(variants)), math.nan)
    tables[:, rows, [variants.index(name) for name in runs["variant"]]] = scores, values
    return tables[0], tables[1], scale


def _summary_table(
    runs: pd.DataFrame,
    metric: str,
    problems: Mapping[str, Problem],
    traces: Mapping[str, Mapping[str, Sequence[Trace]]],
) -> pd.DataFrame:
    names = ["test_return", "auc", "hypervolume", "threshold", "seconds", *_COUNTS]
    columns = {name: runs[name].to_numpy(dtype=np.float64, na_value=math.nan) for name in names}
    status, rows = runs["status"].to_numpy(), []
    for (env, variant), group in runs.groupby(["env", "variant"], sort=False):
        kept = group.index[status[group.index] != "failed"]
        own, threshold = {name: column[kept] for name, column in columns.items()}, group["threshold"].iloc[0]
        row = {"env": env, "variant": variant, "seeds": len(kept), "failed": len(group) - len(kept)}
        row |= _mean_columns(own, "test_return") | _mean_columns(own, "auc")
        # Runs that never got there count as slowest. Dropping them would flatter an unreliable variant.
        needed = np.nan_to_num(own["frames_to_threshold"], nan=math.inf)
        row |= {
            "threshold": threshold,
            "reached_threshold": int(np.isfinite(needed).sum()),
            "frames_to_threshold": statistics.quartiles(needed)[1],
            "seconds": pd.Series(own["seconds"]).mean(),
        }
        row |= _mean_columns(own, "restricted_frames") | _mean_columns(own, "hypervolume")
        # Likewise, a run that found nothing feasible counts as the worst.
        low, median, high = statistics.quartiles(
            np.nan_to_num(own[problems[env].column_for(metric)], nan=-math.inf)
        )
        row |= {"median": median, "lower_quartile": low, "upper_quartile": high}
        row["infeasible"] = int((status[kept] == "infeasible").sum())
        row["ert"] = (
            expected_running_time(traces[env][variant], np.array([threshold]))[0][0]
            if len(kept)
            else math.nan
        )
        rows.append(row)
    return pd.DataFrame(rows)


def _mean_columns(runs: Mapping[str, Floats], score: str) -> dict[str, float]:
    names = (score, f"{score}_low", f"{score}_high")
    return dict(zip(names, statistics.mean_interval(runs[score]), strict=True))


def _overall_table(problems: Sequence[Floats], variants: list[str]) -> pd.DataFrame:
    normalised, rows = [_normalise(table) for table in problems], []
    for index, variant in enumerate(variants):
        strata = [table[~np.isnan(table[:, index]), index] for table in normalised]
        # A variant that failed throughout one environment would be averaged over different tasks.
        if strata and all(map(len, strata)):
            rows.append((variant, *statistics.interquartile_mean(strata)))
    return pd.DataFrame(rows, columns=["variant", "iqm", "low", "high"])


def _normalise(table: Floats) -> Floats:
    """0 is the environment's worst run and 1 its best; if all are equal, all are 0.5."""
    worst, best = np.nanmin(table), np.nanmax(table)
    return np.asarray((table - worst) / (best - worst) if best > worst else table - worst + 0.5)


def _improvement_table(problems: Sequence[Floats], variants: list[str]) -> pd.DataFrame:
    rows = []
    for a, b in itertools.combinations(range(len(variants)), 2):
        paired = [table[~np.isnan(table[:, [a, b]]).any(axis=1)] for table in problems]
        if paired and all(map(len, paired)):
            ours, theirs = ([table[:, index] for table in paired] for index in (a, b))
            rows.append((variants[a], variants[b], *statistics.probability_of_improvement(ours, theirs)))
    return pd.DataFrame(rows, columns=["a", "b", "probability", "low", "high"])


def _ranks_table(ranking: Ranking | None) -> pd.DataFrame:
    rows = (
        [
            (variant, rank, ranking.problems, ranking.p, ranking.critical_difference)
            for variant, rank in ranking.mean_ranks.items()
        ]
        if ranking
        else []
    )
    return pd.DataFrame(rows, columns=["variant", "mean_rank", "problems", "p", "critical_difference"])


def _curves_table(
    finished: Mapping[str, Mapping[str, Sequence[_Finished]]],
    problems: Mapping[str, Problem],
    limits: Mapping[str, int],
) -> pd.DataFrame:
    rows = []
    for env, groups in finished.items():
        for (variant, own), measure in itertools.product(groups.items(), MEASURES):
            if measure == problems[env].measure:
                traces, steps = [run.tested for run in own], [run.exact for run in own]
            else:
                logged = (curves.measured(run.progress, measure) for run in own if measure in run.progress)
                traces, steps = [trace for trace in logged if len(trace.frames)], None
            if traces:
                rows += [
                    (env, variant, measure, *point) for point in curves.curve(traces, limits[env], steps)
                ]
    return pd.DataFrame(rows, columns=["env", "variant", "measure", *curves.COLUMNS]).astype({"frames": int})
