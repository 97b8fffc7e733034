"""A study's report: one HTML file with no scripts that loads nothing from anywhere."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from trackers.studies import overview, overview_charts, text
from trackers.studies.charts import environment_chart
from trackers.studies.paper import file_stem, remove_figure, write_figure, write_tables
from trackers.studies.results import MEASURES, Comparison
from trackers.text_table import TextTable

_MOST_ROWS_UNFOLDED = 10
_MOST_FIGURES_OF_A_SUITE = 4
# No problem's file has an underscore in its name.
_RANKS_FIGURE, _ECDF_FIGURE = "critical_difference", "ecdf_of_targets"

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 68rem;
       margin: 2rem auto; padding: 0 1rem; }
h1, h2, p, li { overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc; }
h3, summary { font-size: 1rem; font-weight: 600; margin: 1.25rem 0 0.25rem; }
summary { cursor: pointer; }
img { width: 100%; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: 0.2rem 1.5rem 0.2rem 0;
         border-bottom: 1px solid #eee; }
th { border-color: #999; }
td:not(:last-child) { white-space: nowrap; }
.note { color: #595959; font-size: 0.875rem; margin: 0.4rem 0; }
"""

_METHOD = """\
Every variant has the same limit of frames. For a given seed, variants with the same kind of population
start from the same members, and all are tested on the same episodes, so differences are paired by seed.

A test return is the score of the saved champion on episodes that played no part in choosing it. The area
under the curve is the mean height of that score over the run. A run that stopped early keeps its last values
up to the frame limit. Takeover is the share of the members that descend from the same initial member.

Each problem has one scale, chosen from all its scores without regard to their variants: logarithms where
errors span decades, ranks where a run found nothing feasible, and else the scores themselves. A pair gets the
paired t test if its differences pass the Shapiro-Wilk test of normality and no runs tie at its best or worst
score. Otherwise it gets Wilcoxon's signed-rank test or, if the seeds are too few for that, his rank-sum test.
No p value is below the chance that runs which either succeed or fail would separate two equal variants.

The p values have Holm's correction over all pairs and problems. Intervals are 95% t intervals, each on its
own, so one can exclude zero while the finding is still “no detectable difference”. That finding does not show
that two variants are equal. “Too few seeds” means that not even a large difference could be detected.

A number of seeds is what would give an 80% chance of a finding if the true effect were the observed one.
It is a rough guide, since the observed effect is itself noisy."""


def write_report(
    comparison: Comparison, path: Path, *, title: str, settings: Sequence[TextTable] = (), caution: str = ""
) -> None:
    """Write the page, and `figures/` and `tables/` beside it. `settings` are tables that say what was run."""
    figures, tables = path.parent / "figures", paper_tables(comparison)
    write_tables(tables, path.parent / "tables")
    body = [f"<h1>{escape(title)}</h1>", f"<p>{escape(overview.headline(comparison))}</p>"]
    body.append(caution and f"<p><strong>{escape(caution)}</strong></p>")
    body.append(_section(overview.failures_table(comparison)))
    body += [_section(tables["ranks"]), _ranks_figure(comparison, figures)]
    if len(comparison.envs) > 1:
        body += [
            _section(tables["problems"]),
            _section(tables["overall"]),
            _subsection(tables["improvement"]),
        ]
    suites = {
        name: envs
        for name, envs in comparison.groups().items()
        if len(envs) > _MOST_FIGURES_OF_A_SUITE and comparison.problems[envs[0]].bbob_function
    }
    for name, envs in suites.items():
        files = overview_charts.suite_chart(comparison, name, envs)
        write_figure(files, f"bbob_{comparison.problems[envs[0]].genes}_genes", figures)
        body += [f"<h2>{escape(name)}</h2>", _image(files, f"{name}: the error on each function", "")]
    for env in comparison.envs:
        is_in_suite = any(env in envs for envs in suites.values())
        scores = tables[f"{file_stem(env)}-scores"]
        parts = [scores.html(), _problem_figure(comparison, env, figures, is_in_suite)]
        parts += [
            _subsection(text.pairs_table(comparison, env)),
            _subsection(tables[f"{file_stem(env)}-ert"]),
        ]
        parts.append(_subsection(text.champions_table(comparison, env)))
        contents = "\n".join(filter(None, parts))
        body.append(_folded(env, contents) if is_in_suite else f"<h2>{escape(env)}</h2>\n{contents}")
    body.append(_ecdf_figure(comparison, figures))
    body += ["<h2>Method</h2>", *(f"<p>{escape(paragraph)}</p>" for paragraph in _METHOD.split("\n\n"))]
    listed = "\n".join(map(_subsection, settings))
    body.append(_folded("Settings", listed) if overview.has_many_problems(comparison) else listed)
    head = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
    ]
    path.write_text("\n".join([*head, *filter(None, body), "</body>\n</html>\n"]), encoding="utf-8")


