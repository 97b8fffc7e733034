"""A progress bar on a terminal; plain lines when the output is piped."""

import sys
import time
from collections.abc import Mapping
from typing import Any, Self

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_STEP_LINES = 10, 3
# The columns that are shown beside the score, by the words for them.
_FIGURES = {
    "controller_return": "controller",
    "train_return": "training return",
    "train_length": "length",
    "random_return": "random return",
    "critic_loss": "critic loss",
    "discriminator_loss": "discriminator loss",
    "validation_log_loss": "validation loss",
}


class Console:
    """Call it with each row of progress.csv."""

    def __init__(self, limit: int, frames: int = 0) -> None:
        self._limit, self._score, self._frames = limit, "-", frames
        self._figures: dict[str, float] = {}
        self._last_line = time.monotonic()
        self._is_tested = False
        self._bar: Any = None
        if sys.stdout.isatty():
            from rich.live import Live
            from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

            self._bar = Progress(
                BarColumn(bar_width=None),
                TextColumn("{task.completed:,}/{task.total:,} frames  {task.fields[speed]:,.0f}/s"),
                TimeRemainingColumn(),
                TextColumn("left  score {task.fields[score]}"),
                speed_estimate_period=300,
            )
            self._task = self._bar.add_task("", total=limit, speed=0, score=self._score)
            self._live = Live(get_renderable=self._bar_and_figures, refresh_per_second=2)

    def __enter__(self) -> Self:
        if self._bar:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._live.stop()

    def _bar_and_figures(self) -> Any:
        from rich.console import Group
        from rich.text import Text

        return Group(self._bar, Text(self._figures_text())) if self._figures else self._bar

    def _figures_text(self) -> str:
        shown = [(words, self._figures[name]) for name, words in _FIGURES.items() if name in self._figures]
        return "  ".join(
            f"{words} {value:{'z,.0f' if 1000 <= abs(value) < 1e7 else 'z.3g'}}" for words, value in shown
        )

    def _print_line(self, progress: str) -> None:
        self._last_line = time.monotonic()
        print(f"{progress}  {self._figures_text()}".rstrip(), flush=True)

    def on_steps(self, frames: int, evaluation_steps: int) -> None:
        """Show progress within a slow generation."""
        note = f"{self._score} (evaluating: {evaluation_steps:,} steps)" if evaluation_steps else self._score
        done = min(self._frames + frames, self._limit)  # a wide batch may be played past the limit
        if self._bar:
            self._bar.update(self._task, completed=done, score=note)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_STEP_LINES:
            self._print_line(f"{done:,}/{self._limit:,} frames  score {note}")

    def __call__(self, row: Mapping[str, Any]) -> None:
        frames, speed, tested = row["frames"], row["frames_per_second"], row["test_return"] is not None
        self._frames = frames
        # A figure that this generation did not measure keeps its last value.
        self._figures |= {name: row[name] for name in _FIGURES if row.get(name) is not None}
        if tested:
            self._score = f"{row['test_return']:z.5g}"
            if row.get("hypervolume") is not None:
                self._score = f"{row['hypervolume']:.5g} (hypervolume)"
            if row.get("violation"):
                self._score += " (breaks a constraint)"
        elif not self._is_tested and row.get("fitness_best") is not None:
            self._score = f"- (best fitness {row['fitness_best']:z.5g})"
        self._is_tested |= tested
        if self._bar:
            self._bar.update(self._task, completed=frames, speed=speed, score=self._score)
        elif tested or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            left = (self._limit - frames) / max(speed, 1e-9)
            self._print_line(
                f"generation {row['generation']}  {frames:,}/{self._limit:,} frames  {speed:,.0f}/s  "
                f"{left:,.0f} s left  score {self._score}"
            )
