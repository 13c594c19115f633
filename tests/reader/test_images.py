"""Samples and pixels, against Pillow's reading of the source files."""

import io
import pickle

import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import cli, encoded, picture, psnr, put

import shardwright as sw
from shardwright.geometry import Box, View
from shardwright.images import stored
from shardwright.images.jpeg_parts import Wanted, parts_holding
from shardwright.images.resize import render


def original(dataset, sample_id, split="train"):
    return dataset.parents[2] / "raw" / split / sample_id


def pillow(dataset, sample_id):
    return Image.open(original(dataset, sample_id)).convert("RGB")


def test_samples_are_the_source_files(photos):
    train = sw.open(photos.parent, split="train")
    samples = list(train)
    assert len(train) == len({sample["id"] for sample in samples}) == 50
    assert train.classes == ["ant", "bee", "cat"]
    for sample in samples:
        assert list(map(type, sample.values())) == [np.ndarray, int, str]
        assert train.classes[sample["label"]] == sample["id"].split("/")[0]
        assert np.array_equal(sample["image"], pillow(photos, sample["id"]))
    assert train[-1]["id"] == train[np.int64(49)]["id"] == samples[49]["id"]
    with pytest.raises(IndexError):
        train[50]


def test_without_decoding_an_image_is_its_stored_bytes(photos):
    stored = sw.open(photos, "val", decode=False)
    [batch] = stored.batch(7)
    assert batch["image"].tolist() == [original(photos, name, "val").read_bytes() for name in batch["id"]]
    with pytest.raises(sw.UsageError, match="decode=False"):
        stored.resize(8)


def test_each_epoch_has_batches_of_one_shape_in_a_new_order(photos):
    batches = list(sw.open(photos).resize((28, 28)).shuffle(1000).batch(32).repeat(10))
    assert [(b["image"].shape, b["label"].shape) for b in batches[::2]] == [((32, 28, 28, 3), (32,))] * 10
    assert (batches[0]["image"].dtype, batches[0]["label"].dtype) == (np.uint8, np.int64)
    epochs = {(*first["id"], *last["id"]) for first, last in zip(batches[::2], batches[1::2])}
    assert len(epochs) == 10 and {len(set(epoch)) for epoch in epochs} == {50}


@pytest.mark.parametrize("size", [(30, 45), (8, 9), (300, 200)])
def test_resize_matches_pillow(photos, size):
    [batch] = sw.open(photos).batch(50).resize(size)
    for image, name in zip(batch["image"], batch["id"]):
        assert psnr(image, pillow(photos, name).resize(size[::-1], Image.Resampling.LANCZOS)) > 38


