"""The usual glue: a TFDS builder, then a pass that re-encodes each image into tars. Usage: SOURCE OUT"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow_datasets as tfds

# webdataset would load PyTorch, which this job does not need.
sys.modules["torch"] = None

import webdataset as wds  # noqa: E402

SOURCE, OUT = map(Path, sys.argv[1:3])


class ShardwrightBench(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> Any:
        label = tfds.features.ClassLabel(names=sorted(os.listdir(SOURCE)))
        features = {"image": tfds.features.Image(), "label": label, "id": tfds.features.Text()}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> Any:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[Any]:
        for path in SOURCE.glob("*/*"):
            yield path.stem, {"image": path, "label": path.parent.name, "id": path.stem}


tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Else it asks the network for this dataset first.
builder = ShardwrightBench(data_dir=OUT)
builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
encoded = builder.as_dataset(split="train").map(
    lambda x: (x["id"], tf.io.encode_jpeg(x["image"], quality=90), x["label"]),
    num_parallel_calls=tf.data.AUTOTUNE,
)
with wds.ShardWriter(str(OUT / "%06d.tar"), maxsize=256e6, verbose=0) as tars:
    for key, image, label in encoded.prefetch(tf.data.AUTOTUNE).as_numpy_iterator():
        tars.write({"__key__": key.decode(), "jpg": image, "cls": int(label), "json": {"id": key.decode()}})
