"""Boxes, masks and keypoints through the verbs, into batches, and into both frameworks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import COUNT, extent, scene
from support import run_python

import shardwright as sw

EVERYTHING = ["masks", "to_source"]

sides = st.integers(60, 110)
shapes = st.tuples(sides, sides)
filters = st.sampled_from(["lanczos", "bicubic", "bilinear"])
chains = st.lists(
    st.one_of(
        st.tuples(
            st.just("resize"),
            st.one_of(sides, shapes),
            filters,
            st.sampled_from([None, "stretch", "pad", "crop"]),
        ),
        st.tuples(st.just("crop"), st.sampled_from([60, (60, 60)]), st.booleans(), st.booleans()),
        st.tuples(st.just("random_resized_crop"), shapes, st.just((0.5, 1))),
        st.just(("flip",)),
        st.just(("map", dict)),
    ),
    max_size=3,
)


def assert_on_their_shapes(sample):
    image, objects, classes = sample["image"], sample["objects"], sample["segmentation"]
    source = scene(int(sample["id"][2:-4]))
    assert objects["masks"].shape == (len(objects["boxes"]), *image.shape[:2])
    assert set(np.unique(classes)) <= {*np.unique(source), 255}
    assert image[classes == 255].max(initial=0) < 192  # Padding, or the edge that a resize blends with it.
    # A pixel of the dataset, by which a mask may be off, is this many of those delivered.
    slack = 1 + 2 / np.abs(sample["to_source"][:, :2].sum(axis=0)).min()
    for label in range(3):
        shape = image[..., label] > 127
        if min(shape.any(0).sum(), shape.any(1).sum()) <= 2 * slack:  # It is cut away, or nearly.
            continue
        [row] = np.flatnonzero(objects["labels"] == label)
        for found in (objects["boxes"][row], extent(objects["masks"][row]), extent(classes == label + 1)):
            assert found == pytest.approx(extent(shape), abs=float(slack))

        left_eye, right_eye = eyes = objects["keypoints"][row]
        assert all(shape[int(y - 0.01), int(x - 0.01)] for x, y, visibility in eyes if visibility)
        assert not eyes[:, 2].all() or left_eye[0] > right_eye[0]
        left, top, right, _ = extent(source == label + 1)
        for x, y, _ in eyes[eyes[:, 2] > 0]:
            back = sample["to_source"] @ (x, y, 1)
            assert min(np.abs(back - (eye_x, top + 8)).max() for eye_x in (left + 8, right - 8)) < 0.01
    for label in objects["labels"]:
        assert label + 1 in source


@settings(max_examples=200)
@given(chain=chains, seed=st.integers(0, 99), step=st.integers(0, COUNT - 1))
def test_annotations_stay_on_their_shapes_under_any_chain_of_verbs(scenes, chain, seed, step):
    loader = sw.open(scenes, fields=EVERYTHING).shuffle(seed=seed)
    for verb, *arguments in chain:
        loader = getattr(loader, verb)(*arguments)
    assert_on_their_shapes(loader[step])


def test_annotations_stay_on_their_shapes_in_buckets(scenes):
    loader = sw.open(scenes, fields=EVERYTHING).bucket([(80, 80), (64, 112)], random=True, flip=True)
    for sample in loader.repeat(3):
        assert_on_their_shapes(sample)


def test_what_a_sample_holds(scenes):
    sample = next(
        one for one in sw.open(scenes, fields=EVERYTHING).resize((40, 50)) if one["id"] == "x/3.png"
    )
    assert list(sample) == ["image", "objects", "segmentation", "id", "to_source"]
    arrays = {**sample["objects"], "segmentation": sample["segmentation"], "to_source": sample["to_source"]}
    assert {name: f"{value.dtype}{value.shape}" for name, value in arrays.items()} == {
        "boxes": "float32(3, 4)",
        "labels": "int64(3,)",
        "iscrowd": "bool(3,)",
        "keypoints": "float32(3, 2, 3)",
        "masks": "uint8(3, 40, 50)",
        "has_mask": "bool(3,)",
        "segmentation": "uint8(40, 50)",
        "to_source": "float32(2, 3)",
    }
    assert "masks" not in sw.open(scenes)[0]["objects"]


def test_each_field_has_its_own_classes(scenes, photos):
    train = sw.open(scenes)
    assert train.classes_of("objects") == train.classes == ["red", "green", "blue"]
    assert train.classes_of("segmentation") == ["ground", "red", "green", "blue"]
    assert sw.open(photos).classes_of("label") == ["ant", "bee", "cat"]
    with pytest.raises(sw.UsageError, match=r"Choose from \['objects', 'segmentation'\]"):
        train.classes_of("label")


def test_a_fixed_size_pads_objects_unless_told_to_stretch(scenes):
    train = sw.open(scenes)
    assert (train.resize((64, 64))[0]["segmentation"][[0, -1]] == 255).all()
    assert 255 not in train.resize((64, 64), fit="stretch")[0]["segmentation"]
    assert 255 not in train.resize(64)[0]["segmentation"]


def test_a_flip_after_padding_mirrors_half_of_the_samples_padding_and_all(scenes):
    padded = sw.open(scenes, fields=EVERYTHING).resize((41, 97))
    mirrored = 0
    for plain, *flipped in zip(
        padded, padded.flip(), padded.crop((41, 97), flip=True), padded.map(dict).flip()
    ):
        way = 1 if flipped[0]["to_source"][0, 0] > 0 else -1
        mirrored += way < 0
        for sample in flipped:
            assert np.array_equal(sample["image"], plain["image"][:, ::way])
            assert np.array_equal(sample["segmentation"], plain["segmentation"][:, ::way])
    assert 3 < mirrored < COUNT - 3


def test_a_crop_may_fall_wholly_in_the_padding(scenes):
    samples = list(sw.open(scenes).resize((200, 40)).crop(20, random=True))
    blank = [sample for sample in samples if (sample["segmentation"] == 255).all()]
    assert blank and not any(len(sample["objects"]["boxes"]) or sample["image"].any() for sample in blank)


@pytest.mark.parametrize("size", [1, 5, COUNT])
@pytest.mark.parametrize("between", [lambda loader: loader, lambda loader: loader.map(dict)])
def test_a_batch_pads_objects_to_its_longest_sample(scenes, size, between):
    samples = between(sw.open(scenes, fields=EVERYTHING).resize((32, 32)))
    by_id = {sample["id"]: sample["objects"] for sample in samples}
    assert {len(objects["labels"]) for objects in by_id.values()} == {0, 1, 2, 3}
    for batch in samples.batch(size, "pad"):
        longest = max(len(by_id[name]["labels"]) for name in batch["id"])
        assert batch["objects"]["masks"].shape == (size, longest, 32, 32)
        for slot, name in enumerate(batch["id"]):
            for member, rows in by_id[name].items():
                padded = batch["objects"][member][slot]
                assert padded.dtype == rows.dtype and np.array_equal(padded[: len(rows)], rows)
                assert (padded[len(rows) :] == (-1 if member == "labels" else 0)).all()


def test_objects_are_padded_wherever_a_map_puts_them(scenes):
    train = sw.open(scenes).resize((32, 32))
    expected = train.batch(COUNT)[0]["objects"]["labels"]
    _, in_a_tuple = train.map(lambda sample: (sample["image"], sample["objects"])).batch(COUNT)[0]
    flat = train.map(lambda sample: {"image": sample["image"], **sample["objects"]}).batch(COUNT)[0]
    assert np.array_equal(in_a_tuple["labels"], expected) and np.array_equal(flat["labels"], expected)


def test_a_verb_that_would_leave_annotations_behind_is_refused(scenes):
    pairs = sw.open(scenes).map(lambda sample: (sample["image"], sample["objects"]))
    with pytest.raises(sw.UsageError, match="Resize, crop and flip before that map"):
        pairs.resize(32)[0]


def test_a_split_with_no_annotations_has_neither_objects_nor_masks(scenes):
    [batch] = sw.open(scenes, "test", fields="to_source").resize((16, 16)).batch(1)
    assert list(batch) == ["image", "id", "to_source"]


def test_without_decoding_annotations_are_in_the_stored_pixels(scenes):
    for stored, decoded in zip(sw.open(scenes, decode=False), sw.open(scenes), strict=True):
        assert np.array_equal(stored["objects"]["boxes"], decoded["objects"]["boxes"])
        assert np.array_equal(stored["segmentation"], decoded["segmentation"])


def test_any_dataset_has_a_way_back_and_only_some_have_masks(photos):
    height, width, _ = sw.open(photos)[0]["image"].shape
    back = sw.open(photos, fields=["to_source"]).resize((10, 20))[0]["to_source"]
    assert back @ (20, 10, 1) == pytest.approx((width, height))
    with pytest.raises(sw.UsageError, match="no further field 'masks'"):
        sw.open(photos, fields=["masks"])


def test_torchvisions_detectors_take_the_batches(scenes, photos):
    code = """
