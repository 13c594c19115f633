"""Small trees in the shapes of public datasets and bug reports. Each is read rightly, or stops the build."""

import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from annotated_sources import coco_file, labelme_file, mask, photo, voc_file
from PIL import Image
from support import encoded, picture, put, suggested_commands

import shardwright as sw
from shardwright.errors import DataError

YOLO_ROW = "0 0.375 0.5 0.5 0.5"
BOX = [8, 12, 40, 36]


def tree(root, files):
    """A value of None is a photo."""
    for number, (name, content) in enumerate(files.items()):
        put(root / name, photo(number) if content is None else content)
    return root


def each(pattern, content=None, count=3):
    return {pattern.format(number): content for number in range(count)}


def built(tmp_path, files, **flags):
    """The samples of each split, by their ids."""
    source = tree(tmp_path / "raw", files)
    manifest = sw.build(source, tmp_path / "out", overwrite=True, **flags)
    return {
        split: {sample["id"]: sample for sample in sw.open(tmp_path / "out/raw", split)}
        for split in manifest["splits"]
    }


def boxes(sample):
    return sample["objects"]["boxes"].tolist()


def png(pixels):
    return encoded(Image.fromarray(pixels), "PNG")


DEPTH = png(np.full((48, 64), 3000, np.uint16))
UNREAD = {
    "WIDER": (
        each("WIDER_train/images/0--Fair/0_Fair_{}.jpg")
        | each("WIDER_train/images/1--Band/1_Band_{}.jpg")
        | {
            "split/bbx_gt.txt": "".join(
                f"{n}/{n.replace('--', '_')}_{i}.jpg\n1\n8 12 32 24 0 0\n"
                for n in ("0--Fair", "1--Band")
                for i in range(3)
            )
        },
        "bbx_gt.txt",
    ),
    "CVAT": (
        each("images/{}.jpg")
        | {
            "annotations.xml": "<annotations>"
            + "".join(f'<image name="{i}.jpg"><box xtl="8"/></image>' for i in range(3))
        },
        "annotations.xml",
    ),
    "a comment": (
        each("{}.jpg") | {"annotations.json": "// v2\n" + coco_file(["0.jpg", "1.jpg", "2.jpg"])},
        "annotations.json",
    ),
    "MATLAB": (each("images/IMG_{}.jpg") | each("ground_truth/GT_IMG_{}.mat", b"MATLAB\0\1"), "GT_IMG_0.mat"),
    "a binary list": (each("jpg/image_{}.jpg") | {"imagelabels.mat": b"MATLAB\0\1"}, "imagelabels.mat"),
    "class folders": (
        each("cat/c{}.jpg")
        | each("dog/d{}.jpg")
        | each("cat/c{}.pts", "1 2\n3 4")
        | each("dog/d{}.pts", "5 6\n7 8"),
        "c0.pts",
    ),
}


@pytest.mark.parametrize("name", UNREAD)
def test_annotations_that_are_not_read_stop_the_build_until_they_are_ignored(scan, tmp_path, name):
    files, named = UNREAD[name]
    with pytest.raises(DataError, match=named) as error:
        scan(tree(tmp_path, files))
    *_, ignoring = suggested_commands(error.value)
    globs = tuple(value for flag, value in itertools.pairwise(ignoring) if flag == "--ignore")
    found = scan(tmp_path, ignore=globs)
    assert len(found.samples) == sum(content is None for content in files.values())
    assert not any(sample.annotations or sample.companions for sample in found.samples)


