"""A study's report: one HTML file with no scripts that loads nothing from anywhere."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

from trackers.studies import text
from trackers.studies.charts import environment_chart
from trackers.studies.paper import write_figure, write_tables
from trackers.studies.statistics import ALPHA
from trackers.studies.tables import MEASURES, Comparison
from trackers.studies.text import METRIC_NAMES
from trackers.text_table import TextTable

_MOST_ROWS_UNFOLDED = 10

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
up to the frame limit.

Takeover is the share of the members that descend from the same initial member.

Intervals on means and differences are 95% t intervals, each on its own. The p values come from paired t
tests with Holm's correction over all pairs and environments, so an interval can exclude zero while the
finding is still “no detectable difference”. That finding does not show that two variants are equal.

A number of seeds is what would give an 80% chance of a finding if the true effect were the observed one.
It is a rough guide, since the observed effect is itself noisy."""


def write_report(
    comparison: Comparison, path: Path, *, title: str, settings: Sequence[TextTable] = (), caution: str = ""
) -> None:
    """Write the page, and `figures/` and `tables/` beside it. `settings` are tables that say what was run."""
    write_tables(comparison, path.parent / "tables")
    body = [f"<h1>{escape(title)}</h1>", f"<p>{escape(_headline(comparison))}</p>"]
    body.append(caution and f"<p><strong>{escape(caution)}</strong></p>")
    body.append(_section(text.failures_table(comparison)))
    if len(comparison.envs) > 1:
        body += [_section(text.overall_table(comparison)), _subsection(text.improvement_table(comparison))]
    for env in comparison.envs:
        body.append(_section(text.scores_table(comparison, env)))
        if (comparison.runs.loc[comparison.runs["env"] == env, "status"] == "finished").any():
            files = environment_chart(comparison, env)
            write_figure(files, env, path.parent / "figures")
            body.append(_chart(files["svg"], env, comparison.measures(env)))
        body.append(_subsection(text.pairs_table(comparison, env)))
    body += ["<h2>Method</h2>", *(f"<p>{escape(paragraph)}</p>" for paragraph in _METHOD.split("\n\n"))]
    body += map(_subsection, settings)
    head = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
    ]
    path.write_text("\n".join([*head, *filter(None, body), "</body>\n</html>\n"]), encoding="utf-8")


def _headline(comparison: Comparison) -> str:
    size = (
        f"{_count(len(comparison.variants), 'variant')} on {_count(len(comparison.envs), 'environment')} "
        f"with {_count(comparison.runs['seed'].nunique(), 'seed')}."
    )
    tested = comparison.pairs["p"].dropna()
    metric = METRIC_NAMES[comparison.metric]
    if tested.empty:
        return f"{size} Testing a difference takes two variants and at least two seeds."
    if not (tested < ALPHA).any():
        return f"{size} There is no detectable difference in {metric}."
    found = (tested < ALPHA).sum()
    return f"{size} A difference in {metric} is detected in {found} of {_count(len(tested), 'comparison')}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _chart(svg: bytes, env: str, measures: list[str]) -> str:
    description = (
        f"{env}: every seed's score, and curves of: {', '.join(MEASURES[name] for name in measures)}"
    )
    note = "Lines: means over seeds on a common frame grid. Bands and bars: 95% intervals."
    if missing := [name for name in ("takeover", "diversity", "selection_intensity") if name not in measures]:
        note += f" Not measured in these runs: {', '.join(missing).replace('_', ' ')}."
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">\n<p class="note">{note}</p>'


def _section(table: TextTable) -> str:
    return f"<h2>{escape(table.title)}</h2>\n{table.html()}" if table.rows else ""


def _subsection(table: TextTable) -> str:
    if len(table.rows) > _MOST_ROWS_UNFOLDED:
        label = f"{escape(table.title)} ({len(table.rows)} rows)"
        return f"<details><summary>{label}</summary>{table.html()}</details>"
    return f"<h3>{escape(table.title)}</h3>\n{table.html()}" if table.rows else ""
