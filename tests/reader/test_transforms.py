"""Other libraries' transforms: they repeat under a seed, and take the annotations along."""

import numpy as np
import pytest
from support import run_python

CODE = """
import json, os, sys
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A, numpy as np, timm.data, torch
from torchvision import transforms as v1
from torchvision.transforms import v2
import shardwright as sw

TRANSFORMS = {
    "v1": v1.Compose([v1.RandomResizedCrop(24), v1.ColorJitter(0.4), v1.ToTensor()]),
    "v2": v2.Compose([v2.RandomResizedCrop(24), v2.RandAugment()]),
    "timm": timm.data.create_transform(24, is_training=True, auto_augment="rand-m9", re_prob=0.5),
    "albumentations": A.Compose([A.RandomResizedCrop((24, 24)), A.RandomBrightnessContrast(p=1)]),
}
found = {}
for name, transform in TRANSFORMS.items():
    found[name] = []
    for threads, workers, seed in ((1, 0, 0), (4, 0, 0), (1, 2, 0), (1, 0, 1)):
        loader = sw.open(sys.argv[1], "val", workers=threads).shuffle(seed=seed).transform(transform).batch(2)
        batches = loader.to_dataloader(workers)
        epochs = [[pair for batch in batches for pair in zip(batch["id"], batch["image"])] for _ in range(2)]
        found[name].append([{id: image.double().sum().item() for id, image in epoch} for epoch in epochs])

scenes = sw.open(sys.argv[2], fields=["masks"])
MIRRORS = {
    "v2": v2.Compose([v2.RandomHorizontalFlip(1)]),
    "albumentations": A.Compose([A.HorizontalFlip(p=1)], bbox_params=A.BboxParams("pascal_voc")),
}
plain = scenes.map(lambda s: {**s, "objects": {k: v for k, v in s["objects"].items() if k != "keypoints"}})
found["mirrored"] = {}
for name, mirror in MIRRORS.items():
    for before, after in zip(plain, plain.transform(mirror)):
        boxes = before["objects"]["boxes"][:, [2, 1, 0, 3]] * [-1, 1, -1, 1]
        assert np.allclose(after["objects"]["boxes"], boxes + [before["image"].shape[1], 0] * 2, atol=0.01)
        assert np.array_equal(after["objects"]["masks"], before["objects"]["masks"][:, :, ::-1])
        assert np.array_equal(after["segmentation"], before["segmentation"][:, ::-1])
        found["mirrored"][name] = found["mirrored"].get(name, 0) + len(boxes)
found["refused"] = []
for transform in (v1.RandomHorizontalFlip(), MIRRORS["v2"]):
    try:
        list(scenes.transform(transform))
    except sw.UsageError as error:
        found["refused"].append(str(error))
try:
    scenes.map(MIRRORS["v2"])
except sw.UsageError as error:
    found["refused"].append(str(error))

def with_keypoints(*parts, boxes="pascal_voc"):
    return A.Compose(
        parts,
        bbox_params=A.BboxParams(boxes, label_fields=["class_labels", "crowd"]),
        keypoint_params=A.KeypointParams("xy", label_fields=["names"]),
    )

def rounded(loader):
    names = ("boxes", "labels", "keypoints")
    return [[s["objects"][name].astype(float).round(2).tolist() for name in names] for s in loader]

ours = [sample for sample in scenes.flip().repeat(20)]
mirrored = {s["id"]: s for s in ours if (s["image"] != scenes.select(ids=s["id"])[0]["image"]).any()}
with_objects = scenes.select(ids=list(mirrored))
found["as our flip"] = [rounded(mirrored.values())] + [
    rounded(with_objects.transform(with_keypoints(A.HorizontalFlip(p=1), boxes=boxes)))
    for boxes in ("pascal_voc", "coco", "yolo")
]
centres = scenes.transform(with_keypoints(A.CenterCrop(40, 40)))
found["as our crop"] = [rounded(scenes.crop(40)), rounded(centres)]
turns = with_keypoints(A.D4(), A.OneOf([A.VerticalFlip(), A.Transpose()]), A.Affine(rotate=(-9, 9), p=1))
found["faces"] = []
for sample in scenes.repeat(4).transform(turns):
    objects = sample["objects"]
    for label, box, (left, right) in zip(objects["labels"], objects["boxes"], objects["keypoints"]):
        if left[2] and right[2]:
            (x, y), (down_x, down_y) = left[:2] - right[:2], (box[:2] + box[2:]) / 2 - right[:2]
            level = min(sample["image"][int(eye[1]), int(eye[0]), label] for eye in (left, right))
            found["faces"].append([bool(x * down_y - y * down_x > 0), int(level)])

tensor = v1.Compose([v1.RandomResizedCrop(24), v1.ToTensor()])
small = v1.Compose([v1.RandomResizedCrop(16), v1.ToTensor()])
VIEWS = {
    "stacked": lambda image: torch.stack([tensor(image), tensor(image)]),
    "joined": lambda image: torch.cat([tensor(image), tensor(image)]),
    "list": lambda image: [tensor(image), small(image)],
    "dict": lambda image: {"global": tensor(image), "local": [small(image), small(image)]},
}

def shapes(views):
    if isinstance(views, dict):
        return {name: shapes(view) for name, view in views.items()}
    return list(map(shapes, views)) if isinstance(views, list) else list(views.shape)

val = sw.open(sys.argv[1], "val")
found["views"] = {}
for name, views in VIEWS.items():
    loader = val.transform(views).batch(4)
    batches = [loader.to_torch(), loader.to_dataloader(1)]
    found["views"][name] = [shapes(next(iter(each))["image"]) for each in batches]
crops = val.transform(lambda image: [image.crop((0, 0, 9, 8)), image.crop((0, 0, 5, 4))]).normalize(0, 1)
for view in next(iter(crops.batch(4).to_torch()))["image"]:
    height, width = view.shape[2:]
    assert np.allclose(view[1].permute(1, 2, 0) * 255, val[1]["image"][:height, :width], atol=0.01)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(photos, scenes):
    return run_python(CODE, photos, scenes)


@pytest.mark.parametrize("library", ["v1", "v2", "timm", "albumentations"])
def test_the_seed_and_the_epoch_alone_decide_a_transform(found, library):
    one_thread, four_threads, two_workers, other_seed = found[library]
    assert one_thread == four_threads == two_workers
    for other in (one_thread[1], other_seed[0]):
        assert len(other) == 7 and all(other[name] != total for name, total in one_thread[0].items())


def test_annotations_go_through_a_transform_or_it_is_refused(found):
    assert found["mirrored"]["v2"] == found["mirrored"]["albumentations"] > 0
    image_only, with_keypoints, in_a_map = found["refused"]
    assert "sees only the image" in image_only and "keypoints cannot follow" in with_keypoints
    assert "Use transform()" in in_a_map


def test_label_fields_and_keypoints_go_through_albumentations_as_through_our_verbs(found):
    ours, *theirs = found["as our flip"]
    assert len(ours) > 8 and theirs == [ours] * 3
    for (our_boxes, *ours), (their_boxes, *theirs) in zip(*found["as our crop"], strict=True):
        assert ours == theirs and np.allclose(our_boxes, their_boxes, atol=0.5)  # Masks have whole pixels.


def test_a_face_keeps_its_sides_under_any_turn_and_mirror_of_albumentations(found):
    assert len(found["faces"]) > 50
    assert all(has_its_sides and level > 127 for has_its_sides, level in found["faces"])


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("stacked", [4, 2, 3, 24, 24]),
        ("joined", [4, 6, 24, 24]),
        ("list", [[4, 3, 24, 24], [4, 3, 16, 16]]),
        ("dict", {"global": [4, 3, 24, 24], "local": [[4, 3, 16, 16]] * 2}),
    ],
)
def test_several_views_of_an_image_batch_with_channels_first(found, name, shapes):
    assert found["views"][name] == [shapes, shapes]