@pytest.mark.parametrize("seed", range(200))
def test_a_file_of_unknown_annotations_for_each_image_never_passes_in_silence(scan, tmp_path, seed):
    rng = random.Random(seed)
    splits = rng.choice([[""], ["train/"], ["train/", "val/"]])
    image_folder = rng.choice(["", "images/", "data/", "JPEGImages/"])
    folder = rng.choice([image_folder, "labels/", "meta/", "gt/", "x/y/"])
    stem = rng.choice(["{}", "{:05d}", "IMG_{}", "a b ({})", "é{}"])
    name = rng.choice(["{}", "{}", "{}.jpg", "gt_{}", "{}_ann"]) + rng.choice(
        [".txt", ".ann", ".xml", ".json", ".pts", ".csv", ".mat", ".yaml", ".dat"]
    )
    forms = [
        "{0} {1} {2} {3} car",
        "car,{0},{1},{2},{3}",
        "x={0} y={1} w={2} h={3}",
        '<r a="{0}" b="{1}" c="{2}" d="{3}"/>',
    ]
    form = rng.choice([*forms, '{{"things": [[{0}, {1}, {2}, {3}]]}}', "\0\1{0}\0{1}"])
    for split in splits:
        for number in range(rng.randrange(1, 6)):
            put(tmp_path / f"{split}{image_folder}{stem.format(number)}.jpg", "a photo")
            row = form.format(*(rng.randrange(10, 99) for _ in range(4)))
            put(tmp_path / f"{split}{folder}{name.format(stem.format(number))}", row)
    with pytest.raises(DataError):
        found = scan(tmp_path)
        if not found.samples:  # The build then says that every sample is bad.
            raise DataError(found.rejects)


@pytest.mark.parametrize(
    "extra",
    [
        {
            "LICENSE.txt": "".join(
                f"{name}/{i}.jpg CC-BY by Ann\n" for name in ("cat", "dog") for i in range(3)
            )
        },
        {
            "noisy.csv": "".join(
                f"{name}/{i}.jpg,{name},cat,False\n" for name in ("cat", "dog") for i in range(3)
            )
        },
        {"files.txt": "".join(f"{name}/{i}.jpg\n" for name in ("cat", "dog") for i in range(3))},
        {"config.yaml": "epochs: 1\nworkers: 2\nseed: 0", "classes.txt": "0 cat\n1 dog"},
        each("cat/{}.txt", "2 cats on 1 sofa") | each("dog/{}.wav", b"RIFF\0\0"),
    ],
)
def test_files_that_say_nothing_new_stop_no_build(scan, tmp_path, extra):
    found = scan(tree(tmp_path, each("cat/{}.jpg") | each("dog/{}.jpg") | extra))
    assert [label for _, _, label in found.rows] == ["cat"] * 3 + ["dog"] * 3


def test_tensorflows_table_of_boxes_needs_no_flag(tmp_path):
    rows = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    rows += "0.jpg,64,48,cat,8,12,40,36\n0.jpg,64,48,dog,1,2,5,6\n"
    [sample] = built(tmp_path, {"images/0.jpg": None, "train_labels.csv": rows})["train"].values()
    assert boxes(sample) == [BOX, [1, 2, 5, 6]] and sample["objects"]["labels"].tolist() == [0, 1]


def test_a_second_column_of_images_is_asked_about_and_can_be_the_masks(tmp_path):
    rows = [{"image": {"bytes": photo(i)}, "annotation": {"bytes": mask(i)}} for i in range(3)]
    pq.write_table(pa.Table.from_pylist(rows), put(tmp_path / "raw/train.parquet", b""))
    with pytest.raises(DataError, match=r"(?s)--masks annotation.*--companion annotation\.png"):
        built(tmp_path, {})
    samples = built(tmp_path, {}, masks="annotation")["train"]
    for i in range(3):
        assert (
            samples[f"train.parquet:{i}"]["segmentation"][:, 40].tolist()
            == [0] * (4 + i) + [2] * (16 - i) + [0] * 28
        )
    assert "segmentation" not in built(tmp_path, {}, companion="annotation.png")["train"]["train.parquet:0"]


def test_a_label_pattern_keeps_yolos_boxes(tmp_path):
    files = {
        "images/cat_0.jpg": None,
        "images/dog_0.jpg": None,
        "labels/cat_0.txt": YOLO_ROW,
        "labels/dog_0.txt": "",
    }
    samples = built(tmp_path, files, label_pattern="(cat|dog)_")["train"]
    assert [(sample["label"], boxes(sample)) for _, sample in sorted(samples.items())] == [
        (0, [BOX]),
        (1, []),
    ]


VOC = each("JPEGImages/{}.jpg", count=10) | each("Annotations/{}.xml", voc_file(), 2)
YOLO = each("images/{}.jpg", count=10) | each("labels/{}.txt", YOLO_ROW, 2)
COCO = each("{}.jpg", count=10) | {"annotations.json": coco_file(["0.jpg", "1.jpg"])}
LABELME = each("{}.jpg", count=10) | {f"{i}.json": labelme_file(f"{i}.jpg") for i in range(2)}


