"""A folder of images, read where they lie, as a loader's data."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright import storage
from shardwright.dataset.schema import ID, IMAGE
from shardwright.errors import DataError, UsageError
from shardwright.features import Column, ColumnType
from shardwright.features.spatial.to_source import TO_SOURCE, matrix_back
from shardwright.images.extensions import IMAGES
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import BadImage, Recipe
from shardwright.images.resize import render_into
from shardwright.reader.data.base import LoaderData, Slots
from shardwright.reader.data.spatial import TO_SOURCE_COLUMN, SpatialFields
from shardwright.reader.data.views import ViewVerb, filter_of, view_for


class _ImageFile(NamedTuple):
    id: str
    data: bytes


class FolderData(LoaderData[_ImageFile]):
    """The arguments are those of `from_folder`. A sample's id is its path within the folder."""

    decodes_images = True

    def __init__(self, folder: str, fields: Iterable[str]) -> None:
        self._folder = storage.absolute(folder)
        sizes = dict(_images_under(self._folder, prefix="", ancestors=()))
        if not sizes:
            raise UsageError(
                f"there are no images in a folder {self._folder}. Give from_folder() a folder of image "
                "files. A built dataset is read with open()."
            )
        self._ids = sorted(sizes)
        listing = ascii([(name, sizes[name]) for name in self._ids])
        self.identity = hashlib.sha256(listing.encode()).hexdigest()[:16]
        self.name = f"folder {self.identity}"
        self.shard_sizes = (len(self._ids),)
        if storage.is_url(self._folder):
            self.remote_sample_bytes = max(1, sum(sizes.values()) // len(sizes))

        self.field_columns = [Column(IMAGE, ColumnType.IMAGE), Column(ID, ColumnType.TEXT)]
        asked = {fields} if isinstance(fields, str) else set(fields)
        if unknown := sorted(asked - {TO_SOURCE}):
            raise UsageError(f"a folder has no further field {unknown[0]!r}. Choose from {[TO_SOURCE]}.")
        if asked:
            self.field_columns.append(TO_SOURCE_COLUMN)
            self.spatial = SpatialFields(gives_to_source=True)

    def read(self, indices: Sequence[int]) -> list[_ImageFile]:
        ids = [self._ids[index] for index in indices]
        contents = storage.read_if_there(storage.join(self._folder, name) for name in ids)
        files = []
        for name, data in zip(ids, contents):
            if data is None:
                raise self._unreadable(name, "it is missing")
            files.append(_ImageFile(name, data))
        return files

    def decode(
        self, raws: Sequence[_ImageFile], verbs: Sequence[ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        return [self._sample_of(raw, verbs, seed, out) for raw, seed, out in zip(raws, seeds, outs)]

    def _sample_of(
        self, raw: _ImageFile, verbs: Sequence[ViewVerb], seed: int, out: np.ndarray | None
    ) -> Any:
        try:
            pixels = SourceImage(raw.data, Recipe()).upright_pixels()
        except BadImage as error:
            raise self._unreadable(raw.id, str(error)) from None
        height, width, _ = pixels.shape
        try:
            view = view_for(verbs, (width, height), seed)
        except UsageError as error:
            raise UsageError(f"sample {raw.id!r}: {error}") from None
        sample = {IMAGE: render_into(pixels, view, out, filter_of(verbs)), ID: raw.id}
        if self.spatial:
            sample[TO_SOURCE] = matrix_back(view).astype(np.float32)
        return sample

    def describe(self, index: int) -> str:
        return f"sample {self._ids[index]!r}"

    def ids(self) -> np.ndarray:
        return np.array(self._ids, object)

    def _unreadable(self, name: str, reason: str) -> DataError:
        return DataError(
            f"cannot read {storage.join(self._folder, name)}: {reason}. "
            f"Replace the file, or leave it out with select(loader.ids != {name!r})."
        )


def _images_under(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """Each image's relative path and size. Links are followed, unless they lead back up."""
    real_path = storage.real_path(folder)
    if real_path in ancestors:
        return
    for entry in storage.list_dir(folder):
        if entry.name.startswith("."):
            continue
        if entry.is_dir:
            below = storage.join(folder, entry.name)
            yield from _images_under(below, f"{prefix}{entry.name}/", (*ancestors, real_path))
        elif os.path.splitext(entry.name)[1][1:].lower() in IMAGES:
            yield prefix + entry.name, entry.size
