"""The interface of a layout, and the file names that all of them use."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, NoReturn

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import IMAGE_EXTENSIONS
from shardwright.errors import DataError
from shardwright.features import Feature, Values
from shardwright.geometry import SizeWH
from shardwright.images.extensions import IMAGES
from shardwright.text import shorten

_NO_PART_OF_A_STEM = re.compile(r"[^\w.#()+-]|^[.-]")
_LONGEST_STEM = 200  # In bytes.


class StoredSample(NamedTuple):
    split: str
    id: str
    size_wh: SizeWH
    image: bytes
    values: Values


class Layout(ABC):
    """One way to lay a dataset out. Making one refuses a dataset that it cannot carry, and writes nothing."""

    feature: Feature
    """The one that it writes."""

    def __init__(self, dataset: Manifest, skips_crowds: bool) -> None:
        self.dataset = dataset
        self.skips_crowds = skips_crowds
        self.notes: list[str] = []  # For the summary.

    @abstractmethod
    def write_split(self, split: str, samples: Iterable[StoredSample], root: Path) -> None:
        """Write the samples as they come."""

    def finish(self, root: Path) -> None:  # noqa: B027
        """Write what describes the whole."""

    def is_annotated(self, split: str) -> bool:
        return self.feature.name not in self.dataset.splits[split].lacks

    def write_image(self, sample: StoredSample, folder: Path) -> Path:
        """Under its id, as far as that makes one file's name and no other sample has taken it."""
        folder.mkdir(parents=True, exist_ok=True)
        start, dot, ending = sample.id.rpartition(".")
        name = start if dot and start and ending.lower() in IMAGES else sample.id
        stem = _NO_PART_OF_A_STEM.sub("_", name).encode()[:_LONGEST_STEM].decode(errors="ignore")
        extension = IMAGE_EXTENSIONS[self.dataset.schema.encoding]
        path = folder / f"{stem}.{extension}"
        if path.exists():
            path = folder / f"{stem}-{hashlib.sha256(ascii(sample.id).encode()).hexdigest()[:16]}.{extension}"
        with open(path, "xb") as file:
            file.write(sample.image)
        return path


def refuse(sample: StoredSample, what: str, way_on: str) -> NoReturn:
    raise DataError(
        f"{shorten(sample.id, 200)!r} in {sample.split} has {what}. Nothing was written. {way_on}"
    )
