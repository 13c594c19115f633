"""The whole build: detect the source, run the pipeline, publish."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright import storage
from shardwright.dataset import layout
from shardwright.errors import OutOfMemoryError, ShardwrightError, StorageError
from shardwright.job import Job
from shardwright.pipelines.arguments import PathLike, resolve
from shardwright.pipelines.jobs import start_job
from shardwright.pipelines.publish import Published, check_version_is_free, publish
from shardwright.pipelines.versions import check_like_can_be_replayed
from shardwright.recipe.config import KEYWORDS
from shardwright.recipe.label_files import paths_in
from shardwright.result import Result, SourceUse
from shardwright.runners.launch import Driver
from shardwright.runners.options import DATAFLOW, LOCAL, Runner, check_dataflow, choose_runner

_GRAPH = "shardwright.pipelines.graph:add_build_steps"
_MOST_PASSES = 3
_log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class BuildOutcome:
    job: Job
    result: Result | None  # None where Beam's options asked only to write the job down.
    published: Published | None = None  # None after a dry run, too.

    def warnings(self) -> list[str]:
        if self.published:
            return self.published.warnings
        return self.result.overview.warnings if self.result else []

    def dry_run_json(self) -> dict[str, Any]:
        document = {"name": self.job.options.name, "version": self.job.options.version}
        if self.result is None:
            return document
        overview = self.result.overview
        return {
            **document,
            **self.source_json(),
            "classes": overview.schema.classes,
            "splits": {name: dataclasses.asdict(counts) for name, counts in overview.splits.items()},
            "num_rejected": overview.num_rejected,
            "warnings": overview.warnings,
            "first_rejects": [reject._asdict() for reject in overview.first_rejects],
        }

    def source_json(self) -> dict[str, Any]:
        """How the source was read."""
        use = self.result.overview.source_use if self.result else SourceUse()
        source = self.job.source
        plan = [{"topic": fact.topic, "text": fact.text} for fact in source.facts]
        return {
            "source_kind": source.kind,
            "source_reason": source.reason,
            "plan": plan,
            **dataclasses.asdict(use),
        }


def run_build(
    source: PathLike | Sequence[PathLike],
    out: PathLike,
    given: dict[str, Any],
    beam_args: Sequence[str] = (),
    *,
    verbose: bool = False,
    progress: Callable[[str, int, int, str], None] | None = None,
    say: Callable[[str], None] = _log.warning,
) -> BuildOutcome:
    """A build for the command line or for `build`. `given` has the options by the names of `Options`."""
    arguments = resolve(source, out, given)
    options = arguments.options
    runner = choose_runner(options.runner, beam_args, options.workers, verbose)
    if runner.name == DATAFLOW:
        local_labels = next((path for path in paths_in(options.labels) if path.startswith("/")), None)
        for path in arguments.sources:
            check_dataflow(runner, {"OUT": arguments.out, "SOURCE": path, "--labels": local_labels})
    if options.dry_run and runner.name != LOCAL:
        # It writes nothing under OUT, so a cluster could not answer.
        runner = Runner(LOCAL, runner.args, None, verbose)
    resume_key = sorted(runner.args) if runner.name == DATAFLOW else None
    with (
        Driver(runner, _GRAPH) as driver,
        start_job(arguments, runner.parallelism(), resume_key) as job,
    ):
        check_like_can_be_replayed(job)
        check_version_is_free(job)
        try:
            result = _run(driver, job, progress, say)
        except ShardwrightError as error:
            raise _with_large_images(error, job) from None
        finally:
            driver.stop()  # Before the job's folder is deleted, or a worker would make it again.
        if result is None or options.dry_run:
            return BuildOutcome(job, result)
        published = publish(job, result)
    return BuildOutcome(job, result, published)


def _with_large_images(error: ShardwrightError, job: Job) -> ShardwrightError:
    """A worker that the system kills for its memory has no last words."""
    if type(error) is ShardwrightError and (names := job.large_images_in_hand()):
        return OutOfMemoryError(
            f"{error}\nA very large image was being decoded: {', '.join(names[:5])}. "
            "Give the build more memory or a smaller --image-memory, or take that out of SOURCE."
        )
    return error


def _run(
    driver: Driver,
    job: Job,
    progress: Callable[[str, int, int, str], None] | None,
    say: Callable[[str], None],
) -> Result | None:
    """Run the pipeline, and again if a pack was damaged or a source file changed under it."""

    def show_progress() -> None:
        if progress:
            # The workers' own retries decide whether the store is down.
            with contextlib.suppress(StorageError):
                progress(*job.progress())

    processed_before = 0
    for pass_number in range(1, _MOST_PASSES + 1):
        driver.submit(job)
        if not job.options.dry_run:
            for output in job.outputs:
                output.load_libraries()  # Now, while the driver is loading Beam on another core.
        if not driver.wait(show_progress, say):
            return None
        result = job.load_result()
        result.overview.preparation.processed += processed_before
        processed_before = result.overview.preparation.processed
        if not result.stale or pass_number == _MOST_PASSES:
            break
        say(
            f"{result.stale[0]} is not as it was, in the source or in the cache. "
            "Preparing what changed again."
        )
        for path in (job.result_path, job.shards_folder, job.progress_folder, job.earlier_needed_path):
            storage.remove(path)
    return result


def build(
    source: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    verbose: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Build a dataset, as `shardwright build` does. Warnings go to the "shardwright" logger.

    Args:
        source: A folder, a label table or another dataset; a path or a URL. A list of them is joined.
        out: The folder or bucket in which the dataset becomes `NAME/VERSION`.
        verbose: Show Beam's log.
        **options: The command line's flags, with `_` for `-`, such as `config` and `runner`. Any other
            keyword is a Beam pipeline option.

    Returns:
        The manifest, as `manifest.json` has it. With `dry_run=True`, what was found instead.

    Example:
        shardwright.build("raw", "out", name="pets", resize=256, splits={"train": 0.8, "val": 0.2})
    """
    ours = {name: options.pop(name) for name in KEYWORDS if name in options}
    outcome = run_build(source, out, ours, _as_flags(options), verbose=verbose)
    for warning in outcome.warnings():
        _log.warning("%s", warning)
    if outcome.published is None:
        return outcome.dry_run_json()
    if count := outcome.published.manifest.num_rejected:
        _log.warning("%d set aside: see %s", count, storage.join(outcome.published.folder, layout.REJECTED))
    return outcome.published.manifest.to_json()


def _as_flags(keywords: dict[str, Any]) -> list[str]:
    """A list repeats its flag. True is a flag with no value, and False and None are left out."""
    flags = []
    for name, value in keywords.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is True:
                flags.append(f"--{name}")
            elif item is not None and item is not False:
                flags.append(f"--{name}={item}")
    return flags
