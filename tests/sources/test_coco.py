"""COCO files: how they are found, joined and read, and how a bad one is named."""

import json
import random
import shutil

import pytest
from damage import damaged
from support import encoded, picture, put, real_data

from shardwright.errors import DataError, ShardwrightError, UsageError
from shardwright.features.captions import Captions
from shardwright.features.objects import Objects
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse import large_json

PHOTO = encoded(picture(0, (80, 40)), "JPEG")
CATEGORIES = [{"id": 18, "name": "dog"}, {"id": 3, "name": "cat"}]
SQUARE = [20, 10, 60, 10, 60, 30, 20, 30]


def thing(image_id=1, **fields):
    return {"id": 7, "image_id": image_id, "category_id": 3, "bbox": [20, 10, 40, 20], **fields}


def coco(names=("a.jpg",), annotations=None, categories=CATEGORIES):
    images = [{"id": i, "file_name": name, "width": 80, "height": 40} for i, name in enumerate(names, 1)]
    annotations = [thing(image["id"]) for image in images] if annotations is None else annotations
    return {"images": images, "annotations": annotations, "categories": categories}


def tree(root, files):
    for path, content in files.items():
        put(root / path, json.dumps(content).encode() if isinstance(content, dict) else content)
    return root


def lone(root, content):
    return tree(root, {"boxes.json": content, "a.jpg": PHOTO, "b.jpg": PHOTO})


def objects_of(sample):
    return sample.features()[Objects]


def counts(found):
    """The images and the objects of each split."""
    splits = {sample.split for sample in found.samples}
    of_splits = {split: [sample for sample in found.samples if sample.split == split] for split in splits}
    return {
        split: (len(samples), sum(len(sample.features().get(Objects, ())) for sample in samples))
        for split, samples in of_splits.items()
    }


@pytest.fixture
def official(tmp_path):
    person = {"id": 1, "name": "person"}
    posed = {**person, "keypoints": ["left_eye", "right_eye"], "skeleton": [[1, 2]]}
    files = {"test2017/t.jpg": PHOTO, "annotations/image_info_test2017.json": coco(["t.jpg"])}
    del files["annotations/image_info_test2017.json"]["annotations"]
    files["annotations/image_info_test-dev2017.json"] = files["annotations/image_info_test2017.json"]
    for split in ("train2017", "val2017"):
        names = ["a.jpg", "b.jpg"]  # The same in both, so only the folders' names tell them apart.
        files |= {f"{split}/{name}": PHOTO for name in names}
        people = [thing(category_id=1, id=1, bbox=[0, 0, 9, 9]), thing(category_id=1, id=2)]
        contents = {
            "instances": coco(names, [thing(), *people], [person, *CATEGORIES]),
            "person_keypoints": coco(names, [{**people[1], "keypoints": [50, 20, 2, 30, 20, 1]}], [posed]),
            "captions": coco(names[::-1], [{"id": 1, "image_id": 2, "caption": f"Of {split}."}]),
            "stuff": coco(names, [thing(category_id=92)], [{"id": 92, "name": "banner"}]),
            "panoptic": coco(names, [{"image_id": 1, "segments_info": []}]),
        }
        files |= {f"annotations/{prefix}_{split}.json": content for prefix, content in contents.items()}
    return tree(tmp_path / "coco", files)


def test_the_official_layout_joins_instances_keypoints_and_captions(official, scan):
    found = scan(official)
    assert counts(found) == {"train": (2, 3), "val": (2, 3), "test": (1, 0)} and not found.rejects
    assert found.source.feature_settings["objects"] == {
        "classes": ["person", "cat", "dog"],
        "source_ids": [1, 3, 18],
        "keypoint_names": ["left_eye", "right_eye"],
        "skeleton": [(0, 1)],
    }
    [sample] = [sample for sample in found.samples if sample.source == "val2017/a.jpg"]
    assert (sample.split, sample.id, json.loads(sample.meta)) == ("val", "a.jpg", {"image_id": 1})
    assert objects_of(sample).keypoint_array.reshape(3, 6).tolist() == [
        [0] * 6,
        [0] * 6,
        [50, 20, 2, 30, 20, 1],
    ]
    assert sample.features()[Captions] == ("Of val2017.",)
    assert "stuff_val2017.json was not read" in found.planned and "panoptic_val2017.json" in found.planned


