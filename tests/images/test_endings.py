"""Which files are samples, among the formats that Pillow reads."""

import io
import tarfile

import numpy as np
import pytest
from PIL import Image
from support import class_folders, cli, cli_json, encoded, picture, put

import shardwright
from shardwright.dataset.sample import Sample
from shardwright.images.convert import _COMMON_FORMATS, _RARE_FORMATS
from shardwright.sources import Request, detect
from shardwright.sources.files import names

PPM = encoded(picture(0), "PPM")


def samples(path, **options):
    """The extensions of each sample's companions, by its source."""
    source = detect(Request(str(path), **options))
    tasks = [task for part in source.parts() for task in source.tasks(part)]
    found = [item for task in tasks for item in source.read(task, "") if isinstance(item, Sample)]
    return {sample.source: [companion.extension for companion in sample.companions] for sample in found}


def test_each_rarer_ending_is_that_of_a_format_that_is_opened():
    formats = Image.registered_extensions()
    for ending in names.RARE_IMAGES | names.LAST_RESORT_IMAGES:
        assert formats[f".{ending}"] in (*_COMMON_FORMATS, *_RARE_FORMATS)


def test_class_folders_of_rarer_formats_build_to_their_pixels(tmp_path):
    files = [
        f"0000{n % 2}/{n}.{end}" for n, end in enumerate(("ppm", "PNM", "tga", "pcx", "qoi", "sgi", "png"))
    ]
    for seed, name in enumerate(files):
        path = put(tmp_path / "signs" / name, b"")
        picture(seed).save(path)
    summary = cli_json("build", tmp_path / "signs", tmp_path / "out")
    assert summary["classes"] == ["00000", "00001"]
    stored = {sample["id"]: sample["image"] for sample in shardwright.open(summary["path"])}
    for seed, name in enumerate(files):
        assert np.array_equal(stored[name], picture(seed))


def test_a_rarer_image_with_a_common_ones_stem_is_its_companion(tmp_path):
    files = ["1.jpg", "1.pgm", "1.depth.ppm", "2.ppm", "2.txt"]
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name in files:
            tar.add(put(tmp_path / "raw" / name, PPM), name)
    expected = {"1.jpg": ["depth.ppm", "pgm"], "2.ppm": ["txt"]}
    assert samples(tmp_path / "raw") == expected
    assert samples(tmp_path / "a.tar") == {f"a.tar/{name}": ends for name, ends in expected.items()}
    put(tmp_path / "raw/2.pgm", PPM)
    assert samples(tmp_path / "raw", companion=("pgm",))["2.ppm"] == ["pgm", "txt"]


def test_icons_and_artwork_are_samples_only_where_there_are_no_others(tmp_path):
    icons = ["cat/a.ico", "dog/b.psd", "logos/c.dds"]
    for name in icons:
        put(tmp_path / name, PPM)
    assert sorted(samples(tmp_path)) == icons
    put(class_folders(tmp_path, 1) / "favicon.ico", PPM)
    assert sorted(samples(tmp_path)) == ["cat/0000.jpg", "dog/0000.jpg"]


def test_a_list_with_no_header_may_name_rarer_images(tmp_path):
    for name in ("a.ppm", "b.jp2"):
        put(tmp_path / name, PPM)
    assert sorted(samples(put(tmp_path / "list.txt", "a.ppm 0\nb.jp2 1\n"))) == ["a.ppm", "b.jp2"]


@pytest.mark.parametrize(("dtype", "low"), [("uint16", 0), ("float64", -2000)])
def test_an_array_past_255_is_refused_with_the_flag_that_reads_it(tmp_path, dtype, low):
    images = np.full((2, 5, 5), low + 1028, dtype)
    images[:, 0, :2] = low, low + 4095
    buffer = io.BytesIO()
    np.savez(buffer, x=images, y=[0, 1])
    source = put(tmp_path / "scans.npz", buffer.getvalue())
    if not low:
        assert "--pixel-range" in cli("build", source, tmp_path / "out", status=1).stderr
    summary = cli_json("build", source, tmp_path / "out", "--pixel-range", f"{low},{low + 4095}")
    assert [sample["image"][0, :3, 0].tolist() for sample in shardwright.open(summary["path"])] == [
        [0, 255, 64]
    ] * 2
