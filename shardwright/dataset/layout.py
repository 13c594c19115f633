"""The names of a dataset's files."""

import hashlib
import re

TFRECORD = "tfrecord"
WEBDATASET = "webdataset"
FORMATS = (TFRECORD, WEBDATASET)
INDEX = "index"

MANIFEST = "manifest.json"
CHECKSUMS = "checksums.tsv"
REJECTED = "rejected.jsonl"
DATASET_INFO = "dataset_info.json"
FEATURES = "features.json"
LABELS = "label.labels.txt"
PRIVATE = ".shardwright"

USUAL_SPLITS = ("train", "training", "val", "valid", "validation", "dev", "test", "testing")
EXTENSIONS = {"jpeg": "jpg", "png": "png"}

NAME = re.compile(r"[a-z][a-z0-9_]*")
VERSION = re.compile(r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)")
SPLIT = re.compile(r"(?!all$)[a-z][a-z0-9_]*")
COMPANION = re.compile(r"(?!(cls|json|jpg|png)$)[a-z0-9][a-z0-9_.-]{0,29}")
"""A companion's extension: it fits a tar header beside any key, and is none of the sample's own."""

# An id that looks like a hashed key is hashed too, so that no two ids share a key.
_PLAIN_KEY = re.compile(r"(?!.*--[0-9a-f]{20}$)[A-Za-z0-9_-]{1,64}")
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]+")


def shard_path(kind: str, name: str, split: str, shard: int, count: int) -> str:
    """Where one shard's TFRecord, tar or index lies in the version's folder."""
    if kind == TFRECORD:
        digits = max(5, len(str(count)))
        return f"{name}-{split}.tfrecord-{shard:0{digits}d}-of-{count:0{digits}d}"
    if kind == WEBDATASET:
        return f"webdataset/{name}-{split}-{shard:06d}.tar"
    return f"index/{split}-{shard:06d}.idx"


def tar_pattern(name: str, split: str, count: int) -> str:
    """All of a split's tars, in WebDataset's brace notation."""
    return f"webdataset/{name}-{split}-{{000000..{count - 1:06d}}}.tar"


def tar_key(sample_id: str) -> str:
    if _PLAIN_KEY.fullmatch(sample_id):
        return sample_id
    readable = _UNSAFE.sub("_", sample_id)[-42:].strip("_-")
    return f"{readable or 'id'}--{hashlib.sha256(sample_id.encode()).hexdigest()[:20]}"


def companion_feature(extension: str) -> str:
    """The TFDS feature that holds a companion file."""
    feature = re.sub(r"[.-]", "_", extension)
    return f"{feature}_file" if feature in ("image", "label", "id", "meta") else feature
