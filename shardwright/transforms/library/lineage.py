"""Which of our stages some samples have passed, as Beam's graph shows it.

Only samples pass through a user's transforms. What else a stage finds, such as its rejects, stays in that
stage's `Passage`, and is fetched from there. So it arrives once, however the samples branch and join.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList
from apache_beam.transforms.window import GlobalWindows

from shardwright.dataset.sample import Reject, Sample
from shardwright.errors import DataError, UsageError
from shardwright.job import Job
from shardwright.result import Preparation
from shardwright.transforms.library.handover import handed_out, taken_back
from shardwright.transforms.shared.chunks import CHUNK_SIZE, Chunk

_PASSAGE = "_shardwright_passage"


class Work(Enum):
    SCAN = auto()
    MAP = auto()  # A user's function, under MapSamples.
    PREPARE = auto()
    LABEL = auto()
    DIVIDE = auto()


@dataclass(frozen=True, eq=False)
class Passage:
    """One of our stages, as it stands in a pipeline."""

    work: Work
    job: Job | None
    chunks: beam.PCollection  # Its samples, with only what this stage itself has found.
    lineage: "Lineage"  # That of its input.

    def samples(self) -> beam.PCollection:
        samples = self.chunks | "HandOut" >> beam.FlatMap(_single_samples)
        setattr(samples, _PASSAGE, self)
        return samples


@dataclass(frozen=True)
class Lineage:
    nearest: tuple[Passage, ...] = ()  # The last of ours on each way that leads here.
    aside: tuple[Passage, ...] = ()  # Those that reach a user's transform as a side input.
    is_direct: bool = True  # Whether no transform of the user's follows them.

    @classmethod
    def of(cls, samples: Any, job: Job | None) -> "Lineage":
        """Refuses samples that do not come from the job's own stages."""
        nearest = _passages_before(samples, with_side_inputs=False)
        reached = _passages_before(samples, with_side_inputs=True)
        if not reached:
            raise UsageError(
                "these samples do not come from ScanSource, so the source's bad samples would not count. "
                "Start the pipeline with ScanSource(job), and give each stage one PCollection of samples."
            )
        aside = tuple(passage for passage in reached if passage not in nearest)
        lineage = cls(nearest or aside, aside, is_direct=hasattr(samples, _PASSAGE))
        if job and not all(_serves(passage, job) for passage in lineage.passed()):
            raise UsageError(
                "these samples come from a stage that was given another job. "
                "Give one job to all stages, from ScanSource on."
            )
        return lineage

    def passed(self, with_side_inputs: bool = False) -> list[Passage]:
        """Each stage before, once."""
        nearest = self.nearest + self.aside if with_side_inputs else self.nearest
        each = (one for last in nearest for one in (*last.lineage.passed(with_side_inputs), last))
        return list(dict.fromkeys(each))

    def contributors(self, job: Job) -> list[Passage]:
        """The stages whose findings count."""
        return [one for one in self.passed(with_side_inputs=True) if one.job and _serves(one, job)]

    def some_passed(self, work: Work) -> bool:
        return any(passage.work is work for passage in self.passed())

    def all_passed(self, work: Work) -> bool:
        ways = [last.work is work or last.lineage.all_passed(work) for last in self.nearest]
        return bool(ways) and all(ways)

    def has_own_transforms(self) -> bool:
        return not self.is_direct or any(
            passage.work is Work.MAP or not passage.lineage.is_direct for passage in self.passed()
        )

    def chunks(self, samples: beam.PCollection) -> beam.PCollection:
        """Chunks of nothing but the samples. There is always one."""
        if self.is_direct:
            return self.nearest[0].chunks | "OnlySamples" >> beam.Map(lambda chunk: Chunk(chunk.samples))
        taken = samples | "TakeBack" >> beam.ParDo(_TakeBack())
        empty = samples.pipeline | "Once" >> beam.Impulse() | "Empty" >> beam.Map(lambda _: Chunk())
        return (taken, empty) | "NeverNone" >> beam.Flatten()

    def findings(self, job: Job) -> beam.PCollection:
        """One chunk, with all but the samples."""
        passages = self.contributors(job)
        each = [
            AsList(passage.chunks | f"Findings{number}" >> beam.Map(Chunk.without_samples))
            for number, passage in enumerate(passages)
        ]
        once = passages[0].chunks.pipeline | "FindingsOnce" >> beam.Impulse()
        return once | "AllFindings" >> beam.Map(_all_findings, *each)


def _passages_before(samples: Any, with_side_inputs: bool) -> tuple[Passage, ...]:
    found, waiting, seen = [], [samples], set()
    while waiting:
        collection = waiting.pop()
        if not isinstance(collection, beam.PCollection) or id(collection) in seen:
            continue
        seen.add(id(collection))
        if passage := getattr(collection, _PASSAGE, None):
            found.append(passage)
            continue
        waiting += collection.producer.inputs
        if with_side_inputs:
            waiting += [side_input.pvalue for side_input in collection.producer.side_inputs]
    return tuple(found)


def _serves(passage: Passage, job: Job) -> bool:
    """Jobs that read a source in one way may share its scan."""
    own = passage.job
    if own is None or own.work == job.work:
        return True
    reads_alike = (own.source_paths, own.origin, own.fixes) == (job.source_paths, job.origin, job.fixes)
    return passage.work is Work.SCAN and reads_alike


def _single_samples(chunk: Chunk) -> Iterator[Sample]:
    # Beam's --runtime_type_check would use up any iterator but a generator.
    yield from map(handed_out, chunk.samples)


class _TakeBack(beam.DoFn):
    def start_bundle(self) -> None:
        self._held: list[Sample] = []

    def process(self, element: Any) -> Iterator[Chunk]:
        self._held.append(taken_back(element))
        if len(self._held) >= CHUNK_SIZE:
            yield Chunk(self._held)
            self._held = []

    def finish_bundle(self) -> Iterator[Any]:
        if self._held:
            yield GlobalWindows.windowed_value(Chunk(self._held))


def _all_findings(_impulse: bytes, *stages: Iterable[Chunk]) -> Chunk:
    whole, rejects = Chunk(), Counter[Reject]()
    for chunks in stages:
        found = Chunk()
        for chunk in chunks:
            found.extend(chunk)
        rejects |= Counter(found.rejects)  # Two branches may each have met the same bad image.
        whole.notes.update(found.notes)
        if found.preparation.processed or found.preparation.cached:
            _check_same_choices(whole.preparation, found.preparation)
            whole.preparation.add(found.preparation)
    whole.rejects = list(rejects.elements())
    return whole


def _check_same_choices(one: Preparation, other: Preparation) -> None:
    for option, first, second in (("format", one.encoding, other.encoding), ("fit", one.fit, other.fit)):
        if first and first != second:
            raise DataError(
                f"images were prepared on two branches, which chose the {option} {first!r} and {second!r}, "
                f"and a dataset has one. Give {option}= to open_job."
            )
