"""The floor: a process pool with shardwright's image function and shard writer, and nothing else.

It has no Beam, cache, order, even shards or metadata. Usage: SOURCE OUT [SHORTER_SIDE ["with steps"]]
"""

import hashlib
import multiprocessing
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from pixel_work import is_sharp, with_middle_blurred

from shardwright.common.machine import every_core
from shardwright.dataset import layout
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import Schema
from shardwright.features.label import Label
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import Recipe
from shardwright.outputs import Record, output_named
from shardwright.outputs.shards import make_record, write_shard
from shardwright.storage import Blob

SOURCE, OUT = sys.argv[1:3]
RECIPE = Recipe(int(sys.argv[3]) if sys.argv[3:] else None)
HAS_STEPS = sys.argv[4:] == ["with steps"]
CLASSES = sorted(os.listdir(SOURCE))
SCHEMA = Schema("jpeg", features=(Label(tuple(CLASSES)),))
SIZES = ("width", "height", "original_width", "original_height")


def record(name: str) -> Record | None:
    data = Path(SOURCE, name).read_bytes()
    source, label = SourceImage(data, RECIPE), name.partition("/")[0]
    if not HAS_STEPS:
        prepared = source.prepared()
    elif is_sharp(source.upright_pixels()):
        prepared = source.prepared_from(with_middle_blurred(source.upright_pixels()))
    else:
        return None
    image = prepared.data or data
    sizes = dict(zip(SIZES, prepared.size + prepared.original_size))
    sample = Sample(
        name, "train", label, name, Blob("", 0, 0), sha256=hashlib.sha256(image).digest(), **sizes
    )
    return make_record(sample, SCHEMA, image, {})


def shard(number: int, count: int, names: list[str]) -> None:
    outputs = map(output_named, layout.DEFAULT_FORMATS)
    paths = {output: output.shard_path("bench", "train", number, count) for output in outputs}
    write_shard(filter(None, map(record, names)), SCHEMA, OUT, paths, layout.index_path("train", number))


if __name__ == "__main__":
    names = [f"{label}/{name}" for label in CLASSES for name in os.listdir(Path(SOURCE, label))]
    count = min(len(names), 40 * every_core())
    with multiprocessing.get_context("fork").Pool(every_core()) as pool:
        pool.starmap(shard, [(number, count, names[number::count]) for number in range(count)], chunksize=1)
