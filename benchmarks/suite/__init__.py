"""Tasks on which specialists differ, and the default beside each of them at equal CPU time.

`python -m benchmarks.suite TASK...` measures only those tasks. Each has a file in results/suite/.
"""

from typing import Any


def measure() -> dict[str, Any]:
    # Imported late, since the peers' processes import this package for its tasks.
    from benchmarks import parallel
    from benchmarks.suite.contestants import measure_task
    from benchmarks.suite.report import report
    from benchmarks.suite.tasks import TASKS

    parallel.each(measure_task, [(name,) for name in TASKS])
    return report()
