"""From a caller's arguments to a `Job` with a folder of its own."""

import contextlib
import dataclasses
import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import metadata
from typing import TYPE_CHECKING, Any, Self

from shardwright import storage
from shardwright.common.machine import every_core
from shardwright.dataset import cache_usage, workspace
from shardwright.dataset.lease import LockHeldError
from shardwright.dataset.manifest import Origin
from shardwright.dataset.promotion import withdraw_unfinished
from shardwright.errors import DataError, UsageError
from shardwright.images.recipe import codec_versions
from shardwright.job import Job
from shardwright.outputs import output_named
from shardwright.pipelines.arguments import BuildArguments, PathLike, protect_sources, resolve
from shardwright.pipelines.fixes import fixes_for, with_stored_ids
from shardwright.pipelines.versions import (
    earlier_version,
    find_relatives,
    next_version,
    with_splits_of,
)
from shardwright.recipe.label_files import paths_in
from shardwright.recipe.options import NEXT_VERSION, Options
from shardwright.recipe.parsing import default_name
from shardwright.recipe.record import reading_of

if TYPE_CHECKING:
    from shardwright.sources import Plan


@contextlib.contextmanager
def start_job(
    arguments: BuildArguments, workers: int, resume_key: object = None, is_own_pipeline: bool = False
) -> Iterator[Job]:
    """A job, whose folder is deleted at the end.

    A job that outlives its launcher has a `resume_key`: what identifies it besides the options. Its folder
    is then the same for the same command, and stays until the job ends, so another launcher can finish it.
    """
    # Imported here, so that the driver process is already starting while they load.
    from shardwright.sources import Request, detect
    from shardwright.sources.archives import OpenArchives
    from shardwright.sources.joined import join_plans
    from shardwright.sources.parse.classes import read_classes

    sources, out, options, is_named, lines = arguments
    resume_key = resume_key and (resume_key, lines)
    if not storage.is_url(out) and os.path.exists(out) and not os.path.isdir(out):
        raise UsageError(f"OUT must be a folder, and {out} is a file. Give another.")
    with _WorkFolder(sources, out, options, resume_key) as work, OpenArchives(work.make) as archives:
        options = _with_files_of_lines(arguments, work)
        requests = [Request.of(source, out, options) for source in sources]
        for request in requests:
            archives.open_for(request, [*paths_in(options.labels), options.classes, options.mask_classes])
        each = {request.path: detect(request) for request in requests}
        found = join_plans(each)
        classes = read_classes(options.classes, requests[0].encoding) if options.classes else found.classes
        if not is_named:
            options = dataclasses.replace(options, name=default_name(archives.as_unpacked(sources[0])))
        if storage.is_url(out) and not options.dry_run:
            with contextlib.suppress(LockHeldError):
                withdraw_unfinished(out, options.name)
        if options.version == NEXT_VERSION:
            options = dataclasses.replace(options, version=next_version(storage.join(out, options.name)))
        protect_sources(sources, out, options)
        relatives = find_relatives(out, options)
        if relatives.previous:
            options = with_splits_of(relatives.previous.manifest, options, found.is_built)
        earlier = earlier_version(relatives, options)
        if earlier:
            earlier = dataclasses.replace(earlier, fixes=with_stored_ids(earlier.fixes, sources))
        fixes, new_fixes = fixes_for(sources, options, relatives, found.is_built)
        job = Job(
            options=options,
            request=requests[0],
            source=found,
            source_paths=sources,
            archives=tuple(archives.opened),
            outputs=tuple(map(output_named, options.formats)),
            classes=classes,
            earlier=earlier,
            new_fixes=new_fixes,
            fixes=fixes,
            origin=_origin(options, each),
            codecs=codec_versions(),
            out=out,
            work=work.make(),
            cache=storage.join(work.make(), "packs") if options.no_cache else workspace.cache_folder(out),
            workers=workers,
            is_own_pipeline=is_own_pipeline,
        )
        yield job
        work.may_be_resumed = work.may_be_resumed and storage.stat(job.result_path) is None
    if options.cache_limit and not options.dry_run and not workspace.is_in_use(out):
        cache_usage.prune(workspace.cache_folder(out), options.cache_limit)


