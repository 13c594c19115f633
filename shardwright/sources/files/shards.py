"""The files of a source that packs many samples in each, and plain copies of those that are compressed."""

import contextlib
import math
import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Note
from shardwright.errors import DataError
from shardwright.outputs.wire import framing
from shardwright.sources.files import meanings
from shardwright.sources.files.listing import OUTSIDE, Tree, Unused, stamp
from shardwright.storage import Entry
from shardwright.storage.compression import opener_for, reporting_damage
from shardwright.text import printable

NameTest = Callable[[str], object]
"""Whether a file's name is that of a shard. It must pickle."""

_NUMBER_IN_A_SERIES = re.compile(r"(?<![0-9])[0-9]+(?=-of-(?P<total>[0-9]{1,9})[^/]*$)")


_MOST_LISTED = 50
_SPLIT_BEFORE_A_NUMBER = re.compile(r"-(?P<split>[A-Za-z_]+)(-[0-9]+|\.)[^/]*$")


class ShardFile(NamedTuple):
    relative: str
    path: str
    entry: Entry

    @property
    def name(self) -> str:
        return printable(self.relative)

    @property
    def stamp(self) -> str:
        return stamp(self.path, self.entry)


class ShardSet(NamedTuple):
    """The files in `known` or, with `is_shard`, all in the tree whose names pass that test."""

    tree: Tree
    known: Sequence[str]  # Relative to the tree: all of them, or those that detection saw.
    is_shard: NameTest | None = None

    @property
    def first_path(self) -> str:
        return self.tree.path(self.known[0])

    def stat(self, files: Sequence[str]) -> list[ShardFile]:
        paths = [self.tree.path(name) for name in files]
        found = []
        for name, path, entry in zip(files, paths, storage.stat_all(paths)):
            if entry is None or entry.is_dir:
                raise DataError(
                    f"the shard {printable(path)} is missing. Restore it, or leave it out of SOURCE."
                )
            found.append(ShardFile(name, path, entry))
        return found

    def sample(self, count: int) -> list[ShardFile]:
        """Up to `count` files: neighbours at the start, and the rest spread out."""
        first = self.known[: count // 2]
        rest = self.known[count // 2 :]
        step = max(1, math.ceil(2 * len(rest) / count))
        return self.stat([*first, *rest[::step]])

    def walk(self) -> Iterator[ShardFile | Note | Unused]:
        """Each shard, and the other files. Raises DataError if a folder lacks some of a series."""
        if self.is_shard is None:
            shards = self.stat(self.known)
            yield from shards
            yield from (
                OUTSIDE for shard in shards if shard.entry.is_link and self.tree.is_outside(shard.path)
            )
            return
        series = defaultdict(list)
        for folder, files in self.tree.all_listings():
            for name, entry in files.items():
                path = folder.path_of(name)
                if not self.is_shard(name):
                    yield Unused(path)
                    continue
                yield (
                    ShardFile(path, self.tree.path(path), entry) if entry.size >= 0 else self.stat([path])[0]
                )
                if self.tree.is_entry_outside(folder, entry):
                    yield OUTSIDE
                if number := _NUMBER_IN_A_SERIES.search(path):
                    series[path[: number.start()], number["total"]].append(path)
        for (start, total), paths in series.items():
            if len(paths) < int(total):
                raise self.lacks(
                    f"{int(total) - len(paths)} of the {int(total)} files {printable(start)}*-of-{total}",
                    paths,
                )

    def lacks(self, missing: str, present: Sequence[str]) -> DataError:
        listed = present[0] if len(present) == 1 else f"{{{','.join(present[:_MOST_LISTED])}}}"
        return DataError(
            f"{printable(self.tree.root)} lacks {missing}. Fetch the rest. To build only some, name them as "
            f"SOURCE: {shlex.quote(printable(self.tree.path(listed)))}"
        )


def split_of_shard(path: str) -> str | None:
    """In `test_pets-train-000.tar`, the name before the split is the dataset's."""
    name = posixpath.basename(path)
    if meanings.split_words(name) and not meanings.split_named(name):
        last = _SPLIT_BEFORE_A_NUMBER.search(name)
        if last and (split := meanings.split_named(last["split"])):
            return split
        raise DataError(
            f"{printable(path)} is named for several splits. Rename it for one, or leave it out with "
            "--ignore."
        )
    return meanings.split_of_path(path)


def _opener(path: str) -> Callable[..., Any] | None:
    [head] = storage.read_ranges([(path, 0, framing.HEAD)])
    # The length that starts a TFRecord may look like the mark of gzip.
    if not head or framing.is_record_start(head):
        return None
    return opener_for(head)


def is_compressed(path: str) -> bool:
    return _opener(path) is not None


@contextlib.contextmanager
def open_plain(path: str) -> Iterator[Any]:
    """A file's bytes, through gzip, bzip2 or xz if need be."""
    opener = _opener(path)
    with storage.open_read(path) as file:
        if opener is None:
            yield file
        else:
            with reporting_damage(path), opener(file) as plain:
                yield plain


def plain_copy(path: str, scratch: str) -> str:
    with open_plain(path) as file:
        return write_scratch(_blocks(file, path), scratch)


def _blocks(file: IO[bytes], path: str) -> Iterator[bytes]:
    # Caught here, or the copy's writer would take a damaged source for its own failure.
    with reporting_damage(path):
        while block := file.read(1 << 20):
            yield block


def write_scratch(pieces: Iterable[bytes], scratch: str) -> str:
    """The path of a new file in `scratch` that holds these bytes."""
    path = storage.join(scratch, f"{os.urandom(12).hex()}.unpacked")
    with storage.create(path) as file:
        for piece in pieces:
            file.write(piece)
    return path
