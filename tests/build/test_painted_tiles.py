"""Rotated shapes with a class mask and a depth map are tiled, turned, resized, cropped and flipped."""

import collections

import numpy as np
import pytest
from painted import as_stored, drawn, flat, png, turned
from PIL import Image, ImageFilter
from support import put

import shardwright as sw

SIZE = (200, 160)
TILE, OVERLAP = 96, 0.5
CENTRES = [(x, y) for x in (35, 100, 165) for y in (40, 120)]
NEAR, FAR = 1234, 54321


def painted(root, seed):
    """Gives each image's shapes, none of which is larger than the overlap."""
    random = np.random.default_rng(seed)
    shapes = {}
    for orientation in range(1, 9):
        name = f"{orientation}.png"
        shapes[name] = [
            turned(
                *centre + random.uniform(-8, 8, 2),
                *random.uniform((24, 12), (40, 20)),
                random.uniform(0, 360),
            )
            for centre in CENTRES
        ]
        grey = drawn(shapes[name], SIZE)
        put(root / "images" / name, png(as_stored(np.dstack([grey] * 3), orientation), orientation))
        put(root / "masks" / name, png(np.uint8(grey > 127)))
        put(root / "depth" / name, png(np.where(grey > 127, NEAR, FAR).astype(np.uint16)))
        put(root / f"labelTxt/{orientation}.txt", "\n".join(f"{flat(one)} ship 0" for one in shapes[name]))
    return shapes


def assert_all_on_the_shapes(sample):
    """Only pixels on an outline may go either way."""
    image = Image.fromarray(sample["image"][..., 0])
    inside = np.asarray(image.filter(ImageFilter.MinFilter(3))) > 215
    outside = np.asarray(image.filter(ImageFilter.MaxFilter(3))) < 40
    if "objects" in sample:
        annotated = drawn(sample["objects"]["corners"], image.size) > 127
    else:
        annotated = sample["segmentation"] == 1
    assert set(np.unique(sample["depth"])) <= {NEAR, FAR}
    for region in (annotated, sample["depth"] == NEAR):
        assert region[inside].all() and not region[outside].any()
    return inside.sum()


@pytest.mark.parametrize(("seed", "sizing"), [(0, {}), (1, {"resize": (70, 120), "fit": "stretch"})])
def test_all_stay_on_their_shapes_and_each_is_whole_in_a_tile(tmp_path, seed, sizing):
    shapes = painted(tmp_path / "raw", seed)
    options = {"tile": TILE, "overlap": OVERLAP, "min_visible": 0, "annotations_on": "upright", **sizing}
    for kind in ("masks", "dota"):
        sw.build(tmp_path / "raw", tmp_path, name=kind, kind=kind, pair="depth=depth", **options)
        loader = sw.open(tmp_path / kind, fields=["to_source"])
        scaled = loader.shuffle(seed=seed).random_resized_crop(64, scale=(0.5, 1)).flip()
        after_a_map = loader.map(dict).crop(48, random=True).flip()
        assert sum(map(assert_all_on_the_shapes, [*loader, *scaled, *after_a_map])) > 10_000

    whole = collections.defaultdict(list)
    for sample in loader:
        corners, matrix = sample["objects"]["corners"], sample["to_source"]
        is_inside = ((corners >= 0) & (corners <= sample["image"].shape[1::-1])).all(axis=(1, 2))
        name = sample["id"].rpartition("/")[2].partition("#")[0]
        whole[name] += list(corners[is_inside] @ matrix[:, :2].T + matrix[:, 2])
    for name, own in shapes.items():
        for shape in own:
            assert any(np.allclose(shape, found, atol=0.01) for found in whole[name])
