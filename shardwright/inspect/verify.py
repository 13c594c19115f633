"""Whether a dataset's files are the ones that were built. Every fault is collected; none ends the check."""

import contextlib
import hashlib
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from shardwright.dataset import index, layout, manifest, storage
from shardwright.dataset.manifest import File, Manifest
from shardwright.errors import DataError, MissingFileError, StorageError
from shardwright.inspect import parallel, verify_metadata, verify_samples
from shardwright.inspect.parallel import OnProgress

_CHUNK = 8 << 20
_ROW = re.compile(r"([\w.-]+(?:/[\w.-]+)?)\t([0-9]{1,19})\t([0-9a-f]{64})")
_SMALL_FILES = (layout.REJECTED, layout.DATASET_INFO, layout.FEATURES, layout.LABELS)
_MISSING = "is missing"


@dataclass
class Verdict:
    folder: str
    manifest: Manifest | None = None
    files: list[File] = field(default_factory=list)  # Those that were checked against a checksum.
    faults: dict[str, list[str]] = field(default_factory=dict)  # By path; each completes "The file ...".
    warnings: list[str] = field(default_factory=list)

    def blame(self, path: str, fault: str) -> None:
        self.faults.setdefault(path, []).append(fault)


def verify(dataset: str, deep: bool = False, progress: OnProgress = parallel.quiet) -> Verdict:
    verdict = _locate(dataset)
    _load_manifest(verdict)
    verdict.files = _expected_files(verdict)
    _check_files(verdict, progress)
    if verdict.manifest is None:
        verdict.warnings.append(f"with no sound manifest, only the files in {layout.CHECKSUMS} were checked.")
        return verdict
    folder, found = verdict.folder, verdict.manifest
    unreadable = {
        path for path, faults in verdict.faults.items() if faults[0].startswith((_MISSING, "cannot"))
    }
    for path, fault in verify_metadata.faults(folder, found, unreadable, set(verdict.faults)):
        verdict.blame(path, fault)
    if deep:
        shards = [
            (split, shard)
            for split, run in found.shards.items()
            for shard in run
            if shard.files[layout.INDEX].path not in verdict.faults
        ]
        indexed = ((split, shard, index.load(folder, shard)) for split, shard in shards)
        total = sum(shard.num_samples for _, shard in shards)
        for path, fault in verify_samples.faults(folder, found, indexed, unreadable, total, progress):
            verdict.blame(path, fault)
    _note_strays(verdict)
    return verdict


def _locate(dataset: str) -> Verdict:
    """The version to check. Unlike `manifest.find`, it may have a damaged manifest or none."""
    root = storage.absolute(dataset)

    def holds(folder: str, name: str) -> bool:
        return storage.stat(storage.join(folder, name)) is not None

    if holds(root, layout.MANIFEST) or holds(root, layout.CHECKSUMS):
        return Verdict(root)
    folders = [storage.join(root, version) for version in manifest.versions(root)]
    for i, folder in enumerate(folders):
        if holds(folder, layout.MANIFEST):
            advice = (
                f"has no {layout.MANIFEST}, and was not checked. It breaks `tfds.load`: restore or delete it."
            )
            return Verdict(folder, warnings=[f"{newer} {advice}" for newer in folders[:i]])
    if folders:
        return Verdict(folders[0])
    if layout.VERSION.fullmatch(storage.name(root)) and next(storage.list_dir(root), None):
        return Verdict(root)
    return Verdict(manifest.find(dataset)[0])  # It raises, with a hint at what was meant.


def _load_manifest(verdict: Verdict) -> None:
    try:
        verdict.manifest = manifest.load(verdict.folder)
    except MissingFileError:
        verdict.blame(layout.MANIFEST, _MISSING)
    except DataError as error:
        path = storage.join(verdict.folder, layout.MANIFEST)
        verdict.blame(
            layout.MANIFEST, str(error).removeprefix(f"{path} ").partition(" Restore it")[0].rstrip(".")
        )


def _expected_files(verdict: Verdict) -> list[File]:
    """Shards as the manifest describes them, and other files as `checksums.tsv` does."""
    try:
        data = storage.read(storage.join(verdict.folder, layout.CHECKSUMS))
    except MissingFileError:
        data = b""
        verdict.blame(layout.CHECKSUMS, _MISSING)
    rows = (_ROW.fullmatch(line) for line in data.decode(errors="replace").splitlines())
    listed = {row[1]: File(row[1], int(row[2]), row[3]) for row in rows if row and not row[1].startswith(".")}
    if verdict.manifest is None:
        return list(listed.values())

    shards = {file.path: file for file in verdict.manifest.shard_files()}
    if layout.CHECKSUMS not in verdict.faults:
        if hashlib.sha256(data).hexdigest() != verdict.manifest.checksums_sha256:
            verdict.blame(layout.CHECKSUMS, "does not match the manifest: it was edited or damaged")
        elif any(listed.get(path) != file for path, file in shards.items()):
            verdict.blame(layout.CHECKSUMS, "disagrees with the manifest about the shards")
    if layout.CHECKSUMS in verdict.faults:
        listed = {path: file for path, file in listed.items() if path in _SMALL_FILES}
    return list((listed | shards).values())


def _check_files(verdict: Verdict, progress: OnProgress) -> None:
    stop = threading.Event()
    results = parallel.in_order(
        lambda file: _fault(verdict.folder, file, stop), verdict.files, verdict.folder
    )
    progress("checking files", 0, len(verdict.files))
    try:
        for done, (file, fault) in enumerate(zip(verdict.files, results), 1):
            if fault:
                verdict.blame(file.path, fault)
            progress("checking files", done, len(verdict.files))
    finally:
        stop.set()  # After Ctrl-C, nobody waits for the rest of a large shard.


def _fault(folder: str, file: File, stop: threading.Event) -> str | None:
    digest, size = hashlib.sha256(), 0
    try:
        for chunk in _chunks(storage.join(folder, file.path)):
            if stop.is_set():
                return None
            digest.update(chunk)
            size += len(chunk)
    except MissingFileError:
        return _MISSING
    except StorageError as error:
        if storage.is_url(folder):  # An unreachable store says nothing about the file.
            raise
        return f"cannot be read ({getattr(error.__cause__, 'strerror', error)})"
    if size != file.bytes:
        return f"is {'cut short' if size < file.bytes else 'too long'}: {size:,} bytes, not {file.bytes:,}"
    return None if digest.hexdigest() == file.sha256 else "has the right size and the wrong checksum"


def _chunks(path: str) -> Iterator[bytes]:
    offset = 0
    while True:
        try:
            [chunk] = storage.read_ranges([(path, offset, _CHUNK)])
        except StorageError:
            if offset or not path.startswith("http"):
                raise
            yield storage.read(path)  # Simple web servers send whole files only.
            return
        if chunk is None:
            raise MissingFileError(path)
        yield chunk
        offset += len(chunk)
        if len(chunk) < _CHUNK:
            return


def _note_strays(verdict: Verdict) -> None:
    """A shard that is no part of the dataset is still read by whoever writes `*.tar`."""
    known = {file.path for file in verdict.files}
    with contextlib.suppress(StorageError):  # A store may allow reading and refuse listing.
        for below in ("", layout.WEBDATASET):
            for entry in storage.list_dir(storage.join(verdict.folder, below)):
                path = f"{below}/{entry.name}".lstrip("/")
                if re.search(r"\.tar$|\.tfrecord", path) and path not in known:
                    verdict.warnings.append(
                        f"{path} is no part of this dataset, but a `*` pattern may read it."
                    )
