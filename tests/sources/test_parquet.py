"""Parquet files with images in them."""

import datetime
import json
import random
import shutil
from decimal import Decimal

import pyarrow as pa
import pytest
from parquet_writing import class_label, write_parquet
from pyarrow import parquet
from support import cli, cli_json, encoded, picture, put, real_data, run_python

import shardwright as sw
from shardwright.errors import DataError, UsageError
from shardwright.features.captions import Captions
from shardwright.features.labels import Labels
from shardwright.features.target import Target

IMAGES = [encoded(picture(seed)) for seed in range(8)]
MASK = encoded(picture(9), "PNG")
PETS = {"image": {"_type": "Image"}, "label": class_label("dog", "cat", "eel")}


def image(number, path=None):
    return {"bytes": IMAGES[number], "path": path}


def pets(path, labels=(0, 1), features=PETS, **options):
    rows = [{"image": image(number), "label": label} for number, label in enumerate(labels)]
    return write_parquet(path, rows, features, **options)


def card(root, text):
    put(root / "README.md", f"---\n{text}\n---\n# A card\n")


def splits(found):
    return sorted({sample.split for sample in found.samples})


def test_what_datasets_writes_is_built_with_its_names_splits_and_bytes(tmp_path):
    for number, data in enumerate(IMAGES):
        put(tmp_path / f"{number}.jpg", data)
    code = """
import sys, datasets
root = sys.argv[1]
features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["dog", "cat", "eel"]))
for split, numbers in {"train": range(6), "test": (6, 7)}.items():
    images = [{"bytes": open(f"{root}/{n}.jpg", "rb").read(), "path": f"{n}.jpg"} for n in numbers]
    labels = [n % 2 if split == "train" else -1 for n in numbers]
    rows = datasets.Dataset.from_dict({"image": images, "label": labels}, features)
    rows.to_parquet(f"{root}/pets/data/{split}-00000-of-00001.parquet", batch_size=4)
print(0)
"""
    (tmp_path / "pets/data").mkdir(parents=True)
    run_python(code, tmp_path, env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")})
    built = cli_json("build", tmp_path / "pets", tmp_path / "out", "--workers", 1)
    assert built["classes"] == ["dog", "cat", "eel"]
    assert built["warnings"] == [] and built["splits"]["test"]["lacks"] == ["label"]
    for split, labels in {"train": {n: n % 2 for n in range(6)}, "test": {6: -1, 7: -1}}.items():
        samples = sw.open(built["path"], split=split, decode=False)
        found = {sample["id"]: (sample["label"], sample["image"]) for sample in samples}
        assert found == {f"{n}.jpg": (label, IMAGES[n]) for n, label in labels.items()}

    archive = shutil.make_archive(tmp_path / "zipped/pets", "zip", tmp_path / "pets")
    assert cli_json("build", archive, tmp_path / "again", "--workers", 1)["digest"] == built["digest"]


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip"])
@pytest.mark.parametrize("row_group_size", [1, 700, 5000])
def test_each_row_keeps_its_own_image_however_the_file_is_cut(scan, tmp_path, compression, row_group_size):
    images = [
        MASK[:16] + bytes(n % 7) + str(n).encode() for n in range(2500 if compression == "snappy" else 9)
    ]
    rows = [{"png": data, "label": n} for n, data in enumerate(images)]
    write_parquet(tmp_path / "a.parquet", rows, compression=compression, row_group_size=row_group_size)
    found = scan(tmp_path)
    assert found.images == images and all(sample.lossless for sample in found.samples)
    assert [(s.id, s.label) for s in found.samples] == [
        (f"a.parquet:{n}", str(n)) for n in range(len(images))
    ]
    # The cache of prepared images goes by these.
    assert len({(s.image.stamp, s.image.offset) for s in found.samples}) == len(images)


@pytest.mark.parametrize("kind", ["List", "Sequence", "LargeList", "bare"])
def test_a_list_of_class_labels_is_several_labels(scan, tmp_path, kind):
    tag = class_label("sun", "sea", "sand")
    rows = [{"image": image(0), "tags": [1, 0]}, {"image": image(1), "tags": [0, 1]}]
    write_parquet(
        tmp_path / "a.parquet", rows, {"tags": [tag] if kind == "bare" else {"_type": kind, "feature": tag}}
    )
    for flags in ({}, {"multi_label": True}, {"label_field": "tags"}):
        found = scan(tmp_path, **flags)
        assert [s.features()[Labels] for s in found.samples] == [("sea", "sun")] * 2
        assert found.source.classes == ("sun", "sea", "sand")


def test_each_files_own_names_decide_and_a_label_past_them_is_bad(scan, tmp_path):
    pets(tmp_path / "train.parquet", (0, 1, 3))
    pets(tmp_path / "test.parquet", (0, 1), {"label": class_label("cat", "fox")})
    found = scan(tmp_path)
    assert [s.label for s in found.samples] == ["cat", "fox", "dog", "cat"]
    assert found.source.classes == ("dog", "cat", "eel", "fox")
    assert found.rejects == {
        "train.parquet:2": "the row has the label 3, and the classes are numbered 0 to 2"
    }


@pytest.mark.parametrize("names", ["{'0': no, '1': yes}", "[no, yes]", None])
def test_bare_indexes_are_named_by_the_card_or_a_list(scan, tmp_path, names):
    pets(tmp_path / "data/train.parquet", (1, 0), features=None)
    if names:
        feature = f"  - name: label\n    dtype:\n      class_label:\n        names: {names}"
        card(tmp_path, f"dataset_info:\n  features:\n{feature}")
    else:
        put(tmp_path / "labels.txt", "no\nyes\n")
    found = scan(tmp_path)
    assert [s.label for s in found.samples] == ["yes", "no"] and found.source.classes == ("no", "yes")


def test_two_class_labels_need_a_choice_and_the_other_goes_to_meta(scan, tmp_path):
    features = {"fine_label": class_label("pug", "manx"), "coarse_label": class_label("dog", "cat")}
    write_parquet(tmp_path / "a.parquet", [{"img": image(0), "fine_label": 1, "coarse_label": 1}], features)
    with pytest.raises(DataError, match="'fine_label', 'coarse_label' could be the label"):
        scan(tmp_path)
    [sample] = scan(tmp_path, label_field="fine_label").samples
    assert (sample.label, sample.meta) == ("manx", '{"coarse_label":"cat"}')
    for flag in ("label_field", "id_field", "image_field"):
        with pytest.raises(UsageError, match="nothing: no such"):
            scan(tmp_path, **{"label_field": "fine_label", flag: "nothing"})


def test_a_column_with_an_unusual_name_is_not_dropped_in_silence(scan, tmp_path):
    write_parquet(tmp_path / "a.parquet", [{"image": image(0), "age": 31}])
    with pytest.raises(DataError, match="--target-field age"):
        scan(tmp_path)
    [sample] = scan(tmp_path, target_field=("age",)).samples
    assert sample.features() == {Target: Target.parse({"age": 31}, "")}


def test_other_columns_become_companions_captions_and_meta(scan, tmp_path):
    row = {
        "image": image(0),
        "label": {"bytes": MASK, "path": "0.png"},
        "captions": ["a dog", "a pet"],
        "taken": datetime.datetime(2020, 1, 2, 3, 4, 5),
        "price": Decimal("1.50"),
        "score": float("nan"),
        "parts": {"raw": b"\xff", "sizes": [1, 2]},
        "meta": '{"site": "park"}',
        "__index_level_0__": 7,
    }
    found = scan(write_parquet(tmp_path / "a.parquet", [row]), label_field="none")
    [sample] = found.samples
    assert found.companions == [{"label.png": MASK}] and sample.label is None
    assert sample.features()[Captions] == ("a dog", "a pet")
    parts = {"raw": "/w==", "sizes": [1, 2]}
    assert json.loads(sample.meta) == {
        "taken": "2020-01-02 03:04:05.000000",
        "price": 1.5,
        "parts": parts,
        "site": "park",
    }


def test_an_id_is_its_column_or_else_a_path_that_does_not_repeat(scan, tmp_path):
    def ids(rows, **flags):
        return [(s.id, s.meta) for s in scan(write_parquet(tmp_path / "a.parquet", rows), **flags).samples]

    named = [{"image": image(0, "x.jpg")}, {"image": image(1, "y.jpg")}]
    assert ids(named) == [("x.jpg", ""), ("y.jpg", "")]
    assert ids([{"id": 7, **named[0]}]) == [("7", "")]
    by_place = [(f"a.parquet:{n}", '{"image/path":"x.jpg"}') for n in (0, 1)]
    assert ids([named[0], {"image": image(1, "x.jpg")}]) == by_place
    assert ids(named[:1], id_field="file/row") == by_place[:1]


def test_repeated_ids_are_refused_with_a_flag_that_settles_it(tmp_path):
    source = write_parquet(
        tmp_path / "a.parquet", [{"id": 1, "image": image(n), "label": "a"} for n in (0, 1)]
    )
    assert "--id-field file/row" in cli("build", source, tmp_path / "out", "--dry-run", status=1).stderr
    built = cli_json("build", source, tmp_path / "out", "--dry-run", "--id-field", "file/row")
    assert built["splits"]["train"]["num_samples"] == 2


def test_a_cell_may_only_name_its_image(scan, tmp_path):
    for number in range(3):
        put(tmp_path / f"images/{number}.jpg", IMAGES[number])
    paths = ["images/0.jpg", "images/gone.jpg", "https://example.com/1.jpg", None]
    cell = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    images = pa.array([path and {"path": path} for path in paths], cell)
    write_parquet(tmp_path / "data/a.parquet", pa.table({"image": images, "label": [1] * 4}), PETS)
    found = scan(tmp_path)
    assert found.images == IMAGES[:1] and found.samples[0].label == "cat"
    for reason, cause in zip(
        found.rejects.values(), ["no such file", "never fetched", "has no image"], strict=True
    ):
        assert cause in reason


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["data/train-00000-of-00001-9a8b7c.parquet", "data/extra-00000-of-00001.parquet"],
            ["extra", "train"],
        ),
        (
            ["data/test-00000-of-00001.parquet", "data/test_hard-00000-of-00001.parquet"],
            ["test", "test_hard"],
        ),
        (["default/train/0000.parquet", "default/extra/0000.parquet"], ["extra", "train"]),
        (["pets_Valid.PARQUET", "pets_train.pq"], ["train", "valid"]),
        (["pets-00000-of-00002.parquet", "pets-00001-of-00002.parquet"], ["train"]),
        (["split=val/kind=a/0.parquet", "split=train/kind=b/0.parquet"], ["train", "val"]),
    ],
)
def test_splits_come_from_names(scan, tmp_path, files, expected):
    for file in files:
        pets(tmp_path / file)
    found = scan(tmp_path)
    assert splits(found) == expected and len(found.samples) == 4 and not found.said()


