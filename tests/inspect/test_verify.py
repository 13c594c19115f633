import dataclasses
import hashlib
import json
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, encoded, picture, put

from shardwright.dataset import index, manifest
from shardwright.dataset.sample import Sample
from shardwright.inspect import verify as verification
from shardwright.inspect import verify_files
from shardwright.outputs import output_named, shards
from shardwright.storage import Blob

RECORD = "pets-train.tfrecord-00001-of-00003"
TAR = "webdataset/pets-train-000002.tar"
OTHER_TAR = "webdataset/pets-val-000000.tar"
LABELS = "label.labels.txt"


def named(err):
    return dict(re.findall(r"^  (\S+) (.*)", err, re.MULTILINE))


def flip(path, offset, bit=0):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1 << bit
    path.write_bytes(data)


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def reseal(folder):
    """Make every checksum fit again, as if the build itself had written the fault."""
    old = manifest.load(str(folder))
    paths = [line.split("\t")[0] for line in (folder / "checksums.tsv").read_text().splitlines()]
    files = {path: manifest.describe(path, (folder / path).read_bytes()) for path in paths}
    checksums = put(folder / "checksums.tsv", manifest.checksums_text(files.values())).read_bytes()
    runs = {
        split: [manifest.Shard(s.num_samples, {k: files[f.path] for k, f in s.files.items()}) for s in run]
        for split, run in old.shards.items()
    }
    new = dataclasses.replace(old, shards=runs, checksums_sha256=hashlib.sha256(checksums).hexdigest())
    put(folder / "manifest.json", new.sealed().to_bytes())


def test_a_sound_dataset_passes(pets):
    done = cli("verify", pets.parent, "--deep")
    assert "is sound" in done.stdout and "Decoded 16 samples; both formats agree" in done.stdout
    assert "16 of 16" in done.stderr and "warning" not in done.stderr


@pytest.mark.parametrize("flags", [(), ("--deep",)])
def test_every_damaged_file_is_named_and_no_other(copy, run, flags):
    flip(copy / RECORD, 300)
    put(copy / TAR, (copy / TAR).read_bytes()[:3000])
    (copy / OTHER_TAR).unlink()
    put(copy / LABELS, "dog\ncat\n")
    faults = named(run("verify", copy, *flags, status=1)[1])
    assert set(faults) == {RECORD, TAR, OTHER_TAR, LABELS}
    assert "wrong checksum" in faults[RECORD] and "cut short: 3,000 bytes" in faults[TAR]
    assert faults[OTHER_TAR] == "is missing" and "class 0 as 'dog'" in faults[LABELS]
    assert ("holds the sample" in faults[RECORD]) == bool(flags)


@settings(max_examples=60)
@given(data=st.data())
def test_any_flipped_bit_is_blamed_on_its_file(pets, tmp_path_factory, data):
    folder = shutil.copytree(pets, tmp_path_factory.mktemp("flip") / "1.0.0")
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    path = data.draw(st.sampled_from(files))
    flip(path, data.draw(st.integers(0, path.stat().st_size - 1)), data.draw(st.integers(0, 7)))
    assert set(verification.verify(str(folder), deep=True).faults) == {str(path.relative_to(folder))}


@pytest.mark.parametrize("damage", [None, b"", b"[]", b'{"format_version": 1, "digest": ""}'])
def test_a_bad_manifest_does_not_hide_other_damage(copy, run, damage):
    (copy / "manifest.json").unlink()
    if damage is not None:
        put(copy / "manifest.json", damage)
    flip(copy / TAR, 600)
    for dataset in (copy, copy.parent):
        assert set(named(run("verify", dataset, status=1)[1])) == {"manifest.json", TAR}


def test_shards_are_checked_without_the_list_of_checksums(copy, run):
    (copy / "checksums.tsv").unlink()
    (copy / "features.json").unlink()
    flip(copy / TAR, 600)
    assert set(named(run("verify", copy, status=1)[1])) == {"checksums.tsv", "features.json", TAR}


def test_a_damaged_row_of_checksums_does_not_blame_its_file(copy, run):
    replace(copy / "checksums.tsv", b"features.json\t", b"features.json\t9")
    err = run("verify", copy, status=1)[1]
    assert set(named(err)) == {"checksums.tsv"} and "warning" not in err


def test_damage_that_lost_checksums_would_hide_is_told(copy, run):
    (copy / "checksums.tsv").unlink()
    replace(copy / "dataset_info.json", b"shardwright", b"shardwrong")
    assert "is not as it was built" in run("verify", copy, status=1)[1]


def test_a_later_format_is_not_called_damaged(copy, run):
    later = {**json.loads((copy / "manifest.json").read_text()), "format_version": 4}
    put(copy / "manifest.json", json.dumps(later))  # One flipped bit.
    assert set(named(run("verify", copy, status=1)[1])) == {"manifest.json"}
    put(copy / "manifest.json", json.dumps({**later, "digest": manifest.digest_of(later)}))
    err = run("verify", copy, status=1)[1]
    assert "Upgrade shardwright" in err and "damaged" not in err and "--overwrite" not in err


