"""A build that drops blurry photos, blurs a region and resizes, beside a bare pool and Ray Data."""

import json
import sys
import tarfile
from pathlib import Path

import corpus
import harness
from harness import build_command, fresh, measure, ratio

CONTENDERS = Path(__file__).resolve().parent / "contenders"
STEPS = [f"--step={CONTENDERS}/pixel_work.py:{name}" for name in ("drop_blurry", "blur_middle")]
SIDE = 256


def images_in(out: Path) -> int:
    count = 0
    for path in out.rglob("*.tar"):
        with tarfile.open(path) as tar:
            count += sum(name.endswith(".jpg") for name in tar.getnames())
    return count


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--ray-python", type=Path, help="a Python that has ray[data], Pillow and webdataset")
    parser.add_argument("--scaling", action="store_true", help="also build ten times the photos, once")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        source, out = corpus.repeated(options.photos, folder / "photos", options.count), folder / "out"
        written = set()

        def run(command: list[object]) -> harness.Run:
            fresh(out)
            done = measure(command)
            written.add(images_in(out))
            return done

        commands = {
            "shardwright": build_command(source, out, "--resize", SIDE, *STEPS),
            "bare pool": [sys.executable, CONTENDERS / "bare_pool.py", source, out, SIDE, "with steps"],
        }
        if options.ray_python:
            commands["Ray Data"] = [options.ray_python, CONTENDERS / "ray_data.py", source, out, SIDE]
        runs = harness.alternate(
            {name: lambda command=command: run(command) for name, command in commands.items()}, options.rounds
        )
        assert len(written) == 1, f"the contenders kept different numbers of photos: {written}"
        print(f"\n{options.count:,} photos, of which each contender keeps {written.pop():,}")
        harness.report(runs)
        ours = runs["shardwright"]
        print(f"  shardwright takes {ratio(ours, runs['bare pool'])} times as long as the bare pool")
        if options.ray_python:
            print(f"  shardwright is {ratio(runs['Ray Data'], ours)} times as fast as Ray Data")

        if options.scaling:
            more = corpus.repeated(options.photos, fresh(source), 10 * options.count)
            large = measure(build_command(more, fresh(out), "--resize", SIDE, *STEPS))
            assert json.loads(large.stdout)["images_processed"] == 10 * options.count
            harness.report({"ten times the photos": [large]})
            print(f"  they take {ratio([large] * len(ours), ours)} times as long")


if __name__ == "__main__":
    main()