@pytest.mark.parametrize(("files", "by_default"), [(VOC, 2), (YOLO, 10), (COCO, 2), (LABELME, 2)])
def test_an_image_with_no_annotation_is_what_the_flag_or_the_format_says(scan, tmp_path, files, by_default):
    tree(tmp_path, files)
    scans = [scan(tmp_path, unannotated=how) for how in (None, "skip", "background")]
    assert [len(found.samples) for found in scans] == [by_default, 2, 10]
    assert all(len(sample.annotations) == 1 for found in scans for sample in found.samples)


def test_a_split_with_no_label_file_at_all_has_no_objects(scan, tmp_path):
    found = scan(
        tree(
            tmp_path, {"images/train/0.jpg": None, "labels/train/0.txt": YOLO_ROW, "images/test/1.jpg": None}
        )
    )
    assert {sample.split: len(sample.annotations) for sample in found.samples} == {"train": 1, "test": 0}


@pytest.mark.parametrize(
    "files",
    [
        {"images/IMG_é.JPG": None, "labels/img_e\u0301.txt": YOLO_ROW},
        {"JPEGImages/IMG_é.JPG": None, "Annotations/img_é.xml": voc_file()},
        {"IMG_é.JPG": None, "img_é.json": '{"label": "cat"}'},
        {"IMG_é.JPG": None, "labels.csv": "path,label\nimg_é.jpg,cat"},
        {"IMG_é.JPG": None, "annotations.json": coco_file(["img_é.jpg", "b.jpg"]), "b.jpg": None},
        {"IMG_é.JPG": None, "img_é.json": labelme_file("img_é.jpg")},
    ],
)
def test_stems_match_across_letter_case_and_unicode_forms(scan, tmp_path, files):
    found = scan(tree(tmp_path, files))
    [sample] = [sample for sample in found.samples if sample.source.endswith("IMG_é.JPG")]
    assert not found.rejects and sample.declared_in.partition(",")[0] in files.keys() - {sample.source}
    assert not found.said("counted warning")


def test_images_that_a_list_names_and_the_source_lacks_are_bad_samples(scan, tmp_path):
    lists = {
        "ImageSets/Main/train.txt": "0\n1",
        "ImageSets/Main/val.txt": "\n".join(map(str, range(50, 100))),
    }
    found = scan(
        tree(tmp_path, each("JPEGImages/{}.jpg", count=2) | each("Annotations/{}.xml", voc_file(), 2) | lists)
    )
    assert len(found.rejects) == 50 and "val.txt names it" in found.rejects["50"]


def splits_of(found):
    return {sample.source: sample.split for sample in found.samples}


def test_a_row_with_an_empty_split_is_a_bad_sample(scan, tmp_path):
    found = scan(
        tree(
            tmp_path,
            each("{}.jpg") | {"labels.csv": "path,label,split\n0.jpg,a,train\n1.jpg,a,\n2.jpg,a,test"},
        )
    )
    assert splits_of(found) == {"0.jpg": "train", "2.jpg": "test"} and list(found.rejects) == ["1.jpg"]


def test_a_yolo_lists_paths_count_from_its_own_folder(scan, tmp_path):
    files = {"data.yaml": "train: camA/list.txt\nval: camB/list.txt\nnames: [cat]"}
    for camera in ("camA", "camB"):
        files |= {
            f"{camera}/images/0.jpg": None,
            f"{camera}/labels/0.txt": YOLO_ROW,
            f"{camera}/list.txt": "./images/0.jpg",
        }
    assert splits_of(scan(tree(tmp_path, files))) == {
        "camA/images/0.jpg": "train",
        "camB/images/0.jpg": "val",
    }


def test_yolos_lists_may_lie_outside_the_source(scan, tmp_path):
    files = each("set/images/{}.jpg", count=2) | each("set/labels/{}.txt", YOLO_ROW, 2)
    files |= {"set/data.yaml": "train: ../lists/a.txt\nval: ../lists/b.txt\nnames: [cat]"}
    tree(tmp_path, files | {"lists/a.txt": "images/0.jpg", "lists/b.txt": "../set/images/1.jpg"})
    assert splits_of(scan(tmp_path / "set")) == {"images/0.jpg": "train", "images/1.jpg": "val"}