def test_a_path_with_no_dataset_is_a_wrong_call(copy, run):
    assert "no complete dataset" in run("verify", copy.parent / "9.0.0", status=2)[1]
    assert f"Did you mean {copy.parent}" in run("verify", copy.parent.parent, status=2)[1]


def test_what_would_mislead_stock_readers_is_a_warning(copy, run):
    (copy.parent / "2.0.0").mkdir()
    put(copy / "webdataset" / "pets-train-000009.tar", b"old")
    _, err = run("verify", copy.parent)
    assert "2.0.0 has no manifest.json" in err and "pets-train-000009.tar is no part" in err


@pytest.mark.parametrize("path", [TAR, LABELS, "manifest.json", "checksums.tsv"])
def test_an_unreadable_file_is_one_more_fault(copy, run, path):
    (copy / path).unlink()
    (copy / path).mkdir()
    flip(copy / RECORD, 300)
    faults = named(run("verify", copy, "--deep", status=1)[1])
    assert set(faults) == {path, RECORD} and "cannot be read" in faults[path]


@pytest.mark.parametrize(
    ("path", "old", "new", "words"),
    [
        ("dataset_info.json", b'"4"', b'"5"', "disagrees with the index"),
        ("dataset_info.json", b"{", b"[", "does not parse"),
        ("features.json", b'"2"', b'"3"', "number of classes"),
        ("features.json", b'"meta"', b'"mate"', "lists the features"),
        (LABELS, b"dog", b"fox", "class 1 as 'fox'"),
    ],
)
def test_tfds_metadata_is_compared_with_the_index(copy, run, path, old, new, words):
    replace(copy / path, old, new)
    reseal(copy)
    [(blamed, fault)] = named(run("verify", copy, status=1)[1]).items()
    assert blamed == path and words in fault


@pytest.mark.parametrize("field", ["name", "version"])
def test_a_manifest_with_a_name_that_no_build_gives_is_refused(copy, run, field):
    document = {**json.loads((copy / "manifest.json").read_text()), field: "a; b"}
    put(copy / "manifest.json", json.dumps({**document, "digest": manifest.digest_of(document)}))
    assert "'a; b'" in named(run("verify", copy, status=1)[1])["manifest.json"]


def test_class_counts_are_compared_with_the_index(copy, run):
    document = json.loads((copy / "manifest.json").read_text())
    document["splits"]["val"]["class_counts"] = {"cat": 3, "dog": 1}
    put(copy / "manifest.json", json.dumps({**document, "digest": manifest.digest_of(document)}))
    assert "class counts" in named(run("verify", copy, status=1)[1])["manifest.json"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"1" + bytes(511), b"0" + bytes(511), "has the label 0, where the index has 1"),
        (b'"label_name": "dog"', b'"label_name": "cat"', "label_name 'cat'"),
        (b"JFIF", b"JFIX", "damaged image"),
        (b"Zo", b"Jo", "further fields"),
        (b"a caption", b"a capture", "companion files"),
    ],
)
def test_only_the_deep_check_sees_formats_that_disagree(copy, run, old, new, words):
    tar = next(path for path in sorted(copy.glob("webdataset/*.tar")) if old in path.read_bytes())
    replace(tar, old, new)
    reseal(copy)
    run("verify", copy)
    assert words in named(run("verify", copy, "--deep", status=1)[1])[f"webdataset/{tar.name}"]


def test_only_the_deep_check_sees_an_image_that_does_not_decode(copy, run):
    found = manifest.load(str(copy))
    [shard] = found.shards["val"]
    listed, image = index.load(str(copy), shard), encoded(picture(0))[:-200]
    sizes = {"width": 48, "height": 40, "original_width": 48, "original_height": 40}
    blank = Sample("", "val", "", "", Blob("", 0, 0), sha256=hashlib.sha256(image).digest(), **sizes)
    records = [
        shards.make_record(blank._replace(id=name, label=found.classes[label]), found.schema, image, {})
        for name, label in zip(listed.ids(), listed.rows["label"].tolist())
    ]
    paths = {output_named(name): shard.files[name].path for name in shard.formats}
    shards.write_shard(records, found.schema, str(copy), paths, shard.files["index"].path)
    reseal(copy)
    run("verify", copy)
    fault = named(run("verify", copy, "--deep", status=1)[1])[OTHER_TAR]
    assert "does not decode" in fault and "first of 4" in fault


def test_over_http(copy, run, serve):
    url = serve(copy.parent) + "/1.0.0"
    run("verify", url, "--deep")
    flip(copy / RECORD, 300)
    (copy / TAR).unlink()
    assert set(named(run("verify", url, "--deep", status=1)[1])) == {RECORD, TAR}
    (copy / "manifest.json").unlink()
    assert set(named(run("verify", url, status=1)[1])) == {RECORD, TAR, "manifest.json"}


@pytest.mark.parametrize("ranges", [True, False])
def test_files_longer_than_one_request(copy, run, serve, monkeypatch, ranges):
    monkeypatch.setattr(verify_files, "_CHUNK", 2048)
    url = serve(copy, ranges)
    run("verify", url)
    flip(copy / TAR, -1)
    assert set(named(run("verify", url, status=1)[1])) == {TAR}
