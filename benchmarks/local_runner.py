"""What runners/local/ earns: the same builds with forked workers and with Beam's own runner."""

import functools
import json
from pathlib import Path

import corpus
import harness

from shardwright.common.machine import every_core

SMALL_COUNT = 100


def build(source: Path, out: Path, runner: str) -> harness.Run:
    workers = max(2, every_core())  # One worker would run inside the driver, on either side.
    command = harness.build_command(
        source, harness.fresh(out), "--resize", 256, "--workers", workers, "--runner", runner
    )
    return harness.measure(command)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=2_000, help="photos in the larger case")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        for count in sorted({SMALL_COUNT, options.count}):
            source = corpus.repeated(options.photos, folder / f"photos-{count}", count)
            contenders = {
                "forked": functools.partial(build, source, folder / "out", "DirectRunner"),
                "stock": functools.partial(build, source, folder / "out", "FnApiRunner"),
            }
            runs = harness.alternate(contenders, options.rounds)
            assert len({json.loads(run.stdout)["digest"] for run in runs["forked"] + runs["stock"]}) == 1
            print(f"\n{count:,} photos, resized to 256")
            harness.report(runs)
            print(f"  Beam's own workers take {harness.ratio(runs['stock'], runs['forked'])} times as long")


if __name__ == "__main__":
    main()