def test_a_list_may_name_folders_of_frames_and_two_sets_of_lists_need_a_choice(
    scan, scan_suggested, tmp_path
):
    files = {"ImageSets/2017/train.txt": "bear", "ImageSets/2017/val.txt": "bus"}
    for name in ("bear", "bus"):
        files |= {f"JPEGImages/480p/{name}/0.jpg": None, f"Annotations/480p/{name}/0.png": mask(0)}
    bear, bus = (f"JPEGImages/480p/{name}/0.jpg" for name in ("bear", "bus"))
    assert splits_of(scan(tree(tmp_path, files))) == {bear: "train", bus: "val"}
    with pytest.raises(DataError, match="several sets of split lists") as error:
        scan(tree(tmp_path, {"ImageSets/2016/train.txt": "bus", "ImageSets/2016/val.txt": "bear"}))
    assert [splits_of(found)[bear] for found in scan_suggested(error.value)] == ["val", "train"]


SMALL = encoded(picture(0, (16, 12)))
STOPS = {
    "rgb and depth": (each("rgb/{}.png") | each("depth/{}.png", DEPTH), "seem to be pairs"),
    "two depths": (each("a/{}.png") | each("b/{}.png", DEPTH), "seem to be pairs"),
    "HR and LR": (each("HR/{}.png") | each("LR/{}x4.png"), "seem to be pairs"),
    "two sizes": (each("a/{}.png") | each("b/{}.png", SMALL), "seem to be pairs"),
    "depth in each class": (
        each("cat/{}.jpg")
        | each("cat/{}.depth.png", DEPTH)
        | each("dog/{}.jpg")
        | each("dog/{}.depth.png", DEPTH),
        "--companion depth.png",
    ),
    "an empty label column": (
        each("{}.jpg") | {"labels.csv": "path,label\n0.jpg,\n1.jpg,\n2.jpg,"},
        "--label-field none",
    ),
    "numbers beside names": (
        {
            "train/rock/0.jpg": None,
            "train/paper/1.jpg": None,
            "val/2.jpg": None,
            "val/3.jpg": None,
            "val.csv": "path,label\nval/2.jpg,0\nval/3.jpg,1",
        },
        "--classes",
    ),
    "no ground in the list": (
        {"images/0.jpg": None, "masks/0.png": mask(0, [1]), "classes.txt": "cat\ndog"},
        "--mask-classes",
    ),
    "grey levels": ({"images/0.jpg": None, "masks/0.png": mask(0, [128, 255])}, "--mask-classes"),
    "points in boxes": (
        {"images/0.jpg": None, "labels/0.txt": "0 0.8 0.8 0.2 0.2 0.75 0.75 0.85 0.75"},
        "(?s)kpt_shape.*--kind yolo",
    ),
    "a blank line": (
        {"images/0.jpg": None, "labels/0.txt": YOLO_ROW, "classes.txt": "cat\n\ndog"},
        "classes.txt, line 2",
    ),
    "an empty list": (
        {"images/0.jpg": None, "labels/0.txt": YOLO_ROW, "classes.txt": ""},
        "classes.txt is empty",
    ),
    "empty settings": (
        {"images/0.jpg": None, "labels/0.txt": YOLO_ROW, "data.yaml": ""},
        "data.yaml is empty",
    ),
    "a comment": (UNREAD["a comment"][0], "since it is not valid JSON: Expecting value at line 1"),
    "run lengths": (
        each("train_images/{}.jpg")
        | {"train.csv": "ImageId,ClassId,EncodedPixels\n0.jpg,1,29 12 93 24\n1.jpg,3,5 2"},
        r"\A(?![\s\S]*--label-field EncodedPixels).*holds masks",
    ),
}


@pytest.mark.parametrize("name", STOPS)
def test_a_source_with_two_readings_stops_the_build(scan, tmp_path, name):
    files, message = STOPS[name]
    with pytest.raises(DataError, match=message):
        scan(tree(tmp_path, files))


def test_classes_whose_images_share_names_are_no_pairs(scan, tmp_path):
    assert len(scan(tree(tmp_path, each("cat/{}.png") | each("dog/{}.png"))).samples) == 6


