"""Writing a study's tables and its report, from the logs of its runs."""

import logging
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from erl.masking import shareable
from erl.studies.fingerprint import Fingerprints
from erl.studies.study import PlannedRun, Study
from trackers.text_table import TextTable

if TYPE_CHECKING:
    from trackers.studies.results import Comparison

_log = logging.getLogger("erl")


def write_results(
    study: Study,
    runs: list[PlannedRun],
    errors: dict[str, str],
    metric: str,
    thresholds: dict[str, float],
    fingerprints: Fingerprints,
) -> "Comparison":
    # Child processes import this package too, and must not pay for scipy and matplotlib.
    from erl.studies.run_logs import read_runs
    from trackers.studies.iohanalyzer import write_iohanalyzer
    from trackers.studies.page import write_report
    from trackers.studies.tables import compare_runs

    labels = _labels(study.envs) | _labels(study.variants)
    results, problems = read_runs(study, runs, errors, labels)
    thresholds = {labels[env]: each for env, each in thresholds.items()}
    comparison = compare_runs(results, metric=metric, thresholds=thresholds, problems=problems)
    write_iohanalyzer(results, problems, study.out / "iohanalyzer.zip")
    comparison.save(study.out)
    settings = [table for env in study.envs for table in _settings_tables(study, env, fingerprints, labels)]
    if caution := _mixed_releases([each.engine_version for each in results if each.progress is not None]):
        _log.warning("%s", caution)
    title = study.out.resolve().name
    write_report(comparison, study.out / "report.html", title=title, settings=settings, caution=caution)
    return comparison


def _mixed_releases(releases: list[str]) -> str:
    """Equal settings need not give equal results in another release."""
    if len(counts := Counter(releases)) < 2:
        return ""
    listed = ", ".join(
        f"{count} by {release or 'an unknown one'}" for release, count in sorted(counts.items())
    )
    return (
        f"These runs were made by different releases of erl-engine ({listed}), which may explain a "
        "difference between them. The column engine_version of runs.csv says which. For one release "
        "throughout, use another --out."
    )


def _labels(names: Collection[str]) -> dict[str, str]:
    """Results are shared, so they name no folder of this machine. Files of the same name are numbered."""
    short = [shareable(name) for name in names]
    return {
        name: label if short.count(label) == 1 else f"{label} ({short[: index + 1].count(label)})"
        for index, (name, label) in enumerate(zip(names, short, strict=True))
    }


def _settings_tables(
    study: Study, env: str, fingerprints: Fingerprints, labels: dict[str, str]
) -> list[TextTable]:
    settings = {labels[variant]: shareable(fingerprints[variant, env].settings) for variant in study.variants}
    first = next(iter(settings.values()))
    differing = [name for name in first if any(each[name] != first[name] for each in settings.values())]
    own = [
        [variant, "; ".join(f"{name} = {each[name]}" for name in differing)]
        for variant, each in settings.items()
    ]
    shared = [[name, str(value)] for name, value in first.items() if name not in differing]
    return [
        TextTable(
            f"{labels[env]}: what differs between the variants",
            ["variant", "settings"],
            own if differing else [],
        ),
        TextTable(f"{labels[env]}: what they share", ["setting", "value"], shared),
    ]
