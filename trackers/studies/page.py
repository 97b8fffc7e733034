"""A study's report: one HTML file with no scripts that loads nothing from anywhere."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

from trackers.studies import text
from trackers.studies.charts import colour, dashes, environment_chart
from trackers.studies.statistics import ALPHA
from trackers.studies.tables import Comparison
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
.legend { display: flex; flex-wrap: wrap; gap: 0 1.5rem; list-style: none; padding: 0; margin: 1.25rem 0 0; }
.legend span { display: inline-block; width: 1.5rem; margin-right: 0.4rem; vertical-align: middle; }
"""

_METHOD = """\
Every variant gets the same number of frames. For a given seed, variants with the same kind of population
start from the same members, and all are tested on the same episodes, so differences are paired by seed.

A test return is the score of the saved champion on episodes that played no part in choosing it. The area
under the curve is the mean height of that score over the run.

Intervals on means and differences are 95% t intervals, each on its own. The p values come from paired t
tests with Holm's correction over all pairs and environments, so an interval can exclude zero while the
finding is still “no detectable difference”. That finding does not show that two variants are equal.

A number of seeds is what would give an 80% chance of a finding if the true effect were the observed one.
It is a rough guide, since the observed effect is itself noisy."""


def write_report(
    comparison: Comparison, path: Path, *, title: str, settings: Sequence[TextTable] = ()
) -> None:
    """Write the page. `settings` are tables that say what was run."""
    body = [f"<h1>{escape(title)}</h1>", f"<p>{escape(_headline(comparison))}</p>"]
    body.append(_section(text.failures_table(comparison)))
    if len(comparison.envs) > 1:
        body += [_section(text.overall_table(comparison)), _subsection(text.improvement_table(comparison))]
    for env in comparison.envs:
        body.append(_section(text.scores_table(comparison, env)))
        if (comparison.runs.loc[comparison.runs["env"] == env, "status"] == "finished").any():
            body.append(_chart(comparison, env))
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


def _chart(comparison: Comparison, env: str) -> str:
    keys = "".join(
        f'<li><span style="border-top: 3px {dashes(index)} {colour(index)}"></span>{escape(variant)}</li>'
        for index, variant in enumerate(comparison.variants)
    )
    image = base64.b64encode(environment_chart(comparison, env).encode()).decode()
    description = f"{env}: test return, every seed's score, selection intensity and diversity"
    return (
        f'<ul class="legend">{keys}</ul>\n'
        f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{image}">\n'
        '<p class="note">Lines: means over seeds on a common frame grid. Bands and bars: 95% intervals.</p>'
    )


def _section(table: TextTable) -> str:
    return f"<h2>{escape(table.title)}</h2>\n{table.html()}" if table.rows else ""


def _subsection(table: TextTable) -> str:
    if len(table.rows) > _MOST_ROWS_UNFOLDED:
        label = f"{escape(table.title)} ({len(table.rows)} rows)"
        return f"<details><summary>{label}</summary>{table.html()}</details>"
    return f"<h3>{escape(table.title)}</h3>\n{table.html()}" if table.rows else ""