@pytest.mark.parametrize("folders", [("left", "right"), ("high", "low"), ("after", "before")])
@pytest.mark.parametrize("path", ["{0}/{{}}.jpg", "train/{0}/IMG_{{}}.jpg"])
def test_opposites_that_share_running_numbers_may_be_pairs_or_classes(
    scan, scan_suggested, tmp_path, folders, path
):
    one, other = (each(path.format(folder)) for folder in folders)
    with pytest.raises(DataError, match="seem to be pairs") as error:
        scan(tree(tmp_path, one | other))
    as_pairs, *_, as_classes = scan_suggested(error.value)
    assert [(sample.label, len(sample.annotations)) for sample in as_pairs.samples] == [(None, 1)] * 3
    assert [label for _, _, label in as_classes.rows] == sorted(folders * 3)


@pytest.mark.parametrize("stems", [("a{}", "b{}"), ("IMG_1{}", "IMG_2{}")])
def test_opposites_whose_images_have_other_names_are_classes(scan, tmp_path, stems):
    found = scan(tree(tmp_path, each(f"left/{stems[0]}.jpg") | each(f"right/{stems[1]}.jpg")))
    assert [label for _, _, label in found.rows] == ["left"] * 3 + ["right"] * 3 and not found.said()


def test_visdrones_others_are_a_region_to_ignore_whatever_their_score(scan, tmp_path):
    rows = "8,12,32,24,1,4,0,0\n2,2,9,9,1,11,0,1"
    found = scan(tree(tmp_path, {"images/0.jpg": None, "annotations/0.txt": rows}))
    [sample] = found.samples
    assert sample.annotations[0].value.classes == ("car",)
    assert "regions to ignore" in found.said("counted warning")


CAT = "кошка"
IN_WINDOWS_1251 = {
    "labels.csv": {"0.jpg": None, "labels.csv": f"path,label\n0.jpg,{CAT}"},
    "labels.json": {"0.jpg": None, "labels.json": f'[\n{{"path": "0.jpg", "label": "{CAT}"}}]'},
    "0.json": {"0.jpg": None, "0.json": f'{{\n"label": "{CAT}"}}'},
    "data.yaml": {
        "images/0.jpg": None,
        "labels/0.txt": YOLO_ROW,
        "data.yaml": f"train: images\nnames: [{CAT}]",
    },
    "0.xml": {"0.jpg": None, "0.xml": "\n" + voc_file(CAT)},
    "x.json": {"0.jpg": None, "x.json": "\n" + coco_file(["0.jpg"]).replace("dog", CAT)},
}


@pytest.mark.parametrize("name", IN_WINDOWS_1251)
def test_text_in_another_encoding_needs_the_flag(scan, tmp_path, name):
    files = IN_WINDOWS_1251[name]
    tree(tmp_path, files | {name: files[name].encode("cp1251")})
    with pytest.raises(DataError, match=f"{name}, line 2.*--encoding"):
        scan(tmp_path)
    [sample] = scan(tmp_path, encoding="cp1251").samples
    assert (sample.label or sample.annotations[0].value.classes[0]) == CAT


def test_labelmes_shapes_to_ignore_are_no_class(scan, tmp_path):
    shapes = [
        {"label": name, "shape_type": "rectangle", "points": [[8, 12], [40, 36]]}
        for name in ("cat", "__ignore__")
    ]
    [sample] = scan(tree(tmp_path, {"0.jpg": None, "0.json": labelme_file("0.jpg", *shapes)})).samples
    assert sample.annotations[0].value.classes == ("cat",) and json.loads(sample.meta)["shapes"] == shapes[1:]


def test_labelme_files_in_their_own_folder_leave_out_no_image(scan, tmp_path):
    found = scan(tree(tmp_path, {"photos/0.jpg": None, "json/first.json": labelme_file("../photos/0.jpg")}))
    assert len(found.samples) == 1 and not found.said("counted warning")


def test_a_yolo_row_may_come_twice_or_end_in_a_confidence(scan, tmp_path):
    files = {
        "images/0.jpg": None,
        "labels/0.txt": f"{YOLO_ROW}\n{YOLO_ROW}",
        "images/1.jpg": None,
        "labels/1.txt": f"{YOLO_ROW} 0.87",
    }
    assert [boxes(sample) for sample in built(tmp_path, files)["train"].values()] == [[BOX], [BOX]]
    assert "rows repeat" in scan(tmp_path / "raw").said("counted warning")


