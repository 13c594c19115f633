"""Each transform alone, on Beam's direct runner."""

import copy
import dataclasses
import hashlib
import itertools
import json
import pickle
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import class_folders, put

from shardwright import DataError, UsageError
from shardwright.dataset.sample import Reject, Sample
from shardwright.features.classes import class_warnings, sort_classes
from shardwright.pipelines import open_job, publish_job
from shardwright.recipe.parsing import parse_options
from shardwright.storage import Blob
from shardwright.transforms.label.labels import LabelChunks
from shardwright.transforms.prepare.images import PrepareChunks
from shardwright.transforms.scan.source import ScanChunks
from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.split import ties
from shardwright.transforms.split.splits import SplitChunks
from shardwright.transforms.write import sizing
from shardwright.transforms.write.order import put_in_order
from shardwright.transforms.write.plan import PlanChunks
from shardwright.transforms.write.shards import WriteChunks


def sample(name, label="cat", split="train", **more):
    digest = hashlib.sha256(str(name).encode()).digest()
    return Sample(str(name), split, label, f"{name}.jpg", Blob("", 0, 100), sha256=digest, **more)


def run(transform, samples=None, pick=None):
    pipeline = beam.Pipeline("FnApiRunner")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result")
        start = (
            pipeline if samples is None else pipeline | beam.Create([Chunk(samples[i::3]) for i in range(3)])
        )
        result = start | transform
        values = (result[pick] if pick else result) | beam.combiners.ToList()
        _ = values | beam.Map(lambda found: path.write_bytes(pickle.dumps(found)))
        pipeline.run().wait_until_finish()
        return pickle.loads(path.read_bytes())


def merged(chunks):
    whole = Chunk()
    for chunk in chunks:
        whole.extend(chunk)
    return whole


@pytest.fixture
def job(tmp_path):
    with open_job(class_folders(tmp_path / "pets", 4), tmp_path / "out", workers=3) as opened:
        yield opened


def with_options(job, **options):
    return dataclasses.replace(job, options=parse_options("pets", options))


def test_scan_finds_each_image_with_its_label(job):
    found = merged(run(ScanChunks(job))).samples
    assert sorted((s.id, s.label) for s in found) == [
        (f"{c}/000{i}.jpg", c) for c in ("cat", "dog") for i in range(4)
    ]


def test_prepare_stashes_resized_images_points_at_kept_ones_and_sets_bad_ones_aside(job, tmp_path):
    scanned = merged(run(ScanChunks(job))).samples
    put(tmp_path / "pets/cat/0000.jpg", "spoilt")
    (tmp_path / "pets/cat/0001.jpg").unlink()
    for resize, size in ((20, (24, 20)), (None, (48, 40))):
        done = merged(run(PrepareChunks(with_options(job, resize=resize)), scanned))
        assert sorted(reject.source for reject in done.rejects) == ["cat/0000.jpg", "cat/0001.jpg"]
        assert [(s.width, s.height) for s in done.samples] == [size] * 6
        for s in done.samples:
            assert (s.image.path == str(tmp_path / "pets" / s.id)) == (resize is None)
            with open(s.image.path, "rb") as file:
                assert (
                    hashlib.sha256(file.read()[max(s.image.offset, 0) :][: s.image.length]).digest()
                    == s.sha256
                )


def test_prepare_refuses_a_worker_with_other_codecs(job):
    scanned = merged(run(ScanChunks(job))).samples
    with pytest.raises(Exception, match="install the same versions"):
        run(PrepareChunks(dataclasses.replace(job, codecs={**job.codecs, "simplejpeg": "0.1"})), scanned)


def test_labels_rejects_the_unlabelled_among_labelled_and_the_unknown(job):
    samples = [sample(1), sample(2, None), sample(3, "yak"), sample(4, None, "test")]
    done = merged(run(LabelChunks(dataclasses.replace(job, classes=("dog", "cat"))), samples))
    assert sorted(s.id for s in done.samples) == ["1", "4"]
    assert sorted(reject.source for reject in done.rejects) == ["2.jpg", "3.jpg"]


def test_classes_sort_by_value_only_where_all_are_numbers():
    assert sort_classes(["10", "9", "007", "-1"]) == ["-1", "007", "9", "10"]
    assert sort_classes(["10", "9", "a"]) == ["10", "9", "a"]
    assert class_warnings(["0", "1"]) == class_warnings(["cat", "dog"]) == []
    assert "'1' has index 0" in class_warnings(["1", "2"])[0]
    assert "'Cat' and 'cat'" in class_warnings(["Cat", "cat"])[0]
    assert class_warnings(["cat", "ca\u200bt"]) == [
        "class names hold characters that do not print: 'ca\\u200bt'"
    ]


