"""`manifest.json`: what a version holds. It is written last, so it marks a version as complete."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from shardwright.dataset import layout, storage
from shardwright.errors import DataError, MissingFileError, UsageError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class File:
    path: str  # Relative to the version's folder.
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Shard:
    num_samples: int
    files: dict[str, File]  # By kind: "index", and "tfrecord", "webdataset" or both.


@dataclass(frozen=True)
class Split:
    num_samples: int
    num_shards: int
    class_counts: dict[str, int]


@dataclass(frozen=True)
class Schema:
    """What every sample of a dataset has."""

    encoding: str  # "jpeg" or "png".
    shape: list[int] | None  # [height, width], where all images share it by the recipe.
    meta: bool
    companions: list[str]  # Extensions, such as "txt" and "mask.png".


@dataclass(frozen=True)
class Manifest:
    name: str
    version: str
    formats: list[str]
    schema: Schema
    recipe: dict[str, Any]
    codecs: dict[str, str]
    classes: list[str]  # Empty for data without labels.
    num_rejected: int
    splits: dict[str, Split]
    shards: dict[str, list[Shard]]
    checksums_sha256: str
    digest: str = ""

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        return {"format_version": FORMAT_VERSION, "digest": fields.pop("digest"), **fields}

    def to_bytes(self) -> bytes:
        return json.dumps(self.to_json(), indent=1, ensure_ascii=False).encode() + b"\n"

    def sealed(self) -> "Manifest":
        return dataclasses.replace(self, digest=digest_of(self.to_json()))

    def shard_files(self) -> Iterator[File]:
        for shards in self.shards.values():
            for shard in shards:
                yield from shard.files.values()


def digest_of(document: dict[str, Any]) -> str:
    """The hash of a manifest but for its digest. Through `checksums_sha256` it covers every file."""
    rest = {key: value for key, value in document.items() if key != "digest"}
    return hashlib.sha256(json.dumps(rest, separators=(",", ":")).encode()).hexdigest()


def describe(path: str, data: bytes) -> File:
    return File(path, len(data), hashlib.sha256(data).hexdigest())


def checksums_text(files: Iterable[File]) -> bytes:
    rows = sorted(files, key=lambda file: file.path)
    return "".join(f"{file.path}\t{file.bytes}\t{file.sha256}\n" for file in rows).encode()


def shard_from_json(fields: dict[str, Any]) -> Shard:
    return Shard(fields["num_samples"], {kind: File(**file) for kind, file in fields["files"].items()})


def load(folder: str) -> Manifest:
    """The manifest in a version's folder, checked against its own digest."""
    path = storage.join(folder, layout.MANIFEST)
    data = storage.read(path)
    mend = "Restore it, or build the version again with --overwrite."
    try:
        document = json.loads(data)
        if document["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {document['format_version']}, and this shardwright "
                f"reads up to {FORMAT_VERSION}. Upgrade shardwright."
            )
        if document["digest"] != digest_of(document):
            raise DataError(f"{path} does not match its own digest: it was edited or damaged. {mend}")
        fields = {field.name: document[field.name] for field in dataclasses.fields(Manifest)}
        fields["schema"] = Schema(**document["schema"])
        fields["splits"] = {name: Split(**split) for name, split in document["splits"].items()}
        fields["shards"] = {name: [*map(shard_from_json, run)] for name, run in document["shards"].items()}
        manifest = Manifest(**fields)
        named = [(layout.NAME, manifest.name), (layout.VERSION, manifest.version)]
        for pattern, name in (*named, *((layout.SPLIT, split) for split in manifest.splits)):
            if not pattern.fullmatch(name):  # These go into paths, and into commands that people copy.
                raise ValueError(f"no build gives the name {name!r}")
        for file in manifest.shard_files():
            if ".." in file.path.split("/"):
                raise ValueError(f"the path {file.path!r} leaves the dataset")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged ({error}). {mend}") from error
    return manifest


def versions(folder: str) -> list[str]:
    """The version folders under `OUT/NAME`, complete or not, highest first."""
    names = [entry.name for entry in storage.list_dir(folder) if layout.VERSION.fullmatch(entry.name)]
    return sorted(names, key=version_key, reverse=True)


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def find(dataset: str | os.PathLike[str]) -> tuple[str, Manifest]:
    """The folder and the manifest of `OUT/NAME/VERSION`, or of `OUT/NAME`'s highest complete version."""
    root = storage.absolute(dataset)

    def candidates() -> Iterator[str]:
        yield root
        yield from (storage.join(root, version) for version in versions(root))

    for folder in candidates():
        try:
            return folder, load(folder)
        except MissingFileError:
            continue
    raise UsageError(
        f"no complete dataset at {os.fspath(dataset)}: there is no {layout.MANIFEST}. {_hint(root)}"
    )


def _hint(root: str) -> str:
    if root.startswith("http"):
        return "Over HTTP, give the version too: OUT/NAME/VERSION."
    for entry in storage.list_dir(root):
        if entry.is_dir and layout.NAME.fullmatch(entry.name) and versions(storage.join(root, entry.name)):
            return f"Did you mean {storage.join(root, entry.name)}?"
    return "Give OUT/NAME or OUT/NAME/VERSION, as `shardwright build` wrote it."
