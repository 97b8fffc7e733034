"""PettingZoo's environments, in which one policy plays every agent. This file does not import PettingZoo."""


def is_pettingzoo(kind: type) -> bool:
    """Whether it is the class of a PettingZoo environment or wrapper."""
    return any(base.__module__ == "pettingzoo.utils.env" for base in kind.__mro__)
