"""Which runner a build uses, and the checks on its options that need no Beam."""

import argparse
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardwright import storage
from shardwright.common.machine import every_core
from shardwright.errors import UsageError
from shardwright.runners.dask.options import DaskSettings, take_dask_settings

LOCAL = "LocalRunner"
FN_API = "FnApiRunner"
DASK = "DaskRunner"
DATAFLOW = "DataflowRunner"
FLINK = "FlinkRunner"
PORTABLE = "PortableRunner"

# Beam's own DirectRunner would first try to download Prism. FnApiRunner is the one that works offline.
_RUNNERS_BY_SHORT_NAME = {
    "direct": LOCAL,
    "local": LOCAL,
    "fnapi": FN_API,
    "dask": DASK,
    "dataflow": DATAFLOW,
    "flink": FLINK,
    "portable": PORTABLE,
}
_DEFAULT_DATAFLOW_WORKERS = 64
# Beam's option for the number of workers, where it is not `direct_num_workers`.
_WORKER_COUNT_OPTIONS = {DATAFLOW: "max_num_workers", FLINK: "parallelism"}
# Beam accepts these on every runner, so a slip for one of our flags would pass in silence.
_SIMILAR_FLAGS = {"dry_run": "--dry-run", "label": "--labels or --label-field", "num_workers": "--workers"}
# How the options start that only FnApiRunner acts on.
_FN_API_OPTIONS = ("--direct_runner_", "--profile_", "--runtime_type_check")
_log = logging.getLogger("shardwright")


@dataclass(frozen=True)
class Runner:
    """The user's choice of a runner, with its settings."""

    name: str
    args: tuple[str, ...]  # Beam's own options.
    workers: int | None  # As --workers gave it.
    verbose: bool = False
    dask: DaskSettings | None = None

    def option(self, name: str) -> str | None:
        """The value that the user gave to one of Beam's options: "" for a bare flag, None if absent."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument(f"--{name}", dest="value", nargs="?", const="")
        parsed, _ = parser.parse_known_args(self.args)
        return parsed.value

    def parallelism(self) -> int:
        """How many workers to cut the work for. It never changes the output."""
        value = self.option(_WORKER_COUNT_OPTIONS.get(self.name, "direct_num_workers"))
        if value and value.isdecimal():
            return int(value) or os.cpu_count() or 1  # To Beam, 0 is every core of the host.
        if self.workers:
            return self.workers
        return _DEFAULT_DATAFLOW_WORKERS if self.name == DATAFLOW else every_core()


def choose_runner(name: str | None, args: Sequence[str], workers: int | None, verbose: bool) -> Runner:
    beam_name = _RUNNERS_BY_SHORT_NAME.get((name or "direct").lower().removesuffix("runner"))
    if beam_name is None:
        raise UsageError(
            f"--runner cannot be {name!r}. Give DirectRunner, {FN_API}, {DASK}, {FLINK}, "
            f"{DATAFLOW} or {PORTABLE}."
        )
    dask_settings = None
    if beam_name == DASK:
        dask_settings, args = take_dask_settings(args)
    runner = Runner(beam_name, tuple(args), workers, verbose, dask_settings)
    for word in args:
        if word.startswith("--dask"):
            raise UsageError(f"{word} is Dask's option. Add --runner {DASK}.")
    if runner.name == PORTABLE and not runner.option("job_endpoint"):
        raise UsageError(f"{PORTABLE} needs the address of a job service. Add --job_endpoint HOST:PORT.")
    for dataflow_option, our_flag in _SIMILAR_FLAGS.items():
        if runner.name != DATAFLOW and runner.option(dataflow_option) is not None:
            raise UsageError(f"--{dataflow_option} is Dataflow's option. Did you mean {our_flag}?")
    if runner.name == LOCAL and (option := _option_of_fn_api(runner)):
        _log.warning(
            "Only Beam's own runner has %s, so this runs on that, which is slower. "
            "To choose it without this warning, add --runner %s.",
            option,
            FN_API,
        )
        return replace(runner, name=FN_API)
    return runner


def _option_of_fn_api(runner: Runner) -> str | None:
    if (mode := runner.option("direct_running_mode")) not in (None, "multi_processing"):
        return f"--direct_running_mode {mode}"
    return next((word for word in runner.args if word.startswith(_FN_API_OPTIONS)), None)


def check_dataflow(runner: Runner, paths: dict[str, str | None]) -> None:
    """`paths` are those that workers must reach, by the names that the user knows them by."""
    for role, path in paths.items():
        if path and not storage.is_url(path):
            raise UsageError(f"Dataflow's workers cannot reach the local {role} {path}. Give a gs:// URL.")
    for name, example in (("region", "us-central1"), ("project", "my-project")):
        if not runner.option(name):
            raise UsageError(f"Dataflow needs a {name}. Add --{name}, such as --{name} {example}.")
    for role, path in paths.items():
        if path and path.startswith("s3://") and not runner.option("sdk_container_image"):
            raise UsageError(
                f"Dataflow's workers have no keys for the {role} {path}. Copy it to gs://, or give "
                "--sdk_container_image an image in which AWS credentials can be found."
            )
    temporary = runner.option("temp_location") or paths["OUT"] or ""
    if not temporary.startswith("gs://"):  # Beam would create a bucket unasked.
        raise UsageError("Dataflow keeps its own files in GCS. Give --temp_location gs://BUCKET/FOLDER.")
