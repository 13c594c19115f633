"""The one interface that every kind of source has."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.dataset.sample import Note, Reject, Sample

Found = Sample | Reject | Note

CHUNK = 512
"""About how many files, rows or records make one task."""


@dataclass(frozen=True)
class Request:
    """What the user said about the source. Paths are absolute, or URLs."""

    path: str
    out: str = ""  # Skipped, should it lie inside the source.
    labels: str | None = None
    id_field: str | None = None
    image_field: str | None = None
    label_field: str | None = None
    companions: tuple[str, ...] = ()


class Source:
    """A source, as the launcher detected it. It is pickled, and its three methods run on workers.

    Work fans out twice: `parts` (such as folders or shard files), each part's `tasks` (some hundreds
    of samples each, where the part can be cut), and then `read` of each task. Parts and tasks are
    small, plain, picklable values. Any call may run twice, and none holds the whole source.
    """

    kind: str
    """For the summary, such as "class folders"."""

    classes: tuple[str, ...] | None = None
    """A container's own class names, in index order."""

    splits: tuple[str, ...] = ()
    """A container's own order of splits."""

    def parts(self) -> Iterable[Any]:
        raise NotImplementedError

    def tasks(self, part: Any) -> Iterable[Any]:
        return [part]

    def read(self, task: Any, scratch: str) -> Iterator[Found]:
        """What one task holds. No image is decoded.

        Bytes that cannot be read in place, such as a compressed archive's, are first copied to a
        uniquely named file in the folder `scratch`, at the same offsets in every run.
        """
        raise NotImplementedError


class Batch(NamedTuple):
    """A part or a task that needs no more reading."""

    found: list[Found]


def batches(found: Iterable[Found]) -> Iterator[Batch]:
    stream = iter(found)
    while batch := list(itertools.islice(stream, CHUNK)):
        yield Batch(batch)