def test_a_label_in_the_folders_of_a_partitioned_table_is_read(scan, tmp_path):
    rows = [{"image": IMAGES[0], "label": "sea lion"}, {"image": IMAGES[1], "label": "cat"}]
    parquet.write_to_dataset(pa.Table.from_pylist(rows), tmp_path, partition_cols=["label"])
    found = scan(tmp_path)
    assert {s.label: data for s, data in zip(found.samples, found.images)} == {
        "sea lion": IMAGES[0],
        "cat": IMAGES[1],
    }


def test_a_card_names_the_splits_and_leaves_other_files_out(scan, tmp_path):
    for name in ("a1", "a2", "b", "old"):
        pets(tmp_path / f"repo/data/{name}.parquet")
    put(tmp_path / "repo/figures/teaser.jpg", IMAGES[0])
    files = "[{split: train, path: data/a*}, {split: hold.out, path: [data/b.parquet]}]"
    card(tmp_path / "repo", f"configs:\n- config_name: default\n  data_files: {files}")
    found = scan(tmp_path)
    assert [s.split for s in found.samples] == ["train"] * 4 + ["hold_out"] * 2
    assert found.source.splits == ("train", "hold_out") and ".parquet" in found.said("unused")
    card(tmp_path / "repo", "configs: [")
    with pytest.raises(DataError, match=r"the YAML at the top of .*README\.md"):
        scan(tmp_path)


