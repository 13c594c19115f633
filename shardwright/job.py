"""One run of a build, as the launcher and every worker know it, and the files through which they talk."""

import json
from dataclasses import dataclass
from typing import Any

from shardwright.dataset import storage
from shardwright.options import Options
from shardwright.sources.base import Source

IMAGES = "preparing images"
SHARDS = "writing shards"


@dataclass(frozen=True)
class Job:
    """What each transform takes. `shardwright.pipelines.open_job` makes one; its fields are not public."""

    options: Options
    source: Source
    classes: tuple[str, ...] | None  # From --classes, else a container's own.
    codecs: dict[str, str]
    out: str
    work: str  # This run's own folder.
    cache: str
    workers: int

    @property
    def result_path(self) -> str:
        return storage.join(self.work, "result.json")

    def save_result(self, result: dict[str, Any]) -> None:
        storage.write(self.result_path, json.dumps(result).encode())

    def mark(self, stage: str, piece: str, count: int) -> None:
        """Tell the launcher that a piece of a stage is done, or with the piece "total", how much there is.

        A runner's counters are not live, so progress is empty files. A piece that runs twice has one name.
        """
        storage.write(storage.join(self.work, "progress", f"{stage[0]}.{piece}.{count}"), b"")

    def progress(self) -> tuple[str, int, int]:
        """The latest stage that has begun, with what is done of it and its total."""
        marks = [entry.name.split(".") for entry in storage.list_dir(storage.join(self.work, "progress"))]
        for stage in (SHARDS, IMAGES):
            counts = {mark[1]: int(mark[2]) for mark in marks if mark[0] == stage[0]}
            if total := counts.pop("total", 0):
                return stage, min(total, sum(counts.values())), total
        return "scanning", 0, 0
