"""Errors in a user's torch code."""


class ModuleFault(Exception):
    """A network cannot be used. The message continues a sentence that begins with the network's name."""


class LearnerFault(Exception):
    """A learner broke the protocol or raised an exception. The message is a whole sentence."""
