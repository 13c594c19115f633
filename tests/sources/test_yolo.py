"""YOLO: its layouts, its three kinds of row, and its data.yaml."""

import random
import shutil

import numpy as np
import pytest
from painted import rejects_of, stored_samples
from support import cli, cli_json, encoded, flags_for, picture, put, real_data

from shardwright.errors import BadAnnotation, DataError, UsageError
from shardwright.features.objects import Objects
from shardwright.sources.kinds.yolo import YoloFormat
from shardwright.sources.parse.yolo_rows import KeypointShape

JPEG = encoded(picture(0))
BOX = "0 0.5 0.5 0.25 0.5\n"
NAMES = "names: [cat, dog]\n"


def write(root, *images, **texts):
    """Each image gets a label file, where YOLO looks for it. A keyword is a file's name, with `_` for `.`."""
    for image in images:
        put(root / image, JPEG)
        put((root / "labels".join(image.rsplit("images", 1))).with_suffix(".txt"), BOX)
    for name, text in texts.items():
        put(root / name.replace("_", "."), text)
    return root


def objects_of(found):
    return {sample.source: dict(sample.annotations)[Objects] for sample in found.samples}


def splits_of(found):
    return {sample.source: sample.split for sample in found.samples}


@pytest.mark.parametrize(
    "train, val",
    [
        ("images/train/1.jpg", "images/val/1.jpg"),
        ("train/images/1.jpg", "val/images/1.jpg"),
        ("train/1.jpg", "val/1.jpg"),
        ("images/train2017/1.jpg", "images/val2017/1.jpg"),
        ("images/train/images/1.jpg", "images/val/images/1.jpg"),
        ("obj_train_data/1.jpg", "obj_val_data/1.jpg"),
    ],
)
def test_folders_give_the_splits_with_no_yaml(scan, tmp_path, train, val):
    write(tmp_path, train, val)
    put(tmp_path / "count.dat", "2")  # So that `images` is not taken for a wrapper.
    put((tmp_path / "labels".join(val.rsplit("images", 1))).with_suffix(".txt"), "2 0.5 0.5 0.5 0.5")
    found = scan(tmp_path)
    assert splits_of(found) == {train: "train", val: "val"} and not found.rejects
    objects = objects_of(found)
    assert (objects[train].classes, objects[val].classes) == (("0",), ("2",))
    assert np.array_equal(objects[train].boxes, [[0.375, 0.25, 0.625, 0.75]])
    assert not any(sample.companions or sample.label for sample in found.samples)


def test_boxes_beside_images_follow_a_resize_and_numbers_stay_indexes(tmp_path):
    put(tmp_path / "raw/a.jpg", encoded(picture(0, (128, 64))))
    put(tmp_path / "raw/a.txt", "2 0.5 0.5 0.25 0.5\n")
    summary = cli_json("build", tmp_path / "raw", tmp_path / "out", "--resize", "64x64", "--workers", "1")
    assert summary["classes"] == ["0", "1", "2"] and summary["features"]["objects"]["source_ids"] == [0, 1, 2]
    _, samples = stored_samples(tmp_path / "out/raw/1.0.0")
    assert np.allclose(samples["a.jpg"].values["objects/boxes"], [[24, 24, 40, 40]])
    assert samples["a.jpg"].values["objects/labels"] == [2]


def test_a_caption_beside_an_image_stays_a_companion(scan, tmp_path):
    found = scan(write(tmp_path, "a.jpg", a_txt="a photo of 2 cats", data_yaml=NAMES))
    assert found.source.reader.name == "folders" and found.companions == [{"txt": b"a photo of 2 cats"}]


@pytest.mark.parametrize("text", ["0 1 0 0 1", "3", "7 12 40 31 9", "0.1 0.2 0.3 0.4 0.5"])
def test_other_numbers_beside_an_image_are_a_companion_only_when_asked(scan, scan_suggested, tmp_path, text):
    with pytest.raises(DataError, match=r"a\.txt") as error:
        scan(write(tmp_path, "a.jpg", a_txt=text, data_yaml=NAMES))
    assert [found.companions for found in scan_suggested(error.value)] == [[{"txt": text.encode()}], [{}]]


