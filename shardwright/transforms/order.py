"""The order of samples, a hash of (seed, id). It also brings equal ids together."""

import hashlib
import itertools

from shardwright.dataset.sample import Note, Sample
from shardwright.errors import DataError
from shardwright.transforms.chunks import Chunk

_REPEATED = Note("images", "samples are listed again with the same id, image and fields, and are stored once")


def order_key(sample: Sample, seed: int) -> bytes:
    return hashlib.sha256(f"{seed}:{sample.id}".encode()).digest()


def put_in_order(chunk: Chunk, seed: int) -> Chunk:
    """Sorted by split and then by hash, with each id once in its split."""
    ordered = sorted(chunk.samples, key=lambda sample: (sample.split, order_key(sample, seed)))
    result = chunk.with_samples(())
    for _, group in itertools.groupby(ordered, key=lambda sample: sample[:2]):
        first, *others = group
        if others:
            first, *others = sorted([first, *others], key=lambda sample: (sample.source, sample.declared_in))
            for other in others:
                if _content(other) != _content(first):
                    raise _clash(first, other)
            result.notes[_REPEATED] += len(others)
        result.samples.append(first)
    return result


def _content(sample: Sample) -> tuple[object, ...]:
    return (
        sample.source,
        sample.label,
        sample.meta,
        sample.companions,
        sample.sha256 or (sample.path, sample.offset),
    )


def _clash(*samples: Sample) -> DataError:
    lines = [f"two samples in split {samples[0].split!r} have the id {samples[0].id!r}:"]
    for sample in samples:
        place = (
            sample.source
            if sample.declared_in in ("", sample.source)
            else f"{sample.declared_in}: {sample.source}"
        )
        lines.append(f"  {place}" if sample.label is None else f"  {place} ({sample.label})")
    if ".tar" in samples[0].source or ".tgz" in samples[0].source:
        lines.append("For tars whose keys repeat, give --id-field shard/key.")
    return DataError(
        "\n".join([*lines, 'Give each a different "id", or choose another field with --id-field.'])
    )
