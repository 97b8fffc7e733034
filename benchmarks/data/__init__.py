"""GANs, supervised ensembles, compression and per-pixel agents. It needs scikit-learn, for its data sets.

`python -m benchmarks.data CASE...` measures only those cases. Each has a file in results/data/.
"""

from typing import Any


def measure() -> dict[str, Any]:
    from benchmarks import by_case, parallel
    from benchmarks.data.cases import CASES, measure_case

    parallel.each(measure_case, [(name,) for name in CASES])
    return by_case.medians("data")
