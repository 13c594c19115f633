"""`manifest.json`: what a version holds. It is written last, so it marks a version as complete."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from shardwright import storage
from shardwright.dataset import layout, upgrade
from shardwright.dataset.schema import Schema, UnknownFeatureError
from shardwright.errors import DataError, MissingFileError, UsageError

LATEST_FORMAT = 3
"""The one that is written. `upgrade.py` reads those before it."""

_OUTSIDE_THE_DIGEST = ("digest", "origin", "origin_sha256")
_EDITED = "does not match its own digest: it was edited or damaged"


class DamagedManifestError(DataError):
    def __init__(self, path: str, fault: str) -> None:
        super().__init__(path, fault)
        self.path = path
        self.fault = fault  # It completes "The file ...".

    def __str__(self) -> str:
        return f"{self.path} {self.fault}. Restore it, or build the version again with --overwrite."


class LaterFormatError(DataError):
    def __init__(self, path: str, format_version: int, is_damage: bool) -> None:
        super().__init__(path, format_version, is_damage)
        self.path = path
        self.fault = f"has format version {format_version}, and this shardwright reads up to {LATEST_FORMAT}"
        self.is_damage = is_damage  # The digest shows that only the number has been changed.

    def __str__(self) -> str:
        return f"{self.path} {self.fault}. Upgrade shardwright."


@dataclass(frozen=True)
class File:
    path: str  # Relative to the version's folder.
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Shard:
    num_samples: int
    files: dict[str, File]  # Under `layout.INDEX`, and under the name of each output.

    @property
    def formats(self) -> list[str]:
        return [name for name in self.files if name != layout.INDEX]

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Shard":
        return cls(document["num_samples"], {name: File(**file) for name, file in document["files"].items()})


@dataclass(frozen=True)
class Split:
    num_samples: int
    num_shards: int
    class_counts: dict[str, int]
    lacks: tuple[str, ...] = ()  # The features for which the split has no annotations, by name.

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"lacks": list(self.lacks)}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Split":
        return cls(
            document["num_samples"],
            document["num_shards"],
            document["class_counts"],
            tuple(document["lacks"]),
        )


@dataclass(frozen=True)
class Origin:
    """How a version came about. It is outside the digest, so equal data has one however it was read."""

    shardwright: str  # The release that built it.
    sources: list[str | None]  # For each SOURCE, its digest if it is a built dataset.
    options: dict[str, Any]  # Those that said how to read it, as `recipe/record.py` writes them.
    own_transforms: bool = False  # Whether its samples passed through Beam transforms of a user's.
    from_steps: bool = False  # Whether steps made its samples, in its own build or in that of a SOURCE.


@dataclass(frozen=True)
class Manifest:
    name: str
    version: str
    formats: list[str]  # The names of its outputs. Our reader uses the first.
    schema: Schema
    recipe: dict[str, Any]
    codecs: dict[str, str]
    num_rejected: int
    splits: dict[str, Split]
    shards: dict[str, list[Shard]]
    checksums_sha256: str
    digest: str = ""
    origin: Origin | None = None  # Formats 1 and 2 have none.
    format_version: int = LATEST_FORMAT  # As it is stored, which its index files follow.

    @property
    def classes(self) -> list[str]:
        """Empty for data without classes."""
        return self.schema.classes

    @property
    def is_from_steps(self) -> bool:
        """If so, `ID#0` and `ID#1` are parts of one image. Otherwise `#` is a letter like any other."""
        return self.origin is not None and self.origin.from_steps

    def to_json(self) -> dict[str, Any]:
        origin = dataclasses.asdict(self.origin) if self.origin else None
        # The digest depends on the order of these keys.
        return {
            "format_version": self.format_version,
            "digest": self.digest,
            "name": self.name,
            "version": self.version,
            "formats": list(self.formats),
            "schema": self.schema.to_json(),
            "recipe": dict(self.recipe),
            "codecs": dict(self.codecs),
            "classes": self.classes,
            "num_rejected": self.num_rejected,
            "splits": {name: split.to_json() for name, split in self.splits.items()},
            "shards": {
                name: [dataclasses.asdict(shard) for shard in shards] for name, shards in self.shards.items()
            },
            "checksums_sha256": self.checksums_sha256,
            "origin": origin,
            "origin_sha256": _sha256_of(origin),
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Manifest":
        fields = {field.name: document[field.name] for field in dataclasses.fields(cls)}
        fields["schema"] = Schema.from_json(document["schema"])
        fields["origin"] = Origin(**document["origin"]) if document["origin"] else None
        fields["splits"] = {name: Split.from_json(split) for name, split in document["splits"].items()}
        fields["shards"] = {
            name: [Shard.from_json(shard) for shard in shards] for name, shards in document["shards"].items()
        }
        return cls(**fields)

    def to_bytes(self) -> bytes:
        text = json.dumps(self.to_json(), indent=1, ensure_ascii=False)
        return f"{text}\n".encode(errors="backslashreplace")  # A file's name need not be Unicode.

    def sealed(self) -> "Manifest":
        """The same, with its digest."""
        return dataclasses.replace(self, digest=digest_of(self.to_json()))

    def shard_files(self) -> Iterator[File]:
        for shards in self.shards.values():
            for shard in shards:
                yield from shard.files.values()


def digest_of(document: dict[str, Any]) -> str:
    """The hash of a manifest but for its origin. Through `checksums_sha256` it covers every file."""
    return _sha256_of({key: value for key, value in document.items() if key not in _OUTSIDE_THE_DIGEST})


def _sha256_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()


def describe(path: str, data: bytes) -> File:
    return File(path, len(data), hashlib.sha256(data).hexdigest())


def checksums_text(files: Iterable[File]) -> bytes:
    rows = sorted(files, key=lambda file: file.path)
    return "".join(f"{file.path}\t{file.bytes}\t{file.sha256}\n" for file in rows).encode()


def load(folder: str) -> Manifest:
    """The manifest in a version's folder, checked against its own digest.

    Raises `DamagedManifestError`, `LaterFormatError`, or a plain `DataError` for an unknown feature.
    """
    path = storage.join(folder, layout.MANIFEST)
    data = storage.read(path)
    try:
        document = json.loads(data)
        if document["format_version"] > LATEST_FORMAT:
            raise LaterFormatError(path, document["format_version"], _has_digest_of_known_format(document))
        if document["digest"] != digest_of(document):
            raise DamagedManifestError(path, _EDITED)
        if document["format_version"] < LATEST_FORMAT:
            document = upgrade.manifest(document)
        elif document["origin_sha256"] != _sha256_of(document["origin"]):
            raise DamagedManifestError(path, _EDITED)
        manifest = Manifest.from_json(document)
        _check_names(manifest)
    except UnknownFeatureError as error:
        raise DataError(
            f"{path} has the feature {error.args[0]!r}, which this shardwright does not know. "
            "Upgrade shardwright, or import the module that defines it."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedManifestError(path, f"is damaged ({error})") from error
    return manifest


def _has_digest_of_known_format(document: dict[str, Any]) -> bool:
    known = range(1, LATEST_FORMAT + 1)
    return any(document.get("digest") == digest_of({**document, "format_version": n}) for n in known)


def _check_names(manifest: Manifest) -> None:
    """These go into paths, and into commands that people copy."""
    named = [(layout.NAME, manifest.name), (layout.VERSION, manifest.version)]
    named += [(layout.SPLIT, split) for split in manifest.splits]
    for pattern, name in named:
        if not pattern.fullmatch(name):
            raise ValueError(f"no build gives the name {name!r}")
    for file in manifest.shard_files():
        if ".." in file.path.split("/"):
            raise ValueError(f"the path {file.path!r} leaves the dataset")


def versions(folder: str) -> list[str]:
    """The version folders under `OUT/NAME`, complete or not, highest first."""
    names = [entry.name for entry in storage.list_dir(folder) if layout.VERSION.fullmatch(entry.name)]
    return sorted(names, key=version_key, reverse=True)


def highest_version(folder: str) -> str | None:
    """That of the version folders under `OUT/NAME` which has a manifest, sound or not."""
    for version in versions(folder):
        if storage.stat(storage.join(folder, version, layout.MANIFEST)):
            return version
    return None


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def find(dataset: str | os.PathLike[str]) -> tuple[str, Manifest]:
    """The folder and the manifest of `OUT/NAME/VERSION`, or of `OUT/NAME`'s highest complete version."""
    root = storage.absolute(dataset)

    def candidates() -> Iterator[str]:
        yield root
        yield from (storage.absolute(storage.join(root, version)) for version in versions(root))

    for folder in candidates():
        try:
            return folder, load(folder)
        except MissingFileError:
            continue
    shown = root if storage.is_url(root) else os.fspath(dataset)  # A URL as given may hold a token.
    raise UsageError(f"no complete dataset at {shown}: there is no {layout.MANIFEST}. {_hint(root)}")


def _hint(root: str) -> str:
    if root.startswith("http"):
        return "Over HTTP, give the version too: OUT/NAME/VERSION."
    for entry in storage.list_dir(root):
        if entry.is_dir and layout.NAME.fullmatch(entry.name) and versions(storage.join(root, entry.name)):
            return f"Did you mean {storage.join(root, entry.name)}?"
    return "Give OUT/NAME or OUT/NAME/VERSION, as `shardwright build` wrote it."
