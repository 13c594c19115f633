"""Counts the images that lie, byte for byte, in more than one split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import apache_beam as beam

from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.shared.grouping import bucket_of

_HASH_BYTES = 16
_HASHES_PER_BUCKET = 250_000

Leaks = dict[tuple[str, str], int]
"""For each pair of splits, the number of images that both hold."""


class SplitHashes(NamedTuple):
    split: str
    hashes: bytes  # Of some of its images, end to end.


def _hashes(keyed: tuple[int, Chunk], split_sizes: dict[str, int]) -> Iterator[tuple[int, SplitHashes]]:
    if len(split_sizes) < 2:
        return
    _, chunk = keyed
    buckets = 1 + sum(split_sizes.values()) // _HASHES_PER_BUCKET
    groups = defaultdict(list)
    for sample in chunk.samples:
        groups[bucket_of(sample.sha256, buckets), sample.split].append(sample.sha256[:_HASH_BYTES])
    for (bucket, split), hashes in groups.items():
        yield bucket, SplitHashes(split, b"".join(hashes))


def count_leaks(parts: Iterable[SplitHashes]) -> Leaks:
    seen: defaultdict[str, set[bytes]] = defaultdict(set)
    for split, hashes in parts:
        seen[split].update(hashes[i : i + _HASH_BYTES] for i in range(0, len(hashes), _HASH_BYTES))
    return {(one, other): len(seen[one] & seen[other]) for one in seen for other in seen if one < other}


class CountLeaks(beam.PTransform):
    """(bucket, Chunk) in, partial counts out. `split_sizes` is what `CountSplits` gives."""

    def __init__(self, split_sizes: beam.PCollection) -> None:
        super().__init__()
        self._split_sizes = split_sizes

    def expand(self, buckets: beam.PCollection) -> beam.PCollection:
        hashes = buckets | beam.FlatMap(_hashes, beam.pvalue.AsSingleton(self._split_sizes))
        return hashes | beam.GroupByKey() | beam.Values() | beam.Map(count_leaks)
