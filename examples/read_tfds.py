"""Read a dataset with stock TensorFlow Datasets. Nothing of shardwright is needed.

python examples/read_tfds.py out/flowers/1.0.0
"""

import argparse
import collections
import json

import tensorflow as tf
import tensorflow_datasets as tfds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="OUT/NAME/VERSION")
    parser.add_argument("--split", default="train")
    parser.add_argument("--size", type=int, default=224)
    options = parser.parse_args()

    builder = tfds.builder_from_directory(options.folder)
    batches = (
        builder.as_dataset(split=options.split, as_supervised=True, shuffle_files=True)
        .shuffle(1000)
        .map(lambda image, label: (tf.image.resize(image, [options.size] * 2), label), tf.data.AUTOTUNE)
        .batch(32)
        .prefetch(tf.data.AUTOTUNE)
    )

    names = builder.info.features["label"].names
    counts = collections.Counter()
    for _images, labels in batches:
        counts.update(names[label] for label in labels.numpy())
    shape = list(batches.element_spec[0].shape[1:])
    print(json.dumps({"image": shape, "class_counts": dict(sorted(counts.items()))}))


if __name__ == "__main__":
    main()