def test_a_split_whose_images_were_not_downloaded_takes_no_others(official, scan):
    shutil.rmtree(official / "train2017")
    found = scan(official)
    assert counts(found) == {"val": (2, 3), "test": (1, 0)}
    assert "instances_train2017.json was not read: its images were not found" in found.planned


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_does(official, scan, tmp_path, form):
    expected = {sample.source: sample.annotations for sample in scan(official).samples}
    found = scan(shutil.make_archive(str(tmp_path / "packed"), form, official))
    assert {sample.source: sample.annotations for sample in found.samples} == expected


def test_one_file_can_be_the_labels_or_the_source(official, scan):
    path = official / "annotations/instances_val2017.json"
    for found in (scan(official, labels=str(path)), scan(official / "val2017", labels=str(path)), scan(path)):
        assert found.rows == [("val", "a.jpg", None), ("val", "b.jpg", None)]
        assert all("/val2017/" in sample.image.path for sample in found.samples)


@pytest.mark.parametrize(
    ("file", "written", "image", "row"),
    [
        ("x.json", "a.jpg", "a.jpg", ("train", "a.jpg")),
        ("labels.json", "a.jpg", "data/a.jpg", ("train", "data/a.jpg")),
        (
            "annotations/instances_default.json",
            "a.jpg",
            "images/default/a.jpg",
            ("train", "images/default/a.jpg"),
        ),
        ("annotations/val.json", "a.jpg", "images/val2017/a.jpg", ("val", "images/val2017/a.jpg")),
        ("valid/_annotations.coco.json", "a.jpg", "valid/a.jpg", ("valid", "a.jpg")),
        ("x.json", "val/a.jpg", "val/a.jpg", ("val", "a.jpg")),
        ("x.json", ".\\shots\\a.jpg", "shots/a.jpg", ("train", "shots/a.jpg")),
        ("result.json", "C:\\Users\\me\\a.jpg", "images/a.jpg", ("train", "images/a.jpg")),
    ],
)
def test_images_are_found_wherever_tools_put_them(tmp_path, scan, file, written, image, row):
    found = scan(tree(tmp_path, {file: coco([written]), image: PHOTO}))
    assert found.rows == [(*row, None)] and not found.rejects and not found.notes


def test_a_file_in_each_of_more_folders_than_detection_looks_at(tmp_path, scan):
    for number in range(30):
        tree(tmp_path / f"day{number}", {"x.json": coco(), "a.jpg": PHOTO})
    found = scan(tmp_path)
    assert sorted(sample.id for sample in found.samples) == sorted(f"day{n}/a.jpg" for n in range(30))


def test_two_files_for_the_same_images_need_a_choice(tmp_path, scan, scan_suggested):
    tree(tmp_path, {"new.json": coco(annotations=[]), "old.json": coco(), "a.jpg": PHOTO})
    with pytest.raises(DataError, match=r"both new\.json and old\.json") as error:
        scan(tmp_path)
    assert [counts(found) for found in scan_suggested(str(error.value))] == [
        {"train": (1, 0)},
        {"train": (1, 1)},
    ]


def test_two_folders_with_the_same_names_need_a_choice(tmp_path, scan, scan_suggested):
    tree(tmp_path, {"x.json": coco(), "left/a.jpg": PHOTO, "right/a.jpg": PHOTO + b" "})
    with pytest.raises(DataError, match="found both as left/PATH and as right/PATH") as error:
        scan(tmp_path)
    paths = [found.samples[0].image.path for found in scan_suggested(str(error.value))]
    assert paths == [str(tmp_path / "left/a.jpg"), str(tmp_path / "right/a.jpg")]


