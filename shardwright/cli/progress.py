"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time
from typing import Any, Self

from shardwright.cli import text
from shardwright.text import plain

_SECONDS_BETWEEN_LINES = 5
_SECONDS_FOR_A_RATE = 1  # Work is reported in lumps, so an earlier rate would be nonsense.


class Progress:
    """Call it with (stage, done, total) as work goes on. A total of 0 is one not yet known."""

    def __init__(self) -> None:
        self._bar: Any = None  # Rich's, on a terminal.
        self._bar_task: Any = None
        self._stage = ""
        self._stage_started_at = 0.0
        self._done_at_start = 0
        self._last_line_at = 0.0
        self._done_in_last_line = -1

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.fields[stage]}", markup=False),
                progress.BarColumn(30),
                progress.TextColumn("{task.fields[figures]}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, stage: str, done: int, total: int, steps: str = "") -> None:
        now = time.monotonic()
        is_new_stage = stage != self._stage
        if is_new_stage:
            self._stage = stage
            self._stage_started_at = now
            self._done_at_start = done
        figures = self._figures(done, total, now - self._stage_started_at)
        if steps:
            figures += f"; {plain(steps)}"
        if self._bar:
            if is_new_stage:
                if self._bar_task is not None:
                    self._bar.remove_task(self._bar_task)
                self._bar_task = self._bar.add_task("", total=None, stage=stage, figures=figures)
            self._bar.update(self._bar_task, completed=done, total=total or None, figures=figures)
            return
        is_due = bool(figures) and now - self._last_line_at >= _SECONDS_BETWEEN_LINES
        has_just_finished = done == total and self._done_in_last_line < done
        if is_new_stage or is_due or has_just_finished:
            self._last_line_at = now
            self._done_in_last_line = done
            text.say(f"{stage}: {figures}" if figures else stage)

    def _figures(self, done: int, total: int, seconds: float) -> str:
        if not done and not total:
            return ""
        figures = f"{done:,} of {total:,}" if total else f"{done:,}"
        if done > self._done_at_start and seconds >= _SECONDS_FOR_A_RATE:
            rate = (done - self._done_at_start) / seconds
            figures += f", {rate:,.0f} a second"
            if total > done:
                minutes, rest = divmod(round((total - done) / rate), 60)
                figures += f", {minutes}:{rest:02d} left"
        return figures
