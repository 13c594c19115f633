"""What holds for every output, with every feature."""

import dataclasses
import hashlib
import os

import numpy as np
import pytest
from examples_of_features import built_in_features, records_with
from support import encoded, picture

from shardwright.dataset import index
from shardwright.dataset.manifest import Manifest, Split
from shardwright.outputs import all_outputs
from shardwright.outputs.base import FileFault, RecordLocation
from shardwright.outputs.end_to_end import EndToEndOutput
from shardwright.outputs.shards import make_record, write_shard

IMAGE = encoded(picture(0))
FEATURE_SETS = [*([kind] for kind in built_in_features()), built_in_features()]

pytestmark = pytest.mark.parametrize("output", all_outputs().values(), ids=lambda output: output.name)
each_feature_set = pytest.mark.parametrize(
    "kinds", FEATURE_SETS, ids=lambda kinds: "+".join(kind.name for kind in kinds)
)


def comparable(values, schema):
    return [column.comparable(values[column.name]) for column in schema.columns]


def dataset_of(output, kinds, folder):
    schema, records = records_with(kinds, IMAGE)
    shard = write_shard(records, schema, str(folder), {output: "shard"}, "index")
    splits = {"train": Split(len(records), 1, {})}
    return Manifest("sw_contract", "1.0.0", [output.name], schema, {}, {}, 0, splits, {"train": [shard]}, "")


def locations_in(output, shard, folder):
    listed = index.load(str(folder), shard)
    rows = [listed[position] for position in range(len(listed))]
    return rows, [RecordLocation.of(str(folder / "shard"), row, output.name) for row in rows]


@each_feature_set
def test_the_index_leads_to_each_record_and_its_image(output, kinds, tmp_path):
    schema, records = records_with(kinds, IMAGE)
    [shard] = dataset_of(output, kinds, tmp_path).shards["train"]
    data = (tmp_path / "shard").read_bytes()
    assert shard.files[output.name].sha256 == hashlib.sha256(data).hexdigest()
    rows, locations = locations_in(output, shard, tmp_path)
    for record, row, fetched in zip(records, rows, output.fetch(locations[::-1])[::-1], strict=True):
        assert comparable(output.decode(fetched.data, schema), schema) == comparable(record.values, schema)
        assert fetched.image == IMAGE
        assert list(output.record_faults(fetched.data, row, "train", schema)) == []
    offsets, lengths = np.array([(at.offset, at.length) for at in locations]).T
    assert output.is_covered(offsets, lengths, len(data))
    assert not output.is_covered(offsets[1:], lengths[1:], len(data))


@pytest.mark.parametrize("seed", range(3))
def test_images_of_any_length_are_found_and_the_bytes_repeat(output, seed, tmp_path):
    random = np.random.default_rng(seed)
    schema, [*_, bare] = records_with([], IMAGE)
    # Around 64 KiB, an ArrayRecord's chunk ends at each place near a block's border.
    lengths = [65_300 + 40 * seed, *random.integers(1, 30, 200), *random.integers(1, 200_000, 30)]
    images = [random.bytes(length) for length in lengths]
    records = [make_record(bare.sample, schema, image, {}) for image in images]
    shard = write_shard(records, schema, str(tmp_path), {output: "shard"}, "index")
    assert write_shard(records, schema, str(tmp_path / "again"), {output: "shard"}, "index") == shard
    _, locations = locations_in(output, shard, tmp_path)
    assert [fetched.image for fetched in output.fetch(locations, images_only=True)] == images
    assert [output.decode(fetched.data, schema)["image"] for fetched in output.fetch(locations)] == images


@each_feature_set
def test_no_record_is_larger_than_its_bound(output, kinds):
    schema, records = records_with(kinds, IMAGE)
    # The default outputs are in every bound, and the others' records are smaller than a tar's.
    measured = output if isinstance(output, EndToEndOutput) else all_outputs()["tfrecord"]
    for record in records[:-1]:
        assert sum(map(len, measured.encode(record, schema).pieces)) <= output.size_bound(record.sample)


def test_a_cut_or_missing_file_is_named_as_that(output, tmp_path):
    [shard] = dataset_of(output, built_in_features(), tmp_path).shards["train"]
    _, [*_, last] = locations_in(output, shard, tmp_path)
    os.truncate(last.path, last.image_offset + 5)
    assert output.fetch([last]) == output.fetch([last], images_only=True) == [FileFault.CUT_SHORT]
    os.remove(last.path)
    assert output.fetch([last]) == [FileFault.MISSING]


def test_a_cut_record_is_a_value_error(output, tmp_path):
    dataset = dataset_of(output, built_in_features(), tmp_path)
    _, [first, *_] = locations_in(output, dataset.shards["train"][0], tmp_path)
    [(_, data)] = output.fetch([first])
    if isinstance(data, dict):
        cuts = [{name: data[name] for name in data if name != lost} for lost in ("id", "objects")]
    else:
        cuts = [data[:length] for length in (0, 5, len(IMAGE) // 2, len(IMAGE))]
    for cut in cuts:
        with pytest.raises(ValueError, match=r"^(is|does) not "):
            output.decode(cut, dataset.schema)


def test_shards_have_paths_of_their_own(output):
    paths = [output.shard_path("pets", split, n, 2) for split in ("train", "val") for n in (0, 1)]
    assert len(set(paths)) == 4 and all(map(output.is_shard_path, paths))
    others = [other for other in all_outputs().values() if other.name != output.name]
    assert not any(other.is_shard_path(path) for other in others for path in paths)


def test_its_metadata_passes_its_own_checks_and_those_of_no_other_dataset(output, tmp_path):
    dataset = dataset_of(output, built_in_features(), tmp_path)
    files = output.metadata_files(dataset)

    def faults(manifest):
        return [
            fault for path, check in output.metadata_checks(manifest).items() for fault in check(files[path])
        ]

    assert files.keys() == output.metadata_checks(dataset).keys() >= set(output.visible_after)
    assert faults(dataset) == []
    assert bool(faults(dataclasses.replace(dataset, name="sw_other"))) == bool(files)
