"""From a caller's arguments to a `Job` with a folder of its own."""

import contextlib
import dataclasses
import hashlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any

from shardwright.dataset import storage, workspace
from shardwright.errors import DataError, UsageError
from shardwright.images.recipe import codec_versions
from shardwright.job import Job
from shardwright.options import Options, every_core, parse_options

PathLike = str | os.PathLike[str]


def resolve(source: PathLike, out: PathLike, given: dict[str, Any]) -> tuple[str, str, Options]:
    """Absolute paths, and checked options."""
    if not os.fspath(source) or not os.fspath(out):
        raise UsageError("SOURCE and OUT cannot be empty. Give . for the current folder.")
    source, out = storage.absolute(source), storage.absolute(out)
    for name in given.keys() - Options.__annotations__.keys():
        raise UsageError(
            f"there is no option {name!r}. The options are {', '.join(Options.__annotations__)}."
        )
    options = parse_options(source, given)
    for role, path in (("SOURCE", source), ("OUT", out)):
        if path.startswith(("http://", "https://")):
            raise UsageError(
                f"{role} cannot be {path}: HTTP is for reading datasets. Use a folder, s3:// or gs://."
            )
    if (source + "/").startswith(storage.join(out, options.name, options.version) + "/"):
        raise UsageError(
            f"the build would write over its own source, {source}. Give another --version or OUT."
        )
    if source in (out, storage.join(out, options.name)) and not options.dry_run:
        raise UsageError(
            f"the dataset would be written into its source, {source}. Give another OUT or --name."
        )
    labels, classes = (path and storage.absolute(path) for path in (options.labels, options.classes))
    return source, out, dataclasses.replace(options, labels=labels, classes=classes)


@contextlib.contextmanager
def started(
    source: str, out: str, options: Options, workers: int, *, outlives: object = None
) -> Iterator[Job]:
    """A job, whose folder is deleted at the end.

    A job that outlives its launcher passes what else identifies it as `outlives`. Its folder is then
    the same for the same command, and is kept unless the job ends, so that another launcher can finish it.
    """
    from shardwright.sources import detect
    from shardwright.sources.base import Request
    from shardwright.sources.classes import read_classes

    fields = (options.id_field, options.image_field, options.label_field)
    found = detect(Request(source, out, options.labels, *fields, options.companion))
    classes = read_classes(options.classes) if options.classes else found.classes
    if not storage.is_url(out) and os.path.exists(out) and not os.path.isdir(out):
        raise UsageError(f"OUT must be a folder, and {out} is a file. Give another.")
    if options.dry_run:
        work = tempfile.mkdtemp(prefix="shardwright-")
    elif outlives:
        identity = repr((source, dataclasses.replace(options, overwrite=False), outlives, codec_versions()))
        work = workspace.run_folder(out, hashlib.sha256(identity.encode()).hexdigest()[:16])
    else:
        workspace.sweep(out)
        work = workspace.run_folder(out, os.urandom(8).hex())
        workspace.claim(work)
    cache = storage.join(work, "packs") if options.no_cache else workspace.cache_folder(out)
    job = Job(options, found, classes, codec_versions(), out, work, cache, workers)
    keep = bool(outlives)
    try:
        yield job
        keep = keep and storage.stat(job.result_path) is None
    except DataError:
        keep = False
        raise
    finally:
        if not keep:
            workspace.discard(work)


def open_job(source: PathLike, out: PathLike, **options: Any) -> contextlib.AbstractContextManager[Job]:
    """The job that the transforms take, for a `with` block. The options are those of `shardwright.build`."""
    source, out, parsed = resolve(source, out, options)
    if parsed.dry_run:
        raise UsageError("dry_run is for shardwright.build. A pipeline of your own always writes.")
    return started(source, out, parsed, parsed.workers or every_core())
