"""The whole build: detect the source, run the pipeline, publish."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.dataset import layout, storage, tfds_metadata
from shardwright.errors import StorageError
from shardwright.job import Job
from shardwright.options import Options
from shardwright.pipelines.jobs import PathLike, resolve, started
from shardwright.pipelines.publish import Published, Result, load_result, publish, stale_sources
from shardwright.runners.launch import Driver
from shardwright.runners.options import DATAFLOW, LOCAL, Runner, check_dataflow, choose_runner

_GRAPH = "shardwright.pipelines.graph:wire"
_PASSES = 3
_log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: Result | None  # None where Beam's options asked only to write the job down.
    published: Published | None = None  # None after a dry run, too.

    def warnings(self) -> list[str]:
        return self.published.warnings if self.published else self.result["warnings"] if self.result else []

    def findings(self) -> dict[str, Any]:
        """What a dry run found."""
        about = {"name": self.job.options.name, "version": self.job.options.version}
        if self.result is None:
            return about
        keys = ("classes", "splits", "num_rejected", "warnings")
        rejects = [{"source": source, "reason": reason} for source, reason in self.result["first_rejects"]]
        return about | self.files() | {key: self.result[key] for key in keys} | {"first_rejects": rejects}

    def files(self) -> dict[str, Any]:
        """How the source was read."""
        notes = self.result["notes"] if self.result else {}
        fields: dict[str, list[str]] = {}
        for note in notes.get("field", ()):
            role, _, name = note.partition(": ")
            fields.setdefault(role.replace(" ", "_"), []).append(name)
        return {
            "source_kind": self.job.source.kind,
            "fields": fields,
            "unused": notes.get("unused", {}),
            "num_outside": sum(notes.get("outside", {}).values()),
        }


def run_build(
    source: PathLike,
    out: PathLike,
    given: dict[str, Any],
    runner_name: str | None = None,
    beam_args: Sequence[str] = (),
    *,
    verbose: bool = False,
    progress: Callable[[str, int, int], None] | None = None,
    say: Callable[[str], None] = _log.warning,
) -> Outcome:
    source, out, options = resolve(source, out, given)
    runner = choose_runner(runner_name, beam_args, options.workers, verbose)
    if runner.name == DATAFLOW:
        check_dataflow(runner, {"OUT": out, "SOURCE": source, "--labels": options.labels})
    if options.dry_run and runner.name != LOCAL:
        # It writes nothing under OUT, so a cluster could not answer.
        runner = Runner(LOCAL, runner.args, None, verbose)
    outlives = sorted(runner.args) if runner.name == DATAFLOW else None
    with (
        Driver(runner, _GRAPH) as driver,
        started(source, out, options, runner.parallelism(), outlives=outlives) as job,
    ):
        try:
            result = _run(driver, job, progress, say)
        finally:
            driver.stop()  # Before the job's folder is deleted, or a worker would make it again.
        if result is None or options.dry_run:
            return Outcome(job, result)
        return Outcome(job, result, publish(job, result))


def _run(
    driver: Driver, job: Job, progress: Callable[[str, int, int], None] | None, say: Callable[[str], None]
) -> Result | None:
    """Run the pipeline, and again if a pack was damaged or a source file changed under it."""

    def tick() -> None:
        if progress:
            # The workers' own retries decide whether the store is down.
            with contextlib.suppress(StorageError):
                progress(*job.progress())

    processed = 0
    for passes_left in reversed(range(_PASSES)):
        driver.submit(job)
        if layout.TFRECORD in job.options.formats and not job.options.dry_run:
            tfds_metadata.load_library()  # Now, while the driver is loading Beam on another core.
        if not driver.wait(tick, say):
            return None
        result = load_result(job)
        counts = result["notes"].setdefault("count", {})
        counts["processed"] = processed = processed + counts.get("processed", 0)
        if not (stale := stale_sources(result)) or not passes_left:
            break
        say(f"{stale[0]} is not as it was, in the source or in the cache. Preparing what changed again.")
        for litter in (job.result_path, storage.join(job.work, "shards"), storage.join(job.work, "progress")):
            storage.remove(litter)
    return result


def build(
    source: PathLike, out: PathLike, *, runner: str | None = None, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """Build a dataset under `out`, and return its manifest, as `manifest.json` has it.

    The options are the command line's, with `_` for `-`: `name="pets"`, `resize=256`,
    `splits={"train": 0.8, "val": 0.2}`, `no_cache=True`. Any other keyword is a Beam pipeline option.
    With `dry_run=True` it returns what was found instead. Warnings go to the "shardwright" logger.
    """
    ours = {name: options.pop(name) for name in Options.__annotations__ if name in options}
    beam_args = [
        f"--{name}" if item is True else f"--{name}={item}"
        for name, value in options.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None and item is not False
    ]
    outcome = run_build(source, out, ours, runner, beam_args, verbose=verbose)
    for warning in outcome.warnings():
        _log.warning("%s", warning)
    if outcome.published and (count := outcome.published.manifest.num_rejected):
        _log.warning("%d set aside: see %s", count, storage.join(outcome.published.folder, layout.REJECTED))
    return outcome.published.manifest.to_json() if outcome.published else outcome.findings()
