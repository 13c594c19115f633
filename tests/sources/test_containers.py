import gzip
import io
import json
import shlex
import tarfile

import numpy as np
import pytest
from PIL import Image
from support import cli, cli_json, encoded, picture, put, real_data, run_python, value_lists

from shardwright.errors import DataError, UsageError
from shardwright.features.objects import Objects
from shardwright.outputs.wire import example, framing

PNG = encoded(picture(0), "PNG")
IMAGES = np.zeros((4, 5, 5), "u1")


def tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def records(*examples):
    return b"".join(piece for item in examples for piece in framing.frame(example.encode(value_lists(item))))


def labelled(*labels, field="label", **more):
    return records(*({"image": PNG, field: label, **more} for label in labels))


def labels(found):
    return [sample.label for sample in found.samples]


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
    assert len({(s.image.stamp, s.image.offset) for s in found.samples}) == 601


@pytest.mark.parametrize(
    "images, labels, message",
    [
        (np.zeros((2, 5, 5), "u1"), np.array([{}, {}]), "never unpickled"),
        (np.zeros((2, 5, 5), "u1"), np.arange(3), "has 2 images"),
        (np.zeros((2, 25), "u1"), np.arange(2), "Reshape"),
        (np.full((2, 5, 5), -1.0), np.arange(2), "uint8"),
        (np.zeros((2, 5, 5), "u1"), np.array([1 << 30, 65], "u4").view("U1"), "damaged"),
    ],
)
def test_arrays_that_cannot_be_read_say_why(scan, tmp_path, images, labels, message):
    np.savez(tmp_path / "d.npz", images=images, labels=labels)
    with pytest.raises(DataError, match=message):
        scan(tmp_path / "d.npz")


@pytest.mark.parametrize("text", ["1:dog\n2:cat\n", "2: cat\n\n1: dog\n", "1\tdog\n2\tcat\n"])
def test_a_numbered_list_of_classes_goes_by_its_numbers(scan, tmp_path, text):
    put(tmp_path / "train.tfrecord", labelled(1, 2))
    put(tmp_path / "labels.txt", text)
    found = scan(tmp_path)
    assert (labels(found), found.source.classes) == (["dog", "cat"], ("0", "dog", "cat"))


def test_tfds_class_names_are_taken_to_the_letter(scan, tmp_path):
    info = {"name": "clock", "splits": [{"name": "train", "shardLengths": ["2"]}]}
    put(tmp_path / "dataset_info.json", json.dumps(info))
    put(tmp_path / "clock-train.tfrecord-00000-of-00001", labelled(0, 1))
    put(tmp_path / "label.labels.txt", "0:00\n1:00\n")
    assert labels(scan(tmp_path)) == ["0:00", "1:00"]
    put(tmp_path / "dataset_info.json", json.dumps(info).replace('"2"', "1e999"))
    with pytest.raises(DataError, match="damaged"):
        scan(tmp_path)


@pytest.mark.parametrize("kind", ["records", "tar", "arrays"])
def test_labels_that_seem_to_start_at_1_stop_the_build(scan, tmp_path, kind):
    put(tmp_path / "classes.txt", "dog\ncat\n")
    if kind == "records":
        put(tmp_path / "a.tfrecord", labelled(1, 2))
    elif kind == "tar":
        tar(tmp_path / "a.tar", {"a.png": PNG, "a.cls": b"1", "b.png": PNG, "b.cls": b"2"})
    else:
        np.savez(tmp_path / "a.npz", x=IMAGES[:2], y=[1, 2], classes=["dog", "cat"])
    with pytest.raises(DataError, match="start at 1"):
        scan(tmp_path)


def test_a_list_of_classes_may_lie_in_the_shards_own_folders(scan, tmp_path):
    for split in ("train", "val"):
        put(tmp_path / split / "0.tfrecord", labelled(1))
        put(tmp_path / split / "labels.txt", "dog\ncat\n")
    found = scan(tmp_path)
    assert labels(found) == ["cat", "cat"] and not found.said("unused")
    put(tmp_path / "val/labels.txt", "cat\ndog\n")
    with pytest.raises(DataError, match=r"train/labels\.txt and .*val/labels\.txt"):
        scan(tmp_path)


def test_a_list_of_labelled_images_is_no_list_of_classes(scan, tmp_path):
    for split in ("train", "val"):
        put(tmp_path / split / "0.tfrecord", labelled(1))
        put(tmp_path / split / "labels.txt", f"{split}0.JPEG 0\n{split} 1.png,1\n")
    assert labels(scan(tmp_path)) == ["1", "1"]


