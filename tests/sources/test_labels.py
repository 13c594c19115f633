"""Several labels an image and numeric targets, from every kind of source that has fields."""

import io
import json
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import encoded, picture, put, run_python

from shardwright.errors import BadRow, DataError, UsageError
from shardwright.features.labels import Labels
from shardwright.features.target import Target
from shardwright.outputs.wire import example, framing
from shardwright.outputs.wire.example import ListType, ValueList
from shardwright.sources import Request
from shardwright.sources.fields.labels import read_labels
from shardwright.sources.fields.roles import Roles

PNG = encoded(picture(0), "PNG")


def csv_table(root, records):
    lines = [["file_name", *records[0]]]
    for number, record in enumerate(records):
        put(root / f"{number}.png", PNG)
        lines.append([f"{number}.png", *record.values()])
    put(root / "labels.csv", "".join(",".join(f'"{cell}"' for cell in line) + "\n" for line in lines))


def json_table(root, records):
    rows = [{"file_name": put(root / f"{n}.png", PNG).name, **record} for n, record in enumerate(records)]
    put(root / "labels.json", json.dumps(rows))


def sidecars(root, records):
    for number, record in enumerate(records):
        put(put(root / f"{number}.png", PNG).with_suffix(".json"), json.dumps(record))


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def tars(root, records):
    members = {}
    for number, record in enumerate(records):
        members |= {f"{number}.png": PNG, f"{number}.json": json.dumps(record).encode()}
    write_tar(root / "train-000.tar", members)


def value_list(value):
    items = value if isinstance(value, list) else [value]
    if items and isinstance(items[0], str):
        return ValueList(ListType.BYTES, [item.encode() for item in items])
    return ValueList(ListType.FLOAT if items and isinstance(items[0], float) else ListType.INT64, items)


def tfrecords(root, records):
    pieces = []
    for record in records:
        lists = {name: value_list(value) for name, value in record.items()}
        pieces += framing.frame(example.encode({"image": ValueList(ListType.BYTES, [PNG]), **lists}))
    put(root / "train.tfrecord", b"".join(pieces))


def arrays(root, records):
    columns = {name: np.array([record[name] for record in records]) for name in records[0]}
    np.savez(root / "data.npz", images=np.zeros((len(records), 5, 5), "u1"), **columns)


KINDS = [csv_table, json_table, sidecars, tars, tfrecords, arrays]
each_kind = pytest.mark.parametrize("write", KINDS, ids=lambda write: write.__name__)


def values(found, feature):
    return [sample.features().get(feature) for sample in sorted(found.samples, key=lambda s: s.source)]


def single(found):
    return [sample.label for sample in sorted(found.samples, key=lambda sample: sample.source)]


@each_kind
def test_text_is_split_at_the_separator(scan, tmp_path, write):
    write(tmp_path, [{"label": "sea|boat"}, {"label": " big sky | sea|"}, {"label": ""}])
    found = scan(tmp_path, multi_label=True, label_separator="|")
    assert values(found, Labels) == [("boat", "sea"), ("big sky", "sea"), ()]
    assert single(found) == [None] * 3 and not found.rejects


@pytest.mark.parametrize("write", [write for write in KINDS if write is not arrays])
def test_a_list_is_several_labels_once_asked(scan, tmp_path, write):
    write(tmp_path, [{"labels": ["sea", "boat"]}, {"labels": ["sky"]}, {"labels": []}])
    with pytest.raises(DataError, match="--multi-label"):
        scan(tmp_path)
    assert values(scan(tmp_path, multi_label=True), Labels) == [("boat", "sea"), ("sky",), ()]


@each_kind
def test_multi_hot_rows_give_their_places(scan, tmp_path, write):
    write(tmp_path, [{"labels": [1, 0, 1, 0]}, {"labels": [0, 1, 0, 0]}, {"labels": [0, 0, 0, 0]}])
    found = scan(tmp_path, multi_label=True)
    assert values(found, Labels) == [("0", "2"), ("1",), ()]
    assert found.source.classes == ("0", "1", "2", "3")


@each_kind
@pytest.mark.parametrize(("yes", "no"), [(1, 0), (1, -1), (1.0, 0.0), ("True", "false")])
def test_columns_are_classes_in_the_given_order(scan, tmp_path, write, yes, no):
    write(tmp_path, [{"mel": yes, "nv": no, "n": 5}, {"mel": no, "nv": yes, "n": 6}])
    found = scan(tmp_path, label_field="nv,mel")
    assert (single(found), found.source.classes) == (["mel", "nv"], ("nv", "mel"))
    assert [json.loads(sample.meta).keys() for sample in found.samples] == [{"n"}] * 2
    with pytest.raises(UsageError, match="--label-field bcc: no such field"):
        scan(tmp_path, label_field="nv,bcc")