import json, sys
import torch, torchvision
from torch.utils.data import DataLoader
from torchvision.models import detection
import shardwright as sw

def first(loader, target=True):
    return next(iter(DataLoader(loader.to_torch(as_supervised=target), batch_size=None)))

def described(tensors):
    return [f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors]

def labels(targets):
    return [target["labels"].tolist() for target in targets]

train = sw.open(sys.argv[1], fields=["masks", "to_source"])
images, targets = first(train.batch(16))
backbone = torch.nn.Conv2d(3, 4, 8, stride=8)
backbone.out_channels = 4
pool = torchvision.ops.MultiScaleRoIAlign(["0"], 4, 1)
model = detection.MaskRCNN(
    backbone, 4, min_size=48, max_size=96, box_roi_pool=pool, mask_roi_pool=pool, box_batch_size_per_image=8,
    rpn_anchor_generator=detection.anchor_utils.AnchorGenerator(((16,),), ((1.0,),)),
)
losses = model(images, targets)
square = train.resize((32, 32))
levels = torch.cat([image.flatten() for image in images])
print(json.dumps({
    "losses": {name: bool(loss.isfinite()) for name, loss in losses.items()},
    "images": [len({image.shape for image in images}), levels.min().item(), levels.max().item()],
    "labels": labels(targets),
    "after a map": labels(first(square.batch(16).map(dict))[1]),
    "one by one": labels(target for _, target in train.to_torch(as_supervised=True)),
    "mask": first(train.batch(17, "pad"))[2].tolist(),
    "segmentation": described(first(square.batch(2), "segmentation")),
    "classes": described(first(sw.open(sys.argv[2]).crop(8).normalize("imagenet").batch(64, "pad"))),
}))
"""
    found = run_python(code, scenes, photos)
    assert found["losses"]["loss_mask"] and all(found["losses"].values())
    assert found["images"][0] > 1 and found["images"][1:] == [0, 1]
    expected = [(sample["objects"]["labels"] + 1).tolist() for sample in sw.open(scenes)]
    assert found["labels"] == found["after a map"] == found["one by one"] == expected
    assert found["mask"] == [True] * COUNT + [False]
    assert found["segmentation"] == ["torch.uint8[2, 3, 32, 32]", "torch.int64[2, 32, 32]"]
    assert found["classes"] == ["torch.float32[64, 3, 8, 8]", "torch.int64[64]", "torch.bool[64]"]


def test_tensorflow_takes_any_number_of_objects(scenes):
    code = """
