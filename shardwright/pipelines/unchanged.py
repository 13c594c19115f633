"""Knowing, with no pipeline, that a build would only give again what it has published.

A build leaves a record with the fingerprint of all that it read: its options, the libraries, and the size,
times and inode of each file. Wherever a fingerprint cannot be complete there is none, and the pipeline runs.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Iterator
from importlib import metadata

import shardwright
from shardwright import storage
from shardwright.dataset import layout, manifest
from shardwright.dataset.promotion import is_current
from shardwright.errors import ShardwrightError
from shardwright.job import Job
from shardwright.pipelines.publish import Published
from shardwright.recipe.label_files import paths_in
from shardwright.result import Result

_MOST_SECONDS = 1.0  # The driver takes about as long to start. A larger tree is left to the workers.


class _NoFingerprint(Exception):
    pass


def fingerprint_of(job: Job) -> str | None:
    """None unless SOURCE is a folder on this machine. Take it before the pipeline reads anything."""
    options = job.options
    if options.dry_run or options.overwrite or options.no_cache or options.cache_limit or options.like:
        return None
    if job.archives or storage.is_url(job.out) or not all(map(os.path.isdir, job.source_paths)):
        return None
    libraries = ["tensorflow-datasets", *(name for output in job.outputs for name in output.libraries)]
    earlier = job.earlier and job.earlier.reference
    settings = (options, job.source_paths, job.classes, job.source.feature_settings, job.codecs, earlier)
    digest = hashlib.sha256(ascii([*settings, *map(metadata.version, libraries)]).encode())

    flagged = [
        *paths_in(options.labels),
        options.classes,
        options.exclude,
        options.masks,
        options.mask_classes,
    ]
    # A path that is still relative lies in SOURCE.
    paths = [path for path in flagged if path and (os.path.isabs(path) or storage.is_url(path))]
    deadline = time.monotonic() + _MOST_SECONDS
    try:
        for path in (*shardwright.__path__, *job.source_paths, *paths):
            for stamp in _stamps(path, job.out):
                digest.update(os.fsencode(stamp))
                if time.monotonic() > deadline:
                    return None
    except (OSError, _NoFingerprint):
        return None
    return digest.hexdigest()


def _stamps(path: str, out: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield _stamp(path)
        return
    with os.scandir(path) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if not entry.is_dir():
            yield _stamp(entry.path)
        elif entry.is_symlink():  # It may lead round in a loop.
            raise _NoFingerprint
        elif entry.path != out and entry.name != "__pycache__":
            yield from _stamps(entry.path, out)


def _stamp(path: str) -> str:
    status = os.stat(path)
    return f"{path}\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}\0"


def _record_path(job: Job) -> str:
    return storage.join(job.out, layout.PRIVATE, "finished", f"{job.options.name}-{job.options.version}.json")


def remember(job: Job, fingerprint: str, result: Result, published: Published) -> None:
    """A file outside SOURCE is in no fingerprint, and a reject may be such a file that was missing."""
    if result.overview.source_use.num_outside or result.overview.num_rejected:
        return
    record = {
        "fingerprint": fingerprint,
        "digest": published.manifest.digest,
        "result": result.to_json(),
        "warnings": published.warnings,
    }
    with contextlib.suppress(ShardwrightError):  # The version is published, and this only saves time.
        storage.write(_record_path(job), json.dumps(record).encode())


def recall(job: Job, fingerprint: str) -> tuple[Result, Published] | None:
    """What the same build gave, if its version is still there and whole."""
    folder = storage.join(job.out, job.options.name, job.options.version)
    try:
        record = json.loads(storage.read(_record_path(job)))
        version = manifest.load(folder)
        is_same = (record["fingerprint"], record["digest"]) == (fingerprint, version.digest)
        if not is_same or not is_current(version, folder):
            return None
    except (ShardwrightError, ValueError, KeyError, TypeError):
        return None
    result = Result.from_json(record["result"])
    earlier = result.overview.preparation
    preparation = dataclasses.replace(earlier, processed=0, cached=earlier.processed + earlier.cached)
    overview = dataclasses.replace(result.overview, preparation=preparation)
    return dataclasses.replace(result, overview=overview), Published(
        folder, version, False, record["warnings"]
    )
