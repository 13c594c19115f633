"""Whether a dataset's files are the ones that were built. Every fault is collected; none ends the check."""

import contextlib
import hashlib
import posixpath
import re
from dataclasses import dataclass, field

from shardwright import storage
from shardwright.dataset import layout, manifest
from shardwright.dataset.manifest import DamagedManifestError, File, LaterFormatError, Manifest
from shardwright.errors import StorageError
from shardwright.inspect import parallel, verify_files, verify_metadata, verify_samples
from shardwright.inspect.parallel import OnProgress
from shardwright.outputs import all_outputs

_CHECKSUMS_ROW = re.compile(
    r"(?P<path>(?!\.)[\w.-]+(?:/(?!\.)[\w.-]+)*)\t(?P<bytes>[0-9]{1,19})\t(?P<sha256>[0-9a-f]{64})"
)


@dataclass
class Verification:
    folder: str
    manifest: Manifest | None = None
    files: list[File] = field(default_factory=list)  # Those that were checked against a checksum.
    faults: dict[str, list[str]] = field(default_factory=dict)  # By path; each completes "The file ...".
    warnings: list[str] = field(default_factory=list)

    def add_fault(self, path: str, fault: str) -> None:
        self.faults.setdefault(path, []).append(fault)


def verify(dataset: str, deep: bool = False, progress: OnProgress = parallel.quiet) -> Verification:
    found = _locate(dataset)
    _load_manifest(found)
    found.files = _expected_files(found)
    damaged = verify_files.damaged(found.folder, found.files, progress)
    for path, damage in damaged.items():
        found.add_fault(path, damage.fault)
    if found.manifest is None:
        checked = f"only the files in {layout.CHECKSUMS} were" if found.files else "no other file was"
        found.warnings.append(f"with no sound manifest, {checked} checked.")
        return found

    unreadable = {path for path, damage in damaged.items() if not damage.readable}
    for path, fault in verify_metadata.faults(found.folder, found.manifest, unreadable, set(found.faults)):
        found.add_fault(path, fault)
    if deep:
        with_sound_index = [
            (split, shard)
            for split, shards in found.manifest.shards.items()
            for shard in shards
            if shard.files[layout.INDEX].path not in found.faults
        ]
        faults = verify_samples.faults(found.folder, found.manifest, with_sound_index, unreadable, progress)
        for path, fault in faults:
            found.add_fault(path, fault)
    _note_strays(found)
    return found


def _locate(dataset: str) -> Verification:
    """The version to check. Unlike `manifest.find`, it may have a damaged manifest or none."""
    root = storage.absolute(dataset)

    def holds(folder: str, name: str) -> bool:
        return storage.stat(storage.join(folder, name)) is not None

    if holds(root, layout.MANIFEST) or holds(root, layout.CHECKSUMS):
        return Verification(root)
    folders = [storage.join(root, version) for version in manifest.versions(root)]
    for i, folder in enumerate(folders):
        if holds(folder, layout.MANIFEST):
            advice = (
                f"has no {layout.MANIFEST}, and was not checked. It breaks `tfds.load`: restore or delete it."
            )
            return Verification(folder, warnings=[f"{newer} {advice}" for newer in folders[:i]])
    if folders:
        return Verification(folders[0])
    if layout.VERSION.fullmatch(storage.name(root)) and next(storage.list_dir(root), None):
        return Verification(root)
    return Verification(manifest.find(dataset)[0])  # It raises, with a hint at what was meant.


def _load_manifest(found: Verification) -> None:
    try:
        found.manifest = manifest.load(found.folder)
    except StorageError as error:
        found.add_fault(layout.MANIFEST, verify_files.unreadable(found.folder, error))
    except DamagedManifestError as error:
        found.add_fault(layout.MANIFEST, error.fault)
    except LaterFormatError as error:
        if not error.is_damage:
            raise  # It may well be sound, and must not be overwritten on our advice.
        found.add_fault(layout.MANIFEST, error.fault)


def _expected_files(found: Verification) -> list[File]:
    """Shards as the manifest describes them, and other files as `checksums.tsv` does."""
    try:
        data = storage.read(storage.join(found.folder, layout.CHECKSUMS))
    except StorageError as error:
        data = b""
        found.add_fault(layout.CHECKSUMS, verify_files.unreadable(found.folder, error))
    listed = {}
    for line in data.decode(errors="replace").splitlines():
        if row := _CHECKSUMS_ROW.fullmatch(line):
            listed[row["path"]] = File(row["path"], int(row["bytes"]), row["sha256"])
    if found.manifest is None:
        return list(listed.values())

    shards = {file.path: file for file in found.manifest.shard_files()}
    if hashlib.sha256(data).hexdigest() == found.manifest.checksums_sha256:
        if any(listed.get(path) != file for path, file in shards.items()):
            found.add_fault(layout.CHECKSUMS, "disagrees with the manifest about the shards")
        return list((listed | shards).values())

    if layout.CHECKSUMS not in found.faults:
        found.add_fault(layout.CHECKSUMS, "does not match the manifest: it was edited or damaged")
    # A damaged row would blame a sound file. If the list can be made anew, the manifest confirms every file.
    small_paths = _small_paths(found.manifest)
    files = [*_as_they_are(found.folder, small_paths), *shards.values()]
    if hashlib.sha256(manifest.checksums_text(files)).hexdigest() == found.manifest.checksums_sha256:
        return files
    found.warnings.append(
        f"at least one of {', '.join(small_paths)} is not as it was built. "
        f"To be sure which, restore {layout.CHECKSUMS} and verify again."
    )
    return [*(listed[path] for path in small_paths if path in listed), *shards.values()]


def _small_paths(dataset: Manifest) -> list[str]:
    """The files in `checksums.tsv` that are not shards."""
    return list(verify_metadata.checks(dataset))


def _as_they_are(folder: str, paths: list[str]) -> list[File]:
    files = []
    for path in paths:
        with contextlib.suppress(StorageError):
            files.append(manifest.describe(path, storage.read(storage.join(folder, path))))
    return files


def _note_strays(found: Verification) -> None:
    """A shard that is no part of the dataset is still read by whoever writes `*.tar`."""
    known = {file.path for file in found.files}
    outputs = all_outputs().values()
    shard_folders = {posixpath.dirname(output.shard_path("any", "any", 0, 1)) for output in outputs}
    with contextlib.suppress(StorageError):  # A store may allow reading and refuse listing.
        for folder in sorted(shard_folders):
            for entry in storage.list_dir(storage.join(found.folder, folder)):
                path = posixpath.join(folder, entry.name)
                if path not in known and any(output.is_shard_path(path) for output in outputs):
                    found.warnings.append(
                        f"{path} is no part of this dataset, but a `*` pattern may read it."
                    )
