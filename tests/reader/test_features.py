"""Features other than `label`, through batches and both frameworks."""

import hashlib

import google_crc32c
import pytest
from support import encoded, picture, put, run_python

import shardwright as sw
from shardwright.dataset import index, manifest
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import Schema
from shardwright.features.captions import Captions
from shardwright.features.labels import Labels
from shardwright.features.target import Target
from shardwright.outputs import output_named
from shardwright.outputs.base import Record
from shardwright.reader.data import locate
from shardwright.storage import Blob

LABELS = [[[0, 0, 0], [1, 0, 0]], [[1, 1, 0], [0, 0, 0]], [[1, 0, 0]]]
CAPTIONS = [[["a", "b"], ["c", "d"]], [[], ["é"]], [[]]]

PREAMBLE = """
import json, sys
import google_crc32c
import numpy as np
import shardwright as sw

def shout(sample):
    return {**sample, "captions": [text.upper() for text in sample["captions"]]}
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Five samples with labels, a target and captions, written record by record."""
    folder = tmp_path_factory.mktemp("features")
    schema = Schema("jpeg", (8, 8), (Labels(("ant", "bee", "cat")), Target(("x", "y")), Captions()))
    image = encoded(picture(0, (8, 8)))
    digest = hashlib.sha256(image).digest()
    shard = b""
    rows = []
    for i, captions in enumerate(texts for batch in CAPTIONS for texts in batch):
        annotations = {"labels": list(range(i % 3)), "target": [i, 0.5], "captions": captions}
        sample = Sample(str(i), "train", None, "", Blob("", 0, len(image)))
        values = {"image": image, "id": str(i), **annotations}
        pieces, image_offset = output_named("tfrecord").encode(Record(sample, values), schema)
        record = b"".join(pieces)
        places = {"tfrecord": index.Place(len(shard), len(record), len(shard) + image_offset)}
        row = index.IndexRow(str(i), "a.jpg", digest, -1, 8, 8, 8, 8, len(image), places, annotations)
        rows.append(row._replace(crc32c=google_crc32c.value(image)))
        shard += record
    files = {}
    for name, data in {"index": index.encode(rows, ["tfrecord"]), "tfrecord": shard}.items():
        put(folder / name, data)
        files[name] = manifest.describe(name, data)
    splits = {"train": manifest.Split(5, 1, {})}
    shards = {"train": [manifest.Shard(5, files)]}
    version = manifest.Manifest("toy", "1.0.0", ["tfrecord"], schema, {}, {}, 0, splits, shards, "")
    put(folder / "manifest.json", version.sealed().to_bytes())
    return folder


@pytest.mark.parametrize("index_budget", [0, 1 << 20])
def test_a_batch_stacks_numbers_and_keeps_each_list_of_texts_whole(dataset, monkeypatch, index_budget):
    monkeypatch.setattr(locate, "_BUDGET", index_budget)
    batches = list(sw.open(dataset).batch(2))
    assert {name: f"{value.dtype}{value.shape}" for name, value in batches[0].items()} == {
        "image": "uint8(2, 8, 8, 3)",
        "labels": "float32(2, 3)",
        "target": "float32(2, 2)",
        "captions": "object(2,)",
        "id": "object(2,)",
    }
    assert [batch["labels"].tolist() for batch in batches] == LABELS
    assert batches[1]["target"].tolist() == [[2, 0.5], [3, 0.5]]
    assert [batch["captions"].tolist() for batch in batches] == CAPTIONS


def test_lists_of_texts_stay_whole_after_a_map(dataset):
    train = sw.open(dataset)
    pairs = train.map(lambda sample: (sample["image"], sample["captions"])).batch(2)
    assert [captions.tolist() for _, captions in pairs] == CAPTIONS
    first_only = train.map(lambda sample: {"captions": sample["captions"][:1]}).batch(4)
    assert first_only[0]["captions"].tolist() == [["a"], ["c"], [], ["é"]]


def test_pytorch_gets_tensors_and_lists(dataset):
    code = """
from torch.utils.data import DataLoader
batches = DataLoader(sw.open(sys.argv[1]).batch(2).to_torch(), batch_size=None, num_workers=1)
print(json.dumps([[str(b["labels"].dtype), b["labels"].tolist(), b["captions"]] for b in batches]))
"""
    found = run_python(PREAMBLE + code, dataset)
    assert found == [["torch.float32", labels, captions] for labels, captions in zip(LABELS, CAPTIONS)]


def test_tensorflow_gets_the_features_shapes_and_padded_texts(dataset):
    code = """
import tensorflow as tf

def spec(dataset):
    return tf.nest.map_structure(lambda s: f"{s.dtype.name}{s.shape.as_list()}", dataset.element_spec)

def captions(loader):
    decode = np.vectorize(bytes.decode, otypes=[object])
    return [decode(step["captions"].numpy()).tolist() for step in loader.to_tf()]

train = sw.open(sys.argv[1])
pairs = train.batch(2).to_tf(as_supervised=True)
print(json.dumps({
    "spec": spec(train.batch(2, "pad").to_tf()),
    "mapped spec": spec(train.map(shout).batch(2, "pad").to_tf()),
    "pair spec": spec(pairs),
    "labels": [labels.numpy().tolist() for _, labels in pairs],
    "samples": captions(train),
    "mapped samples": captions(train.map(shout)),
    "batches": captions(train.batch(2)),
}))
"""
    found = run_python(PREAMBLE + code, dataset)
    assert found["spec"] == found["mapped spec"]
    assert found["spec"] == {
        "image": "uint8[2, 8, 8, 3]",
        "labels": "float32[2, 3]",
        "target": "float32[2, 2]",
        "captions": "string[2, None]",
        "id": "string[2]",
        "mask": "bool[2]",
    }
    assert found["pair spec"] == ["uint8[None, 8, 8, 3]", "float32[None, 3]"]
    assert found["labels"] == LABELS
    assert found["samples"] == [["a", "b"], ["c", "d"], [], ["é"], []]
    assert found["mapped samples"] == [["A", "B"], ["C", "D"], [], ["É"], []]
    assert found["batches"] == [[["a", "b"], ["c", "d"]], [[""], ["é"]], [[]]]