@each_kind
def test_columns_with_two_ones_offer_multi_label(scan, scan_suggested, tmp_path, write):
    write(tmp_path, [{"a": 1, "b": 0}, {"a": 1, "b": 1}, {"a": 0, "b": 0}])
    with pytest.raises(DataError, match="a 1 in 2 of") as error:
        scan(tmp_path, label_field="a,b")
    [found] = scan_suggested(str(error.value))
    assert values(found, Labels) == [("a",), ("a", "b"), ()]


@each_kind
def test_a_target_takes_the_place_of_the_label(scan, tmp_path, write):
    write(
        tmp_path,
        [{"label": "a", "age": 77, "pose": [0.5, -1.0]}, {"label": "b", "age": 3, "pose": [2.0, 0.25]}],
    )
    found = scan(tmp_path, target_field=("age", "pose"))
    assert values(found, Target) == [
        {"age": 77, "pose_0": 0.5, "pose_1": -1},
        {"age": 3, "pose_0": 2, "pose_1": 0.25},
    ]
    assert single(found) == [None, None] and not found.said()
    assert sorted(sample.meta for sample in found.samples) == ['{"label":"a"}', '{"label":"b"}']
    assert single(scan(tmp_path, target_field=("age",), label_field="label")) == ["a", "b"]
    with pytest.raises(UsageError, match="--target-field size: no such field"):
        scan(tmp_path, target_field=("size",))


@each_kind
def test_multi_label_with_no_field_for_it_is_refused(scan, tmp_path, write):
    write(tmp_path, [{"tags": "a", "blurred": 1}, {"tags": "b", "blurred": 0}])
    with pytest.raises((DataError, UsageError), match="--label-field"):
        scan(tmp_path, multi_label=True)
    assert values(scan(tmp_path, multi_label=True, label_field="tags"), Labels) == [("a",), ("b",)]


@pytest.mark.parametrize("write", [csv_table, json_table, sidecars])
def test_one_hot_columns_need_no_flag(scan, tmp_path, write):
    write(tmp_path, [{"MEL": "1.0", "NV": "0.0", "BCC": "0.0"}, {"MEL": "0.0", "NV": "1.0", "BCC": "0.0"}])
    found = scan(tmp_path)
    assert (single(found), found.source.classes) == (["MEL", "NV"], ("MEL", "NV", "BCC"))


def test_attributes_are_one_label_or_all(scan, tmp_path):
    csv_table(tmp_path, [{"Bald": -1, "Male": 1, "Smiling": 1}, {"Bald": -1, "Male": -1, "Smiling": -1}])
    with pytest.raises(DataError, match=r"all 3 columns.*\n.*--multi-label"):
        scan(tmp_path)
    assert single(scan(tmp_path, label_field="Smiling")) == ["1", "-1"]
    found = scan(tmp_path, multi_label=True)
    assert values(found, Labels) == [("Male", "Smiling"), ()]
    assert found.source.classes == ("Bald", "Male", "Smiling")


def test_one_hot_columns_beside_another_likely_label_are_not_guessed(scan, tmp_path):
    csv_table(tmp_path, [{"dx": "nv", "male": 1, "female": 0}, {"dx": "mel", "male": 0, "female": 1}])
    with pytest.raises(DataError, match="--label-field dx"):
        scan(tmp_path)


def test_minus_one_beside_zero_is_not_taken_for_no(scan, tmp_path):
    csv_table(tmp_path, [{"edema": -1, "fracture": 0, "mass": 1}])
    with pytest.raises(DataError, match="unsure"):
        scan(tmp_path, multi_label=True)
    assert values(scan(tmp_path, target_field=("edema",)), Target) == [{"edema": -1}]


def test_a_field_may_have_a_comma_in_its_name(scan, tmp_path):
    csv_table(tmp_path, [{"genus, species": "x", "genus": 1, "species": 0}])
    assert single(scan(tmp_path, label_field="genus, species")) == ["x"]


