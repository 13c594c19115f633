"""The working tree beside an earlier revision, in one run: builds, start-up and the reader."""

import functools
import json
import os
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import corpus
import harness

HERE = Path(__file__).resolve().parent
CASES = ("resize", "keep", "startup", "reader")
STARTUP_COUNT = 100
RESIZE = ("--resize", 256)
# What `python -v` prints as it loads the launcher's and the driver's module.
LOADED_MODULE = re.compile(
    r"# code object from '?(.*)/shardwright/runners/(?:__pycache__/)?(launch|driver)\."
)


@dataclass(frozen=True)
class Side:
    name: str
    root: Path  # The folder that holds its `shardwright` package.

    def environment(self) -> dict[str, str]:
        # Without PYTHONSAFEPATH, a package in the current folder would come first.
        return {"PYTHONPATH": str(self.root), "PYTHONSAFEPATH": "1"}

    def build(self, source: Path, out: Path, *options: object) -> harness.Run:
        return harness.measure(
            harness.build_command(source, harness.fresh(out), *options), self.environment()
        )

    def read(self, dataset: Path) -> dict[str, float]:
        command = [sys.executable, HERE / "contenders/public_reader.py", dataset]
        return json.loads(harness.measure(command, self.environment()).stdout)

    def check_imports(self, source: Path, out: Path) -> None:
        """Exit unless a build's launcher and driver load this side's code. It also compiles that code."""
        command = harness.build_command(source, harness.fresh(out), "--verbose")
        environment = {**os.environ, **self.environment(), "PYTHONVERBOSE": "1"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{self.name} cannot build. Run: PYTHONPATH={self.root} {' '.join(map(str, command))}")
        loaded = set(LOADED_MODULE.findall(done.stderr))
        if loaded != {(str(self.root), "launch"), (str(self.root), "driver")}:
            sys.exit(f"{self.name} should load its code from {self.root}, but it loaded {sorted(loaded)}.")


def unpack(revision: str, folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "-o", archive, revision, "shardwright"], cwd=HERE.parent, check=True)
    folder.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


def compare_builds(new: Side, old: Side, rounds: int, source: Path, *options: object) -> None:
    out = source.with_name("out")
    contenders = {side.name: functools.partial(side.build, source, out, *options) for side in (new, old)}
    runs = harness.alternate(contenders, rounds)
    harness.report(runs)
    print(f"  {new.name} takes {harness.ratio(runs[new.name], runs[old.name])} of the time")


def compare_rebuilds(new: Side, old: Side, rounds: int, source: Path) -> None:
    contenders = {}
    for number, side in enumerate((new, old)):
        out = source.with_name(f"again{number}")
        side.build(source, out, *RESIZE)
        command = harness.build_command(source, out, *RESIZE)
        contenders[side.name] = functools.partial(harness.measure, command, side.environment())
    runs = harness.alternate(contenders, rounds)
    harness.report(runs)
    print(f"  {new.name} takes {harness.ratio(runs[new.name], runs[old.name])} of the time")


def compare_readers(new: Side, old: Side, rounds: int, source: Path) -> None:
    out = source.with_name("out")
    old.build(source, out, *RESIZE, "--shard-size", "64MB")
    contenders = {side.name: functools.partial(side.read, out / "bench") for side in (new, old)}
    harness.alternate(contenders, 1)  # Fills the page cache, and compiles the reader's code.
    runs = harness.alternate(contenders, rounds)
    for figure in ("images_per_second", "seconds_to_first_batch"):
        new_values = [run[figure] for run in runs[new.name]]
        old_values = [run[figure] for run in runs[old.name]]
        print(
            f"  {figure.replace('_', ' ')}: {new.name} {statistics.median(new_values):,.2f},"
            f" {old.name} {statistics.median(old_values):,.2f}, ratio {harness.ratio(new_values, old_values)}"
        )


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("revision", nargs="?", default="d3576e1", help="default: the last release")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    if "reader" in options.cases and options.count <= 64:
        parser.error("the reader needs more than one batch: give a --count above 64")
    with harness.scratch(options) as folder:
        new = Side("the working tree", HERE.parent)
        old = Side(options.revision, unpack(options.revision, folder / "revision"))
        few = corpus.repeated(options.photos, folder / "few", STARTUP_COUNT)
        many = corpus.repeated(options.photos, folder / "many", options.count)
        for side in (new, old):
            side.check_imports(few, folder / "out")

        if "resize" in options.cases:
            print(f"\n{options.count:,} photos, resized to 256")
            compare_builds(new, old, options.rounds, many, *RESIZE)
        if "keep" in options.cases:
            print(f"\n{options.count:,} photos, kept")
            compare_builds(new, old, options.rounds, many)
        if "startup" in options.cases:
            print(f"\nStart-up: {STARTUP_COUNT} photos, resized to 256")
            compare_builds(new, old, 3 * options.rounds, few, *RESIZE)
            print("\nThe same again, with nothing changed")
            compare_rebuilds(new, old, 3 * options.rounds, few)
        if "reader" in options.cases:
            print(f"\nThe reader: {options.count:,} photos, shuffled, batch 64, a random 224 crop")
            compare_readers(new, old, options.rounds, many)


if __name__ == "__main__":
    main()
