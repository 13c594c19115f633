"""A small source of each kind that has no boxes or masks, made with none of our code."""

import io
import json
import shutil
import tarfile

import numpy as np
from PIL import Image
from support import ROOT, class_folders, encoded, picture, put, run_python

WITH_TENSORFLOW = """
import json, pathlib, sys, numpy as np, tensorflow as tf, tensorflow_datasets as tfds
root = pathlib.Path(sys.argv[1])
photos = [path.read_bytes() for path in sorted(root.glob("folders/train/*/000?.jpg"))]

(root / "tfrecords").mkdir()
(root / "tfrecords/labels.txt").write_text("0:dog\\n1:cat\\n")
for split, chosen in (("train", photos[:6]), ("validation", photos[6:8])):
    with tf.io.TFRecordWriter(str(root / f"tfrecords/{split}-00000-of-00001")) as writer:
        for i, photo in enumerate(chosen):
            example = tf.train.Example()
            example.features.feature["image/encoded"].bytes_list.value.append(photo)
            example.features.feature["image/class/label"].int64_list.value.append(i % 2)
            example.features.feature["box"].float_list.value.extend([0.25, 0.5, i])
            writer.write(example.SerializeToString())

class ShardwrightGolden(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    def _info(self):
        features = {
            "image": tfds.features.Image(),
            "mask": tfds.features.Image(shape=(None, None, 1)),
            "label": tfds.features.ClassLabel(names=["zebra", "ant"]),
            "tags": tfds.features.Sequence(tfds.features.ClassLabel(names=["wild", "tame"])),
            "note": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )
    def _split_generators(self, manager):
        return {"train": self._generate_examples(photos[:5]), "test": self._generate_examples(photos[5:7])}
    def _generate_examples(self, chosen):
        for i, photo in enumerate(chosen):
            mask = np.full((4, 4, 1), i, np.uint8)
            yield i, {"image": photo, "mask": mask, "label": i % 2, "tags": [0, i % 2], "note": f"n{i}"}

for folder, file_format in (("tfds", "tfrecord"), ("array_records", "array_record")):
    builder = ShardwrightGolden(data_dir=str(root / folder), file_format=file_format)
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
print(json.dumps(None))
"""


def photo(seed, size=(48, 40), orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(picture(seed, size), exif=exif)


def folders(root):
    class_folders(root / "train", 5)
    class_folders(root / "val", 2, size=(150, 131), seed=1)
    for orientation in range(1, 9):
        put(root / f"train/cat/turned/{orientation}.jpg", photo(orientation, (141, 100), orientation))
    put(root / "train/dog/clear.png", encoded(picture(9).convert("LA"), "PNG"))
    put(root / "train/dog/cut.jpg", photo(10)[:-300])
    put(root / "test/0.jpg", photo(11))


def sidecars(root):
    for i in range(12):
        put(root / f"{i}.jpg", photo(i, (40 + i, 60)))
        fields = {"id": f'n°{i} "q"', "label_name": ("chat", "élan")[i % 2], "site": f"é{i % 4}", "n": i / 2}
        put(root / f"{i}.json", json.dumps(fields))
    put(root / "0.txt", "a caption")
    put(root / "1.txt", "")
    put(root / "1.mask.png", encoded(picture(1), "PNG"))
    put(root / "2.meta", b"\0\1")
    put(root / "3.image_id", b"a name that another starts with")
    put(root / "bad.jpg", photo(12))
    put(root / "bad.json", '{"label_name": ')


def table(root):
    rows = ["file_name;label;split;site"]
    for i in range(10):
        put(root / f"images/{i}.jpg", photo(i))
        rows.append(f"{i}.jpg;{i % 3 * 5};{'val' if i > 7 else 'train'};{'garden' * (i % 2)}")
    put(root / "labels.csv", "\r\n".join([*rows, "gone.jpg;0;train;"]))


def json_lines(root):
    rows = [{"image": f"{i}.png", "category": "ab"[i % 2], "box": [1, 2, 3, i]} for i in range(6)]
    for i in range(6):
        put(root / f"{i}.png", encoded(picture(i), "PNG"))
    put(root / "metadata.jsonl", "\n".join(map(json.dumps, rows)))


def images_alone(root):
    for i in range(5):
        put(root / f"{i}.jpg", photo(i))
        put(root / f"{i}.txt", f"caption {i}")


def tars(root):
    root.mkdir()
    for name, mode in (("pets-train-0.tar", "w"), ("pets-train-1.tar", "w"), ("pets-val-0.tar.gz", "w:gz")):
        with tarfile.open(root / name, mode) as archive:
            for i in range(3):
                members = {"jpg": photo([len(name), i]), "cls": b"%d" % (i % 2), "json": b'{"n": %d}' % i}
                for extension, data in members.items():
                    info = tarfile.TarInfo(f"{i}.{extension}")
                    info.size = len(data)
                    archive.addfile(info, io.BytesIO(data))


def pixels(count):
    return np.stack([np.asarray(picture(i, (32, 32))) for i in range(count)])


def cifar(root):
    records = [bytes([i % 10]) + image.transpose(2, 0, 1).tobytes() for i, image in enumerate(pixels(6))]
    put(root / "data_batch_1.bin", b"".join(records[:4]))
    put(root / "test_batch.bin", b"".join(records[4:]))
    put(root / "batches.meta.txt", "\n".join("jihgfedcba"))


def arrays(root):
    root.mkdir()
    images = pixels(6)
    np.savez_compressed(
        root / "digits.npz",
        x_train=images[:4, :, :, 0],
        y_train=[0, 1, 1, 0],
        weight_train=[0.5, 1, 2, 4],
        x_test=images[4:] / 255,
        y_test=[1, 0],
        class_names=["one", "nought"],
    )


def own_dataset(root):
    shutil.copytree(ROOT / "tests/project/format1/tiny", root)


def own_tars(root):
    own_dataset(root)
    for shard in root.glob("*/*.tfrecord-*"):
        shard.unlink()


def make_all(root):
    """Each source, in a folder of its name."""
    makers = (folders, sidecars, table, json_lines, images_alone, tars, cifar, arrays, own_dataset, own_tars)
    for make in makers:
        make(root / make.__name__)
    run_python(WITH_TENSORFLOW, root)
    return root
