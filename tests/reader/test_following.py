"""What lies on an image follows a verb, or the verb is refused: companions, keypoints and thin masks."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scenes import extent
from support import cli, encoded, picture, put, real_data, run_python

import shardwright as sw

DIAGONAL = [0, 0, 3, 0, 100, 97, 100, 100, 97, 100, 0, 3]
KEYPOINTS = [10, 20, 2, 30, 40, 2, 50, 60, 2]


def built(source, *flags):
    cli("build", source, source.parent / "out", "--name", "toy", *flags)
    return source.parent / "out/toy"


def built_from_coco(root, objects, category, *flags):
    """Four images of 100 x 100, each with these objects."""
    images = [{"id": i, "file_name": f"{i}.png", "width": 100, "height": 100} for i in range(4)]
    annotations = []
    for image in images:
        put(root / "raw" / image["file_name"], encoded(picture(image["id"], (100, 100)), "PNG"))
        for one in objects:
            annotations.append({"id": len(annotations) + 1, "image_id": image["id"], "category_id": 1, **one})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "a", **category}]}
    put(root / "raw/annotations.json", json.dumps(coco))
    return built(root / "raw", *flags)


@pytest.fixture(scope="module")
def with_depth(tmp_path_factory):
    source = tmp_path_factory.mktemp("depth") / "raw"
    for i in range(2):
        put(source / f"{i}.jpg", encoded(picture(i, (64, 48))))
        put(source / f"{i}.depth.png", encoded(picture(i, (64, 48)).convert("L"), "PNG"))
        put(source / f"{i}.txt", "a caption")
    return built(source, "--companion", "depth.png")


@pytest.fixture(scope="module")
def unpaired(tmp_path_factory):
    objects = [{"bbox": [5, 5, 80, 80], "keypoints": KEYPOINTS}]
    return built_from_coco(tmp_path_factory.mktemp("unpaired"), objects, {"keypoints": ["p", "q", "r"]})


@pytest.fixture(scope="module")
def thin(tmp_path_factory):
    """A thin diagonal polygon, and a box with no mask."""
    objects = [
        {"bbox": [0, 0, 100, 100], "segmentation": [DIAGONAL]},
        {"bbox": [0, 0, 100, 100], "iscrowd": 1},
    ]
    return built_from_coco(tmp_path_factory.mktemp("thin"), objects, {})


MOVES = [
    lambda loader: loader.flip(),
    lambda loader: loader.crop(16),
    lambda loader: loader.resize(16),
    lambda loader: loader.random_resized_crop(16),
    lambda loader: loader.transform(lambda image: image.rotate(90)),
]


@pytest.mark.parametrize("move", MOVES)
def test_a_verb_that_would_leave_a_companion_image_behind_is_refused(with_depth, move):
    pairs = sw.open(with_depth, fields=["depth_png"])
    with pytest.raises(sw.UsageError, match="companion image 'depth_png'"):
        move(sw.concat([pairs, pairs]))
    with pytest.raises(sw.UsageError, match="companion image 'depth_png'"):
        move(pairs.map(dict))[0]
    assert move(sw.open(with_depth, fields=["txt"]))[0]["txt"] == "a caption"
    renamed = pairs.map(lambda sample: {"image": sample["image"], "reference": sample["depth_png"]})
    assert move(renamed)[0]["reference"] == pairs[0]["depth_png"]


def test_a_map_can_make_a_companion_image_follow(with_depth):
    def with_fourth_channel(sample):
        return {"image": np.dstack([sample["image"], Image.open(io.BytesIO(sample["depth_png"]))])}

    joined = sw.open(with_depth, fields=["depth_png"]).map(with_fourth_channel)
    assert np.array_equal(joined.crop(16)[0]["image"], joined[0]["image"][16:32, 24:40])


@pytest.mark.parametrize(
    "flip",
    [
        lambda loader: loader.flip(),
        lambda loader: loader.crop(100, flip=True),
        lambda loader: loader.random_resized_crop(100, scale=(1, 1), ratio=(1, 1)),
        lambda loader: loader.map(dict).flip(),
        lambda loader: sw.concat([loader, loader]).resize((100, 100)).map(dict).flip(),
    ],
)
def test_keypoints_are_flipped_only_once_their_sides_are_known(unpaired, flip):
    with pytest.raises(sw.UsageError, match=r"keypoint_pairs=\[\]"):
        flip(sw.open(unpaired))[0]
    for pairs, mirrored in (([], (90, 70, 50)), ([(0, 2)], (50, 70, 90)), ([("q", "p")], (70, 90, 50))):
        samples = flip(sw.open(unpaired, keypoint_pairs=pairs)).repeat(4)
        assert {tuple(one["objects"]["keypoints"][0, :, 0]) for one in samples} == {(10, 30, 50), mirrored}


def test_unpaired_keypoints_can_be_cropped(unpaired):
    sample = sw.open(unpaired).random_resized_crop(50, (1, 1), (1, 1), flip=False)[0]
    assert sample["objects"]["keypoints"][0, :, 0].tolist() == [5, 15, 25]


@pytest.mark.parametrize("pairs", [[(0, 3)], [("p", "z")], [0, 1], [(0, 1), (1, 2)], [(1, 1)], True])
def test_pairs_that_cannot_be_meant_are_refused(unpaired, pairs):
    with pytest.raises(sw.UsageError, match="keypoint_pairs"):
        sw.open(unpaired, keypoint_pairs=pairs)


CROPS = [
    lambda loader: loader.crop(30, random=True),
    lambda loader: loader.random_resized_crop(60, scale=(0.05, 0.3)),
    lambda loader: loader.cache("1MB").resize(150).crop(50, random=True, flip=True),
    lambda loader: loader.resize((100, 120)).crop(70, random=True).flip().crop(40, random=True).resize(80),
    lambda loader: sw.concat([loader, loader.select([0])]).crop(30, random=True),
]


@settings(max_examples=30)
@given(crop=st.sampled_from(CROPS), seed=st.integers(0, 99))
def test_a_cut_object_is_what_is_left_of_its_mask_whether_or_not_masks_are_asked_for(thin, crop, seed):
    with_masks, without = (
        crop(sw.open(thin, fields=fields)).shuffle(seed=seed).repeat(2) for fields in (["masks"], [])
    )
    for sample, plain in zip(with_masks, without, strict=True):
        objects = sample["objects"]
        assert objects["has_mask"].tolist() == (~objects["iscrowd"]).tolist() and objects["iscrowd"][-1]
        if objects["has_mask"][0]:
            assert objects["boxes"][0] == pytest.approx(extent(objects["masks"][0]), abs=1)
        assert list(plain["objects"]) == ["boxes", "labels", "iscrowd"]
        assert np.array_equal(plain["objects"]["boxes"], objects["boxes"])


@pytest.mark.parametrize("between", [lambda loader: loader, lambda loader: loader.map(dict)])
def test_an_object_is_dropped_just_where_the_crop_misses_its_mask(thin, between):
    train = sw.open(thin, fields=["masks", "to_source"])
    whole, counts = train[0]["objects"]["masks"][0], set()
    for sample in between(train).crop(30, random=True).repeat(20):
        x, y = sample["to_source"][:, 2].round().astype(int)
        assert len(sample["objects"]["boxes"]) == 1 + whole[y : y + 30, x : x + 30].any()
        counts.add(len(sample["objects"]["boxes"]))
    assert counts == {1, 2}


@pytest.mark.parametrize("output", ["tfrecord", "webdataset", "parquet"])
def test_the_sharks_that_have_no_mask_say_so(output, tmp_path):
    source = real_data("annotated/coco/sharks")
    cli("build", source, tmp_path, "--name", "sharks", "--formats", output)
    found = [sample["objects"] for sample in sw.open(tmp_path / "sharks", "train", fields=["masks"])]
    has_mask = np.concatenate([objects["has_mask"] for objects in found])
    assert (len(has_mask), has_mask.sum()) == (44, 8)
    assert has_mask.tolist() == [mask.any() for objects in found for mask in objects["masks"]]


def test_a_resize_drops_no_object_however_thin(thin):
    assert len(sw.open(thin, fields=["masks"]).resize((2, 3), fit="stretch")[0]["objects"]["boxes"]) == 2


def test_pytorch_is_told_which_objects_have_masks_and_other_libraries_crop_as_we_do(thin, unpaired):
    code = """
