"""The values of --play: how episodes are assigned to an environment's instances."""

from collections.abc import Iterable

# From the fastest, which assumes most about the environment, to the most cautious.
PLAY_MODES = {
    "together": "episodes play side by side",
    "seeded": "episodes play one at a time, with every generator that can be found seeded for each",
    "serial": "each process keeps one instance, and plays one episode at a time",
    "sequence": "one instance plays all training episodes in turn, as in a plain loop",
    "single": "one instance plays every episode",
    "plain": "one instance plays every episode, and only its first reset is seeded",
}
SINGLE_PROCESS_MODES = ("sequence", "single", "plain")
# In these modes an instance is kept from one episode to the next, even after a fault.
PERSISTENT_MODES = ("serial", *SINGLE_PROCESS_MODES)


def most_cautious(modes: Iterable[str]) -> str:
    return max(["together", *modes], key=list(PLAY_MODES).index)
