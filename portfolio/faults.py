"""Errors in a user's code."""

import traceback


class ModuleFault(Exception):
    """A network cannot be used. The message continues a sentence that begins with the network's name."""


class LearnerFault(Exception):
    """A learner broke the protocol or raised an exception. The message is a whole sentence."""


def users_line(error: Exception) -> str:
    """The last line that ran in the first module outside this package and torch, in brackets. Or nothing."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("portfolio", "torch", "erl")
    ]
    lines = [line for file, line in places if file == places[0][0]]
    return f" ({places[0][0]}, line {lines[-1]})" if lines else ""
