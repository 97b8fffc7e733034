"""What the probes found out about an environment, and the play mode that follows from it."""

from dataclasses import dataclass, replace

from erl.envs.play_modes import PLAY_MODES, SINGLE_PROCESS_MODES
from erl.envs.timing import Timing

SHORT_EPISODE_STEPS = 100
_UNTIMED = Timing()
_NO_WORKERS = "--workers has no effect"
_INEXACT = "runs neither repeat nor resume exactly"


@dataclass(frozen=True)
class Findings:
    """None means that no probe could tell."""

    # A seeded reset, followed by the same actions, gives the same episode.
    repeats: bool | None = None
    # An episode depends, by design, on the instance's earlier episodes.
    has_history: bool = False
    # A used instance differs slightly from a new one, as when a physics solver keeps old contacts.
    differs_when_reused: bool = False
    # It draws from or seeds a random generator that `reset(seed=...)` does not seed.
    uses_other_generators: bool = False
    constructor_is_random: bool = False
    instances_differ: bool = False
    shares_state: bool | None = None
    # There can be only one instance at a time, as when it holds a lock or a port.
    is_exclusive: bool = False
    # It seems reusable, and belongs to one of Gymnasium's families whose reset erases everything.
    is_known_reusable: bool = False
    # Timings: of a step with its share of a reset, of making an instance, and of a whole frame.
    step_ms: float = 0.0
    make: Timing = _UNTIMED
    frame: Timing = _UNTIMED
    # What follows from those timings. Unlike them, it is the same for equal commands.
    frame_cost: float = 0.0
    is_slow_to_make: bool = False
    # The steps that the probes took.
    steps: int = 0
    longest_episode: int = 0
    truncates_at: int = 0
    # Several episodes were all cut after this many steps, and none reached a terminal state.
    short_time_limit: int = 0
    # (entry, offset) for each observation entry whose changes float32 would lose.
    offsets: tuple[tuple[int, float], ...] = ()
    # The info key or method of an action mask that it offers and the run does not use.
    unused_mask: str = ""
    # The keys of `info` in the first episode.
    info_keys: tuple[str, ...] = ()
    # Why the probes stopped early, if they did.
    unfinished: str = ""

    @property
    def play(self) -> str:
        return self._mode_and_reason()[0]

    @property
    def seems_reusable(self) -> bool:
        """Whether a used instance behaved exactly like a new one in the probes."""
        has_doubts = (
            self.differs_when_reused or self.instances_differ or self.constructor_is_random or self.unfinished
        )
        return self.play in ("together", "seeded") and not has_doubts

    def _mode_and_reason(self) -> tuple[str, str]:
        if self.is_exclusive and (self.has_history or self.repeats is False):
            return "plain", "allows no second instance, and does not repeat after a seeded reset"
        if self.is_exclusive:
            return "single", "allows no second instance"
        if self.has_history:
            return "sequence", "carries history from one episode to the next"
        if self.repeats is False:
            return "serial", "does not repeat after a seeded reset"
        if self.shares_state:
            return "serial", "shares state between its instances"
        if self.uses_other_generators:
            return "seeded", "draws from a random generator that its reset does not seed"
        if self.shares_state is None and self.step_ms:
            return "serial", "could not be examined in full"
        return "together", "could not be examined" if self.unfinished else "follows Gymnasium's rules"

    def limitations(self) -> str:
        """What a run on this environment cannot do, as part of a sentence."""
        is_inexact = self.repeats is False or (self.instances_differ and not self.uses_other_generators)
        found = [_INEXACT] * is_inexact
        if self.has_history and not is_inexact:
            found.append("a resumed run starts its sequence again, and so is not exact")
        if self.play in SINGLE_PROCESS_MODES:
            found.append(_NO_WORKERS)
        if self.play == "serial":
            found.append("workers are used only if --workers asks for them")
        if self.instances_differ and self.play in ("together", "seeded"):
            found.append(
                "each instance is a different task, and the policy learns them all (--play single keeps one)"
            )
        return ", and ".join(found)

    def stopped(self, reason: str) -> "Findings":
        return replace(self, unfinished=reason)

    def describe(self, name: str) -> str:
        play, reason = self._mode_and_reason()
        why = f" ({self.unfinished})" if self.unfinished else ""
        limitations = f" As a result, {self.limitations()}." if self.limitations() else ""
        return f"{name} {reason}{why}, so {PLAY_MODES[play]} (--play {play}).{limitations}"
