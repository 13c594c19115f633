import io

import numpy as np
import pytest
from PIL import Image
from support import cli_json, real_data, run_python

from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import Recipe

COMPARE = """
import json, sys
sys.modules["torch"] = None
import numpy as np, tensorflow as tf, tensorflow_datasets as tfds, webdataset as wds
worst, count = 0, 0
for folder, urls in zip(sys.argv[1::2], sys.argv[2::2]):
    builder = tfds.builder_from_directory(folder)
    encoding = builder.info.features["image"].encoding_format
    records = builder.as_dataset(split="train", decoders={"image": tfds.decode.SkipDecoding()})
    tars = wds.WebDataset(urls, shardshuffle=False).decode("rgb8")
    plain = builder.as_dataset(split="train")
    for record, decoded, member in zip(records, plain, tars, strict=True):
        data = record["image"]
        assert bool(tf.io.is_jpeg(data)) == (encoding == "jpeg")
        if encoding == "jpeg":
            theirs = tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")
        else:
            theirs = decoded["image"]
        ours = member["jpg" if encoding == "jpeg" else "png"]
        assert decoded["image"].shape == ours.shape
        worst, count = max(worst, int(np.abs(theirs.numpy().astype(int) - ours).max())), count + 1
print(json.dumps([worst, count]))
"""


def pixels(path, recipe):
    data = path.read_bytes()
    return np.asarray(
        Image.open(io.BytesIO(SourceImage(data, recipe).prepared().data or data)).convert("RGB"), int
    )


@pytest.mark.slow
def test_every_odd_file_builds_and_both_libraries_see_one_picture(tmp_path):
    places, total = [], 0
    for name, encoding in (("exif", "jpeg"), ("pngsuite", "png"), ("odd", "jpeg")):
        source = real_data(name)
        summary = cli_json("build", source, tmp_path, "--max-errors", 0)
        assert summary["schema"]["encoding"] == encoding
        assert ("pillow-heif" in summary["codecs"]) == (name == "odd")
        places += [summary["path"], summary["splits"]["train"]["webdataset"]]
        total += sum(not path.name.startswith("LICENSE") for path in source.iterdir())
    assert run_python(COMPARE, *places) == [0, total]


@pytest.mark.parametrize("photo", ["Landscape", "Portrait"])
def test_real_orientations_all_look_alike(photo):
    upright, *others = (
        pixels(real_data("exif") / f"{photo}_{n}.jpg", Recipe(64)) for n in (1, 0, *range(2, 9))
    )
    assert max(np.abs(other - upright).mean() for other in others) < 3


def test_pngsuite_matches_libpng_laid_on_white(tmp_path):
    suite = real_data("pngsuite")
    files = sorted(path for path in suite.glob("*.png") if path.name != "exif2c08.png")
    np.savez(tmp_path / "ours.npz", **{path.name: pixels(path, Recipe(encoding="png")) for path in files})
    differences = run_python(
        """
import json, sys, numpy as np, tensorflow as tf
found = {}
for name, ours in np.load(sys.argv[2]).items():
    data = open(f"{sys.argv[1]}/{name}", "rb").read()
    rgba = tf.io.decode_png(data, 4).numpy() / 255
    if data[25] < 4 and b"tRNS" not in data:  # TensorFlow fills in a wrong alpha below 8 bits.
        rgba[..., 3] = 1
    found[name] = np.abs(255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:]) - ours).max()
print(json.dumps(found))
""",
        suite,
        tmp_path / "ours.npz",
    )
    assert len(differences) == 160
    assert {name: worst for name, worst in differences.items() if worst > 1.01} == {}
