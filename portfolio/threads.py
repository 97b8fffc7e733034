"""Updating several learners at once."""

from concurrent.futures import ThreadPoolExecutor

from portfolio.learner import Learner, Measurements


def train_concurrently(learners: dict[int, Learner], threads: int) -> dict[int, Measurements | None]:
    """Call each learner's `train`, starting in the order given, on up to `threads` threads in all."""
    threaded = [index for index, learner in learners.items() if learner.threaded]
    helper_count = min(threads - 1, len(threaded), len(learners) - 1)
    if helper_count < 1:
        return {index: learner.train() for index, learner in learners.items()}
    results: dict[int, Measurements | None] = {}
    # All threads take from this one iterator, so each learner is trained once.
    waiting = iter(threaded)

    def work() -> None:
        for index in waiting:
            results[index] = learners[index].train()

    with ThreadPoolExecutor(helper_count, "learner") as pool:
        helpers = [pool.submit(work) for _ in range(helper_count)]
        for index, learner in learners.items():
            if not learner.threaded:
                results[index] = learner.train()
        work()
    for helper in helpers:
        helper.result()
    return results
