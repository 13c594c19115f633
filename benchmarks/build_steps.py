"""A build that drops blurry photos, blurs a region and resizes, beside a bare pool and Ray Data."""

import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import corpus
import harness
from harness import build_command, fresh, measure, ratio

CONTENDERS = Path(__file__).resolve().parent / "contenders"
STEPS = [f"--step={CONTENDERS}/pixel_work.py:{name}" for name in ("drop_blurry", "blur_middle")]
SIDE = 256
# Ray listens on every interface and asks clouds' metadata servers, so it gets a network with only loopback.
ON_LOOPBACK = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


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
        if (
            options.ray_python
            and subprocess.run(shlex.join([*ON_LOOPBACK, "true"]), shell=True).returncode == 0
        ):
            ray = [options.ray_python, CONTENDERS / "ray_data.py", source, out, SIDE]
            commands["Ray Data"] = [*ON_LOOPBACK, *ray]
        runs = harness.alternate(
            {name: lambda command=command: run(command) for name, command in commands.items()}, options.rounds
        )
        assert len(written) == 1, f"the contenders kept different numbers of photos: {written}"
        print(f"\n{options.count:,} photos, of which each contender keeps {written.pop():,}")
        harness.report(runs)
        ours = runs["shardwright"]
        print(f"  shardwright takes {ratio(ours, runs['bare pool'])} times as long as the bare pool")
        if "Ray Data" in runs:
            print(f"  shardwright is {ratio(runs['Ray Data'], ours)} times as fast as Ray Data")
        elif options.ray_python:
            sys.exit("Ray was not run: it needs Linux with user namespaces, unshare and iproute2.")


if __name__ == "__main__":
    main()
