import gzip
import io
import json
import tarfile

import numpy as np
import pytest
from PIL import Image
from support import cli, cli_json, encoded, picture, put, real_data, run_python

from shardwright.dataset import example, tfrecord
from shardwright.errors import DataError

PNG = encoded(picture(0), "PNG")


def tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def records(*examples):
    return b"".join(piece for item in examples for piece in tfrecord.frame(example.encode(item, "")[0]))


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:xz"])
def test_a_tar_in_any_order_with_any_names(scan, tmp_path, mode):
    members = {"a 2.0.jpg": b"A", "../../b.png": b"B", "a 2.1.jpg": b"C", "a 2.1.cls": b"1\n", "z.cls": b"0"}
    members |= {"a 2.0.json": b'{"label": "x", "n": 1}', "../../b.cls": b"2", "../../b.txt": b"hi"}
    found = scan(tar(tmp_path / "pets-val-000.tar", members, mode))
    assert [(s.id, s.split, s.label, s.meta) for s in found.samples] == [
        ("a 2.0", "val", "x", '{"n":1}'),
        ("a 2.1", "val", "1", ""),
        ("../../b", "val", "2", ""),
    ]
    assert found.images == [b"A", b"C", b"B"] and found.companions[2] == {"txt": b"hi"}
    assert list(found.rejects) == ["pets-val-000.tar/z"]
    assert not (tmp_path.parent.parent / "b.png").exists()


def test_keys_that_repeat_across_shards_stay_apart(scan, tmp_path):
    for i in range(2):
        tar(tmp_path / f"s-{i}.tar", {"0.png": PNG, "0.cls": b"%d" % i})
    rows = [("train", "s-0/0", "0"), ("train", "s-1/0", "1")]
    assert scan(tmp_path).rows == scan(tmp_path / "s-{0..1}.tar").rows == rows
    assert scan(tmp_path / "s-0.tar").rows == [("train", "0", "0")]
    assert scan(tmp_path / "s-0.tar", id_field="shard/key").rows == rows[:1]
    with pytest.raises(DataError, match=r"s-2\.tar is missing"):
        scan(tmp_path / "s-{0..2}.tar")


