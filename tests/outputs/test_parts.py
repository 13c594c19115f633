"""A shard that is written in parts has the bytes of one that is written whole."""

import itertools
import json
import random

import pytest
from examples_of_features import built_in_features, records_with
from support import cli, encoded, files_of, picture, put

from shardwright import StorageError
from shardwright.dataset import manifest
from shardwright.outputs import all_outputs
from shardwright.outputs.parts import PartChecksum, ShardPart, can_join_parts, join_parts
from shardwright.outputs.shards import write_shard
from shardwright.transforms.write.plan import FEWEST_SAMPLES_IN_A_PART

JOINABLE = [output for output in all_outputs().values() if can_join_parts([output])]


def in_parts(records, schema, paths, cuts, folder):
    parts = []
    for number, (start, stop) in enumerate(itertools.pairwise([0, *cuts, len(records)])):
        own = str(folder / f"part{number}")
        parts.append(
            ShardPart(own, write_shard(records[start:stop], schema, own, paths, "index", PartChecksum))
        )
    return parts


@pytest.mark.parametrize("outputs", [JOINABLE, JOINABLE[:1], JOINABLE[1:]], ids=["both", "first", "second"])
@pytest.mark.parametrize("kinds", [[], built_in_features()], ids=["format 1", "format 2"])
@pytest.mark.parametrize("seed", range(3))
def test_joined_parts_are_the_whole_shard(outputs, kinds, seed, tmp_path):
    draw = random.Random(seed)
    schema, examples = records_with(kinds, encoded(picture(seed, (400, 300))))
    records = draw.choices(examples, k=60)
    paths = {output: output.name for output in outputs}
    whole = write_shard(records, schema, str(tmp_path / "whole"), paths, "index")
    parts = in_parts(records, schema, paths, sorted(draw.choices(range(61), k=seed + 1)), tmp_path)
    version = manifest.format_version_for(schema, whole.formats)
    assert join_parts(parts, version, str(tmp_path / "joined")) == whole
    assert files_of(tmp_path / "joined") == files_of(tmp_path / "whole")


@pytest.mark.parametrize("damage", [lambda data: b"?" + data[1:], lambda data: data[:100]])
def test_a_damaged_part_is_named(damage, tmp_path):
    schema, records = records_with([], encoded(picture(0)))
    parts = in_parts(records * 2, schema, {JOINABLE[0]: "shard"}, [1], tmp_path)
    put(tmp_path / "part1/shard", damage((tmp_path / "part1/shard").read_bytes()))
    with pytest.raises(StorageError, match="part1/shard is not as a worker wrote it"):
        join_parts(parts, 1, str(tmp_path / "joined"))
    assert not (tmp_path / "joined/shard").exists()


def test_a_build_in_parts_has_the_bytes_of_one_workers_build(tmp_path):
    images = [encoded(picture(seed, (8, 8))) for seed in range(7)]
    for number in range(4 * FEWEST_SAMPLES_IN_A_PART):
        put(tmp_path / f"raw/class{number % 3}/{number}.jpg", images[number % 7])
    put(tmp_path / "raw/class0/bad.jpg", b"")
    # Two shards of two parts each for four workers, beside a split that is written whole.
    options = ("--splits", "train=0.9,val=0.1", "--samples-per-shard", 2000, "--max-errors", 1)
    for workers in (1, 4):
        cli("build", tmp_path / "raw", tmp_path / str(workers), *options, "--workers", workers)
    expected = files_of(tmp_path / "1/raw")
    assert len(json.loads(expected["1.0.0/manifest.json"])["shards"]["train"]) == 2
    assert files_of(tmp_path / "4/raw") == expected