class _WorkFolder:
    """A job's own folder. It is made when first needed, so a SOURCE that is refused seldom touches OUT."""

    def __init__(self, sources: Sequence[str], out: str, options: Options, resume_key: object) -> None:
        self.may_be_resumed = bool(resume_key)
        self._make = partial(_work_folder, sources, out, options, resume_key)
        self._path: str | None = None

    def make(self) -> str:
        self._path = self._path or self._make()
        return self._path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if self._path and (isinstance(error, DataError) or not self.may_be_resumed):
            workspace.discard(self._path)


def _with_files_of_lines(arguments: BuildArguments, work: _WorkFolder) -> Options:
    """The options, with a file for each that was given its lines.

    The files outlast the job, since a command that an error offers names them.
    """
    options, paths = arguments.options, dict[str, Any]()
    for name, lines in arguments.lines.items():
        data = "".join(f"{line}\n" for line in lines).encode("utf-8-sig")  # The mark outranks --encoding.
        folder = work.make() if options.dry_run else workspace.lists_folder(arguments.out)
        paths[name] = storage.join(folder, f"{name}-{hashlib.sha256(data).hexdigest()[:16]}.txt")
        if storage.read_if_there([paths[name]]) != [data]:
            storage.write(paths[name], data)
    return dataclasses.replace(options, **paths)


def _origin(options: Options, plans: Mapping[str, "Plan"]) -> Origin:
    from shardwright.sources.containers.source import Container
    from shardwright.sources.files.text import TextFile

    def lines_of(path: str) -> list[str]:
        return [(line or "").rstrip("\n") for _, line in TextFile(path, options.encoding).lines()]

    digests = [plan.digest for plan in plans.values()]
    reading = reading_of(options, list(plans), lines_of)
    from_steps = any(
        isinstance(plan.reader, Container) and plan.reader.is_from_steps for plan in plans.values()
    )
    return Origin(metadata.version("shardwright"), digests, reading, from_steps=from_steps)


def _work_folder(sources: Sequence[str], out: str, options: Options, resume_key: object) -> str:
    if options.dry_run:
        return tempfile.mkdtemp(prefix="shardwright-")
    if resume_key:
        shaping = dataclasses.replace(options, overwrite=False, cache_limit=None)
        identity = repr((sources, shaping, resume_key, codec_versions()))
        return workspace.run_folder(out, hashlib.sha256(identity.encode()).hexdigest()[:16])
    workspace.remove_dead_runs(out)
    work = workspace.run_folder(out, os.urandom(8).hex())
    workspace.take_ownership(work)
    return work


def open_job(
    source: PathLike | Sequence[PathLike], out: PathLike, **options: Any
) -> contextlib.AbstractContextManager[Job]:
    """Start a job for a Beam pipeline of your own.

    Args:
        source: As for `shardwright.build`.
        out: As for `shardwright.build`.
        **options: The options of `shardwright.build`, but for `dry_run`, `runner` and Beam's own.

    Returns:
        A context manager. It gives the job that each transform takes, and deletes its unpublished work.

    Example:
        with open_job("raw", "out", resize=256) as job:
            with new_pipeline() as pipeline:
                pipeline | ScanSource(job) | PrepareImages(job) | WriteDataset(job)
            publish_job(job)
    """
    arguments = resolve(source, out, options)
    if arguments.options.dry_run:
        raise UsageError("dry_run is for shardwright.build. A pipeline of your own always writes.")
    if arguments.options.runner:
        raise UsageError("runner is for shardwright.build. Give it to new_pipeline, as --runner.")
    return start_job(arguments, arguments.options.workers or every_core(), is_own_pipeline=True)
