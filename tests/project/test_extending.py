"""A kind of source, a feature and an output that the package has never heard of."""

import pytest
from PIL import Image
from support import ROOT, cli, encoded, picture, put, run_python

from shardwright.features import Feature

# In a process of its own, since a class stays known once it is defined.
USE_ALL_THREE = """
import contextlib, io, json, sys
sys.path.insert(0, sys.argv[1])
import extensions
import shardwright as sw
from shardwright.cli.main import main

def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        return main(arguments), out.getvalue()

raw, out = sys.argv[2:]
found = {}
for version, formats in (("1.0.0", "lines"), ("2.0.0", "lines,tfrecord,webdataset")):
    manifest = sw.build(raw, out, version=version, resize=20, formats=formats, max_errors=1, workers=2)
    dataset = f"{out}/raw/{version}"
    [batch] = sw.open(dataset).batch(9)
    found[formats] = {
        "format": manifest["format_version"],
        "rejected": manifest["num_rejected"],
        "verified": run("verify", dataset, "--deep")[0],
        "shown": "[6.0, 15.0]" in run("show", dataset)[1],
        "images": list(batch["image"].shape),
        "focus": dict(zip(batch["id"], batch["focus"].tolist())),
    }
with open(f"{out}/raw/2.0.0/lines/train-0.bin", "r+b") as shard:
    shard.write(b"[")
print(json.dumps([found, run("verify", f"{out}/raw/2.0.0", "--deep")]))
"""

# Each photo is black, with a white spot at its point. It gives how far the two lie apart.
FOLLOW = """
import json, sys
sys.path.insert(0, sys.argv[1])
import extensions
import numpy as np
import shardwright as sw

raw, out = sys.argv[2:]
sw.build(raw, out, resize=(64, 64), workers=1)
train = sw.open(f"{out}/raw").repeat(8)

def refusal(make):
    try:
        next(iter(make()))
    except sw.UsageError as error:
        return str(error)

def seen(chain):
    samples = list(chain)
    spots = [np.argwhere(sample["image"][..., 0] > 127).mean(axis=0)[::-1] + 0.5 for sample in samples]
    points = np.array([sample["focus"] for sample in samples])
    return {"off": float(np.abs(points - spots).max()), "places": len(np.unique(points.round(), axis=0))}

chains = {
    "built": train,
    "flip": train.flip(),
    "crop": train.crop(56, random=True, flip=True),
    "resize": train.resize((40, 100)),
    "after a map": train.map(dict).resize((50, 90), fit="pad").flip().crop(50),
}
refusals = [
    refusal(lambda: train.transform(lambda image: image.rotate(90))),
    refusal(lambda: train.map(lambda sample: (sample["image"], sample["focus"])).flip()),
]
print(json.dumps([{name: seen(chain) for name, chain in chains.items()}, refusals]))
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("extending")
    put(root / "raw/FOCUS", "")
    for seed, name in enumerate(("12,30", "47,1", "nowhere")):
        put(root / f"raw/{name}.jpg", encoded(picture(seed, (48, 40))))
    return root / "out/raw", *run_python(USE_ALL_THREE, ROOT / "examples", root / "raw", root / "out")


def test_a_dataset_builds_verifies_and_reads_through_them(built):
    expected = {
        "format": 3,
        "rejected": 1,
        "verified": 0,
        "shown": True,
        "images": [2, 20, 24, 3],
        "focus": {"12,30.jpg": [6, 15], "47,1.jpg": [23.5, 0.5]},
    }
    assert built[1] == {"lines": expected, "lines,tfrecord,webdataset": expected}


def test_verify_finds_damage_in_the_new_output(built):
    status, message = built[2]
    assert status == 1 and "lines/train-0.bin" in message and "does not parse" in message


def test_without_their_module_the_dataset_is_refused_and_not_called_damaged(built):
    message = cli("verify", built[0] / "1.0.0", status=1).stderr
    assert "'focus'" in message and "import the module" in message and "damaged" not in message


def test_the_new_feature_follows_its_image_in_the_build_and_in_the_reader(tmp_path):
    put(tmp_path / "raw/FOCUS", "")
    photo = Image.new("RGB", (96, 80))
    photo.paste("white", (24, 44, 36, 56))
    put(tmp_path / "raw/30,50.jpg", encoded(photo, quality=95))
    found, refusals = run_python(FOLLOW, ROOT / "examples", tmp_path / "raw", tmp_path / "out")
    assert {name: seen["off"] for name, seen in found.items() if seen["off"] > 1} == {}
    assert [found[name]["places"] for name in ("built", "flip", "resize", "after a map")] == [1, 2, 1, 2]
    assert found["crop"]["places"] > 2
    assert "focus cannot follow a transform" in refusals[0] and "focus cannot be found" in refusals[1]


def test_a_feature_cannot_define_a_follow_that_nothing_would_call():
    with pytest.raises(TypeError, match="Make it a SpatialFeature"):
        type("Point", (Feature,), {"follow": staticmethod(lambda value, view: value)})
