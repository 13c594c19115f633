"""Keeping decoded pixels and reusing memory. Neither may change a pixel."""

import gc
import itertools
import weakref

import numpy as np
import pytest
from PIL import Image
from support import encoded, put, run_python

import shardwright as sw

CHAINS = [
    lambda loader: loader.random_resized_crop(32),
    lambda loader: loader.random_resized_crop((20, 50), filter="lanczos"),
    lambda loader: loader.crop(33, random=True, flip=True),
    lambda loader: loader.resize(12).crop(9, random=True),
]


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Noise shows any pixel whose neighbour is missing. Each kind of JPEG is there."""
    root = tmp_path_factory.mktemp("noisy")
    rng = np.random.default_rng(0)
    for number in range(24):
        image = Image.fromarray(rng.integers(0, 256, (*rng.integers(60, 260, 2), 3), dtype=np.uint8))
        image = image.convert("L") if number % 7 == 0 else image
        put(root / f"raw/{number}.jpg", encoded(image, subsampling=number % 3, progressive=number % 4 == 0))
    sw.build(root / "raw", root / "out", workers=1)
    return root / "out/raw/1.0.0"


def images_of(loader, epochs=4):
    return np.stack([sample["image"] for sample in loader.shuffle().repeat(epochs)])


@pytest.mark.parametrize("chain", CHAINS)
def test_a_cache_changes_no_pixel(noisy, chain):
    assert np.array_equal(images_of(chain(sw.open(noisy).cache("8MB"))), images_of(chain(sw.open(noisy))))


def test_a_full_cache_says_so_and_decodes_the_rest(noisy):
    with pytest.warns(UserWarning, match="filled its budget of 300,000 bytes"):
        cached = images_of(sw.open(noisy).cache(300_000).random_resized_crop(32))
    assert np.array_equal(cached, images_of(sw.open(noisy).random_resized_crop(32)))


def test_another_process_finds_the_pixels_and_needs_no_shard(noisy, copy):
    folder = copy(noisy)
    loader = sw.open(folder).cache("9MB").random_resized_crop(32)
    expected = images_of(loader, 1).sum()
    for shard in folder.glob("*.tfrecord*"):
        shard.unlink()
    code = """
import sys, shardwright as sw
print(sum(int(s["image"].sum()) for s in sw.open(sys.argv[1]).cache("9MB").random_resized_crop(32).shuffle()))
"""
    assert run_python(code, folder) == expected


def test_a_cache_serves_chosen_and_joined_samples(noisy):
    def chosen():
        return sw.concat([sw.open(noisy).select([3, 1]), sw.open(noisy)])

    assert np.array_equal(images_of(chosen().cache("8MB").crop(20)), images_of(chosen().crop(20)))


def test_a_batch_that_is_kept_is_never_written_over():
    images = np.arange(12, dtype=np.uint8)[:, None, None, None] * np.ones((300, 300, 3), np.uint8)
    kept = [batch[:, 0, 0, 0] for batch in sw.from_arrays(images).normalize(0, 1).batch(2)]
    assert np.allclose(np.concatenate(kept) * 255, np.arange(12))


def test_a_dropped_batch_is_freed_with_no_garbage_collection(noisy):
    gc.disable()
    try:
        batches = sw.open(noisy).repeat().random_resized_crop(32).batch(4)
        images = [weakref.ref(batch["image"]) for batch in itertools.islice(batches, 20)]
        assert not any(image() is not None for image in images[:15])
    finally:
        gc.enable()
