"""Time and memory of a build as the number of small samples grows tenfold."""

import functools
import json
from pathlib import Path

import corpus
import harness
from harness import alternate, build_command, fresh, measure, ratio, report


def build(source: Path, count: int) -> harness.Run:
    run = measure(build_command(source, fresh(source.parent / "out"), "--splits", "train=0.9,val=0.1"))
    assert sum(split["num_samples"] for split in json.loads(run.stdout)["splits"].values()) == count
    return run


def main() -> None:
    parser = harness.arguments(__doc__, rounds=1)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=100_000, help="the smaller size")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        contenders = {}
        for count in (10 * options.count, options.count):
            source = corpus.rescaled(options.photos, folder / str(count), count, (32, 32))
            contenders[f"{count:,} files of 32 x 32"] = functools.partial(build, source, count)
        runs = alternate(contenders, options.rounds)
        report(runs)
        print(f"  ten times the samples take {ratio(*runs.values())} times as long")


if __name__ == "__main__":
    main()
