"""Makes finished files a published version: all of them, or none."""

import contextlib
from collections.abc import Sequence

from shardwright import storage
from shardwright.dataset import layout, manifest
from shardwright.dataset.lease import lease
from shardwright.dataset.manifest import Manifest
from shardwright.errors import DataError, MissingFileError, StorageError
from shardwright.storage import local

_PUBLISHING = "publishing"
_LOCK = "lock"
_BEGUN = "begun"  # It is there from before a version's first file is copied until after its last.
WAYS_PAST_A_VERSION = "Give another --version, or replace it with --overwrite."


def promote(
    new: Manifest, files: dict[str, str], out: str, work: str, *, last: Sequence[str], overwrite: bool
) -> bool:
    """Publish some files and the manifest. False if just that version is there already.

    `files` says where each lies now, by its path in the version. `last` are the paths by which stock
    readers find a version, so a bucket must get them after the others.
    """
    target = storage.join(out, new.name, new.version)
    if storage.is_url(out):
        private = storage.join(out, layout.PRIVATE, _PUBLISHING, f"{new.name}-{new.version}")
        return _promote_objects(new, files, target, private, last, overwrite)
    if not overwrite and is_current(new, target):
        return False
    staged = storage.join(work, "version")
    storage.move_all([(source, storage.join(staged, path)) for path, source in files.items()])
    storage.write(storage.join(staged, layout.MANIFEST), new.to_bytes())
    if local.promote(staged, target, replace=overwrite):
        return True
    if is_current(new, target):  # Another build may have published it meanwhile.
        return False
    return local.promote(staged, target, replace=True)


def is_current(new: Manifest, target: str) -> bool:
    """Whether `target` holds just this, whole. Raises if it holds anything else that we may not replace."""
    try:
        old = manifest.load(target)
    except MissingFileError:
        # A bucket may go on listing folders whose files were deleted.
        contents = storage.walk(target) if storage.is_url(target) else storage.list_dir(target)
        if next(contents, None) is None:
            return False
        raise DataError(
            f"{target} holds files that are no complete shardwright dataset. {WAYS_PAST_A_VERSION}"
        ) from None
    if old.digest != new.digest:
        raise DataError(
            f"{target} is published with other content, and a version never changes. {WAYS_PAST_A_VERSION}"
        )
    sizes = {path: entry.size for path, entry in storage.walk(target)}
    [checksums] = storage.read_if_there([storage.join(target, layout.CHECKSUMS)])
    if manifest.describe("", checksums or b"").sha256 != new.checksums_sha256:
        return False
    rows = (line.split("\t") for line in (checksums or b"").decode().splitlines())
    return all(sizes.get(path) == int(size) for path, size, _ in rows)


def _promote_objects(
    new: Manifest, files: dict[str, str], target: str, private: str, last: Sequence[str], overwrite: bool
) -> bool:
    """Copy the files in, then those that make stock readers and our own see a version."""
    manifest_path = storage.join(target, layout.MANIFEST)
    with lease(storage.join(private, _LOCK)) as confirm:
        _withdraw_if_unfinished(target, private)
        if not overwrite and is_current(new, target):
            return False
        try:
            # A version that only gets its own files again stays in view, and is never withdrawn.
            if storage.read_if_there([manifest_path]) != [new.to_bytes()]:
                storage.write(storage.join(private, _BEGUN), b"")
                for path in (layout.MANIFEST, *last):
                    storage.remove(storage.join(target, path))
            storage.move_all(
                [(source, storage.join(target, path)) for path, source in files.items() if path not in last]
            )
            for path, _ in list(storage.walk(target)):
                if path not in files and path != layout.MANIFEST:
                    storage.remove(storage.join(target, path))
            confirm()
            storage.move_all([(files[path], storage.join(target, path)) for path in last if path in files])
            storage.write(manifest_path, new.to_bytes())
        except (StorageError, KeyboardInterrupt):
            with contextlib.suppress(StorageError):
                confirm()
                _withdraw_if_unfinished(target, private)
            raise
        storage.remove(storage.join(private, _BEGUN))
    return True


def withdraw_unfinished(out: str, name: str | None = None) -> list[str]:
    """Delete the versions, of one dataset or of all, whose copy into a bucket was cut short. Gives them.

    TFDS takes the highest version's folder whether or not it is complete, so such a one hides the others.
    Raises `LockHeldError` if a build is still copying.
    """
    publishing, withdrawn = storage.join(out, layout.PRIVATE, _PUBLISHING), []
    for entry in list(storage.list_dir(publishing)):
        its_name, _, version = entry.name.partition("-")
        if not layout.NAME.fullmatch(its_name) or not layout.VERSION.fullmatch(version):
            continue
        private, target = storage.join(publishing, entry.name), storage.join(out, its_name, version)
        if name in (None, its_name) and storage.stat(storage.join(private, _BEGUN)):
            with lease(storage.join(private, _LOCK), wait=False):
                if _withdraw_if_unfinished(target, private):
                    withdrawn.append(target)
    return withdrawn


def _withdraw_if_unfinished(target: str, private: str) -> bool:
    """The caller holds the lock."""
    begun = storage.join(private, _BEGUN)
    if storage.stat(begun) is None:
        return False
    is_unfinished = storage.stat(storage.join(target, layout.MANIFEST)) is None
    if is_unfinished:
        storage.remove(target)
    storage.remove(begun)
    return is_unfinished