@pytest.mark.parametrize("separator", ["/", "-"])
def test_several_datasets_are_never_mixed_unasked(scan, scan_suggested, tmp_path, separator):
    def labels(found):
        return sorted((s.split, s.label) for s in found.samples)

    def config(name):
        return f"\n- config_name: {name}\n  data_files: {name}{separator}*"

    for name, label in {"cropped": 0, "full": 1}.items():
        for split in ("train", "test"):
            pets(tmp_path / f"in/{name}{separator}{split}.parquet", [label])
    dogs, cats = ([("test", name), ("train", name)] for name in ("dog", "cat"))
    if separator == "/":
        with pytest.raises(DataError, match="may be different datasets") as error:
            scan(tmp_path / "in")
        assert list(map(labels, scan_suggested(error.value))) == [dogs, cats, sorted(dogs + cats)]
    card(tmp_path / "in", f"configs:{config('cropped')}{config('full')}")
    with pytest.raises(DataError, match="none is the default") as error:
        scan(tmp_path / "in")
    assert list(map(labels, scan_suggested(error.value))) == [dogs, cats]
    card(tmp_path / "in", f"configs:{config('cropped')}{config('full')}\n  default: true")
    found = scan(tmp_path / "in")
    assert labels(found) == cats and list(map(labels, scan_suggested(found.said()))) == [dogs]


