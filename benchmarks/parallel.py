"""Independent runs side by side, one per core."""

import json
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from erl.rollout.child import usable_cores


def each(run: Callable[..., dict[str, Any]], cases: Iterable[tuple[Any, ...]]) -> list[dict[str, Any]]:
    """`run(*case)` for each case, in order. Results are printed too, so that a broken series is not lost."""
    results = []
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        for future in [pool.submit(run, *case) for case in cases]:
            results.append(future.result())
            print(json.dumps(results[-1]), flush=True)
    return results
