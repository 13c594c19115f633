"""The names in a dataset's folder. Each output names its own files."""

import re

DEFAULT_FORMATS = ("tfrecord", "webdataset")
"""The outputs that a build writes unless told otherwise."""

INDEX = "index"
MANIFEST = "manifest.json"
CHECKSUMS = "checksums.tsv"
REJECTED = "rejected.jsonl"
PRIVATE = ".shardwright"

USUAL_SPLITS = ("train", "training", "val", "valid", "validation", "dev", "test", "testing")

NAME = re.compile(r"[a-z][a-z0-9_]*")
VERSION = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)")
SPLIT = re.compile(r"(?!all$)[a-z][a-z0-9_]*")


def index_path(split: str, shard_number: int) -> str:
    return f"{INDEX}/{split}-{shard_number:06d}.idx"


def usual_split(split: str) -> str:
    """One spelling for each split: `valid` and `validation` are `val`."""
    return {"training": "train", "valid": "val", "validation": "val", "testing": "test"}.get(split, split)


def split_rank(split: str) -> tuple[int, str]:
    """A key that sorts the usual splits first, in their usual order, and then the others by name."""
    rank = USUAL_SPLITS.index(split) if split in USUAL_SPLITS else len(USUAL_SPLITS)
    return rank, split
