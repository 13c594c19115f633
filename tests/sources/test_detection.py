"""Which folders are taken for splits and classes, when detection stops, and what its commands give."""

import shutil

import braceexpand
import pytest
from support import (
    ROOT,
    class_folders,
    cli,
    cli_json,
    encoded,
    picture,
    put,
    run_suggested,
    suggested_commands,
)

from shardwright.errors import DataError, UsageError
from shardwright.sources.files import survey

BUILT = ROOT / "tests/project/format1/tiny/1.0.0"
PETS = "{cat,dog}/1.jpg"


def tree(root, description):
    """Write files from words such as `{cat,dog}/1.jpg`. Each file holds its own path."""
    for word in description.split():
        for path in braceexpand.braceexpand(word):
            put(root / path, path.encode())
    return root


def summary(found):
    """A scan as "train: cat dog; test: -", with each split's labels."""
    assert not found.rejects
    labels = {}
    for sample in found.samples:
        labels.setdefault(sample.split, set()).add(sample.label or "-")
    return "; ".join(f"{split}: {' '.join(sorted(labels[split]))}" for split in sorted(labels))


@pytest.mark.parametrize(
    "files, expected",
    [
        (f"train/{PETS} test1/{{1,2}}.jpg", "test: -; train: cat dog"),
        ("wrap/PlantVillage/{blight,healthy}/1.jpg", "train: blight healthy"),
        (f"README.md images/{PETS} __MACOSX/images/cat/._1.jpg", "train: cat dog"),
        (f"a/b/c/d/{{Train,VAL}}/{PETS}", "train: cat dog; val: cat dog"),
        (f"{{train,val}}2017/{PETS}", "train: cat dog; val: cat dog"),
        (
            f"seg_train/seg_train/{PETS} seg_test/seg_test/{PETS} seg_pred/seg_pred/1.jpg",
            "pred: -; test: cat dog; train: cat dog",
        ),
        (f"train/images/{PETS} val/{PETS}", "train: cat dog; val: cat dog"),
        (f"train/{PETS} test/unknown/1.jpg val/val_images/1.jpg", "test: -; train: cat dog; val: -"),
        (f"train/{PETS} unlabeled/1.jpg", "train: cat dog; unlabeled: -"),
        (f"{{train,test}}/{PETS} extra/{PETS}", "extra: cat dog; test: cat dog; train: cat dog"),
        ("{cat,dog}/{train,test}/1.jpg", "test: cat dog; train: cat dog"),
        ("train/{n01,n02}/images/1.jpg", "train: n01 n02"),
        ("images_part_{1,2}/1.jpg", "train: -"),
        ("wrap/images/1.jpg", "train: -"),
        ("{bus,car,train}/1.jpg", "train: bus car train"),
        ("wrap/{bus,car,train}/1.jpg", "train: bus car train"),
        ("{train,test}/{bus,train}/1.jpg", "test: bus train; train: bus train"),
        ("{valid,invalid}/1.jpg", "train: invalid valid"),
        ("{mask,no_mask}/1.jpg", "train: mask no_mask"),
        ("{photos,paintings}/1.jpg", "train: paintings photos"),
        ("{bullet_train,test_tube}/1.jpg", "train: bullet_train test_tube"),
    ],
)
def test_a_tree_with_one_reading(scan, tmp_path, files, expected):
    assert summary(scan(tree(tmp_path, files))) == expected