def test_a_list_of_classes_names_the_main_label_only(scan, tmp_path):
    put(tmp_path / "r/labels.txt", "dog\ncat\n")
    put(tmp_path / "r/a.tfrecord", labelled(1, field="target"))
    assert labels(scan(tmp_path / "r", label_field="target")) == ["cat"]
    put(tmp_path / "r/a.tfrecord", labelled(1, site=0))
    assert labels(scan(tmp_path / "r", label_field="label")) == ["cat"]
    assert labels(scan(tmp_path / "r", label_field="site")) == ["0"]
    np.savez(tmp_path / "a.npz", x=IMAGES[:1], y=[1], site=[0], classes=["dog", "cat"])
    assert labels(scan(tmp_path / "a.npz", label_field="y")) == ["cat"]
    found = scan(tmp_path / "a.npz", label_field="site")
    assert (labels(found), found.source.classes) == (["0"], None)


def test_a_bare_index_does_not_become_a_class_among_names(scan, tmp_path):
    members = {"a.png": PNG, "a.cls": b"1", "a.json": b'{"label_name": "cat"}', "b.png": PNG, "b.cls": b"1"}
    found = scan(tar(tmp_path / "a.tar", members))
    assert labels(found) == ["cat"] and "label_name" in found.rejects["a.tar/b.png"]
    assert labels(scan(tmp_path, label_field="cls")) == ["1", "1"]


@pytest.mark.parametrize(
    "fields, classes", [({}, ["cat", "cat"]), ({"labels": ["ant", "bee"]}, ["ant", "bee"])]
)
def test_bare_boxes_in_a_tar_take_their_own_classes_or_else_the_cls(scan, tmp_path, fields, classes):
    record = json.dumps({"boxes": [[2, 2, 5, 5], [3, 3, 9, 9]], **fields}).encode()
    path = tar(tmp_path / "a.tar", {"a.png": PNG, "a.cls": b"cat", "a.json": record})
    [sample] = scan(path, objects_field="boxes", box_format="xyxy").samples
    assert list(sample.features()[Objects].classes) == classes


def test_tars_say_what_they_did_not_take_for_a_label_or_a_split(scan, tmp_path):
    members = {"val/a.png": PNG, "val/a.json": b'{"species": "cat"}', ".git/a..b.png": PNG}
    with pytest.raises(DataError, match="--label-field species"):
        scan(tar(tmp_path / "a.tar", members))
    found = scan(tmp_path / "a.tar", label_field="none")
    assert found.rows == [("train", "val/a", None)] and "not classes or splits" in found.said()
    assert not scan(tar(tmp_path / "val.tar", members), label_field="species").said()


def test_an_archive_of_another_kind_of_source_is_read_as_its_folder(scan, tmp_path):
    path = tar(tmp_path / "cifar-10-binary.tar.gz", {"c/test_batch.bin": bytes(3073)}, "w:gz")
    assert [sample.split for sample in scan(path).samples] == ["test"]
    with pytest.raises(DataError, match="give it alone as SOURCE"):
        scan(tmp_path)


@pytest.mark.parametrize("ending", ["tar", "tfrecord", "npz"])
def test_a_file_that_names_no_split_beside_train_stops_the_build(scan, scan_suggested, tmp_path, ending):
    for name in ("holdout", "train_val", "extra", "train"):
        path = tmp_path / f"{name}.{ending}"
        if ending == "tar":
            tar(path, {f"{name}.png": PNG, f"{name}.cls": b"0"})
        elif ending == "npz":
            np.savez(path, x=IMAGES, y=range(4))
        else:
            put(path, labelled(0))
        if name == "extra":
            assert {sample.split for sample in scan(tmp_path).samples} == {"holdout", "trainval", "train"}
    with pytest.raises(DataError, match=rf"extra\.{ending} names no split") as error:
        scan(tmp_path)
    [found] = scan_suggested(error.value)
    assert {sample.source.partition(".")[0] for sample in found.samples} == {"holdout", "train_val", "train"}
    assert any(
        sample.source.startswith("extra") for sample in scan(tmp_path, kind=found.source.reader.name).samples
    )


@pytest.mark.parametrize(
    "name, split",
    [("pets-extra", "extra"), ("val-images", "val"), ("test/pets-images", "test"), ("dev_kit-val2", "val2")],
)
def test_the_split_in_a_name_like_those_of_tfds(scan, tmp_path, name, split):
    put(tmp_path / f"{name}.tfrecord-00000-of-00001", labelled(0))
    assert scan(tmp_path).samples[0].split == split


