"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time
from typing import Any, Self

from shardwright.cli import text

_SECONDS_BETWEEN_LINES = 5
_SECONDS_FOR_A_RATE = 1  # Work is reported in lumps, so an earlier rate would be nonsense.


class Progress:
    """Call it with (stage, done, total) as work goes on. A total of 0 is one not yet known."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._task: Any = None
        self._stage = ""
        self._start = self._last_line = 0.0
        self._first = 0
        self._shown = -1

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            stage, figures = (progress.TextColumn(f"{{task.fields[{key}]}}", markup=False) for key in "ab")
            console = Console(stderr=True)
            self._bar = progress.Progress(
                stage, progress.BarColumn(30), figures, console=console, transient=True, redirect_stdout=False
            )
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        fresh = stage != self._stage
        if fresh:
            self._stage, self._start, self._first = stage, now, done
        figures = self._figures(done, total, now - self._start)
        if self._bar:
            if fresh:
                if self._task is not None:
                    self._bar.remove_task(self._task)
                self._task = self._bar.add_task("", total=None, a=stage, b=figures)
            self._bar.update(self._task, completed=done, total=total or None, b=figures)
        elif (
            fresh
            or (figures and now - self._last_line >= _SECONDS_BETWEEN_LINES)
            or self._shown < done == total
        ):
            self._last_line, self._shown = now, done
            text.say(f"{stage}: {figures}" if figures else stage)

    def _figures(self, done: int, total: int, seconds: float) -> str:
        figures = f"{done:,} of {total:,}" if total else f"{done:,}" if done else ""
        if done > self._first and seconds >= _SECONDS_FOR_A_RATE:
            rate = (done - self._first) / seconds
            figures += f", {rate:,.0f} a second"
            if total > done:
                minutes, rest = divmod(round((total - done) / rate), 60)
                figures += f", {minutes}:{rest:02d} left"
        return figures