@pytest.mark.parametrize("between", [lambda loader: loader, lambda loader: loader.map(dict)])
def test_resize_then_crop_matches_pillow_with_a_map_between_or_not(photos, between):
    resized = sw.open(photos).resize(64)
    for whole, cropped in zip(resized, between(resized).crop((40, 56))):
        height, width, _ = whole["image"].shape
        source = pillow(photos, whole["id"])
        assert min(height, width) == 64 and abs(width / height - source.width / source.height) < 0.02
        expected = np.asarray(source.resize((width, height), Image.Resampling.LANCZOS))
        assert psnr(cropped["image"], expected[(height - 40) // 2 :, (width - 56) // 2 :][:40, :56]) > 45


def test_random_crops_cover_every_place_both_ways_and_change_each_epoch():
    grid = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(1, 4, 5, 3)
    crops = sw.from_arrays(grid).repeat(200).crop(3, random=True, flip=True)
    places = [grid[0, y : y + 3, x : x + 3] for y in range(2) for x in range(3)]
    assert {crop.tobytes() for crop in crops} == {p[:, ::way].tobytes() for p in places for way in (1, -1)}


@st.composite
def views_of_noise(draw):
    """Noise shows any pixel whose neighbour is missing."""
    height, width = draw(st.integers(1, 90)), draw(st.integers(1, 90))
    noise = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    subsampling = draw(st.sampled_from(["4:2:0", "4:2:0", "4:2:0", "4:2:2", "4:4:4"]))
    restarts, quality = draw(st.sampled_from([1, 1, 1, 0, 3])), draw(st.sampled_from([30, 100]))
    jpeg = encoded(
        Image.fromarray(noise), subsampling=subsampling, restart_marker_blocks=restarts, quality=quality
    )
    left, top = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
    box = Box(left, top, draw(st.integers(1, width - left)), draw(st.integers(1, height - top)))
    resized = tuple(draw(st.integers(side // 3 + 1, 2 * side)) for side in box[2:])
    view = View(box, draw(st.sampled_from([box[2:], resized])))
    view = view.mirrored() if draw(st.booleans()) else view
    return stored.Viewed(jpeg, (width, height), view, stored.new_image(view))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(views_of_noise(), min_size=1, max_size=4), st.sampled_from(["lanczos", "bilinear"]))
def test_decoding_only_a_part_changes_no_pixel(images, filter):
    for work in [work for works in stored.decoding(images, "jpeg", filter) for work in works]:
        work()
    for image in images:
        whole = np.asarray(Image.open(io.BytesIO(image.data)))
        assert np.array_equal(image.out, render(whole, image.view, filter))


def test_a_crop_of_an_image_that_a_build_resized_is_a_small_and_sound_jpeg(tmp_path):
    put(tmp_path / "raw/0.jpg", encoded(picture(0, (400, 300))))
    sw.build(tmp_path / "raw", tmp_path / "out", resize=150, workers=1)
    data = sw.open(tmp_path / "out/raw", decode=False)[0]["image"]
    [part] = parts_holding([Wanted(data, (200, 150), 40, 70, 100, 150)])
    assert part[1:] == (32, 64, (80, 86)) and len(part.data) < len(data) / 2
    whole = np.asarray(Image.open(io.BytesIO(data)))
    assert np.array_equal(simplejpeg.decode_jpeg(part.data, strict=True)[1:, 1:-1], whole[65:, 33:111])


@pytest.mark.parametrize("progressive", [False, True])
def test_a_preview_of_the_images_own_size_is_not_taken_for_it(progressive):
    own, preview = encoded(picture(0), progressive=progressive), encoded(picture(1), restart_marker_blocks=1)
    segment = b"\xff\xe2" + (len(preview) + 2).to_bytes(2) + preview
    view = View(Box(18, 2, 10, 10), (10, 10))
    for data in (own[:2] + segment + own[2:], own + preview):
        crop = stored.decode_view(data, "jpeg", (48, 40), view)
        assert np.array_equal(crop, np.asarray(Image.open(io.BytesIO(own)))[2:12, 18:28])


def test_a_fused_chain_equals_the_same_verbs_one_by_one(photos):
    train = sw.open(photos).shuffle(seed=9)
    fused = train.crop(101, random=True, flip=True).crop((60, 50), flip=True).batch(50)[0]
    apart = train.map(dict).crop(101, random=True, flip=True).crop((60, 50), flip=True).batch(50)[0]
    assert np.array_equal(fused["image"], apart["image"])


def test_sizes_that_cannot_work_say_what_to_add(photos):
    with pytest.raises(sw.UsageError, match=r"different shapes.*resize.*crop"):
        next(iter(sw.open(photos).batch(4)))
    with pytest.raises(sw.UsageError, match=r"sample '\w+/\d+.jpg': cannot crop 224x224.*Add resize\(224\)"):
        next(iter(sw.open(photos).crop(224).batch(4)))


def test_a_split_that_is_not_there_lists_those_that_are(photos):
    with pytest.raises(sw.UsageError, match=r"no split 'test'.*\['train', 'val'\]"):
        sw.open(photos, "test")


def test_either_format_alone_gives_the_same_samples_and_further_fields(captioned):
    assert list(sw.open(captioned)[0]) == ["image", "label", "id"]
    loader = sw.open(captioned, fields=["meta", "txt", "wav"])
    assert sorted(sample["id"] for sample in loader) == list("012345678")
    for sample in loader:
        i = int(sample["id"])
        assert np.array_equal(sample["image"], pillow(captioned, f"{i}.png"))
        assert sample["label"] == i % 2
        assert sample["meta"] == {"boxes": [[1, 2]] * i, "by": "Zoë"}
        assert (sample["txt"], sample["wav"]) == ((f"légende {i}", bytes([i, 0, 0])) if i != 3 else ("", b""))
    [batch] = loader.batch(9)
    for field in ("meta", "txt", "wav"):
        assert batch[field].tolist() == [sample[field] for sample in loader]
    with pytest.raises(sw.UsageError, match=r"no further field 'caption'.*'txt'"):
        sw.open(captioned, fields=["caption"])


def test_images_of_one_size_without_labels_batch_as_they_are(tmp_path):
    for i in range(5):
        put(tmp_path / "raw" / f"{i}.jpg", encoded(picture(i)))
    cli("build", tmp_path / "raw", tmp_path / "out", "--resize", "24x16")
    dataset = sw.open(tmp_path / "out" / "raw")
    [batch] = dataset.batch(5)
    assert dataset.classes == [] and list(batch) == ["image", "id"]
    stored = sw.open(tmp_path / "out" / "raw", decode=False)
    assert np.array_equal(batch["image"], [Image.open(io.BytesIO(sample["image"])) for sample in stored])
    assert batch["image"].shape == (5, 16, 24, 3)


def test_a_loader_in_use_can_be_pickled(photos):
    loader = sw.open(photos).shuffle().crop(32, random=True).batch(4)
    expected = loader[3]["image"]
    assert np.array_equal(pickle.loads(pickle.dumps(loader))[3]["image"], expected)
