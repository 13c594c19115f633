"""What a finished pipeline tells the launcher. It travels as a file in the job's folder."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from shardwright.dataset.manifest import Shard
from shardwright.dataset.sample import Reject
from shardwright.dataset.schema import Schema
from shardwright.images.ranges import DatasetRanges


@dataclass(frozen=True)
class StepCounts:
    name: str
    fingerprint: str
    dropped: int = 0  # The items for which it gave none.
    made: int = 0  # Those that it gave in lists, or yielded.

    def __str__(self) -> str:
        made = f" and made {self.made:,}" if self.made else ""
        return f"{self.name} dropped {self.dropped:,}{made}"

    def plus(self, dropped: int, made: int) -> "StepCounts":
        return StepCounts(self.name, self.fingerprint, self.dropped + dropped, self.made + made)


@dataclass
class Preparation:
    """What `PrepareImages` did to some images."""

    encoding: str | None = None  # As it chose from all that was scanned. None if it did not run.
    fit: str | None = None  # Likewise.
    optional_codecs: set[str] = field(default_factory=set)  # Those that some image needed.
    processed: int = 0
    cached: int = 0
    extreme_ranges: DatasetRanges = field(default_factory=DatasetRanges)
    steps: list[StepCounts] = field(default_factory=list)  # Empty where no image has met them.

    def add(self, other: "Preparation") -> None:
        self.encoding = self.encoding or other.encoding
        self.fit = self.fit or other.fit
        self.optional_codecs |= other.optional_codecs
        self.processed += other.processed
        self.cached += other.cached
        self.extreme_ranges.add(other.extreme_ranges)
        summed = [own.plus(more.dropped, more.made) for own, more in zip(self.steps, other.steps)]
        self.steps = summed or self.steps or other.steps

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Preparation":
        typed: dict[str, Any] = {
            "optional_codecs": set(document["optional_codecs"]),
            "extreme_ranges": DatasetRanges.from_json(document["extreme_ranges"]),
            "steps": [StepCounts(**counts) for counts in document["steps"]],
        }
        return cls(**document | typed)


@dataclass(frozen=True)
class SplitCounts:
    num_samples: int
    class_counts: dict[str, int]
    lacks: tuple[str, ...] = ()  # The features for which the split has no annotations, by name.

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "SplitCounts":
        return cls(document["num_samples"], document["class_counts"], tuple(document["lacks"]))


@dataclass(frozen=True)
class SourceUse:
    """How the source's files were read."""

    fields: dict[str, list[str]] = field(default_factory=dict)  # The fields that served in each role.
    unused: dict[str, int] = field(default_factory=dict)  # The number of files, by extension.
    num_outside: int = 0  # Files that were read from outside SOURCE.
    left_out: dict[str, int] = field(default_factory=dict)  # The number of samples, by the flag that asked.


@dataclass(frozen=True)
class Overview:
    """The dataset as a whole, once every sample has been seen. A dry run ends here."""

    schema: Schema
    splits: dict[str, SplitCounts]
    num_rejected: int
    first_rejects: list[Reject]
    preparation: Preparation
    source_use: SourceUse
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        document = dataclasses.asdict(self)
        document["schema"] = self.schema.to_json()
        document["preparation"]["optional_codecs"] = sorted(self.preparation.optional_codecs)
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Overview":
        return cls(
            schema=Schema.from_json(document["schema"]),
            splits={name: SplitCounts.from_json(counts) for name, counts in document["splits"].items()},
            num_rejected=document["num_rejected"],
            first_rejects=[Reject(*reject) for reject in document["first_rejects"]],
            preparation=Preparation.from_json(document["preparation"]),
            source_use=SourceUse(**document["source_use"]),
            warnings=document["warnings"],
        )


@dataclass(frozen=True)
class WrittenShard:
    split: str
    folder: str  # Of the attempt that wrote it. The shard's paths are relative to it.
    shard: Shard
    num_kept: int  # Images that were not encoded anew.
    stale: list[str]  # Some samples whose bytes were no longer those that had been checked.


@dataclass(frozen=True)
class Result:
    overview: Overview
    shards: list[WrittenShard] = field(default_factory=list)  # In order. A dry run has none.
    rejects_path: str | None = None

    @property
    def stale(self) -> list[str]:
        return sorted(source for written in self.shards for source in written.stale)

    def to_json(self) -> dict[str, Any]:
        shards = [dataclasses.asdict(written) for written in self.shards]
        return {"overview": self.overview.to_json(), "shards": shards, "rejects_path": self.rejects_path}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Result":
        shards = [
            WrittenShard(**written | {"shard": Shard.from_json(written["shard"])})
            for written in document["shards"]
        ]
        return cls(Overview.from_json(document["overview"]), shards, document["rejects_path"])
