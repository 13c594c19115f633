"""A kind of source, a feature and an output of one's own, each in one class.

Import this module, and `shardwright.build` and `shardwright.open` know all three.
See "Adding a source, a feature or an output" in docs/architecture.md.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardwright import storage
from shardwright.dataset.sample import Annotation, Reject, Sample
from shardwright.dataset.schema import Schema
from shardwright.errors import BadRow
from shardwright.features import Column, ColumnType, Values
from shardwright.features.spatial.base import SpatialFeature
from shardwright.geometry import View
from shardwright.outputs.base import Record
from shardwright.outputs.end_to_end import EncodedRecord, EndToEndOutput
from shardwright.sources import Claim, Found, Kind, Plan, Rank
from shardwright.sources.files.survey import Survey


@dataclass(frozen=True)
class Focus(SpatialFeature):
    """The point that a photo is about. A sample's value is [x, y], in pixels.

    `follow` moves it with the image, both in the build and in the reader.
    """

    name = "focus"

    @staticmethod
    def parse(raw: str, where: str) -> list[float]:
        try:
            x, y = map(float, raw.split(","))
        except ValueError:
            raise BadRow(f"has {raw!r} where X,Y should be") from None
        return [x, y]

    @staticmethod
    def follow(value: list[float], view: View) -> list[float]:
        return view.map_points(np.array(value)).tolist()

    def columns(self) -> list[Column]:
        return [Column("focus", ColumnType.FLOAT, shape=(2,))]

    def encode(self, value: list[float] | None, contents: Sequence[bytes]) -> Values:
        return {"focus": value or [-1.0, -1.0]}

    def decode(self, stored: Values) -> list[float] | None:
        return None if stored["focus"] == [-1, -1] else stored["focus"]

    def to_fields(self, stored: Values) -> dict[str, Any]:
        return {"focus": np.array(stored["focus"], np.float32)}


class FocusFiles(Kind):
    """A folder with a file named FOCUS, in which photos are named after their point: `12,30.jpg`."""

    name = "focus"

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        return Claim(Rank.METADATA, "it has a FOCUS file") if "FOCUS" in survey.other_files() else None

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        return Plan("photos named after a point", cls(survey.tree.root))

    def parts(self) -> Iterator[storage.Entry]:
        return (entry for entry in storage.list_dir(self.folder) if entry.name.endswith(".jpg"))

    def read(self, task: storage.Entry, scratch: str) -> Iterator[Found]:
        path = storage.join(self.folder, task.name)
        image = storage.Blob(path, storage.WHOLE, task.size, stamp=f"{path}:{task.size}:{task.modified}")
        try:
            focus = Annotation(Focus, Focus.parse(task.name.removesuffix(".jpg"), task.name))
        except BadRow as fault:
            yield Reject(task.name, f"its name {fault}")
        else:
            yield Sample(task.name, "train", label=None, source=task.name, image=image, annotations=(focus,))


class Lines(EndToEndOutput):
    """For each sample, a line of JSON and then the bytes of its files. The line has each file's length."""

    name = "lines"

    def shard_path(self, dataset_name: str, split: str, number: int, count: int) -> str:
        return f"lines/{split}-{number}.bin"

    def encode(self, record: Record, schema: Schema) -> EncodedRecord:
        files = {
            column.name: record.values[column.name] or b"" for column in schema.columns if column.is_file
        }
        lengths = {name: len(data) for name, data in files.items()}
        line = json.dumps(record.values | lengths).encode() + b"\n"
        # The image is the first column, so it follows the line.
        return EncodedRecord([line, *files.values()], image_offset=len(line))

    def decode(self, data: bytes, schema: Schema) -> Values:
        line, _, rest = data.partition(b"\n")
        try:
            values: Values = json.loads(line)
            for column in schema.columns:
                if column.is_file:
                    length = values[column.name]
                    values[column.name], rest = rest[:length], rest[length:]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError("does not parse") from error
        return values
