"""Counts the images that lie, byte for byte, in more than one split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import apache_beam as beam

from shardwright.transforms.chunks import Chunk
from shardwright.transforms.grouping import bucket_of

_HASH = 16
_HASHES_PER_BUCKET = 250_000

Leaks = dict[tuple[str, str], int]


def _hashes(keyed: tuple[int, Chunk], splits: dict[str, int]) -> Iterator[tuple[int, tuple[str, bytes]]]:
    if len(splits) > 1:
        buckets = 1 + sum(splits.values()) // _HASHES_PER_BUCKET
        groups = defaultdict(list)
        for sample in keyed[1].samples:
            groups[bucket_of(sample.sha256, buckets), sample.split].append(sample.sha256[:_HASH])
        yield from ((bucket, (split, b"".join(hashes))) for (bucket, split), hashes in groups.items())


def count_leaks(runs: Iterable[tuple[str, bytes]]) -> Leaks:
    """For each pair of splits, the number of images that both hold."""
    seen: defaultdict[str, set[bytes]] = defaultdict(set)
    for split, hashes in runs:
        seen[split].update(hashes[i : i + _HASH] for i in range(0, len(hashes), _HASH))
    return {(a, b): len(seen[a] & seen[b]) for a in seen for b in seen if a < b}


class CountLeaks(beam.PTransform):
    """(bucket, Chunk) in, partial counts out. `splits` is a PCollection of one dict of sample counts."""

    def __init__(self, splits: beam.PCollection) -> None:
        super().__init__()
        self._splits = splits

    def expand(self, buckets: beam.PCollection) -> beam.PCollection:
        hashes = buckets | beam.FlatMap(_hashes, beam.pvalue.AsSingleton(self._splits))
        return hashes | beam.GroupByKey() | beam.Values() | beam.Map(count_leaks)
