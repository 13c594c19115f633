"""One contender of `reader_peers.py`, in a process of its own. Each imports only what it needs.

All do the standard recipe: shuffle, a random resized crop to 224, a flip, and uint8 batches of 64, for ever.
Usage: NAME FOLDER WARM_UP_BATCHES TIMED_BATCHES LAUNCH_TIME. FOLDER has each one's copy of the same JPEGs.
"""

import itertools
import json
import math
import os
import random
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BATCH, SIDE, WINDOW = 64, 224, 1000
CORES = len(os.sched_getaffinity(0))


def ours(folder, cached=False):
    import shardwright as sw

    loader = sw.open(folder / "bench", "train")
    loader = loader.cache() if cached else loader
    return loader.shuffle().repeat().random_resized_crop(SIDE).batch(BATCH).prefetch(2)


def tf_data(folder):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def crop(data, label):
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(data),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(data, tf.concat([corner[:2], size[:2]], 0), channels=3)
        return tf.image.random_flip_left_right(tf.cast(tf.image.resize(image, [SIDE, SIDE]), tf.uint8)), label

    options = tf.data.Options()
    options.deterministic = False
    samples = tfds.builder_from_directory(folder / "bench/1.0.0").as_dataset(
        split="train",
        shuffle_files=True,
        as_supervised=True,
        decoders={"image": tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(options=options),
    )
    batches = samples.repeat().shuffle(WINDOW).map(crop, tf.data.AUTOTUNE).batch(BATCH, drop_remainder=True)
    return batches.prefetch(tf.data.AUTOTUNE)


class TorchvisionRecipe:
    """From a JPEG's bytes. Channels last is how the decoder laid them out, so stacking is a plain copy."""

    def __init__(self):
        from torchvision.transforms import v2

        self.transform = v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])

    def __call__(self, data):
        import torch
        from torchvision.io import decode_image

        image = decode_image(torch.frombuffer(bytearray(data), dtype=torch.uint8), "RGB")
        return self.transform(image).permute(1, 2, 0)


def torchvision(folder):
    from torch.utils.data import DataLoader, RandomSampler
    from torchvision.datasets import ImageFolder

    data = ImageFolder(folder / "files", TorchvisionRecipe(), loader=lambda path: Path(path).read_bytes())
    sampler = RandomSampler(data, num_samples=100 * len(data))
    return DataLoader(data, BATCH, sampler=sampler, num_workers=CORES, multiprocessing_context="fork")


def random_box(width, height):
    """Left, top, width and height, by torchvision's rule."""
    for _ in range(10):
        area = width * height * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        box_width, box_height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if box_width <= width and box_height <= height:
            left, top = random.randint(0, width - box_width), random.randint(0, height - box_height)
            return left, top, box_width, box_height
    return 0, 0, width, height


def opencv_recipe(data):
    """The fastest known recipe that releases the GIL. Its resize is not antialiased."""
    import cv2
    import simplejpeg

    image = simplejpeg.decode_jpeg(data)
    left, top, width, height = random_box(image.shape[1], image.shape[0])
    image = cv2.resize(image[top : top + height, left : left + width], (SIDE, SIDE))
    return cv2.flip(image, 1) if random.random() < 0.5 else image


def bare_loop(folder, cached=False, files="files"):
    """simplejpeg and `cv2.resize` straight into the batch, from memory: no order, checks or antialiasing."""
    import cv2
    import numpy as np
    import simplejpeg

    cv2.setNumThreads(0)
    images = [path.read_bytes() for path in sorted(folder.glob(f"{files}/*/*"))]
    if cached:
        images = list(map(simplejpeg.decode_jpeg, images))

    def make_batch():
        batch = np.empty((BATCH, SIDE, SIDE, 3), np.uint8)
        for stored, out in zip(random.choices(images, k=BATCH), batch):
            image = stored if cached else simplejpeg.decode_jpeg(stored)
            left, top, width, height = random_box(image.shape[1], image.shape[0])
            cv2.resize(image[top : top + height, left : left + width], (SIDE, SIDE), out)
            if random.random() < 0.5:
                cv2.flip(out, 1, out)
        return (batch,)

    with ThreadPoolExecutor(CORES) as pool:
        pending = deque(pool.submit(make_batch) for _ in range(CORES))
        while True:
            pending.append(pool.submit(make_batch))
            yield pending.popleft().result()


def spdl(folder):
    import cv2
    import numpy as np
    from spdl.pipeline import PipelineBuilder

    cv2.setNumThreads(0)
    paths = sorted(folder.glob("files/*/*"))
    batches_of_paths = (random.sample(paths, BATCH) for _ in itertools.count())

    def load(batch):
        return (np.stack([opencv_recipe(path.read_bytes()) for path in batch]),)

    pipeline = PipelineBuilder().add_source(batches_of_paths).pipe(load, concurrency=CORES).add_sink(2)
    return pipeline.build(num_threads=CORES)


def grain(folder):
    import cv2
    import grain
    import tensorflow_datasets as tfds

    cv2.setNumThreads(0)
    builder = tfds.builder_from_directory(folder / "bench/1.0.0")
    source = builder.as_data_source("train", decoders={"image": tfds.decode.SkipDecoding()})
    samples = grain.MapDataset.source(source).shuffle(0).repeat()
    batches = samples.map(lambda sample: (opencv_recipe(sample["image"]), sample["label"])).batch(BATCH)
    return batches.to_iter_dataset(grain.ReadOptions(num_threads=CORES, prefetch_buffer_size=2 * CORES))


# Those that are compared stand side by side, so that the machine drifts least between them.
CONTENDERS = {
    "torchvision": torchvision,
    "tf.data": tf_data,
    "Grain": grain,
    "SPDL": spdl,
    "shardwright": ours,
    "bare loop": bare_loop,
    "bare loop, no markers": lambda folder: bare_loop(folder, files="unmarked"),
    "to_dataloader()": lambda folder: ours(folder).to_dataloader(),
    "cached": lambda folder: ours(folder, cached=True),
    "bare loop, cached": lambda folder: bare_loop(folder, cached=True),
}


def main(name, folder, warm_up, count, launched):
    batches = iter(CONTENDERS[name](Path(folder)))
    batch = next(batches)
    first = time.time() - float(launched)
    images = batch["image"] if isinstance(batch, dict) else batch[0]
    assert sorted(images.shape) == [3, BATCH, SIDE, SIDE], images.shape
    for _ in range(int(warm_up)):
        next(batches)
    start = time.perf_counter()
    for _ in range(int(count)):
        next(batches)
    print(json.dumps({"first": first, "rate": int(count) * BATCH / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