def test_flags_for_labels_or_companions_keep_their_meaning(scan, scan_suggested, tmp_path):
    write(tmp_path, "a.jpg")
    for flags in ({"companion": ("txt",)}, {"label_field": "none"}):
        assert scan(tmp_path, **flags).companions == [{"txt": BOX.encode()}]
    with pytest.raises(UsageError, match="--label-field cannot be used") as error:
        scan(tmp_path, kind="yolo", label_field="x")
    assert [found.source.reader.name for found in scan_suggested(str(error.value))] == ["yolo"]
    put(tmp_path / "a.depth.png", b"depth")
    found = scan(tmp_path, companion=("depth.png",))
    assert found.source.reader.name == "yolo" and found.companions == [{"depth.png": b"depth"}]


def test_rows_in_class_folders_may_give_boxes_or_labels_or_both(scan, scan_suggested, tmp_path):
    with pytest.raises(DataError, match=r"cat/1\.txt") as error:
        scan(write(tmp_path, "cat/1.jpg", "dog/1.jpg"))
    readings = [
        [(s.label, len(s.annotations)) for s in sorted(found.samples)]
        for found in scan_suggested(error.value)
    ]
    assert readings == [[(None, 1), (None, 1)], [("cat", 1), ("dog", 1)], [("cat", 0), ("dog", 0)]]


def test_no_label_file_means_no_objects_and_no_image_is_a_reject(scan, tmp_path):
    write(tmp_path, "images/a.jpg")
    for name, data in {
        "images/b.jpg": JPEG,
        "images/c.jpg": JPEG,
        "labels/c.txt": "",
        "chart.png": JPEG,
    }.items():
        put(tmp_path / name, data)
    put(tmp_path / "labels/gone.txt", BOX)
    put(tmp_path / "labels/notes.txt", "Drawn in May.")
    found = scan(tmp_path)
    counts = {name: len(value) for name, value in objects_of(found).items()}
    assert counts == {"images/a.jpg": 1, "images/b.jpg": 0, "images/c.jpg": 0}
    assert list(found.rejects) == ["labels/gone.txt"]
    assert "no label file" in found.said("counted warning") and "left out" in found.said("counted warning")


def test_a_label_file_is_never_lent_to_another_folder(scan, tmp_path):
    write(tmp_path, "train/images/1.jpg", "train/images2/3.jpg")
    for name in ("val/images/1.jpg", "train/images2/1.jpg"):
        put(tmp_path / name, JPEG)
    write(tmp_path, "val/images/2.jpg")
    put(tmp_path / "train/labels_original/1.txt", BOX + "0 0.3 0.3 0.1 0.1")
    counts = {
        name: len(value) for name, value in objects_of(scan(tmp_path)).items() if name.endswith("1.jpg")
    }
    assert counts == {"train/images/1.jpg": 1, "train/images2/1.jpg": 0, "val/images/1.jpg": 0}


@pytest.mark.parametrize(
    "files, classes, source_ids",
    [
        ({"data_yaml": "names: [no, 007]"}, ("no", "007"), (0, 1)),
        ({"data_yaml": "names: {5: dog, 0: cat}"}, ("cat", "dog"), (0, 5)),
        ({"pets_yml": "nc: 2\ntrain: images", "args_yaml": "epochs: 3"}, ("0", "1"), (0, 1)),
        ({"labels/classes_txt": "cat\r\ndog\r\n"}, ("cat", "dog"), (0, 1)),
        ({"obj_names": "cat\ndog\n"}, ("cat", "dog"), (0, 1)),
    ],
)
def test_class_names(scan, tmp_path, files, classes, source_ids):
    found = scan(write(tmp_path, "images/a.jpg", **files))
    settings = found.source.feature_settings["objects"]
    assert (settings["classes"], settings["source_ids"]) == (classes, source_ids) and not found.rejects
    assert objects_of(found)["images/a.jpg"].classes == classes[:1]


@pytest.mark.parametrize(
    "splits",
    [
        "path: ../gone\ntrain: [images/a, images/b]\nval: images/c\ntest: ../test/images",
        "train: ['C:\\me\\set\\images\\a', /home/me/set/images/b/]\nval: ../images/c\ntest:",
        "path: /home/me/set/images\ntrain: [a, b]\nval: c",
        "train: first.txt\nval: [second.txt]",
    ],
)
def test_a_split_is_a_folder_a_list_of_them_or_a_text_file(scan, tmp_path, splits):
    images = [f"images/{folder}/1.jpg" for folder in "abcd"]
    lists = {"first_txt": "./images/a/1.jpg\r\n/old/images/b/1.jpg\r\n", "second_txt": "images\\c\\1.jpg"}
    write(tmp_path, *images, data_yaml=f"{NAMES}{splits}\ndownload: touch {tmp_path}/ran", **lists)
    for source in (tmp_path, tmp_path / "data.yaml"):
        found = scan(source)
        assert splits_of(found) == dict(zip(images, ["train", "train", "val"])) and not found.rejects
        assert "left out" in found.said("counted warning")
    assert not (tmp_path / "ran").exists()


