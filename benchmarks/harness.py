"""What the benchmarks share. Machines drift, so contenders take turns and only ratios within a run count."""

import argparse
import contextlib
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from shardwright.common.machine import every_core

T = TypeVar("T")
OFTEN = 0.02  # Seconds between looks at memory, where that is the figure. Looking slows the run.


class Run(NamedTuple):
    seconds: float
    cpu: float
    peak_bytes: int  # Resident memory, summed over the whole process tree: shared pages count many times.
    stdout: str


class Ratio(NamedTuple):
    median: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"


def measure(command: Sequence[object], env: Mapping[str, str] | None = None, interval: float = 0.2) -> Run:
    """Run a command from its start to its end."""
    peak, ended = 0, threading.Event()

    def watch(root: psutil.Process) -> None:
        nonlocal peak
        while not ended.wait(interval):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (root, *root.children(recursive=True))))

    # Installed programs run from cached bytecode.
    env = {
        key: value for key, value in {**os.environ, **(env or {})}.items() if key != "PYTHONDONTWRITEBYTECODE"
    }
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen([str(word) for word in command], stdout=out, stderr=log, env=env)
        threading.Thread(target=watch, args=(psutil.Process(process.pid),), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()[-3000:]}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, peak, out.read())


def alternate(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Run each contender once a round, in reverse order every other round."""
    runs: dict[str, list[T]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            runs[name].append(contenders[name]())
    return runs


def ratio(first: Sequence[Run | float], second: Sequence[Run | float]) -> Ratio:
    """`first` over `second`, round by round. Runs are compared by their seconds."""
    values = [getattr(a, "seconds", a) / getattr(b, "seconds", b) for a, b in zip(first, second, strict=True)]
    return Ratio(statistics.median(values), min(values), max(values))


def report(runs: Mapping[str, Sequence[Run]]) -> None:
    width = max(map(len, runs))
    for name, each in runs.items():
        seconds = [run.seconds for run in each]
        median = statistics.median(seconds)
        print(
            f"  {name:<{width}}  {median:6.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"
            f"  cpu {statistics.median(run.cpu for run in each):6.1f} s"
            f"  peak {max(run.peak_bytes for run in each) / 1e6:5.0f} MB",
            flush=True,
        )


def machine() -> str:
    memory, python = psutil.virtual_memory().total / 2**30, platform.python_version()
    return f"{platform.machine()}, {every_core()} cores, {memory:.0f} GiB, Python {python}"


def fresh(folder: Path) -> Path:
    """Clear old output. Writes that are still pending would slow the next run."""
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    return folder


def build_command(source: Path, out: Path, *options: object) -> list[object]:
    return [sys.executable, "-m", "shardwright", "build", source, out, "--name", "bench", "--json", *options]


def arguments(description: str | None, rounds: int = 3) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--scratch", type=Path, help="where to make the files; default: the temporary folder")
    return parser


@contextlib.contextmanager
def scratch(options: argparse.Namespace) -> Iterator[Path]:
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory(prefix="shardwright-bench-", dir=options.scratch) as folder:
        yield Path(folder).resolve()