@pytest.mark.parametrize(
    "files, cause, readings",
    [
        (f"{{june,july}}/{PETS}", "either level", ["train: cat dog", "train: july june"]),
        (f"{{june,july}}/{PETS} june/stray.jpg", "either level", ["train: cat dog june", "train: july june"]),
        (
            f"{{train,val}}/{{june,july}}/{PETS}",
            "either level",
            ["train: cat dog; val: cat dog", "train: july june; val: july june"],
        ),
        (f"Pets/{PETS} copy/Pets/{PETS}", "either level", ["train: cat dog", "train: Pets copy"]),
        (
            "train/{june,july}/{cat,dog}/images/1.jpg test/images/1.jpg",
            "either level",
            ["test: -; train: cat dog", "test: -; train: july june"],
        ),
        ("{cat,dog,test}/1.jpg", "test/ may be no class", ["test: -; train: cat dog", "train: cat dog test"]),
        ("w.1/{cat,dog,Val}/1.jpg", "Val/ may be no class", ["train: cat dog; val: -", "train: Val cat dog"]),
        ("{cat,dog,unlabeled}/1.jpg", "move the others", ["train: cat dog unlabeled"]),
        (f"train/{PETS} new/1.jpg", "train/ may be no class", ["train: cat dog", "train: new train"]),
        (
            f"labeled/{PETS} unlabeled/1.jpg",
            "unlabeled/ may be no class",
            ["train: cat dog", "train: -", "train: labeled unlabeled"],
        ),
        (
            f"{{.,xray}}/{{train,test}}/{PETS}",
            "may be no class",
            ["train: cat dog", "train: cat dog", "test: cat dog; train: cat dog", "train: test train xray"],
        ),
        (
            "{train,test,extra}/{cat,dog}.0.jpg",
            "may be no class",
            [
                "extra: -; test: -; train: -",
                "extra: cat dog; test: cat dog; train: cat dog",
                "train: extra test train",
            ],
        ),
        ("part_{1,2}/1.jpg", "seem to be parts", ["train: -", "train: part_1 part_2"]),
        ("pets/{cat,dog}.{0,1}.jpg", "one class", ["train: cat dog", "train: pets"]),
        ("{images,thumbs}/1.jpg", "what kind of file", ["train: -", "train: images thumbs"]),
        (
            "train/good/1.jpg test/{good,bent}/1.jpg ground_truth/bent/1_mask.png",
            "what kind of file",
            [
                "test: -; train: -",
                "test: -; train: -",
                "test: bent good; train: good",
                "train: ground_truth test train",
            ],
        ),
    ],
)
def test_a_doubt_gives_a_command_for_each_reading(scan, scan_suggested, tmp_path, files, cause, readings):
    with pytest.raises(DataError, match=cause) as error:
        scan(tree(tmp_path, files))
    assert list(map(summary, scan_suggested(error.value))) == readings


@pytest.mark.parametrize(
    "files, built, hint, offered",
    [
        ("train/{cat,dog}.{0,1}.jpg test1/1.jpg", "test: -; train: -", "cat, dog", "test: -; train: cat dog"),
        (
            "images/{Manx,pug}_{1,2}.jpg annotations/trimaps/{Manx,pug}_{1,2}.png",
            "train: -",
            "Manx, pug",
            "train: Manx pug",
        ),
        ("holiday/1.jpg", "train: holiday", "one class", "train: -"),
        (f"pets/{PETS} wild/{{fox,owl}}/1.jpg", "train: pets wild", "may be", "train: cat dog fox owl"),
    ],
)
def test_a_warning_offers_the_other_reading(scan, scan_suggested, tmp_path, files, built, hint, offered):
    found = scan(tree(tmp_path, files))
    assert summary(found) == built and hint in found.said()
    assert list(map(summary, scan_suggested(found.said()))) == [offered]


def test_a_plain_tree_has_no_warning(scan, tmp_path):
    tree(tmp_path, "{train,val}/{cat,dog}/{cat,IMG}_{1,2}.jpg README.txt LICENSE config.json")
    assert scan(tmp_path).said() == ""


def test_a_split_that_went_to_train_is_named(scan, tmp_path):
    found = scan(tree(tmp_path, "{cat,dog,test}/1.jpg"), label_field="none")
    assert summary(found) == "train: -" and "under test/ went to train" in found.said()


def test_splits_are_seen_beside_many_classes_and_among_them(scan, tmp_path):
    tree(tmp_path / "a", "wrap/{train,val}/c{00..39}/1.jpg wrap/test/1.jpg")
    assert len({(split, label) for split, _, label in scan(tmp_path / "a").rows}) == 81
    with pytest.raises(DataError, match="val/ may be no class"):
        scan(tree(tmp_path / "b", "{c{00..39},val}/1.jpg"))


@pytest.mark.parametrize(
    "files, pattern, expected",
    [
        ("train/{cat,dog}.{0,1}.jpg test1/1.jpg", r"(cat|dog)\.", "test: -; train: cat dog"),
        ("dogs-vs-cats/train/{cat,dog}.0.jpg", "(cat|dog)", "train: cat dog"),
        ("train/{cat,dog}/indoor/1.jpg", "^[^/]+/([^/]+)/", "train: cat dog"),
        ("wrap/{cat,dog}/indoor/1.jpg", "^([^/]+)/", "train: cat dog"),
        ("{control,test}/1.jpg", "^([^/]+)/", "train: control test"),
        ("faces/{25_0,31_1}_x.jpg", r"_(\d)_", "train: 0 1"),
    ],
)
def test_a_pattern_gives_the_labels(scan, tmp_path, files, pattern, expected):
    assert summary(scan(tree(tmp_path, files), label_pattern=pattern)) == expected