def test_a_file_that_the_splits_divide_is_left_out(tmp_path, scan):
    files = {"all.json": coco(["a.jpg", "b.jpg"]), "train.json": coco(["a.jpg"]), "val.json": coco(["b.jpg"])}
    found = scan(tree(tmp_path, {**files, "images/a.jpg": PHOTO, "images/b.jpg": PHOTO}))
    assert counts(found) == {"train": (1, 1), "val": (1, 1)} and "all.json was not read" in found.planned


def test_images_that_no_file_lists_are_accounted_for(tmp_path, scan):
    files = {"train/x.json": coco(), "train/a.jpg": PHOTO, "train/b.jpg": PHOTO, "test/c.jpg": PHOTO}
    found = scan(tree(tmp_path, files))
    assert found.rows == [("test", "c.jpg", None), ("train", "a.jpg", None)]
    assert "in no COCO file" in found.said("counted warning")


def test_class_folders_with_a_stray_file_stay_class_folders(tmp_path, scan):
    found = scan(tree(tmp_path, {"x.json": coco(["gone.jpg"]), "cat/a.jpg": PHOTO, "dog/b.jpg": PHOTO}))
    assert [label for _, _, label in found.rows] == ["cat", "dog"]


def test_flags_that_choose_fields_are_refused(tmp_path, scan, scan_suggested):
    with pytest.raises(UsageError, match="do not apply") as error:
        scan(lone(tmp_path, coco()), companion=("txt",))
    assert [found.source.reader.name for found in scan_suggested(str(error.value))] == ["coco", "folders"]


@pytest.mark.parametrize(
    "spelling",
    [
        {"category_id": "3", "image_id": "1", "iscrowd": None},
        {"category_id": 3.0, "bbox": ["20", "10", "40", "20"], "is_crowd": False},
        {"segmentation": SQUARE},
        {"bbox": []},
        {"bbox": [0, 0, 0, 0], "area": 0},
    ],
)
def test_other_spellings_of_an_annotation_mean_the_same(tmp_path, scan, spelling):
    annotations = [thing(2, segmentation=[SQUARE]), {**thing(segmentation=[SQUARE]), **spelling}]
    first, second = scan(lone(tmp_path, coco(["a.jpg", "b.jpg"], annotations))).samples
    assert objects_of(first) == objects_of(second) and objects_of(first).boxes == [[20, 10, 60, 30]]


def test_repeated_ids_and_a_polygon_of_two_points_lose_no_object(tmp_path, scan):
    [sample] = scan(lone(tmp_path, coco(annotations=[thing(), thing(segmentation=[[1, 2, 3, 4]])]))).samples
    assert objects_of(sample).table["id"].tolist() == [7, 7] and objects_of(sample).num_short_polygons == 1


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"category_id": 4}, 'its category_id is 4, which "categories" lacks'),
        ({"bbox": [1, 2, 3]}, "the bbox is [1, 2, 3]"),
        ({"bbox": [1, 2, float("nan"), 4]}, "the bbox is [1, 2, None, 4]"),
        ({"bbox": [9, 9, -3, 4]}, "negative size"),
        ({"bbox": None}, "no box, mask or keypoint"),
        ({"iscrowd": "maybe"}, "iscrowd is 'maybe'"),
        ({"segmentation": {"size": [80, 40], "counts": [3200]}}, "the RLE mask is 40x80"),
    ],
)
def test_a_bad_annotation_sets_its_image_aside_by_file_and_id(tmp_path, scan, fields, reason):
    found = scan(lone(tmp_path, coco(["a.jpg", "b.jpg"], [thing(**fields), thing(2)])))
    assert (
        found.rejects["a.jpg"].startswith("boxes.json, annotation 7: ") and reason in found.rejects["a.jpg"]
    )
    assert [sample.id for sample in found.samples] == ["b.jpg"]


def test_missing_images_shared_ids_and_orphans_are_named(tmp_path, scan):
    content = coco(["a.jpg", "b.jpg", "gone.jpg"], [thing(), thing(99)])
    content["images"][1]["id"] = 1
    assert scan(lone(tmp_path, content)).rejects == {
        "a.jpg": "boxes.json: another image also has the id 1",
        "b.jpg": "boxes.json: another image also has the id 1",
        "gone.jpg": "the image is missing: boxes.json names it, and there is no such file",
        "boxes.json": 'annotations have the image_id 99, which "images" lacks',
    }


