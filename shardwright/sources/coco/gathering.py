"""Bringing each image's annotations together. A file has them in any order, so they wait on disk."""

import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import orjson

from shardwright.dataset.sample import Reject
from shardwright.sources.coco.files import CocoFile, id_key, image_name
from shardwright.sources.coco.groups import FileGroup
from shardwright.storage.temporary import naming_a_full_temporary_folder
from shardwright.text import shorten


class Mention(NamedTuple):
    """What one entry of one file says of an image."""

    file_number: int  # In its group.
    entry: bytes  # A JSON object.
    annotations: bytes  # A JSON list.
    fault: str = ""


class GatheredImage(NamedTuple):
    written: str  # Its path, as its first file has it.
    mentions: list[Mention]


class _Entry(NamedTuple):
    file_number: int
    image_id: int | str
    written: str
    text: bytes


class _WaitingAnnotations:
    """One file's annotations, by their image's id."""

    def __init__(self, disk: IO[bytes]) -> None:
        self._disk = disk
        self.spans: dict[int | str, array] = defaultdict(lambda: array("q"))  # Offsets and lengths, in turn.

    def add_all(self, file: CocoFile) -> Iterator[Reject]:
        offset = self._disk.tell()
        for position, annotation in enumerate(file.lists.items("annotations"), 1):
            image_id = id_key(annotation.get("image_id")) if isinstance(annotation, dict) else None
            if image_id is None:
                yield Reject(file.name, f'item {position} of "annotations" has no image_id')
                continue
            length = self._disk.write(orjson.dumps(annotation))
            self.spans[image_id].extend((offset, length))
            offset += length

    def text_of(self, image_id: int | str) -> bytes:
        spans = self.spans.get(image_id, ())
        texts = []
        for offset, length in zip(spans[0::2], spans[1::2]):
            self._disk.seek(offset)
            texts.append(self._disk.read(length))
        return b"[" + b",".join(texts) + b"]"


def gather(group: FileGroup) -> Iterator[GatheredImage | Reject]:
    """Each image that the files list. Files are joined by the image's path, since their ids may differ."""
    entries: dict[str, list[_Entry]] = defaultdict(list)
    shared_ids: set[tuple[int, int | str]] = set()
    waiting = []
    with naming_a_full_temporary_folder(), tempfile.TemporaryFile(buffering=2048) as disk:
        for number, file in enumerate(group.files):
            written_by_id: dict[int | str, str] = {}
            for entry in _entries(file, number):
                if isinstance(entry, Reject):
                    yield entry
                elif entry.image_id not in written_by_id:
                    written_by_id[entry.image_id] = entry.written
                    entries[group.rule.rest_of(entry.written)].append(entry)
                elif written_by_id[entry.image_id] != entry.written:
                    shared_ids.add((number, entry.image_id))
                    entries[group.rule.rest_of(entry.written)].append(entry)

            waiting.append(_WaitingAnnotations(disk))
            yield from waiting[number].add_all(file)
            for image_id in waiting[number].spans:
                if image_id not in written_by_id:
                    shown = shorten(str(image_id))
                    yield Reject(file.name, f'annotations have the image_id {shown}, which "images" lacks')

        for of_image in entries.values():
            mentions = []
            for number, image_id, written, text in of_image:
                file_name = group.files[number].name
                fault = ""
                if (number, image_id) in shared_ids:
                    fault = f"{file_name}: another image also has the id {shorten(str(image_id))}"
                elif any(other.written != written and other.file_number == number for other in of_image[:9]):
                    fault = f"{file_name}: images of several folders have this name, and only one file does"
                mentions.append(
                    Mention(number, text, b"[]" if fault else waiting[number].text_of(image_id), fault)
                )
            yield GatheredImage(of_image[0].written, mentions)


def _entries(file: CocoFile, file_number: int) -> Iterator[_Entry | Reject]:
    for position, item in enumerate(file.lists.items("images"), 1):
        image: dict[str, Any] = item if isinstance(item, dict) else {}
        image_id, written = id_key(image.get("id")), image_name(image)
        if image_id is None or written is None:
            yield Reject(file.name, f'item {position} of "images" lacks an id or a file_name')
        else:
            # A copy, since orjson's bytes keep a buffer of several times their size.
            yield _Entry(file_number, image_id, written, bytes(memoryview(orjson.dumps(image))))
