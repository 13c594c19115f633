"""`--filter`."""

import numpy as np
from PIL import Image
from support import cli, cli_json, encoded, psnr, put

import shardwright as sw


def test_each_filter_gives_pillows_pixels_and_is_part_of_the_recipe(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 120, 3), dtype=np.uint8))
    source = put(tmp_path / "raw/1.png", encoded(image, "PNG")).parent
    names = ("lanczos", "bicubic", "bilinear")
    for name in names:
        built = cli_json("build", source, tmp_path, "--name", name, "--resize", 60, "--filter", name)
        assert built["recipe"]["filter"] == name
        pixels = sw.open(tmp_path / name)[0]["image"]
        scores = {
            other: psnr(pixels, image.resize((80, 60), Image.Resampling[other.upper()])) for other in names
        }
        assert [other for other, score in scores.items() if score > 45] == [name]
    liked = cli_json("build", source, tmp_path, "--like", tmp_path / "bicubic", "--version", "next")
    assert liked["recipe"]["filter"] == "bicubic" and liked["images_cached"] == 1
    assert "Add a size" in cli("build", source, tmp_path / "out", "--filter", "bicubic", status=2).stderr
