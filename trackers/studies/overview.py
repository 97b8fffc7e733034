"""A whole study in words and rounded numbers: its headline, and the tables that span its problems."""

import math

from rich.console import Console
from rich.text import Text

from trackers.studies import formats, text
from trackers.studies.formats import counted, estimate, scientific
from trackers.studies.pairs import TOO_FEW
from trackers.studies.ranking import Ranking
from trackers.studies.results import Comparison
from trackers.studies.statistics import ALPHA
from trackers.text_table import TextTable

_MOST_PAIRS_IN_TERMINAL, _MOST_PROBLEMS_IN_FULL = 10, 6


def has_many_problems(comparison: Comparison) -> bool:
    return len(comparison.envs) > _MOST_PROBLEMS_IN_FULL


def headline(comparison: Comparison) -> str:
    noun = "problem" if any(problem.genes for problem in comparison.problems.values()) else "environment"
    size = (
        f"{counted(len(comparison.variants), 'variant')} on {counted(len(comparison.envs), noun)} "
        f"with {counted(comparison.runs['seed'].nunique(), 'seed')}."
    )
    tested, metric = comparison.pairs.dropna(subset="p"), _metric_name(comparison)
    if tested.empty:
        return f"{size} Testing a difference takes two variants and at least three seeds."
    found, too_few = (tested["p"] < ALPHA).sum(), (tested["verdict"] == TOO_FEW).sum()
    if too_few == len(tested):
        return f"{size} That is too few seeds to tell any difference in {metric} on one {noun}."
    doubt = f" For {too_few} there are too few seeds to tell." if too_few else ""
    where = f" on any one {noun}" if comparison.ranking else ""
    if not found:
        return f"{size} There is no detectable difference in {metric}{where}.{doubt}"
    share = f"{found} of {counted(len(tested), 'comparison')}"
    return f"{size} A difference in {metric} is detected in {share}.{doubt}"


def _metric_name(comparison: Comparison) -> str:
    names = {text.metric_name(comparison, env) for env in comparison.envs}
    return names.pop() if len(names) == 1 else "final score"


def ranking_verdict(ranking: Ranking) -> str:
    p = formats.p_value(ranking.p)
    name = f"{ranking.test.capitalize()} test over {ranking.problems} problems"
    result = f"{name}: p {'= ' + p if p[0] != '<' else '< ' + p[1:]}."
    if ranking.has_too_few_problems:
        return f"{result} That is too few problems to tell a difference in rank."
    if ranking.p >= ranking.level:
        return f"{result} No difference in rank is detected, which takes p < {ranking.level:g}."
    return (
        f"{result} Mean ranks differ if they are over {ranking.critical_difference:.2f} apart (Nemenyi, 5%)."
    )


def ranks_table(comparison: Comparison) -> TextTable:
    header = ["variant", "mean rank", "ranks ahead of"]
    if (ranking := comparison.ranking) is None:
        return TextTable("Ranks", header, [])
    rows = [
        [
            name,
            f"{ranking.mean_ranks[name]:.2f}",
            "; ".join(b for b in ranking.order if ranking.beats(name, b)),
        ]
        for name in ranking.order
    ]
    note = f"1 is the best. {ranking_verdict(ranking)}"
    if left_out := len(comparison.envs) - ranking.problems:
        note += f" Left out, since no seed was finished by every variant: {counted(left_out, 'problem')}."
    return TextTable(f"Ranks by {_metric_name(comparison)}", header, rows, note)


def problems_table(comparison: Comparison) -> TextTable:
    pairs, rows = comparison.pairs, []
    beaten = {
        (pair["env"], pair["b" if pair["verdict"][0] == "a" else "a"])
        for pair in pairs[pairs["p"] < ALPHA].to_dict("records")
    }
    for env, summary in comparison.summary.groupby("env", sort=False):
        scale, is_decided = comparison.scales[env], any(where == env for where, _ in beaten)
        is_error = scale.is_of_errors and not comparison.fewer_is_better
        cells = dict.fromkeys(comparison.variants, "")
        for row in summary[summary["seeds"] > 0].to_dict("records"):
            cell = scientific(-row["median"]) if is_error else estimate(row["median"])
            is_unbeaten = is_decided and (env, row["variant"]) not in beaten
            cells[row["variant"]] = (cell or "infeasible") + (" *" if is_unbeaten else "")
        better = "lower" if is_error or comparison.fewer_is_better else "higher"
        rows.append([env, better, *cells.values()])
    note = "Where a difference is detected, * marks the variants that no other beats."
    title = f"Median {_metric_name(comparison)} on each problem"
    return TextTable(title, ["problem", "better", *comparison.variants], rows, note)


def overall_table(comparison: Comparison) -> TextTable:
    ranked = comparison.overall.sort_values("iqm", ascending=False, kind="stable")
    rows = [
        [variant, estimate(iqm, low, high, 2)] for variant, iqm, low, high in ranked.itertuples(index=False)
    ]
    note = (
        f"The {_metric_name(comparison)} as it is tested, scaled so that each problem's worst run is 0 "
        "and its best 1 [95% interval, stratified bootstrap]."
    )
    return TextTable("Across problems", ["variant", "interquartile mean"], rows, note)


def improvement_table(comparison: Comparison, *, involving: str | None = None) -> TextTable:
    verdicts, rows = comparison.pairs.value_counts(["a", "b", "verdict"]).to_dict(), []
    for a, b, probability, low, high in comparison.improvement.itertuples(index=False):
        if involving in (None, a, b):
            wins = [str(verdicts.get((a, b, f"{side} is better"), 0)) for side in "ab"]
            rows.append([a, b, estimate(probability, low, high, 2), *wins])
    note = (
        "The chance that a run of a beats a run of b; 0.5 is no advantage [95% interval, uncorrected]. "
        "Wins count the problems on which a difference is detected."
    )
    return TextTable("Probability of improvement", ["a", "b", "probability", "a wins", "b wins"], rows, note)


def failures_table(comparison: Comparison) -> TextTable:
    rows = [
        [run["variant"], run["env"], str(run["seed"]), run["error"]]
        for run in comparison.failures.to_dict("records")
    ]
    note = (
        "These runs are left out of every figure, which flatters a variant that fails where it does badly. "
        "The same command tries them again."
    )
    return TextTable("Failed runs", ["variant", "environment", "seed", "error"], rows, note)


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Many problems share one table. Of many variants, only the pairs that involve the first are shown."""
    crowded = math.comb(len(comparison.variants), 2) > _MOST_PAIRS_IN_TERMINAL
    involving = comparison.variants[0] if crowded else None
    tables = []
    if has_many_problems(comparison):
        tables.append(problems_table(comparison))
    else:
        for env in comparison.envs:
            tables += [
                text.scores_table(comparison, env),
                text.pairs_table(comparison, env, involving=involving),
                text.champions_table(comparison, env),
            ]
    if len(comparison.envs) > 1:
        tables += [overall_table(comparison), improvement_table(comparison, involving=involving)]
    for table in [*tables, ranks_table(comparison), failures_table(comparison)]:
        if table.rows:
            table.print(console)
    console.print(Text(f"\n{headline(comparison)}"))
