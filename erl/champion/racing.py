"""Racing: finding the best of several policies in few episodes, by dropping those that fall behind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from erl.rollout.jobs import Episode, was_avoidable
from populations.networks.acting import Actor

# However small the allowance, the last two of a race that is not brief play this many episodes.
_FEWEST_FINAL_EPISODES = 4
# A race's winner plays on until the race has taken this many frames, or its allowance.
_CONFIRMING_FRAMES = 10_000
# A candidate this many standard errors behind the leader is dropped. After few episodes, it takes more.
_CLEARLY_BEHIND = 2.0


@dataclass(frozen=True)
class Candidate:
    """`actor` is greedy, and `noisy` the same policy with its exploration.

    `training_return` is what its learner or member has lately earned, which decides where no race can.
    """

    name: str
    origin: str
    actor: Actor
    noisy: Actor | None = None
    training_return: float = -np.inf
    is_champion: bool = False


# Plays the numbered episodes with each candidate in turn.
PlayRound = Callable[[Sequence[Candidate], range], list[Episode]]


class _Results:
    """Each candidate's returns in one race, and the frames that they took."""

    def __init__(self, play: PlayRound) -> None:
        self._play, self.frames = play, 0
        self.returns: dict[str, list[float]] = {}

    def play(self, entrants: Sequence[Candidate], numbers: range) -> None:
        episodes = self._play(entrants, numbers)
        self.frames += sum(episode.length for episode in episodes)
        rows = np.reshape([each.total for each in episodes], (len(entrants), -1))
        for each, row in zip(entrants, rows, strict=True):
            self.returns.setdefault(each.name, []).extend(row.tolist())

    def table(self, entrants: Sequence[Candidate]) -> np.ndarray:
        """A row of returns for each of those, which have all played the same episodes."""
        return np.array([self.returns.get(each.name, []) for each in entrants])

    def mean(self, name: str) -> float:
        """A fault counts as the worst return in the race."""
        every, own = np.concatenate([*self.returns.values()]), np.array(self.returns[name])
        return float(np.where(np.isfinite(own), own, every[np.isfinite(every)].min()).mean())


