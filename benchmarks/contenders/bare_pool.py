"""The floor: a process pool with shardwright's image function and shard writer, and nothing else.

It has no Beam, cache, order, even shards or metadata. Usage: SOURCE OUT [SHORTER_SIDE]
"""

import hashlib
import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from shardwright.dataset import layout
from shardwright.dataset.manifest import Schema
from shardwright.dataset.sample import Sample
from shardwright.dataset.shards import Record, write_shard
from shardwright.images.prepare import prepare_image
from shardwright.images.recipe import Recipe
from shardwright.options import every_core

SOURCE, OUT = sys.argv[1:3]
RECIPE = Recipe(int(sys.argv[3]) if sys.argv[3:] else None)
CLASSES = sorted(os.listdir(SOURCE))


def record(name: str) -> Record:
    data = Path(SOURCE, name).read_bytes()
    prepared, label = prepare_image(data, RECIPE), name.partition("/")[0]
    image = prepared.data or data
    fields = dict(zip(Sample._fields[-5:-1], prepared.size + prepared.original_size))
    sample = Sample(
        name, "train", label, name, "", 0, 0, "", False, sha256=hashlib.sha256(image).digest(), **fields
    )
    return Record(sample, CLASSES.index(label), image, {})


def shard(number: int, count: int, names: list[str]) -> None:
    paths = {
        kind: layout.shard_path(kind, "bench", "train", number, count)
        for kind in (layout.INDEX, *layout.FORMATS)
    }
    write_shard(map(record, names), Schema("jpeg", None, False, []), OUT, paths)


if __name__ == "__main__":
    names = [f"{label}/{name}" for label in CLASSES for name in os.listdir(Path(SOURCE, label))]
    count = min(len(names), 40 * every_core())
    with multiprocessing.get_context("fork").Pool(every_core()) as pool:
        pool.starmap(shard, [(number, count, names[number::count]) for number in range(count)], chunksize=1)
