"""The reader against its peers on the standard recipe: images a second, and time to the first batch."""

import functools
import json
import statistics
import sys
import time
from pathlib import Path

import corpus
import harness
from contenders.readers import BATCH, CONTENDERS

import shardwright as sw
from shardwright.images import jpeg, stored

HERE = Path(__file__).resolve().parent
WARM_UP_BATCHES = 15
QUALITY = 90  # A build's default.
FIGURES = ("rate", "first", "memory")
OURS = ("shardwright", "cached", "to_dataloader()")
COMPARED = [
    *(("shardwright", peer) for peer in ("bare loop", "SPDL", "Grain", "tf.data", "torchvision")),
    ("shardwright", "bare loop, no markers"),
    ("bare loop", "bare loop, no markers"),
    ("cached", "bare loop, cached"),
    ("cached", "shardwright"),
    ("to_dataloader()", "shardwright"),
]


def lay_out(source: Path, folder: Path) -> Path:
    """The same JPEGs of 256 pixels as a dataset of ours, as plain files, and with no restart markers."""
    flags = ("--resize", 256, "--formats", "tfrecord,arrayrecord", "--shard-size", "64MB")
    harness.measure(harness.build_command(source, folder, *flags))
    marked_bytes = unmarked_bytes = 0
    for sample in sw.open(folder / "bench", decode=False):
        pixels = stored.decode(sample["image"], "jpeg")
        unmarked = jpeg.encode(pixels, QUALITY)
        for copy, data in (("files", sample["image"]), ("unmarked", unmarked)):
            path = folder / copy / sample["id"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        marked_bytes += len(jpeg.encode(pixels, QUALITY, marks_blocks=True))
        unmarked_bytes += len(unmarked)
    print(f"  restart markers make the JPEGs {marked_bytes / unmarked_bytes:.3f} times as large")
    return folder


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=4000)
    parser.add_argument("--batches", type=int, default=100, help="timed batches in each run")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the peers")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()

    def run(name: str, folder: Path) -> dict[str, float]:
        python = sys.executable if name in OURS else options.python
        warm_up = WARM_UP_BATCHES + (options.count // BATCH if name == "cached" else 0)
        batches = options.batches * (3 if "cached" in name else 1)
        # No cloud client may look for a metadata server: the wait would count against TFDS.
        environment = {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "2"}
        command = [
            python,
            HERE / "contenders/readers.py",
            name,
            folder,
            warm_up,
            batches,
            time.time(),
        ]
        done = harness.measure(command, environment)
        return {**json.loads(done.stdout.splitlines()[-1]), "memory": done.peak_bytes / 1e9}

    with harness.scratch(options) as folder:
        source = corpus.repeated(options.photos, folder / "photos", options.count)
        copies = lay_out(source, folder / "copies")
        contenders = {name: functools.partial(run, name, copies) for name in options.only}
        runs = harness.alternate(contenders, options.rounds)
    for name, each in runs.items():
        rate, first, memory = (statistics.median(one[key] for one in each) for key in FIGURES)
        print(f"  {name:<21} {rate:6.0f} images/s, first after {first:4.1f} s, {memory:.2f} GB")
    rates = {name: [one["rate"] for one in each] for name, each in runs.items()}
    for ours, other in COMPARED:
        if ours in rates and other in rates:
            print(f"  {ours} is {harness.ratio(rates[ours], rates[other])} times as fast as {other}")


if __name__ == "__main__":
    main()