import json, os, sys
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A, cv2
from torchvision.transforms import v2
import shardwright as sw

train = sw.open(sys.argv[1], fields=["masks"])
targets = [
    next(iter(train.to_torch()))["objects"],
    next(iter(train.batch(2).to_dataloader(as_supervised=True)))[1][0],
    train.to_dataset()[0][1],
]
found = {"has_mask": [target["has_mask"].tolist() for target in targets], "boxes": []}
boxes = A.BboxParams("pascal_voc")
for transform in (A.Compose([A.Crop(60, 0, 90, 30)], boxes), A.Compose([A.Crop(20, 0, 60, 30)], boxes)):
    found["boxes"].append(train.transform(transform)[0]["objects"]["boxes"].round().tolist())
corners = train.transform(v2.RandomCrop(30)).repeat(10)
found["empty"] = sum(not s["objects"]["masks"][0].any() for s in corners if s["objects"]["has_mask"][0])
mirror = A.Compose([A.HorizontalFlip(p=1)], boxes, A.KeypointParams("xy"))
try:
    sw.open(sys.argv[2]).transform(mirror)[0]
except sw.UsageError as error:
    found["refused"] = str(error)
paired = sw.open(sys.argv[2], keypoint_pairs=[(0, 1)])
found["padded"] = []
for border in (cv2.BORDER_REFLECT_101, cv2.BORDER_CONSTANT):
    padding = A.Compose([A.PadIfNeeded(200, 200, border_mode=border)], boxes, A.KeypointParams("xy"))
    try:
        found["padded"].append(paired.transform(padding)[0]["objects"]["keypoints"][0, :, 0].tolist())
    except sw.UsageError as error:
        found["padded"].append(str(error))
found["paired"] = paired.to_dataset(mirror)[0][1]["keypoints"][0, :, 0].tolist()
print(json.dumps(found))
"""
    found = run_python(code, thin, unpaired)
    assert found["has_mask"] == [[True, False]] * 3
    missed, cut = found["boxes"]
    whole = sw.open(thin, fields=["masks"])[0]["objects"]["masks"][0]
    assert missed == [[0, 0, 30, 30]] and cut == [extent(whole[:30, 20:60]).tolist(), [0, 0, 40, 30]]
    assert found["empty"] == 0
    assert "keypoint_pairs" in found["refused"] and found["paired"] == [70, 90, 50]
    reflected, constant = found["padded"]
    assert "BORDER_CONSTANT" in reflected and constant == [60, 80, 100]