def test_a_number_in_text_offers_a_target_and_a_missing_one_is_none(scan, tmp_path):
    csv_table(tmp_path, [{"age": "4,5"}, {"age": "NA"}, {"age": "7"}])
    with pytest.raises(DataError, match="--target-field age"):
        scan(tmp_path)
    csv_table(tmp_path, [{"age": "4,5"}, {"age": "NA"}, {"age": "old"}])
    found = scan(tmp_path, target_field=("age",))
    assert values(found, Target) == [{"age": 4.5}, None] and "'old'" in found.rejects["labels.csv"]


def test_a_cls_file_may_hold_several_labels_or_a_number(scan, tmp_path):
    write_tar(tmp_path / "a.tar", {"0.png": PNG, "0.cls": b"0 2\n", "1.png": PNG, "1.cls": b"1"})
    put(tmp_path / "classes.txt", "sea\nsky\nboat\n")
    assert values(scan(tmp_path, multi_label=True), Labels) == [("boat", "sea"), ("sky",)]
    write_tar(tmp_path / "a.tar", {"0.png": PNG, "0.cls": b"1.5"})
    found = scan(tmp_path, target_field=("cls",))
    assert (values(found, Target), single(found)) == ([{"cls": 1.5}], [None])


def test_arrays_name_their_multi_hot_places_and_their_padded_indexes(scan, tmp_path):
    images = np.zeros((2, 5, 5), "u1")
    for labels in ([[1, 0, 1], [0, 1, 0]], [[0, 2], [1, -1]]):
        np.savez(tmp_path / "d.npz", x_train=images, y_train=labels, class_names=["sea", "sky", "boat"])
        assert values(scan(tmp_path, multi_label=True), Labels) == [("boat", "sea"), ("sky",)]


def test_cifar_refuses_a_target(scan, tmp_path):
    put(tmp_path / "data_batch_1.bin", bytes(3073))
    with pytest.raises(UsageError, match="--target-field does not apply"):
        scan(tmp_path, target_field=("label",))


PREPARE = """
import sys, numpy as np, tensorflow_datasets as tfds
f = tfds.features
class ShardwrightTags(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    def _info(self):
        return tfds.core.DatasetInfo(builder=self, disable_shuffling=True, features=f.FeaturesDict({
            "image": f.Image(), "tags": f.Sequence(f.ClassLabel(names=["sea", "sky", "boat"])),
            "age": np.float32, "is": {"bald": np.bool_, "old": np.bool_},
            "hot": f.Tensor(shape=(3,), dtype=np.int64),
        }))
    def _split_generators(self, manager):
        return {"train": self._generate_examples()}
    def _generate_examples(self):
        for i, tags in enumerate([[0, 2], [1], []]):
            yield i, {"image": np.full((4, 4, 3), i, "u1"), "tags": tags, "age": i + 0.5,
                      "is": {"bald": i == 0, "old": i < 2}, "hot": [int(n in tags) for n in range(3)]}
for form in ("tfrecord", "array_record"):
    ShardwrightTags(data_dir=f"{sys.argv[1]}/{form}", file_format=form).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False))
print(0)
"""


def test_what_stock_tfds_prepared(scan, tmp_path):
    run_python(PREPARE, tmp_path)
    for folder in (tmp_path / "tfrecord", tmp_path / "array_record"):
        with pytest.raises(DataError, match="--label-field tags --multi-label"):
            scan(folder)
        found = scan(folder, multi_label=True)
        assert values(found, Labels) == [("boat", "sea"), ("sky",), ()]
        assert found.source.classes == ("sea", "sky", "boat")
        found = scan(folder, multi_label=True, label_field="is/bald,is/old", target_field=("age",))
        assert values(found, Labels) == [("is/bald", "is/old"), ("is/old",), ()]
        assert values(found, Target) == [{"age": 0.5}, {"age": 1.5}, {"age": 2.5}]
        assert values(scan(folder, multi_label=True, label_field="hot"), Labels) == [("0", "2"), ("1",), ()]


@settings(max_examples=300)
@given(st.text("[]'\", 01.-e\\{}()ab\0", max_size=12), st.booleans())
def test_any_cell_gives_values_or_a_fault_of_ours(cell, in_brackets):
    request = Request("", multi_label=True, target_field=("t",))
    for roles in (Roles(label="t"), Roles(targets=("t",))):
        try:
            read = read_labels({"t": f"[{cell}]" if in_brackets else cell}, roles, request, "here")
        except (BadRow, DataError):
            continue
        assert all(isinstance(name, str) and name for name in dict(read.annotations)[Labels])