def test_a_pattern_that_finds_nothing_is_refused(scan, tmp_path):
    with pytest.raises(UsageError, match=r"finds no label in cat/1\.jpg"):
        scan(tree(tmp_path, PETS), label_pattern="(bird)")
    with pytest.raises(UsageError, match="Give one of them"):
        scan(tmp_path, label_pattern="(cat)", label_field="label")


def test_a_pattern_is_not_ignored_by_a_kind_with_its_own_labels(scan, scan_suggested, tmp_path):
    put(tree(tmp_path, "{cat,dog}.0.jpg") / "labels.csv", "path,label\ncat.0.jpg,a\ndog.0.jpg,b\n")
    with pytest.raises(UsageError, match=r"and so does labels\.csv") as error:
        scan(tmp_path, label_pattern="(cat|dog)")
    assert list(map(summary, scan_suggested(error.value))) == ["train: a b", "train: cat dog"]


@pytest.mark.parametrize(("name", "content"), [("a/b/c/answers.csv", "x,y"), ("imagelabels.mat", "MATLAB")])
def test_a_file_that_may_hold_labels_is_named_in_the_plan(scan, tmp_path, name, content):
    put(tree(tmp_path, PETS) / name, content)
    assert f"not read: {name}" in scan(tmp_path).planned


def test_a_label_file_is_named_in_a_folder_too_large_to_survey(scan, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_ENTRIES_OF_THE_ROOT", 3)
    with pytest.raises(DataError, match=r"truth\.csv is named as a file of labels"):
        scan(tree(tmp_path, "{1..40}.jpg truth.csv"))


def test_detached_sidecars_are_seen_through_a_wrapper(scan, tmp_path):
    tree(tmp_path, "wrap/images/1.jpg")
    put(tmp_path / "wrap/notes/x.json", '{"path": "images/1.jpg", "label": "cat"}')
    assert summary(scan(tmp_path)) == "train: cat"


def test_a_folder_of_zips_offers_each(scan, scan_suggested, tmp_path):
    shutil.make_archive(tmp_path / "in/pets", "zip", tree(tmp_path / "raw", PETS))
    with pytest.raises(DataError, match="It holds zips") as error:
        scan(tmp_path / "in")
    assert list(map(summary, scan_suggested(error.value))) == ["train: cat dog"]


@pytest.mark.parametrize("places", [("a", "b"), ("a/1.0.0", "b/2.0.0"), ("x/a/1.0.0", "y/z/b")])
def test_two_built_datasets_in_one_folder_are_each_offered(scan, scan_suggested, tmp_path, places):
    for place in places:
        shutil.copytree(BUILT, tmp_path / place)
    with pytest.raises(DataError, match="holds several datasets") as error:
        scan(tmp_path)
    assert [found.rows for found in scan_suggested(error.value)] == [scan(BUILT).rows] * 2


def test_the_reason_names_the_one_dataset_that_was_read(scan, tmp_path):
    shutil.copytree(BUILT, tmp_path / "a")
    shutil.copytree(BUILT, tmp_path / "b", ignore=shutil.ignore_patterns("*.json"))
    found = scan(tmp_path)
    assert found.rows == scan(BUILT).rows and found.source.reason == "a/manifest.json lists its shards"


def test_the_command_line_gives_the_reason_and_names_a_split_with_no_labels(tmp_path):
    source = tmp_path / "in"
    for number, path in enumerate(["train/cat.0.jpg", "train/dog.0.jpg", "test1/1.jpg"]):
        put(source / "wrap" / path, encoded(picture(number)))
    dry = cli("build", source, tmp_path / "out", "--dry-run")
    assert "images alone, because it holds images" in dry.stdout
    [arguments] = suggested_commands(dry.stderr)
    done = cli(*arguments)
    assert "because --label-pattern is given" in done.stdout
    assert "test has no label" in done.stdout
    assert cli_json("info", tmp_path / "out/in")["classes"] == ["cat", "dog"]


def test_a_split_that_shares_no_class_is_named(tmp_path):
    class_folders(tmp_path / "in/train", 1)
    class_folders(tmp_path / "in/val", 1, classes=["all"], seed=9)
    warnings = cli_json("build", tmp_path / "in", tmp_path / "out", "--dry-run")["warnings"]
    assert warnings == ["val shares no class with train: it has others, such as 'all'"]


def test_both_commands_for_two_levels_of_folders_build(tmp_path):
    for seed, month in enumerate(("june", "july")):
        class_folders(tmp_path / "in" / month, 1, seed=seed * 100)
    message = cli("build", tmp_path / "in", tmp_path / "out", status=1).stderr
    assert [built["classes"] for built in run_suggested(message)] == [["cat", "dog"], ["july", "june"]]