import json, sys
import tensorflow as tf
import shardwright as sw

def spec(dataset):
    return tf.nest.map_structure(lambda s: f"{s.dtype.name}{s.shape.as_list()}", dataset.element_spec)

def for_keras(sample):
    return {"images": sample["image"], "bounding_boxes": sample["objects"]}

train = sw.open(sys.argv[1], fields=["masks", "to_source"])
square = train.resize((40, 40)).crop(32)
plain = square.normalize("imagenet").batch(4, "drop").to_tf()
mapped = square.map(for_keras).batch(16, "drop").to_tf()
print(json.dumps({
    "spec": spec(plain),
    "labels": [batch["objects"]["labels"].numpy().tolist() for batch in plain],
    "counts": [len(objects["masks"]) for _, objects in train.to_tf(as_supervised=True)],
    "mapped": [spec(mapped)["bounding_boxes"]["masks"], len(list(mapped))],
    "segmentation": spec(square.batch(4, "drop").to_tf(as_supervised="segmentation")),
}))
"""
    found = run_python(code, scenes)
    assert found["spec"] == {
        "image": "float32[4, 32, 32, 3]",
        "objects": {
            "boxes": "float32[4, None, 4]",
            "labels": "int64[4, None]",
            "iscrowd": "bool[4, None]",
            "keypoints": "float32[4, None, 2, 3]",
            "masks": "uint8[4, None, 32, 32]",
            "has_mask": "bool[4, None]",
        },
        "segmentation": "uint8[4, 32, 32]",
        "id": "string[4]",
        "to_source": "float32[4, 2, 3]",
    }
    train = sw.open(scenes)
    batches = train.resize((40, 40)).crop(32).batch(4)
    assert found["labels"] == [batch["objects"]["labels"].tolist() for batch in batches]
    assert found["counts"] == [len(sample["objects"]["labels"]) for sample in train]
    assert found["mapped"] == ["uint8[16, None, 32, 32]", 1]
    assert found["segmentation"] == ["uint8[4, 32, 32, 3]", "uint8[4, 32, 32]"]
