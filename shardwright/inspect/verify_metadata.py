"""Whether the manifest, the indexes and TFDS's metadata tell one story."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from shardwright.dataset import index, layout, storage, tar
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.errors import DataError, StorageError
from shardwright.inspect import parallel, verify_files
from shardwright.inspect.words import plural

Fault = tuple[str, str]
"""A file's path, and what is wrong with it."""


def faults(folder: str, manifest: Manifest, unreadable: set[str], damaged: set[str]) -> Iterator[Fault]:
    for split in manifest.splits:
        yield from _split(folder, manifest, split, damaged)
    checks: dict[str, Callable[[bytes, Manifest], Iterator[str]]] = {layout.REJECTED: _rejected}
    if layout.TFRECORD in manifest.formats:
        checks |= {layout.DATASET_INFO: _dataset_info, layout.FEATURES: _features}
        if manifest.classes:
            checks[layout.LABELS] = _labels
    for path, check in checks.items():
        if path in unreadable:
            continue
        try:
            yield from ((path, fault) for fault in check(storage.read(storage.join(folder, path)), manifest))
        except StorageError as error:
            yield path, verify_files.unreadable(folder, error)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            yield path, "does not parse as the file that TFDS writes"


def _split(folder: str, manifest: Manifest, name: str, damaged: set[str]) -> Iterator[Fault]:
    shards, split = manifest.shards[name], manifest.splits[name]
    if (split.num_shards, split.num_samples) != (len(shards), sum(shard.num_samples for shard in shards)):
        yield layout.MANIFEST, f"gives counts for the split {name!r} that its shards do not add up to"

    def survey(shard: Shard) -> tuple[Counter[int], list[Fault]] | None:
        path = shard.files[layout.INDEX].path
        if path in damaged:
            return None
        try:
            rows = index.load(folder, shard).rows
        except DataError:
            return Counter(), [(path, f"is not an index of {shard.num_samples:,} samples")]
        found = [
            (path, f"does not cover its {kind} shard from end to end")
            for kind in manifest.formats
            if not _covers(rows, kind, shard.files[kind].bytes)
        ]
        if ((rows["label"] < -1) | (rows["label"] >= len(manifest.classes))).any():
            found.append((path, "holds a label that is not a class"))
        return Counter(rows["label"].tolist()), found

    labels: Counter[int] = Counter()
    complete = True
    for result in parallel.in_order(survey, shards, folder):
        complete = complete and result is not None and not result[1]
        if result:
            labels.update(result[0])
            yield from result[1]
    if complete and any(split.class_counts.get(c, 0) != labels[i] for i, c in enumerate(manifest.classes)):
        yield layout.MANIFEST, f"gives class counts for the split {name!r} that differ from the index"


def _covers(rows: np.ndarray, kind: str, size: int) -> bool:
    """Stock readers go through a shard from its start, so they must meet just what the index lists."""
    starts, ends = rows[f"{kind}_offset"], rows[f"{kind}_offset"] + rows[f"{kind}_length"]
    closing = len(tar.END) if kind == layout.WEBDATASET else 0
    return [0, *ends.tolist()] == [*starts.tolist(), size - closing]


def _rejected(data: bytes, manifest: Manifest) -> Iterator[str]:
    if (lines := data.count(b"\n")) != manifest.num_rejected:
        yield f"has {plural(lines, 'line')}, and the manifest counts {manifest.num_rejected:,}"


def _dataset_info(data: bytes, manifest: Manifest) -> Iterator[str]:
    info = json.loads(data)
    if (info["name"], info["version"]) != (manifest.name, manifest.version):
        yield f"describes {info['name']} {info['version']}, not {manifest.name} {manifest.version}"
    stated = {split["name"]: [*map(int, split["shardLengths"])] for split in info["splits"]}
    actual = {name: [shard.num_samples for shard in run] for name, run in manifest.shards.items()}
    for name in stated | actual:
        if stated.get(name) != actual.get(name):
            yield f"disagrees with the index about the shards of the split {name!r}"


def _features(data: bytes, manifest: Manifest) -> Iterator[str]:
    features = json.loads(data)["featuresDict"]["features"]
    expected = {"image", "id", *map(layout.companion_feature, manifest.schema.companions)}
    expected |= {name for name, has in (("label", manifest.classes), ("meta", manifest.schema.meta)) if has}
    if set(features) != expected:
        yield f"lists the features {sorted(features)}, not {sorted(expected)}"
    elif manifest.classes and int(features["label"]["classLabel"]["numClasses"]) != len(manifest.classes):
        yield f"does not give the number of classes as {len(manifest.classes):,}"


def _labels(data: bytes, manifest: Manifest) -> Iterator[str]:
    # Read as TFDS reads it: without padding and blank lines.
    names = [line.strip() for line in data.decode(errors="replace").split("\n") if line.strip()]
    for i, (stated, actual) in enumerate(itertools.zip_longest(names, manifest.classes)):
        if stated != actual:
            stated_text, actual_text = ("absent" if name is None else repr(name) for name in (stated, actual))
            yield f"has class {i} as {stated_text}, where the manifest has it as {actual_text}"
            return