def paper_tables(comparison: Comparison) -> dict[str, TextTable]:
    """By the name of their file."""
    tables = {
        "ranks": overview.ranks_table(comparison),
        "problems": overview.problems_table(comparison),
        "overall": overview.overall_table(comparison),
        "improvement": overview.improvement_table(comparison),
    }
    for env in comparison.envs:
        tables[f"{file_stem(env)}-scores"] = text.scores_table(comparison, env)
        tables[f"{file_stem(env)}-pairs"] = text.printed_pairs_table(comparison, env)
        tables[f"{file_stem(env)}-ert"] = text.running_times_table(comparison, env)
    return tables


def _ranks_figure(comparison: Comparison, folder: Path) -> str:
    remove_figure(_RANKS_FIGURE, folder)
    if comparison.ranking is None:
        return ""
    files = overview_charts.critical_difference_chart(comparison.ranking, comparison.variants)
    write_figure(files, _RANKS_FIGURE, folder)
    return _image(files, "The critical-difference diagram of the ranks above", "")


def _ecdf_figure(comparison: Comparison, folder: Path) -> str:
    remove_figure(_ECDF_FIGURE, folder)
    if comparison.ecdf.empty:
        return ""
    files = overview_charts.ecdf_chart(comparison)
    write_figure(files, _ECDF_FIGURE, folder)
    note = (
        "The share of all pairs of a run and a target that were reached. BBOB has 51 targets, errors from "
        "100 down to 1e-8. On any other problem they go from the median first score to the study's best."
    )
    return f"<h2>Targets reached</h2>\n{_image(files, 'The ECDF of the frames to each target', note)}"


def _problem_figure(comparison: Comparison, env: str, folder: Path, is_in_suite: bool) -> str:
    remove_figure(file_stem(env), folder)
    if is_in_suite or not (comparison.runs.loc[comparison.runs["env"] == env, "status"] == "finished").any():
        return ""
    files, measures = environment_chart(comparison, env), comparison.measures(env)
    write_figure(files, file_stem(env), folder)
    description = (
        f"{env}: every seed's score, and curves of: {', '.join(MEASURES[name] for name in measures)}"
    )
    note = (
        "Unless a panel says otherwise, lines are means over seeds. Bands and bars are 95% intervals, cut to "
        "the range that the runs have shown."
    )
    if missing := [name for name in ("takeover", "diversity", "selection_intensity") if name not in measures]:
        note += f" Not measured in these runs: {', '.join(missing).replace('_', ' ')}."
    return _image(files, description, note)


def _image(files: Mapping[str, bytes], description: str, note: str) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(files['svg']).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">' + (note and f'\n<p class="note">{note}</p>')


def _folded(label: str, contents: str) -> str:
    return f"<details><summary>{escape(label)}</summary>{contents}</details>"


def _section(table: TextTable) -> str:
    return f"<h2>{escape(table.title)}</h2>\n{table.html()}" if table.rows else ""


def _subsection(table: TextTable) -> str:
    if len(table.rows) > _MOST_ROWS_UNFOLDED:
        return _folded(f"{table.title} ({len(table.rows)} rows)", table.html())
    return f"<h3>{escape(table.title)}</h3>\n{table.html()}" if table.rows else ""