def test_a_chunk_is_packed_again_only_once_it_has_changed():
    chunk = pickle.loads(pickle.dumps(Chunk([sample(1)], [Reject("2.jpg", "empty file")])))
    assert chunk.__reduce__()[1] is chunk.__reduce__()[1]
    changed = copy.deepcopy(chunk)
    changed.samples[0] = sample(3)
    assert pickle.loads(pickle.dumps(changed)) == Chunk([sample(3)], [Reject("2.jpg", "empty file")])


def test_splits_divide_train_by_id_whatever_else_is_there(job):
    job = with_options(job, splits="train=0.8,val=0.2")
    samples = [*map(sample, range(3000)), sample("t", split="test")]
    splits = {s.id: s.split for s in merged(run(SplitChunks(job), samples)).samples}
    assert splits["t"] == "test"
    assert 540 < Counter(splits.values())["val"] < 660
    assert all(splits[s.id] == s.split for s in merged(run(SplitChunks(job), samples[::7])).samples)


@pytest.mark.parametrize("stratify", [False, True])
def test_a_group_stays_in_one_split(job, stratify):
    job = with_options(job, splits="train=0.5,val=0.5", group_by="patient_id", stratify=stratify)
    samples = [sample(i, meta=json.dumps({"Patient ID": i % 40})) for i in range(200)]
    pairs = {(s.meta, s.split) for s in merged(run(SplitChunks(job), samples)).samples}
    assert len(pairs) == 40
    assert {split for _, split in pairs} == {"train", "val"}
    with pytest.raises(Exception, match=r"x\.jpg has no 'patient_id'"):
        run(SplitChunks(job), [sample("x")])


def test_stratified_shares_are_exact_on_any_number_of_workers(job):
    job = with_options(job, splits="train=0.7,val=0.2,test=0.1", stratify=True)
    samples = [sample(i, "rare" if i < 10 else "common") for i in range(210)]
    one, many = (
        sorted(merged(run(SplitChunks(dataclasses.replace(job, workers=n)), samples)).samples) for n in (1, 7)
    )
    assert one == many
    counts = Counter((s.label, s.split) for s in one)
    assert [counts[c, s] for c in ("rare", "common") for s in ("train", "val", "test")] == [
        7,
        2,
        1,
        140,
        40,
        20,
    ]


def copy_of(original, name, **more):
    return sample(name, **more)._replace(sha256=original.sha256)


def splits_of(job, samples):
    return {s.id: s.split for s in merged(run(SplitChunks(job), samples)).samples}


def test_copies_share_a_split_at_the_asked_shares_and_all_others_go_by_their_ids(job):
    job = with_options(job, splits="train=0.8,val=0.2")
    samples = list(map(sample, range(2000)))
    copies = [copy_of(samples[i], f"{i} copy {n}") for i in range(1000) for n in range(3)]
    splits = splits_of(job, samples + copies)
    assert all(splits[copy.id] == splits[copy.id.split()[0]] for copy in copies)
    assert 160 < sum(splits[str(i)] == "val" for i in range(1000)) < 240
    for name in map(str, range(1000, 2000)):
        digest = hashlib.blake2b(name.encode(), digest_size=16, person=b"split").digest()
        assert splits[name] == ("val" if int.from_bytes(digest[:8]) / 2**64 >= 0.8 else "train")