def race(
    candidates: Sequence[Candidate],
    play: PlayRound,
    most_episodes: int,
    allowance: float,
    budget: tuple[float, int] | None = None,
    is_brief: bool = False,
    width: int = 0,
) -> tuple[Candidate | None, dict[str, float]]:
    """The winner (None if all were faulty), and each candidate's mean over the episodes that it played.

    Rounds continue until one candidate is left or `most_episodes` are played. After half of the
    `allowance` of frames each round drops the worse half, so that the rest goes to the last two. Of identical
    candidates, only the first plays and can win. Unless the race is brief or has a budget, the winner is then
    confirmed.

    A `budget` is a hard limit, given as (frames, the longest that an episode may be). Candidates that it does
    not cover are dropped from the end of the list. A brief race may end after a single episode.
    A round has about `width` episodes or more, for a simulator that plays that many for the price of one.
    """
    representatives = {each.name: _first_identical(each, candidates) for each in candidates}
    entrants = [each for each in candidates if representatives[each.name] is each]
    means: dict[str, float] = {}
    results = _Results(play)
    while entrants:
        played = results.table(entrants).shape[1]
        count = max(1, played // 2, width // len(entrants))
        episode_numbers = range(played, min(most_episodes, played + count))
        if budget:
            affordable = int((budget[0] - results.frames) // budget[1])
            entrants = entrants[: max(1, affordable)]
            if len(entrants) < 2:
                break
            episode_numbers = episode_numbers[: affordable // len(entrants)]
        results.play(entrants, episode_numbers)
        if (scores := impute_faults(results.table(entrants))) is None:
            entrants = entrants if episode_numbers.stop < most_episodes else []
            continue
        means |= {each.name: float(row.mean()) for each, row in zip(entrants, scores, strict=True)}
        racing = sorted(np.flatnonzero(still_racing(scores)), key=lambda row: -scores[row].mean())
        if results.frames >= allowance and (is_brief or episode_numbers.stop >= _FEWEST_FINAL_EPISODES):
            racing = racing[:1]
        elif results.frames >= allowance / 2:
            racing = racing[: max(2, (len(entrants) + 1) // 2)]
        entrants = [entrants[row] for row in racing]
        if len(entrants) == 1 or episode_numbers.stop == most_episodes:
            break
    winner = next(iter(entrants), None)
    rivals = [each for each in candidates if each is not winner and each.name in results.returns]
    if winner and rivals and not (is_brief or budget):
        winner, later_means = _confirm(winner, rivals, results, most_episodes, allowance, width)
        means |= later_means
    return winner, {name: means.get(first.name, np.nan) for name, first in representatives.items()}


def _confirm(
    winner: Candidate,
    rivals: Sequence[Candidate],
    results: _Results,
    most_episodes: int,
    allowance: float,
    width: int,
) -> tuple[Candidate, dict[str, float]]:
    """The best candidate after all, and the means of those that played again.

    The rivals left after a few episodes, which can miss a rare failure of the winner. So the winner plays on,
    and a rival whose mean is then higher makes up the episodes that it missed.
    """
    count, played_again = len(results.returns[winner.name]), set()
    while count < most_episodes and results.frames < min(allowance, _CONFIRMING_FRAMES):
        numbers = range(count, min(most_episodes, count + max(1, count // 2, width)))
        results.play([winner], numbers)
        count = numbers.stop
        played_again.add(winner.name)
    for rival in sorted(rivals, key=lambda each: -len(results.returns[each.name])):
        missed = range(len(results.returns[rival.name]), count)
        if missed and results.frames < allowance and results.mean(rival.name) > results.mean(winner.name):
            results.play([rival], missed)
            played_again.add(rival.name)
            winner = max(winner, rival, key=lambda each: results.mean(each.name))
    return winner, {name: results.mean(name) for name in sorted(played_again)}


def safest(ranked: Sequence[Candidate], play: PlayRound, episodes: int) -> Candidate:
    """The best-ranked candidate, unless another clearly causes fewer faults. A short race can miss those."""
    if episodes < 1:
        return ranked[0]
    chosen, played = ranked[0], play(ranked[:1], range(episodes))
    for rival in ranked[1:]:
        if not any(episode.fault for episode in played):
            break
        theirs = play([rival], range(episodes))
        if sum(map(was_avoidable, played, theirs)) > 2 * sum(map(was_avoidable, theirs, played)):
            chosen, played = rival, theirs
    return chosen


def impute_faults(returns: np.ndarray) -> np.ndarray | None:
    """Drop the starts that were faulty for everyone. Other faults count as the worst return in the race."""
    scores = returns[:, np.isfinite(returns).any(axis=0)]
    if not scores.size:
        return None
    valid = np.isfinite(scores)
    return np.where(valid | ~valid.any(axis=1, keepdims=True), scores, scores[valid].min())


def still_racing(returns: np.ndarray) -> np.ndarray:
    """Which rows of `[candidates, episodes]` could yet be the best. Columns share their start seeds."""
    finite = np.isfinite(returns).all(axis=1)
    if finite.sum() < 2 or returns.shape[1] < 2:
        return finite
    scores = returns[finite]
    gaps = scores[scores.mean(axis=1).argmax()] - scores
    variances = gaps.var(axis=1, ddof=1)
    # A variance from few episodes may be zero by chance, so each is raised to the median of them all.
    errors = np.sqrt(np.maximum(variances, np.median(np.sort(variances)[1:])) / gaps.shape[1])
    finite[finite] = gaps.mean(axis=1) <= _CLEARLY_BEHIND * (1 + 1 / (gaps.shape[1] - 1)) * errors
    return finite


def _first_identical(candidate: Candidate, others: Sequence[Candidate]) -> Candidate:
    """The first of `others` that acts exactly as `candidate` does."""
    for other in others:
        pairs = zip(_arrays(candidate.actor), _arrays(other.actor), strict=True)
        if all(np.array_equal(first, second) for first, second in pairs):
            return other
    return candidate


def _arrays(actor: Actor) -> list[np.ndarray]:
    return [actor.weights, *vars(actor.scaling).values()]