def test_a_val_that_equals_train_is_not_repeated(scan, tmp_path):
    found = scan(write(tmp_path, "images/1.jpg", data_yaml=f"{NAMES}val: images\ntrain: images"))
    assert found.rows == [("train", "images/1.jpg", None)]
    assert "both train and val" in found.said("counted warning")


def test_configurations_that_differ_are_each_offered(scan, scan_suggested, tmp_path):
    write(tmp_path, "images/1.jpg", a_yaml="names: [cat]", b_yaml="names: [dog]")
    with pytest.raises(DataError) as error:
        scan(tmp_path)
    scans = scan_suggested(str(error.value))
    assert [objects_of(found)["images/1.jpg"].classes for found in scans] == [("cat",), ("dog",)]


def test_one_file_may_mix_boxes_polygons_and_keypoints(scan, tmp_path):
    rows = f"{BOX}1 0.1 0.2 0.5 0.2 0.3 0.9\n0 0.5 0.5 0.5 0.5 0.4 0.5 2 0.6 0.5 1 0.3 0.3 0\n"
    config = f"{NAMES}kpt_shape: [3, 3]\nflip_idx: [1, 0, 2]"
    found = scan(write(tmp_path, "a.jpg", a_txt=rows, data_yaml=config))
    value = objects_of(found)["a.jpg"]
    assert value.has_masks and np.allclose(value.boxes[1], [0.1, 0.2, 0.5, 0.9])
    assert value.keypoint_array[2].tolist() == [[0.4, 0.5, 2], [0.6, 0.5, 1], [0, 0, 0]]
    assert found.source.feature_settings["objects"]["flip_indexes"] == (1, 0, 2)


@pytest.mark.parametrize(
    "tail, config, expected",
    [
        ("0.4 0.5 0 0", "kpt_shape: [2, 2]", [[0.4, 0.5, 2], [0, 0, 0]]),
        ("0.4 0.5 2 0.6 0.5 1", "", [[0.4, 0.5, 2], [0.6, 0.5, 1]]),
        ("0.4 0.5 1 0.6 0.5 1", "", None),  # A polygon that touches the edges.
    ],
)
def test_keypoints_are_told_from_polygons(scan, tmp_path, tail, config, expected):
    found = scan(write(tmp_path, "a.jpg", a_txt=f"0 0.5 0.5 0.5 0.5 {tail}", data_yaml=NAMES + config))
    value = objects_of(found)["a.jpg"]
    assert (value.keypoint_array[0].tolist() if value.keypoints else None) == expected
    assert value.has_masks == (expected is None)


