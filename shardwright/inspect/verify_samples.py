"""The deep check: each sample is parsed from each format, compared with the index, and decoded."""

import hashlib
import io
import json
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from shardwright.dataset import example_parser, layout, storage, tfrecord
from shardwright.dataset.index import Index
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.errors import DataError
from shardwright.inspect import parallel, pictures
from shardwright.inspect.parallel import OnProgress
from shardwright.inspect.verify_metadata import Fault


class _Batch(NamedTuple):
    split: str
    paths: dict[str, str]  # Of the shard in each format that can be read.
    listed: Index
    positions: list[int]


class _Content(NamedTuple):
    """What a stock reader gets from one format."""

    id: str
    label: int
    image: bytes
    meta: Any
    companions: dict[str, bytes]


class _Mismatch(Exception):
    """Its text completes "The sample ..."."""


def faults(
    folder: str,
    manifest: Manifest,
    shards: Iterable[tuple[str, Shard, Index]],
    unreadable: set[str],
    total: int,
    progress: OnProgress,
) -> Iterator[Fault]:
    """One fault for each shard that has bad samples: the first of them, and how many there are."""

    def batches() -> Iterator[_Batch]:
        for split, shard, index in shards:
            paths = {kind: shard.files[kind].path for kind in manifest.formats}
            paths = {kind: path for kind, path in paths.items() if path not in unreadable}
            lengths = index.rows["image_length"].tolist()
            for positions in parallel.batches(range(len(index)), lengths.__getitem__):
                yield _Batch(split, paths, index, positions)

    def work(batch: _Batch) -> tuple[int, list[Fault]]:
        return len(batch.positions), list(_check(folder, manifest, batch))

    first: dict[str, str] = {}
    counts: Counter[str] = Counter()
    done = 0
    progress("decoding samples", done, total)
    for count, found in parallel.in_order(work, batches(), folder):
        for path, fault in found:
            first.setdefault(path, fault)
            counts[path] += 1
        done += count
        progress("decoding samples", done, total)
    for path, fault in first.items():
        yield path, fault + (f" (the first of {counts[path]:,} bad samples)" if counts[path] > 1 else "")


def _check(folder: str, manifest: Manifest, batch: _Batch) -> Iterator[Fault]:
    rows = batch.listed.rows[batch.positions]
    stored = {}
    for kind, path in batch.paths.items():
        spans = zip(rows[f"{kind}_offset"].tolist(), rows[f"{kind}_length"].tolist())
        stored[kind] = storage.read_ranges([(storage.join(folder, path), *span) for span in spans])
    for i, position in enumerate(batch.positions):
        sample_id = batch.listed.id(position)
        row = dict(zip(rows.dtype.names or (), rows[i].item()))
        sound: dict[str, _Content] = {}
        problems = {}
        for kind in batch.paths:
            try:
                sound[kind] = _read(kind, stored[kind][i] or b"", manifest, batch.split, sample_id, row)
            except _Mismatch as error:
                problems[kind] = str(error)
        if problem := _problem_in_common(list(sound.values()), manifest, row):
            problems |= dict.fromkeys(sound, problem)
        for kind, problem in problems.items():
            yield batch.paths[kind], f"holds the sample {sample_id!r}, which {problem}"


def _read(
    kind: str, data: bytes, manifest: Manifest, split: str, sample_id: str, row: dict[str, Any]
) -> _Content:
    if len(data) < row[f"{kind}_length"]:
        raise _Mismatch("is cut off")
    try:
        if kind == layout.TFRECORD:
            content = _from_tfrecord(data, manifest)
        else:
            content = _from_tar(data, manifest, split, row)
    except DataError as error:
        raise _Mismatch("is not a sound TFRecord") from error
    except (tarfile.TarError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise _Mismatch("does not parse") from error
    if content.id != sample_id:
        raise _Mismatch(f"calls itself {content.id!r}")
    if content.label != row["label"]:
        raise _Mismatch(f"has the label {content.label}, where the index has {row['label']}")
    if hashlib.sha256(content.image).digest() != row["sha256"]:
        raise _Mismatch("has a damaged image")
    start = row[f"{kind}_image"] - row[f"{kind}_offset"]
    if data[start : start + row["image_length"]] != content.image:
        raise _Mismatch("does not have its image where the index says")
    return content


def _from_tfrecord(data: bytes, manifest: Manifest) -> _Content:
    [(_, record)] = tfrecord.records(io.BytesIO(data), "a shard")
    features: dict[str, Any] = example_parser.parse(record)
    [image], [sample_id] = features["image"], features["id"]
    [label] = features["label"] if manifest.classes else [-1]
    meta = b"".join(features["meta"]) if manifest.schema.meta else b""
    companions = {
        name: b"".join(features[layout.companion_feature(name)]) for name in manifest.schema.companions
    }
    return _Content(sample_id.decode(), label, image, _json(meta or b"{}"), companions)


def _from_tar(data: bytes, manifest: Manifest, split: str, row: dict[str, Any]) -> _Content:
    with tarfile.TarFile(fileobj=io.BytesIO(data)) as archive:
        files = {
            member.name: data[member.offset_data : member.offset_data + member.size] for member in archive
        }
    members = {name.partition(".")[2]: content for name, content in files.items()}
    fields = _json(members["json"])
    if {name.partition(".")[0] for name in files} != {layout.tar_key(fields["id"])}:
        raise _Mismatch("has files under another key")
    expected = {name: row[name] for name in ("width", "height", "original_width", "original_height")}
    expected |= {"split": split, "label_name": manifest.classes[row["label"]] if row["label"] >= 0 else None}
    for name, value in expected.items():
        if fields.get(name) != value:
            raise _Mismatch(f"has the {name} {fields.get(name)!r} in its JSON, not {value!r}")
    label = int(members["cls"]) if manifest.classes else -1
    image = members[layout.EXTENSIONS[manifest.schema.encoding]]
    companions = {name: members.get(name, b"") for name in manifest.schema.companions}
    return _Content(fields["id"], label, image, fields.get("meta") or {}, companions)


def _json(data: bytes) -> Any:
    return json.loads(data, parse_constant=str)  # As a number, NaN would differ from itself.


def _problem_in_common(contents: list[_Content], manifest: Manifest, row: dict[str, Any]) -> str | None:
    """What is wrong with a sample whose formats each agree with the index. They share one image."""
    if not contents:
        return None
    if contents[0].meta != contents[-1].meta:
        return "has other further fields in the other format"
    if contents[0].companions != contents[-1].companions:
        return "has other companion files in the other format"
    try:
        height, width = pictures.decode(contents[0].image, manifest.schema.encoding).shape[:2]
    except pictures.UNDECODABLE as error:
        return f"does not decode ({error})"
    for stated in ([row["height"], row["width"]], manifest.schema.shape):
        if stated and stated != [height, width]:
            return f"is {width}x{height}, not {stated[1]}x{stated[0]}"
    return None