def test_an_export_among_class_folders_does_not_take_their_place(scan, tmp_path):
    pets(tmp_path / "export.parquet")
    for name in ("ant/1.jpg", "bee/2.jpg"):
        put(tmp_path / name, IMAGES[0])
    assert [label for _, _, label in scan(tmp_path).rows] == ["ant", "bee"]
    assert [s.label for s in scan(tmp_path, kind="parquet").samples] == ["dog", "cat"]


def test_a_table_beside_the_images_files_is_named(scan, tmp_path):
    pets(tmp_path / "train-00000-of-00001.parquet")
    write_parquet(tmp_path / "scores.parquet", [{"score": 1}])
    found = scan(tmp_path)
    assert len(found.samples) == 2
    assert "scores.parquet has no images" in found.said()


def test_a_pointer_of_git_lfs_is_called_so(scan, tmp_path):
    put(tmp_path / "train.parquet", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
    with pytest.raises(DataError, match="git lfs pull"):
        scan(tmp_path)


def test_a_damaged_file_is_an_error_that_names_it_or_loses_no_row(scan, tmp_path):
    rows = [{"image": {"bytes": MASK[:40], "path": f"{n}.png"}, "label": n % 2} for n in range(6)]
    sound = write_parquet(
        tmp_path / "a.parquet", rows, PETS, row_group_size=3, store_schema=True
    ).read_bytes()
    chance = random.Random(0)
    num_refused = 0
    for attempt in range(300):
        data = bytearray(sound)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        path = put(
            tmp_path / f"{attempt}/a.parquet", data if attempt % 10 else data[: chance.randrange(len(data))]
        )
        try:
            found = scan(path.parent, kind="parquet")
        except DataError as error:
            assert str(path.parent) in str(error)
            num_refused += 1
        else:
            assert len(found.samples) + len(found.rejects) == len(rows)
    assert num_refused > 30


def test_the_sharks_have_their_splits_and_fields(scan):
    found = scan(real_data("annotated/parquet/sharks"))
    assert [sum(s.split == split for s in found.samples) for split in found.source.splits] == [7, 2, 1]
    assert sum(len(json.loads(s.meta)["objects"]["bbox"]) for s in found.samples) == 60
