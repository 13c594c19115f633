"""NumPy arrays of images, with arrays of their labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.dataset.sample import Reject
from shardwright.errors import BadRow, DataError
from shardwright.sources.containers import npy
from shardwright.sources.containers.array_groups import ArrayGroup, ArrayGrouping
from shardwright.sources.containers.source import claim_shards, name_test, origin_of, refuse_labels_flag
from shardwright.sources.fields.rows import make_sample, read_row
from shardwright.sources.files.listing import TASK_SIZE
from shardwright.sources.files.shards import ShardFile, ShardSet, write_scratch
from shardwright.sources.files.survey import Survey
from shardwright.sources.parse.classes import class_name
from shardwright.sources.plan import Claim, Found, Kind, Plan, Rank
from shardwright.sources.request import Request
from shardwright.storage import Blob
from shardwright.text import printable

_MOST_FILES = 1000
_is_array_name = name_test(r".*\.np[yz]")


class ArrayRows(NamedTuple):
    """A task: some rows of one group of arrays."""

    group_number: int
    start: int
    stop: int


@dataclass(frozen=True)
class NumpyArrays(Kind):
    name = "arrays"
    looks_for = "NumPy arrays"
    best_rank = Rank.ARRAY_FILES

    request: Request
    files: ShardSet
    groups: list[ArrayGroup]
    classes: tuple[str, ...] | None

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        return claim_shards(survey, Rank.ARRAY_FILES, "a NumPy file", _is_array_name)

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        request, files = survey.request, claim.findings
        refuse_labels_flag(request)
        where = printable(files.tree.root if len(files.known) > 1 else files.first_path)
        if len(files.known) > _MOST_FILES:
            raise DataError(
                f"{where} holds more than {_MOST_FILES} NumPy files, and each should hold many images. "
                "Stack them into fewer arrays."
            )
        arrays = [array for file in files.stat(files.known) for array in npy.arrays_in(file)]
        grouping = ArrayGrouping(arrays, request, where)
        reader = cls(grouping.request, files, grouping.groups, grouping.classes)
        has_labels = any(group.roles.has_labels for group in grouping.groups)
        return Plan("NumPy arrays", reader, grouping.notes, origin_of(has_labels), grouping.classes)

    def parts(self) -> Iterator[int | Found]:
        yield from range(len(self.groups))
        known = set(self.files.known)
        for item in self.files.walk():
            if not isinstance(item, ShardFile):
                yield item
            elif item.relative not in known:
                raise DataError(
                    f"{printable(item.path)} lies too deep in SOURCE. Put the arrays in one folder."
                )

    def tasks(self, part: int) -> Iterator[ArrayRows]:
        count = self.groups[part].images.num_rows
        # A compressed array can only be read from its start.
        step = max(1, count) if self.groups[part].is_compressed else TASK_SIZE
        return (ArrayRows(part, start, min(start + step, count)) for start in range(0, count, step))

    def read(self, task: ArrayRows, scratch: str) -> Iterator[Found]:
        group = self.groups[task.group_number]
        images = _image_blobs(group, task.start, task.stop, scratch)
        columns = [array.values(task.start, task.stop) for array in group.columns.values()]
        name = group.images.name
        for position, image, *cells in zip(range(task.start, task.stop), images, *columns):
            source = f"{name}:{position}"
            record = dict(zip(group.columns, cells))
            try:
                if group.roles.label and not self.request.multi_hot_width:
                    record[group.roles.label] = self._with_names(record[group.roles.label])
                row = read_row(record, group.roles, self.request, source, self.classes)
            except BadRow as fault:
                yield Reject(source, f"the sample {fault}")
                continue
            yield make_sample(
                row,
                source=source,
                image=image,
                lossless=True,
                raw=group.raw,
                default_id=str(group.first_position + position),
                default_split=group.split,
            )

    def _with_names(self, value: object) -> object:
        """Indexes and one-hot rows become the names of their classes."""
        if isinstance(value, list):
            if self.request.multi_label:
                return [self._with_names(item) for item in value if item != -1]
            is_one_hot = len(value) > 1 and value.count(0) == len(value) - 1 and 1 in value
            if is_one_hot:
                value = value.index(1)
            elif len(value) == 1:
                [value] = value
        if self.classes and isinstance(value, int | float) and value == int(value):
            return class_name(int(value), self.classes)
        return value


def _image_blobs(group: ArrayGroup, start: int, stop: int, scratch: str) -> Iterator[Blob]:
    """Where these images lie as 8-bit pixels: in the source, or else in a copy that is made here."""
    images = group.images
    size = group.raw.height * group.raw.width * group.raw.channels
    if group.can_be_read_in_place:
        path = images.file.path
        stamp = images.file.stamp
        first_offset = (images.offset or 0) + start * size
    else:
        path = write_scratch(npy.as_bytes(images, start, stop, group.scale), scratch)
        # Copies of other rows start at the same offset, so the stamp tells them apart.
        stamp = f"{images.file.stamp}:{images.key}:{start}"
        first_offset = 0
    for number in range(stop - start):
        yield Blob(path, first_offset + number * size, size, stamp)