def test_a_cut_archive_is_refused(scan, tmp_path):
    path = tar(tmp_path / "a.tgz", {"0.png": PNG}, "w:gz")
    with pytest.raises(DataError, match="damaged"):
        scan(put(path, path.read_bytes()[:-30]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_plain_tfrecords(scan, tmp_path, pack):
    good = {"image/encoded": PNG, "image/class/label": 1, "note": b"hi", "mask": PNG + b"m"}
    put(tmp_path / "validation-00000-of-00001", pack(records(good, {"image/class/label": 0})))
    put(tmp_path / "labels.txt", "0:dog\n1:cat\n")
    found = scan(tmp_path)
    assert found.rows == [("validation", "validation-00000-of-00001:0", "cat")]
    assert (found.source.classes, found.samples[0].meta) == (("dog", "cat"), '{"note":"hi"}')
    assert (found.images, found.companions) == ([PNG], [{"mask.png": PNG + b"m"}])
    assert list(found.rejects.values()) == ["the record has no image"]


PREPARE = """
import json, sys, numpy as np, tensorflow_datasets as tfds
f = tfds.features
class ShardwrightToy(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    def _info(self):
        return tfds.core.DatasetInfo(builder=self, disable_shuffling=True, features=f.FeaturesDict({
            "photo": f.Image(), "mask": f.Image(shape=(None, None, 1)), "name": f.Text(),
            "kind": f.ClassLabel(names=["zebra", "ant"]),
            "objects": f.Sequence({"box": f.BBoxFeature(), "what": f.ClassLabel(names=["p", "q"])}),
        }), supervised_keys=("photo", "kind"))
    def _split_generators(self, manager):
        return {"train": self._generate_examples(), "extra": self._generate_examples()}
    def _generate_examples(self):
        for i in range(2):
            yield i, {"photo": np.full((4, 4, 3), i, "u1"), "mask": np.zeros((4, 4, 1), "u1"), "name": "é",
                      "kind": i, "objects": [{"box": f.BBox(0.0, 0.0, 0.5, 1.0), "what": 1}]}
for form in ("tfrecord", "array_record"):
    ShardwrightToy(data_dir=f"{sys.argv[1]}/{form}", file_format=form).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False))
print(0)
"""


def test_what_stock_tfds_prepared_keeps_its_features(scan, tmp_path):
    offline = "import tensorflow_datasets as t; t.core.utils.gcs_utils._is_gcs_disabled = True\n"
    run_python(
        "import runpy, sys; runpy.run_path(sys.argv[2])",
        tmp_path,
        put(tmp_path / "toy.py", offline + PREPARE),
    )
    for form in ("tfrecord", "array_record"):
        found = scan(tmp_path / form)
        assert (found.source.classes, found.source.splits) == (("zebra", "ant"), ("train", "extra"))
        assert [s[:3] for s in found.samples[:2]] == [("0", "train", "zebra"), ("1", "train", "ant")]
        assert [np.array(Image.open(io.BytesIO(data))).max() for data in found.images] == [0, 1, 0, 1]
        meta = {"name": "é", "objects/box": [[0, 0, 0.5, 1]], "objects/what": ["q"]}
        assert json.loads(found.samples[0].meta) == meta and list(found.companions[0]) == ["mask.png"]
    put(next((tmp_path / "tfrecord").rglob("*-train.tfrecord-*")), b"")
    with pytest.raises(DataError, match="holds 0 records"):
        scan(tmp_path / "tfrecord")


def test_cifar_100_has_two_labels(scan, tmp_path):
    pixels = bytes(range(256)) * 12
    put(tmp_path / "test.bin", bytes([1, 70]) + pixels)
    put(tmp_path / "coarse_label_names.txt", "fish\nbirds\n\n")
    found = scan(tmp_path)
    assert (found.rows, found.images) == ([("test", "test.bin:0", "70")], [pixels])
    assert found.samples[0].meta == '{"coarse_label":"birds"}'
    assert scan(tmp_path, label_field="coarse_label").samples[0].label == "birds"
    with pytest.raises(DataError, match="whole number"):
        scan(put(tmp_path / "test.bin", pixels))


@pytest.mark.parametrize("form", ["savez", "savez_compressed", "folder", "floats"])
def test_numpy_arrays(scan, tmp_path, form):
    x = np.random.default_rng(0).integers(0, 256, (600, 5, 6, 3), dtype=np.uint8)
    y = np.arange(600) % 3
    arrays = {
        "x_train": x / 255 if form == "floats" else x,
        "y_train": np.eye(3)[y],
        "X_test": x[:1, :, :, 0].copy(),
    }
    if form.startswith("savez"):
        getattr(np, form)(tmp_path / "d.npz", **arrays)
    else:
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
    found = scan(tmp_path)
    assert [s[:3] for s in found.samples] == [("0", "test", None)] + [
        (str(i), "train", str(y[i])) for i in range(600)
    ]
    assert b"".join(found.images[1:]) == x.tobytes()
    assert [s.raw for s in found.samples[:2]] == [(5, 6, 1, False), (5, 6, 3, False)]
    assert len({(s.stamp, s.offset) for s in found.samples}) == 601


@pytest.mark.parametrize(
    "images, labels, message",
    [
        (np.zeros((2, 5, 5), "u1"), np.array([{}, {}]), "never unpickled"),
        (np.zeros((2, 5, 5), "u1"), np.arange(3), "has 2 images"),
        (np.zeros((2, 25), "u1"), np.arange(2), "Reshape"),
        (np.full((2, 5, 5), -1.0), np.arange(2), "uint8"),
    ],
)
def test_arrays_that_cannot_be_read_say_why(scan, tmp_path, images, labels, message):
    np.savez(tmp_path / "d.npz", images=images, labels=labels)
    with pytest.raises(DataError, match=message):
        scan(tmp_path / "d.npz")


def test_our_own_output_builds_again_into_the_same_samples(scan, tmp_path):
    for i, name in enumerate(["a 2.0", "a 2.1", "é"]):
        put(tmp_path / f"in/{name}.png", encoded(picture(i), "PNG"))
        fields = {"label_name": "ab"[i % 2], "split": "holdout" if i == 2 else "train"}
        put(tmp_path / f"in/{name}.json", json.dumps(fields | ({"label": 7, "width": [1.5]} if i else {})))
    put(tmp_path / "in/a 2.0.txt", "a caption")
    put(tmp_path / "in/a 2.1.mask.png", PNG)
    classes = put(tmp_path / "classes.txt", "b\nunused\na\n")
    cli(
        "build",
        tmp_path / "in",
        tmp_path / "out",
        "--name",
        "d",
        "--classes",
        classes,
        "--companion",
        "mask.png",
    )

    def content(found):
        return sorted(zip([(*s[:3], s.meta) for s in found.samples], found.images, found.companions))

    expected = content(scan(tmp_path / "in", companions=("mask.png",)))
    for path in ("out", "out/d/1.0.0", "out/d/1.0.0/webdataset"):
        found = scan(tmp_path / path)
        assert content(found) == expected and found.source.classes == ("b", "unused", "a")
    cli("build", tmp_path / "out/d/1.0.0/webdataset", tmp_path / "again", "--name", "d")
    first, second = (
        [p.read_bytes() for p in sorted((tmp_path / out / "d").rglob("*.tfrecord-*"))]
        for out in ("out", "again")
    )
    assert first == second and len(first) == 2


COMPARE = """
import glob, io, json, sys, numpy as np, tensorflow as tf, tensorflow_datasets as tfds, tarfile
from PIL import Image
data, out = sys.argv[1:]
def rgb(png): return np.array(Image.open(io.BytesIO(png)).convert("RGB")).tobytes()
def examples(pattern):
    for record in tf.data.TFRecordDataset(glob.glob(f"{data}/{pattern}")).as_numpy_iterator():
        f = tf.train.Example.FromString(record).features.feature
        yield rgb(f["image"].bytes_list.value[0]), f["label"].int64_list.value[0]
def built(name):
    builder = tfds.builder_from_directory(f"{out}/{name}/1.0.0")
    pairs = builder.as_dataset(split="all", as_supervised=True).as_numpy_iterator()
    names = builder.info.features["label"].names
    return sorted((image.tobytes(), int(names[i] if name == "tgz" else i)) for image, i in pairs)
tar = tarfile.open(f"{data}/webdataset/sample.tgz")
files = {member.name: tar.extractfile(member).read() for member in tar}
cifar = sorted(examples("tfrecord/*.tfrecord"))
expected = {
    "digits": sorted(examples("tfds/mnist/3.0.1/*.tfrecord-*")), "records": cifar, "batches": cifar,
    "tgz": sorted((rgb(v), int(files[k[:-3] + "cls"])) for k, v in files.items() if k.endswith(".png")),
}
print(json.dumps({name: built(name) == pairs and len(pairs) for name, pairs in expected.items()}))
"""


def test_real_datasets_convert_with_every_pixel_and_label(tmp_path):
    sources = {"digits": "tfds/mnist/3.0.1", "records": "tfrecord", "batches": "cifar-10-batches-bin"}
    sources["tgz"] = "webdataset/sample.tgz"
    built = {
        name: cli_json("build", real_data(path), tmp_path, "--name", name) for name, path in sources.items()
    }
    counts = built["digits"]["splits"]["test"]["class_counts"]
    assert [counts[str(digit)] for digit in range(10)] == [
        980,
        1135,
        1032,
        1010,
        982,
        892,
        958,
        1028,
        974,
        1009,
    ]
    assert run_python(COMPARE, real_data(""), tmp_path) == {
        "digits": 10_000,
        "records": 256,
        "batches": 256,
        "tgz": 90,
    }
