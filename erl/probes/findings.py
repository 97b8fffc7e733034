"""What the examination of an environment found, and how it is therefore played."""

from dataclasses import dataclass, replace

from erl.envs.play_modes import PLAY_MODES, SINGLE_PROCESS_MODES

_NO_WORKERS = "--workers has no effect"
_INEXACT = "runs neither repeat nor resume exactly"


@dataclass(frozen=True)
class Findings:
    """`repeats` is None where no probe could tell. `unfinished` says what stopped the probes."""

    repeats: bool | None = None
    has_history: bool = False
    has_residue: bool = False
    draws_outside: bool = False
    is_drawn_when_made: bool = False
    instances_differ: bool = False
    shares_state: bool | None = None
    is_exclusive: bool = False
    forgets: bool = False
    step_ms: float = 0.0
    make_seconds: float = 0.0
    longest_episode: int = 0
    truncates_at: int = 0
    offsets: tuple[tuple[int, float], ...] = ()
    unused_mask: str = ""
    unfinished: str = ""

    @property
    def play(self) -> str:
        return self._verdict()[0]

    @property
    def reason(self) -> str:
        return self._verdict()[1]

    @property
    def is_clean(self) -> bool:
        """Whether a used instance was seen to play just as a new one."""
        is_marked = self.has_residue or self.instances_differ or self.is_drawn_when_made or self.unfinished
        return self.play in ("together", "seeded") and not is_marked

    def _verdict(self) -> tuple[str, str]:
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
        if self.draws_outside:
            return "seeded", "draws from a generator that its reset does not own"
        if self.shares_state is None and self.step_ms:
            return "serial", "could not be examined in full"
        return "together", "could not be examined" if self.unfinished else "keeps Gymnasium's rules"

    def cost(self) -> str:
        """The guarantees that this environment does without."""
        is_inexact = self.repeats is False or (self.instances_differ and not self.draws_outside)
        costs = [_INEXACT] * is_inexact
        if self.has_history and not is_inexact:
            costs.append("a resumed run starts its sequence again, and so is not exact")
        if self.play in SINGLE_PROCESS_MODES:
            costs.append(_NO_WORKERS)
        if self.play == "serial":
            costs.append("workers are used only if --workers asks for them")
        if self.instances_differ and self.play in ("together", "seeded"):
            costs.append(
                "each instance is another task, so the policy learns them all (--play single keeps one)"
            )
        return ", and ".join(costs)

    def stopped(self, reason: str) -> "Findings":
        return replace(self, unfinished=reason)

    def line(self, name: str) -> str:
        play, reason = self._verdict()
        why = f" ({self.unfinished})" if self.unfinished else ""
        cost = f" The cost: {self.cost()}." if self.cost() else ""
        return f"{name} {reason}{why}, so {PLAY_MODES[play]} (--play {play}).{cost}"