@pytest.mark.parametrize("stratify", [False, True])
def test_copies_join_groups_in_chains_on_any_number_of_workers(job, stratify):
    job = with_options(job, splits="train=0.5,val=0.5", group_by="patient", stratify=stratify)
    samples = [sample(i, meta=json.dumps({"patient": i // 2})) for i in range(200)]
    # Each patient has a copy of an image of the one before, but for every fifth.
    for i in range(2, 200, 2):
        if i % 10:
            samples[i] = samples[i]._replace(sha256=samples[i - 1].sha256)
    one, many = (splits_of(dataclasses.replace(job, workers=n), samples) for n in (1, 7))
    assert one == many and set(one.values()) == {"train", "val"}
    assert all(len({one[str(i)] for i in range(start, start + 10)}) == 1 for start in range(0, 200, 10))
    if stratify:
        assert Counter(one.values()) == {"train": 100, "val": 100}


@pytest.mark.parametrize("stratify", [False, True])
def test_roboflows_variants_of_a_photo_share_a_split(job, stratify):
    job = with_options(job, splits="train=0.7,val=0.3", stratify=stratify)
    photos = [[f"cat/p.{i}_jpg.rf.{i * 3 + n:032x}.jpg" for n in range(3)] for i in range(100)]
    splits = splits_of(job, [sample(name) for variants in photos for name in variants])
    assert all(len({splits[name] for name in variants}) == 1 for variants in photos)
    assert 60 <= Counter(splits.values())["val"] <= 120


@pytest.mark.parametrize("stratify", [False, True])
def test_a_copy_of_a_test_image_stays_in_train_and_the_test_split_as_it_is(job, stratify):
    job = with_options(job, splits="train=0.5,val=0.5", stratify=stratify)
    samples = list(map(sample, range(100)))
    tests = [copy_of(samples[i], f"t{i}", split="test") for i in range(20)]
    splits = splits_of(job, samples + tests)
    assert {splits[str(i)] for i in range(20)} == {"train"} and {splits[s.id] for s in tests} == {"test"}
    assert Counter(splits.values())["val"] > 30


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=40), st.integers(1, 4))
def test_keys_have_one_leader_just_where_a_chain_of_ties_joins_them(held, buckets):
    rows = [(ties.hash_of(f"tie {tie}"), ties.hash_of(f"key {key}"), True) for key, tie in held]
    links = [ties.links_in([piece]) for _, piece in ties.in_buckets(rows, buckets)]
    placed = ties.Ties.resolve(links, []).place(ties.as_array(key for _, key, _ in rows))
    joined = [{row} for row in range(len(held))]
    for one, other in itertools.combinations(range(len(held)), 2):
        if held[one][0] == held[other][0] or held[one][1] == held[other][1]:
            both = joined[one] | joined[other]
            for row in both:
                joined[row] = both
    for row, placement in enumerate(placed):
        assert {other for other, its in enumerate(placed) if its.leader == placement.leader} == joined[row]


@pytest.mark.parametrize(("count", "limit"), [(1, 5), (7, 1), (101, 10)])
def test_planned_shards_are_even_consecutive_runs_of_the_hash_order(job, count, limit):
    planned = run(
        PlanChunks(with_options(job, samples_per_shard=limit, seed=3)), [*map(sample, range(count))], "shards"
    )
    shards = [{s.id for s in chunk.samples} for _, chunk in sorted(planned, key=lambda pair: pair[0])]
    assert len(shards) == -(-count // limit)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    order = iter(
        sorted(map(str, range(count)), key=lambda name: hashlib.sha256(f"3:{name}".encode()).digest())
    )
    assert shards == [{next(order) for _ in shard} for shard in shards]


@given(
    sizes=st.lists(st.integers(1, 3000), min_size=1, max_size=80),
    room=st.integers(1, 20_000),
    most=st.none() | st.integers(1, 30),
    runs=st.integers(1, 6),
)
def test_the_shard_count_meets_both_bounds_however_the_split_is_cut_up(sizes, room, most, runs):
    options = sizing.limits_for(parse_options("x", {"shard_size": room + 1024, "samples_per_shard": most}))

    def count(pieces):
        pieces = [piece for piece in np.array_split(np.array(sizes), pieces) if len(piece)]
        whole, starts = sizing.Extent(), []
        for piece in pieces:
            starts.append(whole.samples)
            whole |= sizing.extent_of(piece, options)
        loads = [sizing.measure(piece, start, whole, options) for piece, start in zip(pieces, starts)]
        return sizing.choose(loads, whole, options)

    shards = [[] for _ in range(count(1))]
    assert count(runs) == len(shards)
    for position, size in enumerate(sizes):
        shards[sizing.shard_of(position, len(sizes), len(shards))].append(size)
    assert min(map(len, shards)) >= max(1, max(map(len, shards)) - 1)
    assert max(map(len, shards)) <= (most or len(sizes))
    assert all(sum(size for size in shard if size <= room) <= room for shard in shards)


def test_a_repeated_row_is_stored_once_and_a_different_one_is_refused():
    assert put_in_order(Chunk([sample(1), sample(1), sample(1, split="val")]), 0).samples == [
        sample(1),
        sample(1, split="val"),
    ]
    with pytest.raises(DataError, match="two samples"):
        put_in_order(Chunk([sample(1), sample(1, "dog")]), 0)


def test_write_and_publish_need_only_prepared_samples(job, tmp_path):
    with pytest.raises(UsageError, match="WriteDataset"):
        publish_job(job)
    image = put(tmp_path / "image", b"any bytes")
    one = sample("a")._replace(image=Blob(str(image), 0, 9), sha256=hashlib.sha256(b"any bytes").digest())
    job = with_options(job, max_errors=1)
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | beam.Create([Chunk([one], [Reject("b.jpg", "why")])])
            | PlanChunks(job)
            | WriteChunks(job)
        )
    assert not (tmp_path / "out/pets").exists()
    assert publish_job(job)["num_rejected"] == 1
    with tarfile.open(tmp_path / "out/pets/1.0.0/webdataset/pets-train-000000.tar") as tar:
        assert tar.extractfile("a.jpg").read() == b"any bytes"
