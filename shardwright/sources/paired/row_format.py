"""What YOLO, DOTA, KITTI and VisDrone share: a text file for each image, with a row for each object."""

from collections.abc import Iterable
from typing import ClassVar

import orjson

from shardwright.dataset.sample import Note
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.files import text
from shardwright.sources.paired.evidence import ObjectFormat
from shardwright.sources.parse.text_rows import filled_lines, read_rows
from shardwright.sources.plan import counted

_REPEATED_ROW = counted("rows repeat another of their label file, and were dropped")
_IGNORED_REGION = counted("rows mark regions to ignore, which are no objects")


class RowFormat(ObjectFormat):
    extension = "txt"
    noun = "label file"
    is_relative: ClassVar[bool] = False  # Its coordinates are fractions of the image's sides.

    def read_row(self, line: str) -> ObjectRow | None:
        """A `text_rows.RowReader`."""
        raise NotImplementedError

    def recognises(self, data: bytes) -> bool:
        """By its first row."""
        try:
            return any(self.read_row(line) for _, line in filled_lines(text.decode_loosely(data)))
        except ValueError:
            return False

    def parse(self, data: bytes, name: str, spool: AnnotationSpool | None = None) -> PackedObjects:
        """A row that comes twice is one object."""
        distinct: dict[bytes, ObjectRow] = {}
        for row in read_rows(text.decode_loosely(data), name, self.read_row):
            if row.name is not None:
                distinct.setdefault(orjson.dumps(tuple(row._replace(line=0))), row)
        return pack_objects(distinct.values(), name, relative=self.is_relative, spool=spool)

    def notes(self, data: bytes, objects: PackedObjects) -> Iterable[Note]:
        content = text.decode_loosely(data)
        if sum(1 for _ in filled_lines(content)) == len(objects):
            return ()
        rows = read_rows(content, objects.declared_in, self.read_row)
        num_ignored = sum(row.name is None for row in rows)
        return [_IGNORED_REGION] * num_ignored + [_REPEATED_ROW] * (len(rows) - num_ignored - len(objects))
