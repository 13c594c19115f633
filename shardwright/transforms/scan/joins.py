"""Making several SOURCEs agree: on the names of splits, and on which of them keeps an id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam

from shardwright.dataset import layout
from shardwright.dataset.sample import Note, NoteKind, Sample
from shardwright.transforms.shared.census import CountSplits
from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.shared.grouping import Regroup, bucket_count, bucket_of, by_bucket
from shardwright.transforms.write.order import order_key


def _source_name(sample: Sample) -> str:
    return sample.source.partition("/")[0]


def separate_ids(chunk: Chunk, source_names: Sequence[str]) -> Chunk:
    """The first SOURCE keeps an id, and the others put their names before it."""
    users = defaultdict(set)
    for sample in chunk.samples:
        users[sample.id].add(_source_name(sample))
    result = chunk.without_samples()
    for sample in chunk.samples:
        name = _source_name(sample)
        if name != min(users[sample.id], key=source_names.index):
            text = (
                f"samples of {name} have an id that an earlier SOURCE has too, so theirs start with {name}/"
            )
            result.notes[Note(NoteKind.COUNTED_WARNING, text)] += 1
            sample = sample._replace(id=f"{name}/{sample.id}")
        result.samples.append(sample)
    return result


def splits_of_sources(chunk: Chunk) -> set[tuple[str, str]]:
    return {(_source_name(sample), sample.split) for sample in chunk.samples}


def with_one_spelling(chunk: Chunk, used: Iterable[tuple[str, str]], source_names: Sequence[str]) -> Chunk:
    """`val` and `valid` are one split, spelt as its first SOURCE does, unless one SOURCE has both."""
    spellings = defaultdict(list)
    for name, split in sorted(set(used), key=lambda pair: (source_names.index(pair[0]), pair[1])):
        spellings[layout.usual_split(split)].append((name, split))
    renames: dict[str, str] = {}
    for pairs in spellings.values():
        if len(dict(pairs)) == len(pairs):
            renames |= {split: pairs[0][1] for _, split in pairs}
    return chunk.with_samples(
        sample._replace(split=renames.get(sample.split, sample.split)) for sample in chunk.samples
    )


class JoinSources(beam.PTransform):
    """For the samples of `JoinedSources`, whose names are given in order."""

    def __init__(self, source_names: Sequence[str], workers: int) -> None:
        super().__init__()
        self._source_names = list(source_names)
        self._workers = workers

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        workers = self._workers

        def route(chunk: Chunk, split_sizes: dict[str, int]) -> Iterator[tuple[int, Chunk]]:
            buckets = bucket_count(sum(split_sizes.values()), workers)
            return by_bucket(chunk, lambda sample: bucket_of(order_key(sample, seed=0), buckets))

        used = beam.pvalue.AsList(chunks | beam.FlatMap(splits_of_sources))
        chunks |= beam.Map(with_one_spelling, used, self._source_names)
        grouped = chunks | Regroup(route, chunks | CountSplits()) | beam.Values()
        return grouped | beam.Map(separate_ids, self._source_names)
