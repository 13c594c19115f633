"""One run of a build, as the launcher and every worker know it, and the files through which they talk."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.manifest import Origin
from shardwright.errors import MissingFileError, UsageError
from shardwright.outputs import Output
from shardwright.recipe.earlier import EarlierVersion
from shardwright.recipe.fixes import Fixes
from shardwright.recipe.options import Options
from shardwright.recipe.steps import PackedStep, changing_samples
from shardwright.result import Result, StepCounts
from shardwright.sources.plan import Plan
from shardwright.sources.request import Request
from shardwright.storage.archives import Archive

_TOTAL = "total"


class BuildStage(StrEnum):
    SCANNING = "scanning"
    PREPARING = "preparing images"
    WRITING = "writing shards"

    @property
    def letter(self) -> str:
        return self.value[0]


class StageProgress(NamedTuple):
    stage: BuildStage
    done: int
    total: int  # 0 while it is unknown.
    steps: str = ""  # What each has dropped and made so far.


@dataclass(frozen=True)
class Job:
    """What each transform takes. `shardwright.pipelines.open_job` makes one; its fields are not public."""

    options: Options
    request: Request  # For the commands that messages offer.
    source: Plan
    source_paths: tuple[str, ...]  # Each SOURCE, made absolute.
    archives: tuple[Archive, ...]  # Unpickling the job opens them on a worker.
    outputs: tuple[Output, ...]  # Those that `options.formats` names.
    classes: tuple[str, ...] | None  # From --classes, else a container's own.
    earlier: EarlierVersion | None
    fixes: Fixes  # Those of --like, and then those that the flags give.
    new_fixes: Fixes  # Those that no version before has had. Each must match something.
    origin: Origin
    codecs: dict[str, str]
    out: str
    work: str  # This run's own folder.
    cache: str
    workers: int
    is_own_pipeline: bool = False  # Whether `open_job` made it.

    def with_steps(self, steps: tuple[PackedStep, ...]) -> "Job":
        return replace(self, options=replace(self.options, steps=steps))

    @property
    def result_path(self) -> str:
        return storage.join(self.work, "result.json")

    @property
    def shards_folder(self) -> str:
        return storage.join(self.work, "shards")

    @property
    def large_images_folder(self) -> str:
        """A file in it holds the name of a very large image, while a worker is decoding that."""
        return storage.join(self.work, "large")

    def large_images_in_hand(self) -> list[str]:
        folder = self.large_images_folder
        notes = storage.read_if_there(storage.join(folder, name) for name in _reports_in(folder))
        return sorted({note.decode(errors="replace") for note in notes if note})

    @property
    def progress_folder(self) -> str:
        return storage.join(self.work, "progress")

    @property
    def earlier_needed_path(self) -> str:
        return storage.join(self.work, "earlier-needed")

    def report_earlier_needed(self) -> None:
        """Tell the launcher that the class indexes or the splits would be others without `earlier`."""
        storage.write(self.earlier_needed_path, b"")

    def needs_earlier(self) -> bool:
        return storage.stat(self.earlier_needed_path) is not None

    @property
    def own_transforms_path(self) -> str:
        return storage.join(self.work, "own-transforms")

    def report_own_transforms(self) -> None:
        """Tell the launcher that samples pass through a user's transforms, which no recipe can hold."""
        storage.write(self.own_transforms_path, b"")

    def has_own_transforms(self) -> bool:
        return self.is_own_pipeline and storage.stat(self.own_transforms_path) is not None

    def save_result(self, result: Result) -> None:
        storage.write(self.result_path, json.dumps(result.to_json()).encode())

    def load_result(self) -> Result:
        try:
            return Result.from_json(json.loads(storage.read(self.result_path)))
        except MissingFileError:
            raise UsageError(
                f"the pipeline left no result in {self.work}. It must end in WriteDataset or WriteShards "
                "and run to its end, on workers that share OUT with the launcher: on a cluster, give an "
                "s3:// or gs:// URL."
            ) from None

    def report_total(self, stage: BuildStage, count: int) -> None:
        """Tell the launcher that a stage has begun, and how many samples it has."""
        self.report_done(stage, _TOTAL, count)

    def report_done(
        self, stage: BuildStage, piece: str, count: int, steps: Sequence[StepCounts] = ()
    ) -> None:
        """Tell the launcher that a piece of a stage, of `count` samples, is done.

        A runner's counters are not live, so progress is empty files. A piece that runs twice has one name.
        """
        numbers = [count, *(number for step in steps for number in (step.dropped, step.made))]
        name = f"{stage.letter}.{piece}.{'_'.join(map(str, numbers))}"
        storage.write(storage.join(self.progress_folder, name), b"")

    def progress(self) -> StageProgress:
        """That of the latest stage that has begun."""
        reports = [name.split(".", 2) for name in _reports_in(self.progress_folder)]
        pieces: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        for letter, piece, numbers in reports:
            pieces[letter][piece] = list(map(int, numbers.split("_")))
        for stage in (BuildStage.WRITING, BuildStage.PREPARING):
            [total] = pieces[stage.letter].pop(_TOTAL, [0])
            if total:
                done = sum(numbers[0] for numbers in pieces[stage.letter].values())
                steps = self._step_counts(pieces[BuildStage.PREPARING.letter].values())
                return StageProgress(
                    stage, min(total, done), total, ", ".join(map(str, changing_samples(steps)))
                )
        return StageProgress(BuildStage.SCANNING, 0, 0)

    def _step_counts(self, pieces: Iterable[list[int]]) -> list[StepCounts]:
        counts = [StepCounts(step.name, step.fingerprint) for step in self.options.steps]
        for _, *numbers in pieces:
            more = list(zip(numbers[::2], numbers[1::2]))
            counts = [own.plus(*pair) for own, pair in zip(counts, more)] or counts
        return counts


def _reports_in(folder: str) -> list[str]:
    """The names of the files that workers have finished. One that is being written has a hidden name."""
    return [entry.name for entry in storage.list_dir(folder) if not entry.name.startswith(".")]
