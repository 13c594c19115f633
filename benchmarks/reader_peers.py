"""The reader against tuned tf.data and against webdataset: images a second, and time to the first batch."""

import functools
import json
import statistics
import sys
import time
from pathlib import Path

import harness
from reader_contenders import CONTENDERS, CROP, DECODER, SIDE

from shardwright.dataset import index, manifest


def main():
    parser = harness.arguments(__doc__)
    parser.add_argument("dataset", help=f"labelled JPEGs in both formats, built with --resize {SIDE}")
    parser.add_argument("--batches", type=int, default=200, help="timed batches in each run")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the peers")
    options = parser.parse_args()

    folder, found = manifest.find(options.dataset)
    indexes = (index.load(folder, shard).rows for shard in found.shards["train"])
    enlarge = any(min(rows["width"].min(), rows["height"].min()) < CROP for rows in indexes)
    print(harness.machine())
    if enlarge:
        print(f"Some images are too small to crop, so every contender enlarges those under {SIDE} pixels.")

    def run(name):
        python = sys.executable if name.startswith("shardwright") or name == DECODER else options.python
        script, job = Path(__file__).with_name("reader_contenders.py"), "enlarge" if enlarge else "crop"
        # No cloud client may look for a metadata server: the wait would count against TFDS.
        offline = {"NO_GCE_CHECK": "true", "TF_CPP_MIN_LOG_LEVEL": "2"}
        return harness.measure([python, script, name, folder, job, options.batches, time.time()], offline)

    runs = harness.alternate({name: functools.partial(run, name) for name in CONTENDERS}, options.rounds)
    print("Whole runs:")
    harness.report(runs)
    results = {name: [json.loads(run.stdout.splitlines()[-1]) for run in each] for name, each in runs.items()}
    rates, firsts = (
        {name: [one[key] for one in results[name]] for name in runs} for key in ("rate", "first")
    )
    print("Once started, and from the start of the process to the first batch:")
    for name in runs:
        rate, first = statistics.median(rates[name]), statistics.median(firsts[name])
        line = f"  {name:<24} {rate:6.0f} images/s {first:6.2f} s"
        if name == DECODER:
            line += f"   {harness.ratio(rates[name], rates['tf.data'])} times as fast as tf.data"
        elif not name.startswith("shardwright"):
            line += f"   shardwright is {harness.ratio(rates['shardwright'], rates[name])} times as fast,"
            line += f" {harness.ratio(firsts[name], firsts['shardwright'])} times as soon"
        print(line)


if __name__ == "__main__":
    main()
