import hashlib
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli_json, encoded, picture

from shardwright.dataset import index, manifest
from shardwright.dataset.sample import Sample
from shardwright.dataset.schema import Schema
from shardwright.features.companions import Companion, Companions
from shardwright.features.label import Label
from shardwright.features.meta import Meta
from shardwright.inspect.catalog import Catalog, IndexedShard
from shardwright.inspect.diff import compare
from shardwright.outputs import output_named, shards
from shardwright.storage import Blob

KINDS = ("added", "removed", "relabelled", "changed", "moved")


def kinds(document):
    return {kind: sorted((entry["split"], entry["id"]) for entry in document[kind]) for kind in KINDS}


def expect(**lists):
    return {kind: sorted(lists.get(kind, [])) for kind in KINDS}


def sha256(text):
    return hashlib.sha256(text.encode()).digest()


def catalog(samples):
    """A catalog in memory of {(split, id): (label, image)}, with each sample's file at split/id."""
    classes, parts = sorted({label for label, _ in samples.values()}), []
    for split in sorted({split for split, _ in samples}):
        chosen = {name: sample for (where, name), sample in samples.items() if where == split}
        rows = [
            index.IndexRow(
                name, f"{split}/{name}", sha256(image), classes.index(label), *[0] * 5, {}, {}, crc32c=0
            )
            for name, (label, image) in chosen.items()
        ]
        data = index.encode(rows, ["tfrecord"])
        shard = manifest.Shard(len(rows), dict.fromkeys(["index", "tfrecord"], manifest.describe("", data)))
        parts.append(IndexedShard(split, shard, index.decode(data, "", shard)))
    schema = Schema("jpeg", features=(Label(tuple(classes)),))
    return Catalog("", manifest.Manifest("a", "1.0.0", ["tfrecord"], schema, {}, {}, 0, {}, {}, ""), parts)


def between(old, new):
    return kinds(compare(catalog(old), catalog(new)).to_json())


@pytest.fixture(scope="module")
def versions(build):
    image = [encoded(picture(seed)) for seed in range(8)]
    old = [
        ("train", name, "cat", image[i]) for i, name in enumerate(["same", "gone", "label", "image", "move"])
    ]
    new = [
        ("train", "same", "cat", image[0]),
        ("train", "label", "ant", image[2]),
        ("train", "image", "cat", image[6]),
        ("val", "move", "cat", image[4]),
        ("val", "new", "ant", image[1]),
    ]
    return build(old), build(new, seed=5)


def test_each_kind_of_change_is_found_from_the_indexes_alone(versions, tmp_path):
    no_shards = shutil.ignore_patterns("*.tfrecord*", "*.tar")
    old, new = (shutil.copytree(path, tmp_path / str(i), ignore=no_shards) for i, path in enumerate(versions))
    document = cli_json("diff", old, new)
    assert kinds(document) == expect(
        added=[("val", "new")],
        removed=[("train", "gone")],
        relabelled=[("train", "label")],
        changed=[("train", "image")],
        moved=[("val", "move")],
    )
    assert document["renamed"] == [{"old": document["removed"][0], "new": document["added"][0]}]
    assert document["label_changes"] == [{"split": "train", "id": "label", "old": "cat", "new": "ant"}]
    assert document["split_changes"] == [{"id": "move", "old": "train", "new": "val"}]
    assert document["class_indexes"] == {"cat": {"old": 0, "new": 1}, "ant": {"old": None, "new": 0}}
    assert document["extras_changed"] is False
    assert document["recipe"] == {"seed": {"old": 0, "new": 5}}


def test_the_text_gives_old_and_new_values(versions, run, serve):
    out, _ = run("diff", versions[0], serve(versions[1]))
    lines = [line.split() for line in out.splitlines()]
    assert "1 added, 1 removed, 1 relabelled, 1 changed, 1 moved" in out and "--classes" in out
    for row in (["train", "label", "cat", "ant"], ["move", "train", "val"], ["seed", "0", "5"]):
        assert row in lines
    assert "train gone (cat)  val new (ant)" in out
    assert "identical" in run("diff", versions[0], versions[0].parent)[0]


def written(folder, samples, version="1.0.0", kind="webdataset"):
    """A dataset of one shard for each (id, label, meta, caption), with no build."""
    schema, run = Schema("jpeg", features=(Label(("a", "b")), Meta(), Companions(("txt",)))), []
    for name, label, meta, caption in samples:
        nowhere = Blob("", 0, 0)
        further = {"meta": json.dumps({"site": meta}), "companions": (Companion("txt", nowhere),)}
        sample = Sample(name, "train", "ab"[label], "", nowhere, sha256=bytes(32), **further)
        record = shards.make_record(sample, schema, b"", {Companions: [caption]})
        run.append(
            shards.write_shard([record], schema, str(folder), {output_named(kind): name}, f"{name}.idx")
        )
    found = manifest.Manifest("a", version, [kind], schema, {}, {}, 0, {}, {"train": run}, "")
    (folder / "manifest.json").write_bytes(found.sealed().to_bytes())
    return folder


@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
@pytest.mark.parametrize(
    ("second", "changed", "words"),
    [
        (("2", 0, "park", b"one"), False, "No sample differs"),
        (("2", 0, "yard", b"one"), True, "files differ"),
        (("2", 0, "park", b"two"), True, "files differ"),
        (("2", 1, "yard", b"one"), None, "may differ"),
        (("2", 1, "park", b"one"), None, "may differ"),
    ],
)
def test_changed_fields_and_companions_never_pass_for_the_same(tmp_path, run, kind, second, changed, words):
    first = ("1", 0, "park", b"one")
    old = written(tmp_path / "old", [first, ("2", 0, "park", b"one")], kind=kind)
    new = written(tmp_path / "new", [first, second], "1.1.0", kind)
    document = json.loads(run("diff", old, new, "--json")[0])
    assert document["extras_changed"] is changed and not document["identical"]
    out = run("diff", old, new)[0]
    assert words in out and ("companion" in out) == (changed is not False)


def test_an_id_reused_in_another_split_is_not_a_move():
    both = {("train", "1"): ("cat", "a"), ("val", "1"): ("cat", "b")}
    found = between({**both, ("train", "2"): ("cat", "c")}, {**both, ("val", "2"): ("cat", "d")})
    assert found == expect(added=[("val", "2")], removed=[("train", "2")])
    found = between({**both, ("train", "2"): ("cat", "c")}, {**both, ("val", "2"): ("dog", "c")})
    assert found == expect(moved=[("val", "2")], relabelled=[("val", "2")])


EDITS = st.tuples(st.sampled_from(["added", "removed", "kept"]), st.booleans(), st.booleans(), st.booleans())


@given(st.lists(EDITS, max_size=30))
def test_diff_recovers_any_edits(edits):
    old, new = {("train", "anchor"): ("m", "")}, {("train", "anchor"): ("m", "")}
    made = {kind: [] for kind in KINDS}
    for number, (fate, relabelled, changed, moved) in enumerate(edits):
        before, after = ("train", str(number)), ("val" if moved else "train", str(number))
        if fate != "added":
            old[before] = ("m", f"{number}")
        if fate != "removed":
            new[after] = ("a" if relabelled else "m", f"{number}!" if changed else f"{number}")
        if fate != "kept":
            made[fate].append(after if fate == "added" else before)
            continue
        for kind, done in (("relabelled", relabelled), ("changed", changed), ("moved", moved)):
            made[kind] += [after] * done
    assert between(old, new) == expect(**made)
