"""Two Dask workers: photos beside the local runner, and each process's peak memory for many small images."""

import json
import re
import sys
from pathlib import Path

import corpus
import harness
from harness import build_command, fresh, measure

from shardwright.runners.launch import ALLOCATOR

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import dask_cluster


def beside_local(source: Path, out: Path, address: str, rounds: int) -> None:
    def build(*flags: object) -> harness.Run:
        return measure(build_command(source, fresh(out), "--resize", 256, *flags))

    runs = harness.alternate({"local": build, "Dask": lambda: build(*dask_cluster.flags(address))}, rounds)
    assert len({json.loads(run.stdout)["digest"] for run in runs["local"] + runs["Dask"]}) == 1
    harness.report(runs)
    print(f"  Dask takes {harness.ratio(runs['Dask'], runs['local'])} times as long")


def peak_megabytes() -> int:
    """Of the process that it runs in."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1000


def many_samples(source: Path, out: Path, address: str, count: int) -> None:
    flags = ("--splits", "train=0.9,val=0.1", *dask_cluster.flags(address))
    run = measure(build_command(source, fresh(out), *flags))
    assert sum(split["num_samples"] for split in json.loads(run.stdout)["splits"].values()) == count
    with dask_cluster.connect(address) as client:
        num_tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        scheduler, workers = client.run_on_scheduler(peak_megabytes), client.run(peak_megabytes)
    print(f"{count:,} images of 32x32: {run.seconds:.0f} s, {num_tasks:,} tasks")
    print(f"  peak MB: launcher and driver {run.peak_bytes / 1e6:.0f}, scheduler {scheduler},", end=" ")
    print("workers", *workers.values())


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=10_000, help="of photos")
    parser.add_argument("--tiny-count", type=int, default=1_000_000, help="of small images")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        print(f"{options.count:,} photos, resized to 256. Dask's CPU and memory leave out the cluster's.")
        photos = corpus.repeated(options.photos, folder / "photos", options.count)
        with dask_cluster.cluster(folder, ALLOCATOR) as address:
            beside_local(photos, folder / "out", address, options.rounds)

        tiny = corpus.rescaled(options.photos, folder / "tiny", options.tiny_count, (32, 32))
        (folder / "second").mkdir()  # A new cluster, whose peaks and tasks are this build's alone.
        with dask_cluster.cluster(folder / "second", ALLOCATOR) as address:
            many_samples(tiny, folder / "out", address, options.tiny_count)


if __name__ == "__main__":
    main()
