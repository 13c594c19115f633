"""Makes finished files a published version: all of them, or none."""

from shardwright.dataset import layout, manifest, storage
from shardwright.dataset.lease import lease
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.storage import local
from shardwright.errors import DataError, MissingFileError

_CLAIM = "publishing"


def promote(new: Manifest, files: dict[str, str], out: str, work: str, *, overwrite: bool) -> bool:
    """Publish `files`, given by path in the version, and the manifest. False if it is there already."""
    target = storage.join(out, new.name, new.version)
    if storage.is_url(out):
        private = storage.join(out, layout.PRIVATE, _CLAIM, f"{new.name}-{new.version}")
        return _promote_objects(new, files, target, private, overwrite)
    staged = storage.join(work, "version")
    storage.move_all([(source, storage.join(staged, path)) for path, source in files.items()])
    storage.write(storage.join(staged, layout.MANIFEST), new.to_bytes())
    if local.promote(staged, target, replace=overwrite):
        return True
    return not _is_current(new, target, ours=False) and local.promote(staged, target, replace=True)


def _is_current(new: Manifest, target: str, *, ours: bool) -> bool:
    """Whether `target` holds just this, whole. Raises if it holds anything else that we may not replace."""
    ways_out = "Give another --version, or replace it with --overwrite."
    try:
        old = manifest.load(target)
    except MissingFileError:
        if ours or next(storage.list_dir(target), None) is None:
            return False
        raise DataError(
            f"{target} holds files that are no complete shardwright dataset. {ways_out}"
        ) from None
    if old.digest != new.digest:
        raise DataError(f"{target} is published with other content, and a version never changes. {ways_out}")
    sizes = {path: entry.size for path, entry in storage.walk(target)}
    [checksums] = storage.read_ranges([(storage.join(target, layout.CHECKSUMS), storage.WHOLE, 0)])
    if manifest.describe("", checksums or b"").sha256 != new.checksums_sha256:
        return False
    rows = (line.split("\t") for line in (checksums or b"").decode().splitlines())
    return all(sizes.get(path) == int(size) for path, size, _ in rows)


def _promote_objects(
    new: Manifest, files: dict[str, str], target: str, private: str, overwrite: bool
) -> bool:
    """Copy the files in, then the two that make TFDS and our own reader see a version."""
    begun = storage.join(private, "begun")
    with lease(storage.join(private, "lock")) as confirm:
        if not overwrite and _is_current(new, target, ours=storage.stat(begun) is not None):
            return False
        storage.write(begun, b"")
        last = (layout.DATASET_INFO, layout.MANIFEST)
        for path in reversed(last):
            storage.remove(storage.join(target, path))
        storage.move_all(
            [(source, storage.join(target, path)) for path, source in files.items() if path not in last]
        )
        for path, _ in list(storage.walk(target)):
            if path not in files:
                storage.remove(storage.join(target, path))
        confirm()
        if layout.DATASET_INFO in files:
            storage.move_all([(files[layout.DATASET_INFO], storage.join(target, layout.DATASET_INFO))])
        storage.write(storage.join(target, layout.MANIFEST), new.to_bytes())
        storage.remove(begun)
    return True
