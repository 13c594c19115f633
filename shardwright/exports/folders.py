"""Class folders: `SPLIT/CLASS/`, as torchvision's `ImageFolder` reads them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from shardwright.dataset.manifest import Manifest
from shardwright.errors import DataError, UsageError
from shardwright.exports.layout import Layout, StoredSample
from shardwright.features.label import Label
from shardwright.text import shorten

_FOLDER_NAME = re.compile(r"[^./\\\0][^/\\\0]*")
_LONGEST_NAME = 255  # In bytes.


class FoldersOfClasses(Layout):
    feature: Label

    def __init__(self, dataset: Manifest, skips_crowds: bool) -> None:
        super().__init__(dataset, skips_crowds)
        labels = [feature for feature in dataset.schema.features if isinstance(feature, Label)]
        if dataset.schema.supervised and not labels:
            has = " and ".join(feature.name for feature in dataset.schema.supervised)
            raise UsageError(
                f"{dataset.name} has {has}, and a folder can say only one label. For boxes, give --as yolo "
                "or --as coco. Other datasets can be built again with --formats parquet."
            )
        self.feature = labels[0] if labels else Label(())
        _check_folder_names(self.feature.classes)
        if list(self.feature.classes) != sorted(self.feature.classes):
            self.notes.append(
                "a reader that sorts the folders numbers the classes otherwise than classes.txt"
            )

    def write_split(self, split: str, samples: Iterable[StoredSample], root: Path) -> None:
        for sample in samples:
            label = self.feature.decode(sample.values) if self.feature.classes else None
            self.write_image(sample, root / split / (label or ""))

    def finish(self, root: Path) -> None:
        if self.feature.classes:
            (root / "classes.txt").write_text("".join(f"{name}\n" for name in self.feature.classes), "utf-8")


def _check_folder_names(classes: Iterable[str]) -> None:
    """Some file systems ignore letter case and Unicode forms, and would merge two such classes."""
    seen: Counter[str] = Counter()
    for name in classes:
        loosely = unicodedata.normalize("NFC", name).casefold()
        seen[loosely] += 1
        if not _FOLDER_NAME.fullmatch(name) or len(name.encode()) > _LONGEST_NAME or seen[loosely] > 1:
            raise DataError(
                f"the class {shorten(name)!r} cannot be the name of a folder of its own. "
                "Build a version with --rename, and export that."
            )
