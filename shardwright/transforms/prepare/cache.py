"""The cache of prepared images and masks. It is made of packs, from which the shards are then written.

`NAME.pack` holds a batch's images end to end. `NAME.list`, written after it, says what became of
each. NAME starts with the batch's first and last key, so a look-up opens only the lists that can help.
"""

import contextlib
import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, NamedTuple, Self

from shardwright import storage
from shardwright.dataset import cache_usage
from shardwright.dataset.sample import Sample
from shardwright.images.cuts import Cut
from shardwright.images.ranges import ValueRange
from shardwright.images.recipe import Recipe
from shardwright.storage import Blob
from shardwright.transforms.shared.memory import read_each

# Raise it when `CacheEntry` changes, or when a change to the image code alters any byte, size or reason.
_REVISION = 8
_KEY_DIGITS_IN_NAME = 16
_NEIGHBOURHOOD_BYTES = 4 << 20


class CacheEntry(NamedTuple):
    """What became of one image. With a `reason` it was bad, and the rest is unset."""

    reason: str = ""
    offset: int | None = None  # In the pack; None where the source's bytes are kept.
    length: int = 0
    sha256: str = ""
    crc32c: int = 0
    width: int = 0
    height: int = 0
    original_width: int = 0  # Upright.
    original_height: int = 0
    orientation: int = 1  # EXIF's, from 1 to 8.
    optional_codec: str | None = None  # The one that decoded it.
    warnings: Sequence[str] = ()
    value_range: ValueRange | None = None  # Of an image of more than 8 bits.
    facts: dict[str, Any] | None = None  # What a picture's feature found, or steps made, as JSON's types.
    cuts: tuple[Cut, ...] = ()  # Of the source's bytes, where they are kept. `length` is from before them.


class CacheHit(NamedTuple):
    pack: str
    entry: CacheEntry


class PackTask(NamedTuple):
    """A file that the cache lacks."""

    keys: Sequence[bytes]  # One for each thing that is made of the file, which is read once.
    file: Blob | bytes
    prepare: Callable[[bytes], Iterable[tuple[CacheEntry, bytes | None]]]  # For each: its entry and bytes.


class PackCache(NamedTuple):
    """One folder of packs, as it was when the build began."""

    folder: str
    pack_names: list[str]

    @classmethod
    def open(cls, folder: str) -> Self:
        ending = cache_usage.LIST_ENDING
        names = (entry.name for entry in storage.list_dir(folder))
        return cls(folder, [name.removesuffix(ending) for name in names if name.endswith(ending)])

    def look_up(self, keys: Sequence[bytes]) -> dict[bytes, CacheHit]:
        if not keys:
            return {}
        lowest, highest = _key_range(keys)
        packs = []
        for name in self.pack_names:
            first, _, rest = name.partition("-")
            if first <= highest and rest >= lowest:
                packs.append(storage.join(self.folder, name))
        wanted = set(keys)
        return {
            key: CacheHit(pack, entry)
            for pack, data in zip(packs, storage.read_if_there(map(_list_path, packs)))
            for key, entry in _parse_list(data or b"").items()
            if key in wanted
        }

    def fill(self, tasks: Sequence[PackTask]) -> list[CacheHit | None]:
        """Prepare the files into one new pack. Gives a hit for each key, or None if its file is missing."""
        hits: list[CacheHit | None] = []
        blobs = [[task.file] if isinstance(task.file, Blob) else [] for task in tasks]
        with PackWriter(self.folder, [key for task in tasks for key in task.keys]) as writer:
            for (keys, file, prepare), contents in zip(tasks, read_each(blobs)):
                data = file if isinstance(file, bytes) else contents[0]
                if data is None:
                    hits += [None] * len(keys)
                    continue
                for key, result in zip(keys, prepare(data), strict=True):
                    entry = writer.stored(*result)
                    if is_vouched_for(file, data):
                        writer.entries[key] = entry
                    hits.append(CacheHit(writer.pack, entry))
        return hits


def is_vouched_for(file: Blob | bytes, data: bytes) -> bool:
    """With no stamp, or another length, a key made of the file does not stand for these bytes."""
    return isinstance(file, bytes) or (bool(file.stamp) and len(data) == file.length)


def folder_for(cache: str, recipe: Recipe, codecs: dict[str, str]) -> str:
    identity = repr((_REVISION, recipe, sorted(codecs.items())))
    return storage.join(cache, hashlib.sha256(identity.encode()).hexdigest()[:16])


def key_of(sample: Sample) -> bytes:
    """Neighbours in a container share the start of their keys, so that they are read together."""
    image = sample.image
    neighbourhood = f"{image.stamp}|{image.offset // _NEIGHBOURHOOD_BYTES}|{sample.raw}"
    digest = hashlib.blake2b(neighbourhood.encode(errors="surrogatepass"), digest_size=16).digest()
    return digest + (image.offset - storage.WHOLE).to_bytes(8)


def images_path(pack: str) -> str:
    return pack + cache_usage.IMAGES_ENDING


def _list_path(pack: str) -> str:
    return pack + cache_usage.LIST_ENDING


def _key_range(keys: Sequence[bytes]) -> tuple[str, str]:
    return min(keys).hex()[:_KEY_DIGITS_IN_NAME], max(keys).hex()[:_KEY_DIGITS_IN_NAME]


class PackWriter:
    """A new pack for some keys. It appears when the `with` block ends with no error."""

    def __init__(self, folder: str, keys: Sequence[bytes]) -> None:
        first, last = _key_range(keys)
        self.pack = storage.join(folder, f"{first}-{last}-{cache_usage.new_pack_id()}")
        self.entries: dict[bytes, CacheEntry] = {}
        self._stack = contextlib.ExitStack()
        self._file: BinaryIO | None = None  # It is made only if some image is not kept.
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)
        if not any(error):
            rows = {key.hex(): entry for key, entry in self.entries.items()}
            text = json.dumps(rows, default=bytes.hex)
            storage.write(_list_path(self.pack), zlib.compress(text.encode(), level=1))

    def stored(self, entry: CacheEntry, data: bytes | None) -> CacheEntry:
        """The entry, pointing at its bytes in this pack if it has any."""
        return entry if data is None else entry._replace(offset=self.append(data), length=len(data))

    def append(self, image: bytes) -> int:
        """Gives the image's offset."""
        if self._file is None:
            self._file = self._stack.enter_context(storage.create(images_path(self.pack)))
        offset = self._size
        self._file.write(image)
        self._size += len(image)
        return offset


def _parse_list(data: bytes) -> dict[bytes, CacheEntry]:
    try:
        rows = json.loads(zlib.decompress(data))
        return {bytes.fromhex(key): parse_entry(row) for key, row in rows.items()}
    except (zlib.error, ValueError, TypeError, AttributeError):
        return {}  # A damaged list only costs the work of making it again.


def parse_entry(row: Sequence[Any]) -> CacheEntry:
    """JSON has made lists of its tuples."""
    entry = CacheEntry(*row)
    if entry.value_range:
        entry = entry._replace(value_range=ValueRange(*entry.value_range))
    cuts = tuple(Cut(start, end, bytes.fromhex(filler)) for start, end, filler in row[-1])
    return entry._replace(cuts=cuts)


def forget(pack: str) -> None:
    """Take a pack out of the cache. Its images stay, since another build may be reading the sound ones."""
    storage.remove(_list_path(pack))
