"""The bytes of many samples, fetched a few megabytes at a time."""

from collections.abc import Iterable, Iterator

from shardwright.dataset import storage
from shardwright.dataset.sample import Sample

# Local reads stay in the processor's cache. Remote ones need many requests in flight.
_LOCAL_BYTES = 1 << 20
_REMOTE_BYTES = 32 << 20


def read_samples(
    samples: Iterable[Sample], *, companions: bool
) -> Iterator[tuple[Sample, list[bytes | None]]]:
    """Each sample with its image's bytes, and then its companions' if asked. None is a missing file."""
    group: list[tuple[Sample, int]] = []
    ranges: list[storage.Range] = []
    size = 0

    def fetch() -> Iterator[tuple[Sample, list[bytes | None]]]:
        blobs, start = storage.read_ranges(ranges), 0
        for sample, end in group:
            yield sample, blobs[start:end]
            start = end

    for sample in samples:
        ranges.append((sample.path, sample.offset, sample.length))
        size += sample.length
        for _, path, offset, length in sample.companions if companions else ():
            ranges.append((path, offset, length))
            size += length
        group.append((sample, len(ranges)))
        if size >= _LOCAL_BYTES and (size >= _REMOTE_BYTES or not storage.is_url(sample.path)):
            yield from fetch()
            group, ranges, size = [], [], 0
    yield from fetch()
