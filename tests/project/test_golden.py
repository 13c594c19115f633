"""The order, crops and states of the first release's reader. Never make `golden.json` again."""

import hashlib
import json
from importlib import metadata
from pathlib import Path

import pytest
from earlier_pixels import shrinking_as_they_did
from support import missing

import shardwright as sw

GOLDEN = json.loads((Path(__file__).parent / "golden.json").read_text())

CHAINS = {
    "shuffled": lambda data, seed: data.shuffle(seed=seed).repeat(2),
    "windows on a rank": lambda data, seed: data.shard(2, 1).shuffle(5, seed=seed).resize((9, 14)).batch(3),
    "cropped": lambda data, seed: data.shuffle(seed=seed).crop((30, 25), random=True, flip=True).repeat(2),
    "resized and cropped twice": lambda data, seed: (
        data.shuffle(seed=seed).resize(36).crop(33, True, True).resize((20, 27)).crop(11, True, True).batch(4)
    ),
    "much smaller": lambda data, seed: data.shuffle(seed=seed).resize(12).crop(10, random=True),
    "cropped after a map": lambda data, seed: (
        data.shuffle(seed=seed).map(dict).resize(30).crop(21, True, True).batch(5, "pad")
    ),
}
SEEDS = (0, 1, 2**40)


def read(dataset, chain, seed):
    steps = iter(CHAINS[chain](sw.open(dataset, split="train"), seed))
    ids, pixels = [], b""
    for step in steps:
        ids += [step["id"]] if isinstance(step["id"], str) else list(step["id"])
        pixels += step["image"].tobytes()
    return {"ids": " ".join(ids), "pixels": short_hash(pixels), "state": steps.state_dict()}


def short_hash(data):
    return hashlib.sha256(data).hexdigest()[:16]


@pytest.fixture(scope="module")
def dataset():
    for name, version in GOLDEN["libraries"].items():
        if metadata.version(name) != version:
            missing(f"the golden pixels need {name}=={version}: install with constraints.txt")
    return Path(__file__).parent / "format1/golden"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("chain", CHAINS)
def test_the_reader_has_the_order_and_crops_of_the_first_release(dataset, chain, seed):
    with shrinking_as_they_did():
        assert read(dataset, chain, seed) == GOLDEN["reads"][f"{chain}, seed {seed}"]
