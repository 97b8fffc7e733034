"""What a study's child process does. It completes one run after another, and replies with events."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator

import gymnasium

from erl.studies.execution import Event, Failed, Progressed, complete_run

_SECONDS_BETWEEN_REPORTS = 0.25


def serve(orders: Iterator[bytes], reply: Callable[[Event], None]) -> None:
    last_report = 0.0

    def report(event: Event) -> None:
        nonlocal last_report
        if not isinstance(event, Progressed) or time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            reply(event)

    # The parent tells the user of a stop, once.
    logging.getLogger("erl").addFilter(lambda record: record.module != "stopping")
    for order in orders:
        try:
            config, registered = pickle.loads(order)
        except Exception as error:  # unpickling imports the user's modules, which may raise anything
            report(Failed(f"Its settings cannot be loaded in another process: {error!r}."))
            continue
        # The user's modules register their ids again when they are imported afresh.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        gymnasium.registry.update(registered)
        complete_run(config, report)