@pytest.mark.parametrize(
    "row, reason",
    [
        ("7 0.5 0.5 0.1 0.1", "class 7, but data.yaml names 2 classes (0 to 1)"),
        ("0.5 0.5 0.5 0.1 0.1", "the class is 0.5"),
        ("cat 0.5 0.5 0.1 0.1", "not a row of numbers"),
        ("0 0,5 0,5 0,1 0,1", "not a row of numbers"),
        ("0 0.5 0.5 0.1", "3 numbers follow the class"),
        ("0 0.5 0.5 0.1 0.1 1.9", "5 numbers follow the class"),
        ("0 24 20 10 10", "24 is no fraction"),
        ("0 0.5 0.5 -0.1 0.1", "negative size"),
        ("0 0.5 nan 0.1 0.1", "no finite number"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(scan, tmp_path, row, reason):
    found = scan(write(tmp_path, "a.jpg", "b.jpg", a_txt=f"{BOX}\n{row}\n", data_yaml=NAMES))
    assert found.rejects["a.jpg"].startswith("a.txt, line 3: ") and reason in found.rejects["a.jpg"]
    assert list(splits_of(found)) == ["b.jpg"]


@pytest.mark.parametrize(
    "config, message",
    [
        ("names: " + "[" * 100_000, "nest"),
        ("names: [a]\n" + "#" * (1 << 20), "past the limit"),
        (
            "a: &a [x, x]\n"
            + "".join(f"{b}: &{b} [*{a}, *{a}]\n" for a, b in zip("abcde", "bcdef"))
            + "names: *f",
            "lists",
        ),
        ("names: [cat\ntrain: x", "line 2: not valid YAML"),
        ("names: [cat]\nnc: 3", "`nc` is 3"),
        ("names: [cat]\nkpt_shape: [17]", "kpt_shape"),
        ("train: images\nnc: 99999999999", "whole number"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_configuration_is_refused(scan, tmp_path, config, message):
    with pytest.raises(DataError, match=f"data.yaml.*{message}"):
        scan(write(tmp_path, "images/a.jpg", data_yaml=config))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(scan, tmp_path, encoding, line_end):
    texts = {"a_txt": f"{BOX}1\t0.5  0.5 0.1 0.1 \n\n", "data_yaml": "names:\n  - café\n  - dog\n"}
    clean = objects_of(scan(write(tmp_path, "a.jpg", **texts)))
    saved = {name: text.replace("\n", line_end).encode(encoding) for name, text in texts.items()}
    assert objects_of(scan(write(tmp_path, **saved), **flags_for(encoding))) == clean and clean[
        "a.jpg"
    ].classes == ("café", "dog")


def mutated(data, rng, pieces):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice([*pieces, rng.randbytes(2), b""]) + data[at + rng.randint(0, 4) :]
    return data


def test_fuzzed_rows_are_read_or_rejected():
    rng = random.Random(0)
    rows = f"{BOX}1 0.1 0.2 0.5 0.2 0.3 0.9\n0 0.5 0.5 0.5 0.5 0.4 0.5 2\n".encode()
    outcomes = set()
    for _ in range(3000):
        data = mutated(rows, rng, [b" ", b"\n", b"-", b"1e999", b"nan", b"\0", b"7", b" inf "])
        YoloFormat().recognises(data)
        try:
            assert np.isfinite(YoloFormat(keypoints=KeypointShape(1, 3)).parse(data, "a.txt")[0].boxes).all()
            outcomes.add("read")
        except BadAnnotation as error:
            assert str(error).startswith("a.txt")
            outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}


def test_fuzzed_configurations_are_read_or_refused(scan, tmp_path):
    rng = random.Random(0)
    config = b"path: ..\ntrain: [images]\nnames: {0: a, 1: b}\n"
    config += b"kpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [l, r]}"
    write(tmp_path, "images/a.jpg")
    outcomes = set()
    for _ in range(300):
        put(
            tmp_path / "data.yaml",
            mutated(config, rng, [b"[]", b"{}", b"&a ", b"*a", b"? ", b"!!set ", b'"\\0"', b"\n"]),
        )
        try:
            outcomes.add(scan(tmp_path).source.reader.name)
        except DataError as error:
            assert "data.yaml" in str(error)
            outcomes.add("refused")
    assert outcomes == {"yolo", "refused"}


def test_an_archive_gives_the_same_objects(scan, tmp_path):
    root = write(tmp_path / "set", "images/train/1.jpg", "images/val/1.jpg", data_yaml=NAMES)
    expected = objects_of(scan(root))
    for form in ("zip", "gztar"):
        assert objects_of(scan(shutil.make_archive(tmp_path / "packed", form, root))) == expected


def test_real_sharks(scan):
    found = scan(real_data("annotated") / "yolo/sharks")
    assert sorted(splits_of(found).values()) == ["test"] + ["train"] * 7 + ["valid"] * 2
    values = objects_of(found).values()
    assert sum(map(len, values)) == 60 and not found.rejects
    assert sum(int(value.table["polygon_box"].any(axis=1).sum()) for value in values) == 17
    assert found.source.feature_settings["objects"]["classes"] == ("fish", "primary", "shark")


def test_real_squirrels_lack_most_photos_and_build_as_the_message_says(tmp_path):
    source = real_data("annotated") / "yolo/squirrels/squirrelsandnuts_train_10images.zip"
    build = ("build", source, tmp_path, "--name", "squirrels", "--workers", "1")
    message = cli(*build, status=1).stderr
    summary = cli_json(*build, *message.strip(".\n").split()[-2:])
    assert summary["classes"] == ["Squirrel", "Nut"]
    _, samples = stored_samples(tmp_path / "squirrels/1.0.0")
    assert [sample.values["objects/labels"] for sample in samples.values()] == [[0]] * 11
    assert len(rejects_of(tmp_path / "squirrels/1.0.0")) == 89
