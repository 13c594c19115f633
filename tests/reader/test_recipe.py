"""`random_resized_crop`, the filters and `normalize`, against Pillow and torchvision."""

import numpy as np
import pytest
from PIL import Image
from scipy.stats import ks_2samp
from support import cli, encoded, psnr, put, real_data, run_python

import shardwright as sw
from shardwright.geometry import View
from shardwright.reader.data.views import RandomResizedCropVerb

DRAWS = 3000
# Width and height, scale, ratio. The last two are often or always left to the central fallback.
CASES = [
    ((500, 375), (0.08, 1), (3 / 4, 4 / 3)),
    ((256, 341), (0.35, 0.9), (0.5, 2)),
    ((900, 120), (0.08, 1), (3 / 4, 4 / 3)),
    ((40, 900), (0.5, 1), (3 / 4, 4 / 3)),
]


def test_random_resized_crops_are_distributed_as_torchvisions():
    code = f"""
import json, torch
from torchvision.transforms import RandomResizedCrop
torch.manual_seed(0)
print(json.dumps([
    [RandomResizedCrop.get_params(image, scale, ratio) for image in [torch.empty(1, h, w)] * {DRAWS}]
    for (w, h), scale, ratio in {CASES}
]))
"""
    for (size_wh, scale, ratio), theirs in zip(CASES, run_python(code), strict=True):
        verb = RandomResizedCropVerb((8, 8), scale, ratio, True, "bilinear", 0)
        views = [verb.apply(View.of(size_wh), seed) for seed in range(DRAWS)]
        top, left, height, width = np.transpose(theirs)
        x, y, w, h = np.transpose([view.box for view in views])
        for ours, expected in ((w * h, width * height), (w / h, width / height), (x, left), (y, top)):
            assert ks_2samp(ours, expected, method="asymp").pvalue > 0.001
        assert np.mean([view.turn.mirrors_x for view in views]) == pytest.approx(0.5, abs=0.03)


@pytest.fixture(scope="module")
def grainy(tmp_path_factory):
    """Noise shows a wrong filter, where a smooth picture would not."""
    root = tmp_path_factory.mktemp("grainy")
    for number, (shape_hw, grain) in enumerate(
        [((256, 341), 1), ((500, 333), 1), ((60, 50), 1), ((300, 400), 4)]
    ):
        noise = np.random.default_rng(number).integers(0, 256, (*shape_hw, 3), np.uint8)
        image = Image.fromarray(noise).resize((shape_hw[1] * grain, shape_hw[0] * grain))
        put(root / "raw" / f"{number}.jpg", encoded(image))
    cli("build", root / "raw", root / "out")
    return root / "out/raw", root / "raw"


def worst_psnr(dataset, source, size, filter, epochs):
    crops = sw.open(dataset, fields=["to_source"]).repeat(epochs).random_resized_crop(size, filter=filter)
    scores = []
    for sample in crops:
        corners = (sample["to_source"] @ [(0, size), (0, size), (1, 1)]).round()
        (left, right), (top, bottom) = np.sort(corners)
        image = Image.open(source / sample["id"]).convert("RGB")
        expected = image.resize((size, size), Image.Resampling[filter.upper()], (left, top, right, bottom))
        way = 1 if sample["to_source"][0, 0] > 0 else -1
        scores.append(psnr(sample["image"][:, ::way], expected))
    return min(scores)


@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "lanczos"])
def test_a_random_resized_crop_has_pillows_pixels(grainy, filter):
    assert worst_psnr(*grainy, 224, filter, epochs=5) > 45


@pytest.mark.parametrize("side", [140, 70, 35])
def test_a_large_jpeg_that_the_decoder_shrinks_has_pillows_pixels_from_a_cache_too(grainy, side):
    dataset, source = grainy
    large = sw.open(dataset).select(ids=["3.jpg"])
    first, again = (sample["image"] for sample in large.cache("9MB").resize((side, side)).repeat(2))
    assert psnr(first, Image.open(source / "3.jpg").resize((side, side), Image.Resampling.LANCZOS)) > 45
    assert np.array_equal(first, again) and np.array_equal(first, large.resize((side, side))[0]["image"])


