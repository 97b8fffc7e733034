"""One progress display for all of a study's runs: live bars in a terminal, a line per run elsewhere."""

from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from erl.studies.execution import Event, Failed, Progressed
from erl.studies.study import PlannedRun


class StudyDisplay:
    def __init__(self, runs: Sequence[PlannedRun], console: Console) -> None:
        self._runs = runs
        self._console = console
        self._frames = [0] * len(runs)
        self._ended = 0
        self._bars: dict[int, TaskID] = {}
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not console.is_terminal,
        )
        self._whole = self._progress.add_task(self._tally(), total=sum(run.config.frames for run in runs))

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def show(self, index: int, event: Event) -> None:
        run = self._runs[index]
        if isinstance(event, Progressed):
            if index not in self._bars:
                self._bars[index] = self._progress.add_task(f"  {run}", total=run.config.frames)
            self._frames[index] = event.frames
            self._progress.update(self._bars[index], completed=event.frames)
        else:
            self._frames[index] = run.config.frames
            self._ended += 1
            if index in self._bars:
                self._progress.remove_task(self._bars.pop(index))
            if isinstance(event, Failed):
                self._line(f"{run} failed: {event.message}", style="red")
            elif not self._console.is_terminal:
                self._line(f"{run} finished")
        self._progress.update(self._whole, completed=sum(self._frames), description=self._tally())

    def _tally(self) -> str:
        return f"{self._ended}/{len(self._runs)} runs"

    def _line(self, text: str, style: str = "") -> None:
        self._console.print(Text(f"{self._tally()}: {text}", style=style), soft_wrap=True)