def test_cityscapes_two_masks_need_a_choice(scan, scan_suggested, tmp_path):
    files = {"leftImg8bit/train/ulm/ulm_1_leftImg8bit.png": None}
    files |= {
        f"gtFine/train/ulm/ulm_1_gtFine_{end}.png": mask(0) for end in ("labelIds", "labelTrainIds", "color")
    }
    with pytest.raises(DataError, match="several masks") as error:
        scan(tree(tmp_path, files))
    chosen = [found.samples[0].declared_in.rpartition("_")[2] for found in scan_suggested(error.value)]
    assert chosen == ["labelIds.png", "labelTrainIds.png"]


def test_a_second_lesions_mask_is_merged(tmp_path):
    files = {"x (4).png": None, "x (4)_mask.png": mask(0, [255]), "x (4)_mask_1.png": mask(0, [0, 255])}
    [sample] = built(tmp_path, files)["train"].values()
    assert sample["segmentation"][10, [4, 10, 40]].tolist() == [0, 1, 1]


def test_a_voc_polygon_needs_no_box(tmp_path):
    points = "<x1>8</x1><y1>12</y1><x2>40</x2><y2>12</y2><x3>20</x3><y3>36</y3>"
    xml = f"<annotation><object><name>cat</name><polygon>{points}</polygon></object></annotation>"
    assert boxes(built(tmp_path, {"0.jpg": None, "0.xml": xml})["train"]["0.jpg"]) == [BOX]


def test_a_coco_file_may_name_one_image_by_an_old_path_and_write_areas_as_text(tmp_path):
    names = [*(f"{i}.jpg" for i in range(5)), "..\\old\\5.jpg"]
    samples = built(tmp_path, each("{}.jpg", count=6) | {"x.json": coco_file(names, area="100")})["train"]
    assert boxes(samples["5.jpg"]) == [[13, 12, 45, 36]] and len(samples) == 6


def test_drive_is_asked_which_folder_has_its_masks(scan, scan_suggested, tmp_path):
    files = {}
    for number in (21, 22):
        files[f"training/images/{number}_training.tif"] = None
        files[f"training/1st_manual/{number}_manual1.gif"] = mask(1, [255])
        files[f"training/mask/{number}_training_mask.gif"] = mask(0, [255, 255])
    with pytest.raises(DataError, match="several masks") as error:
        scan(tree(tmp_path, files))
    chosen = [
        sorted(sample.declared_in.split("/")[1] for sample in found.samples)
        for found in scan_suggested(error.value)
    ]
    assert chosen == [["1st_manual"] * 2, ["mask"] * 2]


def test_mvtecs_good_images_are_all_background_when_asked(tmp_path):
    files = {"train/good/000.png": None, "test/good/000.png": None, "test/dent/000.png": None}
    files["ground_truth/dent/000_mask.png"] = mask(0, [255])
    with pytest.raises(DataError, match="--masks ground_truth --unannotated background"):
        built(tmp_path, files)
    splits = built(tmp_path, files, masks="ground_truth", unannotated="background")
    values = {
        (split, name): np.unique(sample["segmentation"]).tolist()
        for split, samples in splits.items()
        for name, sample in samples.items()
    }
    assert values == {
        ("train", "good/000.png"): [0],
        ("test", "good/000.png"): [0],
        ("test", "dent/000.png"): [0, 1],
    }


@pytest.mark.parametrize(
    ("in_train", "flags", "classes"),
    [
        ("dog", {}, ["dog", "cat"]),
        ("dog", {"literal_labels": True}, ["dog", "cat", "Cat"]),
        ("CAT", {}, ["CAT", "cat", "dog", "Cat"]),
    ],
)
def test_coco_files_that_differ_in_a_classs_letter_case_have_one_class(tmp_path, in_train, flags, classes):
    text = coco_file(["0.jpg", "1.jpg"])
    files = each("train/{}.jpg", count=2) | each("val/{}.jpg", count=2)
    files["train/_annotations.coco.json"] = text.replace("dog", in_train)
    files["val/_annotations.coco.json"] = text.replace('"cat"', '"Cat"')
    samples = built(tmp_path, files, **flags)
    assert list(sw.open(tmp_path / "out/raw", "val").classes) == classes
    assert samples["val"]["1.jpg"]["objects"]["labels"].tolist() == [len(classes) - 1]