def test_a_gap_in_numbered_shards_stops_the_build_unless_they_are_named(scan, tmp_path):
    for name in ("train-00000-of-00003", "train-00002-of-00003", "val-00001-of-00001"):
        put(tmp_path / name, labelled(0))
    with pytest.raises(DataError, match=r"lacks 1 of the 3 files train-\*-of-00003") as error:
        scan(tmp_path)
    assert len(scan(shlex.split(str(error.value).rpartition("SOURCE: ")[2])[0]).samples) == 2
    assert not scan(tmp_path / "train-00000-of-00003").said()


def test_bare_pixels_must_agree_with_their_depth(scan, tmp_path):
    sizes = {"height": 2, "width": 2, "depth": 1, "label": 0}
    floats = np.ones(4, "f4").tobytes()
    found = scan(
        put(tmp_path / "a.tfrecord", records({"image": bytes(4), **sizes}, {"image": floats, **sizes}))
    )
    assert [s.raw for s in found.samples] == [(2, 2, 1, False)] and "8-bit" in found.rejects["a.tfrecord:1"]


@pytest.mark.parametrize("flag", ["id_field", "image_field"])
def test_cifar_has_no_field_but_its_labels(scan, tmp_path, flag):
    with pytest.raises(UsageError, match="does not apply"):
        scan(put(tmp_path / "test_batch.bin", bytes(3073)), **{flag: "label"})


def test_a_name_for_each_image_is_not_a_list_of_classes(scan, tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES, y=[0, 0, 1, 1], label_names=["dog", "dog", "cat", "cat"])
    assert labels(scan(tmp_path)) == ["0", "0", "1", "1"]
    assert labels(scan(tmp_path, label_field="label_names")) == ["dog", "dog", "cat", "cat"]


def test_arrays_whose_lists_of_classes_differ(scan, tmp_path):
    np.savez(tmp_path / "train.npz", x=IMAGES[:1], y=[0], classes=["dog", "cat"])
    np.savez(tmp_path / "test.npz", x=IMAGES[:1], y=[0], classes=["cat", "dog"])
    with pytest.raises(DataError, match=r"test\.npz/classes and train\.npz/classes"):
        scan(tmp_path)


def test_arrays_saved_with_no_names(scan, tmp_path):
    np.savez(tmp_path / "a.npz", IMAGES, [3, 4, 5, 6])
    with pytest.raises(DataError, match="--label-field arr_1"):
        scan(tmp_path)
    assert labels(scan(tmp_path, label_field="arr_1")) == ["3", "4", "5", "6"]


def test_eval_is_a_split_of_arrays_too(scan, tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES[:1], y_train=[1], x_eval=IMAGES[:1], y_eval=[2])
    assert scan(tmp_path).rows == [("eval", "0", "2"), ("train", "0", "1")]


def test_floats_a_little_past_1_do_not_turn_black(scan, tmp_path):
    np.save(tmp_path / "x.npy", np.full((1, 5, 5), 1.0000001))
    assert scan(tmp_path).images == [b"\xff" * 25]
    np.save(tmp_path / "x.npy", np.full((1, 5, 5), 1.1))
    with pytest.raises(DataError, match="0 to 1 were expected"):
        scan(tmp_path)


def test_one_colour_picture_is_not_read_as_many_thin_ones(scan, tmp_path):
    np.save(tmp_path / "cat.npy", np.zeros((32, 32, 3), "u1"))
    with pytest.raises(DataError, match=r"cat\.npy .*one colour image"):
        scan(tmp_path)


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

    expected = content(scan(tmp_path / "in", companion=("mask.png",)))
    for path in ("out", "out/d/1.0.0", "out/d/1.0.0/webdataset"):
        found = scan(tmp_path / path)
        assert content(found) == expected and found.source.classes == ("b", "unused", "a")
    cli("build", tmp_path / "out/d/1.0.0/webdataset", tmp_path / "again", "--name", "d")
    first, second = (
        [p.read_bytes() for p in sorted((tmp_path / out / "d").rglob("*.tfrecord-*"))]
        for out in ("out", "again")
    )
    assert first == second and len(first) == 2
    (tmp_path / "out/d/1.0.0/webdataset/d-holdout-000000.tar").unlink()
    with pytest.raises(DataError, match=r"lacks d-holdout-000000\.tar"):
        scan(tmp_path / "out/d/1.0.0/webdataset")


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


@pytest.mark.slow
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
