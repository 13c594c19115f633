"""TFDS's three metadata files, written by TFDS itself. That loads no TensorFlow."""

import tempfile
from importlib import util
from pathlib import Path
from typing import Any

from shardwright.dataset import layout, tfrecord
from shardwright.dataset.manifest import Schema, Shard


def load_library() -> Any:
    """TFDS, with the parts that it loads lazily. That takes about a second."""
    import tensorflow_datasets as tfds

    return tfds.core.DatasetInfo and tfds


def is_built_in(name: str) -> bool:
    """Whether TFDS's catalogue has this name, judged by its files: asking TFDS would load TensorFlow."""
    spec = util.find_spec("tensorflow_datasets")
    root = Path(spec.origin).parent if spec and spec.origin else None
    places = (f"datasets/{name}", f"url_checksums/{name}.txt", f"image_classification/{name}.py")
    return root is not None and any((root / place).exists() for place in places)


def metadata_files(
    name: str, version: str, schema: Schema, classes: list[str], shards: dict[str, list[Shard]]
) -> dict[str, bytes]:
    import numpy as np

    tfds = load_library()
    height, width = schema.shape or (None, None)
    features = {
        "image": tfds.features.Image(shape=(height, width, 3), encoding_format=schema.encoding),
        "id": tfds.features.Text(),
    }
    if classes:
        features["label"] = tfds.features.ClassLabel(names=classes)
    if schema.meta:
        features["meta"] = tfds.features.Text()
    for extension in schema.companions:
        is_text = extension.rpartition(".")[2] == "txt"
        feature = tfds.features.Text() if is_text else tfds.features.Tensor(shape=(), dtype=np.str_)
        features[layout.companion_feature(extension)] = feature
    with tempfile.TemporaryDirectory() as folder:
        info = tfds.core.DatasetInfo(
            builder=tfds.core.DatasetIdentity(name, tfds.core.Version(version), folder, "shardwright"),
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label") if classes else None,
        )
        info.set_file_format("tfrecord")
        info.set_splits(tfds.core.SplitDict([_split_info(tfds, split, run) for split, run in shards.items()]))
        info.write_to_directory(folder)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def _split_info(tfds: Any, name: str, shards: list[Shard]) -> Any:
    lengths = [shard.num_samples for shard in shards]
    framing = sum(lengths) * (tfrecord.HEAD + tfrecord.TAIL)
    size = sum(shard.files[layout.TFRECORD].bytes for shard in shards) - framing
    return tfds.core.SplitInfo(name=name, shard_lengths=lengths, num_bytes=size)
