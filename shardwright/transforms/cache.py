"""The packs: encoded images on storage, which are also the cache.

`NAME.pack` holds a batch's images end to end. `NAME.list`, written after it, says what became of
each. NAME starts with the batch's first and last key, so a look-up opens only the lists that can help.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from shardwright.dataset import storage
from shardwright.dataset.sample import Sample
from shardwright.images.recipe import Recipe

# Raise it when a change to the image code alters any stored byte, size or reason.
_REVISION = 1
_PREFIX = 16


class Outcome(NamedTuple):
    """What became of one image. With a reason it was bad, and the rest is unset."""

    reason: str = ""
    offset: int | None = None  # In the pack; None where the source's bytes are kept.
    length: int = 0
    sha256: str = ""
    sizes: tuple[int, ...] = ()  # Width, height, original width, original height.
    turned: bool = False
    notes: tuple[tuple[str, str], ...] = ()


def folder_for(cache: str, recipe: Recipe, codecs: dict[str, str]) -> str:
    identity = repr((_REVISION, recipe, sorted(codecs.items())))
    return storage.join(cache, hashlib.sha256(identity.encode()).hexdigest()[:16])


def key_of(sample: Sample) -> bytes:
    """Neighbours in a container share the key's hash, so that they are read together."""
    stretch = f"{sample.stamp}|{sample.offset >> 22}|{sample.raw}".encode(errors="surrogatepass")
    return hashlib.blake2b(stretch, digest_size=16).digest() + (sample.offset + 1).to_bytes(8)


def list_packs(folder: str) -> list[str]:
    return [
        entry.name.removesuffix(".list") for entry in storage.list_dir(folder) if entry.name.endswith(".list")
    ]


def pack_name(folder: str, keys: list[bytes]) -> str:
    return storage.join(
        folder, f"{min(keys).hex()[:_PREFIX]}-{max(keys).hex()[:_PREFIX]}-{os.urandom(8).hex()}"
    )


def save_list(pack: str, outcomes: dict[bytes, Outcome]) -> None:
    rows = {key.hex(): outcome for key, outcome in outcomes.items()}
    storage.write(f"{pack}.list", zlib.compress(json.dumps(rows).encode(), 1))


def look_up(keys: list[bytes], folder: str, packs: Iterable[str]) -> dict[bytes, tuple[str, Outcome]]:
    """The pack and the outcome of each key that has one."""
    if not keys:
        return {}
    wanted, low, high = set(keys), min(keys).hex()[:_PREFIX], max(keys).hex()[:_PREFIX]
    near = [
        storage.join(folder, name) for name in packs if name[:_PREFIX] <= high and name[_PREFIX + 1 :] >= low
    ]
    found = {}
    for pack, data in zip(near, storage.read_ranges([(f"{pack}.list", storage.WHOLE, 0) for pack in near])):
        for key, outcome in _rows(data or b"").items():
            if key in wanted:
                found[key] = pack, outcome
    return found


def _rows(data: bytes) -> dict[bytes, Outcome]:
    try:
        rows: dict[str, Any] = json.loads(zlib.decompress(data))
        return {bytes.fromhex(key): Outcome(*row) for key, row in rows.items()}
    except (zlib.error, ValueError, TypeError, AttributeError):
        return {}  # A damaged list only costs the work of making it again.


def forget(pack: str) -> None:
    """Stop vouching for a pack. Its images stay, since another build may be reading the sound ones."""
    storage.remove(f"{pack}.list")
