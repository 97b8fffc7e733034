import argparse

from threadpoolctl import threadpool_limits

from benchmarks.__main__ import save
from benchmarks.suite.contestants import measure_task
from benchmarks.suite.report import report
from benchmarks.suite.tasks import TASKS

parser = argparse.ArgumentParser(prog="python -m benchmarks.suite")
parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"Any of: {', '.join(TASKS)}.")
names = parser.parse_args().tasks
if unknown := set(names) - set(TASKS):
    parser.error(f"there is no task called {min(unknown)}")
with threadpool_limits(1):
    for name in names:
        measure_task(name)
print(f"Wrote {save('suite', report())}")