def test_real_photos_have_pillows_pixels(tmp_path):
    for path in sorted(real_data("annotated/coco/sharks").rglob("*.jpg"))[:30]:
        put(tmp_path / "raw" / path.name, path.read_bytes())
    cli("build", tmp_path / "raw", tmp_path / "out", "--resize", 256)
    for sample in sw.open(tmp_path / "out/raw", decode=False):
        put(tmp_path / "stored" / sample["id"], sample["image"])
    cli("build", tmp_path / "stored", tmp_path / "out")
    for size, filter in ((224, "bilinear"), (24, "lanczos")):
        assert worst_psnr(tmp_path / "out/stored", tmp_path / "stored", size, filter, epochs=3) > 45


@pytest.mark.parametrize("filter", ["bilinear", "bicubic"])
def test_resize_takes_a_filter_with_a_map_before_it_or_not(grainy, filter):
    dataset, source = grainy
    for loader in (sw.open(dataset), sw.open(dataset).map(dict)):
        for sample in loader.resize((200, 190), filter=filter):
            expected = Image.open(source / sample["id"]).resize((190, 200), Image.Resampling[filter.upper()])
            assert psnr(sample["image"], expected) > 45


def test_crops_go_by_the_seed_the_epoch_and_the_sample_alone(photos):
    def crops(seed=0, workers=1, ranks=1):
        train = sw.open(photos, "val", workers=workers).shuffle(seed=seed).repeat(2).random_resized_crop(24)
        batches = [batch for rank in range(ranks) for batch in train.shard(ranks, rank).batch(3)]
        return {image.tobytes() for batch in batches for image in batch["image"]}

    assert len(crops()) == 14
    assert crops() == crops(workers=3, ranks=2) and not crops() & crops(seed=1)


@pytest.mark.parametrize(
    ("given", "mean", "std"),
    [
        (["imagenet"], (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ([0.5, [0.1, 0.2, 0.3]], 0.5, (0.1, 0.2, 0.3)),
        ([0, 1], 0, 1),
    ],
)
def test_normalize_gives_the_same_wherever_it_stands(photos, given, mean, std):
    crops = sw.open(photos, "val").crop((9, 14))
    expected = (crops.batch(7)[0]["image"] / 255 - mean) / std
    normal = crops.normalize(*given)
    for found in (
        normal.batch(7)[0]["image"],
        normal.map(dict).batch(7)[0]["image"],
        crops.batch(7).normalize(*given)[0]["image"],
        np.stack([sample["image"] for sample in normal]),
    ):
        assert found.dtype == np.float32 and np.allclose(found, expected, atol=1e-5)


def test_grey_arrays_are_normalized_and_padded():
    grey = sw.from_arrays(np.full((2, 4, 8), 255, np.uint8)).resize(4, fit="pad").normalize(0.5, 0.5)
    expected = np.repeat([[-1], [1], [1], [-1]], 4, axis=1)
    assert np.allclose(grey[0], expected) and np.allclose(grey.batch(2)[0], [expected] * 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda train: train.normalize((123.7, 116.3, 103.5), (58, 57, 57)), "by 255"),
        (lambda train: train.normalize((0.5, 0.5, 0.5)), "a mean and a std"),
        (lambda train: train.normalize("clip"), '"imagenet"'),
        (lambda train: train.normalize(0.5, 0), "above 0"),
        (lambda train: train.normalize("imagenet").normalize("imagenet")[0], "found float32"),
        (lambda train: train.resize(8, filter="nearest"), '"lanczos", "bicubic" or "bilinear"'),
        (lambda train: train.resize((8, 8), fit="fill"), '"pad" or "crop"'),
        (lambda train: train.random_resized_crop(8, scale=(1, 0.5)), "scale must be"),
        (lambda train: train.random_resized_crop(8, ratio=1), "ratio must be"),
    ],
)
def test_arguments_that_cannot_work_say_what_would(photos, call, words):
    with pytest.raises(sw.UsageError, match=words):
        call(sw.open(photos))