@pytest.mark.parametrize(("used", "classes"), [(1, ["cat"]), (0, ["pets", "cat"])])
def test_roboflows_parent_category_is_a_class_only_if_used(tmp_path, scan, used, classes):
    parent = {"id": 0, "name": "pets", "supercategory": "none"}
    content = coco(
        ["a.jpg"], [thing(category_id=used)], [parent, {"id": 1, "name": "cat", "supercategory": "pets"}]
    )
    assert scan(lone(tmp_path, content)).source.feature_settings["objects"]["classes"] == classes


def test_files_that_number_their_classes_differently_are_joined_by_name(tmp_path, scan):
    swapped = [{"id": 3, "name": "dog"}, {"id": 18, "name": "cat"}]
    files = {"train/x.json": coco(), "val/x.json": coco(categories=swapped)}
    found = scan(tree(tmp_path, {**files, "train/a.jpg": PHOTO, "val/a.jpg": PHOTO}))
    assert {sample.split: objects_of(sample).classes for sample in found.samples} == {
        "train": ("cat",),
        "val": ("dog",),
    }
    assert "one name and several ids" in found.planned


def test_categories_with_their_own_keypoints_share_one_list(tmp_path, scan):
    cat = {"id": 3, "name": "cat", "keypoints": ["nose", "tail"]}
    dog = {"id": 18, "name": "dog", "keypoints": ["ear", "nose"], "skeleton": [[1, 2]]}
    found = scan(
        lone(tmp_path, coco(["a.jpg"], [thing(category_id=18, keypoints=[1, 1, 2, 5, 5, 2])], [cat, dog]))
    )
    settings = found.source.feature_settings["objects"]
    assert settings["keypoint_names"] == ["nose", "tail", "ear"] and settings["skeleton"] == [(2, 0)]
    assert objects_of(found.samples[0]).keypoint_array.tolist() == [[[5, 5, 2], [0, 0, 0], [1, 1, 2]]]


def test_annotations_with_no_geometry_are_labels(tmp_path, scan):
    found = scan(lone(tmp_path, coco(annotations=[{"id": 1, "image_id": 1, "category_id": 18}])))
    assert found.rows == [("train", "a.jpg", "dog")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("chunk_bytes", [1, 7, 1 << 18])
def test_large_json_reads_what_the_standard_library_does(tmp_path, monkeypatch, encoding, chunk_bytes):
    monkeypatch.setattr(large_json, "_CHUNK_BYTES", chunk_bytes)
    draw = random.Random(chunk_bytes)
    texts = ["".join(draw.choices(['"', "\\", "[", "}", "é", ", NaN,", '"a": ['], k=4)) for _ in range(12)]
    content = {"info": {"a": [1]}, "b": [{text: [text, [1.5]]} for text in texts], "x": texts[0], "a": texts}
    path = put(tmp_path / "x.json", json.dumps(content, indent=1, ensure_ascii=False).encode(encoding))
    lists = large_json.LargeJson(TextFile(str(path), "utf-8"), "x.json", ("a", "b"))
    assert (list(lists.items("a")), list(lists.items("b"))) == (content["a"], content["b"])


@pytest.mark.parametrize(
    ("rest", "fault"),
    [
        (lambda: b"[" * 1_000_000, "nested deeper than the limit"),
        (lambda: b'{"caption": "' + b"x" * (17 << 20) + b'"}]}', "larger than the limit of 16 MiB"),
        (lambda: b'{"id": 1', "cut short"),
        (lambda: b'{"id": 1}, {"id" 2}]}', 'at item 2 of "annotations"'),
        (lambda: b'{"caption": "caf\xe9"}]}', "not text in UTF-8"),
        (lambda: b'], "annotations": []}', 'has "annotations" twice'),
    ],
)
def test_a_broken_file_is_refused_by_name(tmp_path, scan, rest, fault):
    start = b'{"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": ['
    with pytest.raises(DataError, match=f"boxes.json.*{fault}"):
        scan(lone(tmp_path, start + rest()))


@pytest.mark.parametrize("name", ["_annotations.coco.json", "instances_val2017.json"])
@pytest.mark.parametrize("content", [b"", b'{"info": {"year": "20', bytes(100)])
@pytest.mark.parametrize("has_sound_file", [True, False])
def test_a_file_with_cocos_name_that_ends_before_its_lists_is_refused(
    tmp_path, scan, name, content, has_sound_file
):
    for split in ("train", "valid"):
        put(tmp_path / f"raw/{split}/a.jpg", encoded(picture(0)))
    if has_sound_file:
        put(tmp_path / "raw/train/_annotations.coco.json", json.dumps(coco()))
    put(tmp_path / "raw/valid" / name, content)
    with pytest.raises(DataError, match=f"^valid/{name} is not valid JSON: it is cut short"):
        scan(tmp_path / "raw")


@pytest.mark.parametrize("chunk_bytes", [1, 30, 1 << 18])
@pytest.mark.parametrize("bad", [b'{"id" 2}', b'{"a": "\\ud800"}', b',{"id": 1}'])
def test_a_broken_item_is_named_in_whichever_block_it_lies(tmp_path, monkeypatch, chunk_bytes, bad):
    monkeypatch.setattr(large_json, "_CHUNK_BYTES", chunk_bytes)
    for position in range(1, 7):
        items = [bad if number == position else '{"é": [{}, 1]}'.encode() for number in range(1, 7)]
        path = put(tmp_path / "x.json", b'{"a": [' + b", ".join(items) + b"]}")
        with pytest.raises(DataError, match=f'at item {position} of "a"'):
            list(large_json.LargeJson(TextFile(str(path), "utf-8"), "x.json", ("a",)).items("a"))


def test_no_damage_to_a_file_crashes_the_scan(tmp_path, scan):
    posed = {"id": 3, "name": "cat", "keypoints": ["a", "b"], "skeleton": [[1, 2]], "supercategory": "x"}
    annotations = [
        thing(segmentation=[SQUARE], keypoints=[1, 2, 2, 3, 4, 1], area=9, iscrowd=0),
        thing(2, segmentation={"size": [40, 80], "counts": [0, 400, 2800]}),
    ]
    outcomes = set()
    for content in damaged(coco(["a.jpg", "b.jpg"], annotations, [posed]), rounds=300):
        try:
            outcomes.add(len(scan(lone(tmp_path, content), kind="coco").samples))
        except ShardwrightError:
            outcomes.add("refused")
    assert outcomes >= {1, 2, "refused"}


@pytest.mark.parametrize(
    ("name", "expected", "num_classes"),
    [
        ("sharks", {"train": (7, 44), "valid": (2, 10), "test": (1, 6)}, 3),
        ("pixelwise", {"train": (6, 12)}, 3),
        ("ap10k", {"test": (2, 2)}, 54),
    ],
)
def test_real_sets_have_their_published_counts(scan, name, expected, num_classes):
    found = scan(real_data(f"annotated/coco/{name}"))
    assert counts(found) == expected and not found.rejects and not found.said("counted warning")
    assert len(found.source.feature_settings["objects"]["classes"]) == num_classes


def test_a_real_set_that_lacks_its_photos_says_so_and_builds_once_it_has_them(tmp_path, scan):
    source = real_data("annotated/coco/captions")
    with pytest.raises(DataError, match=r"COCO_train2014_000000057870\.jpg, were not found"):
        scan(source)
    for path in source.glob("data/*.json"):
        put(tmp_path / path.name, path.read_bytes())
        tree(
            tmp_path / "train2014",
            {image["file_name"]: PHOTO for image in json.loads(path.read_text())["images"]},
        )
    found = scan(tmp_path)
    assert counts(found) == {"train": (6, 4)}
    assert sum(len(sample.features()[Captions]) for sample in found.samples) == 4
    assert found.source.feature_settings["objects"]["source_ids"][-1] == 90
