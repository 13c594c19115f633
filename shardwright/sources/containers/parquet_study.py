"""Learning from the first rows of some Parquet files what their columns are for."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.errors import BadRow
from shardwright.sources.containers.parquet_layout import partition_fields
from shardwright.sources.fields import objects, roles
from shardwright.sources.fields.study import choose_image, study_packed_fields
from shardwright.sources.fields.values import as_list
from shardwright.sources.files import meanings, names
from shardwright.sources.files.shards import ShardFile
from shardwright.sources.parse import parquet_file, strict_json
from shardwright.sources.parse.parquet_file import ClassNames, ParquetReader
from shardwright.sources.request import Request
from shardwright.text import printable

FILE_AND_ROW = "file/row"
"""As `--id-field`: a row's id is its place, whatever its columns say."""

_IMAGE_NAMES = ("image", "img", "jpg", "png", "imagebytes", "pixelvalues")
_SAMPLED_ROWS = 32
_SAMPLED_PATHS = 20_000
_HEAD_BYTES = 16


class FileCell(NamedTuple):
    """A cell that holds a file, or only names one."""

    data: bytes | None
    path: str | None

    @classmethod
    def of(cls, value: Any) -> "FileCell":
        data, path = (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, None)
        return cls(
            data if isinstance(data, bytes) else None, path if isinstance(path, str) and path else None
        )

    @property
    def is_image(self) -> bool:
        return names.sniff((self.data or b"")[:_HEAD_BYTES]) is not None or names.is_image(self.path or "")


class ParquetSample:
    """The first rows of one file. Of each file in a cell, only the first bytes are kept."""

    def __init__(self, shard: ShardFile) -> None:
        self.shard = shard
        self.reader = ParquetReader(shard.path)
        self.columns = self.reader.columns
        self.rows: list[dict[str, Any]] = []
        for row in itertools.islice(self.reader.rows(), _SAMPLED_ROWS if self.columns.files else 0):
            for column in self.columns.files:
                data, path = FileCell.of(row[column])
                row[column] = FileCell(data and data[:_HEAD_BYTES], path)
            self.rows.append(row)
        self.image_columns = [name for name in self.columns.files if self._is_image_column(name)]

    @property
    def only_names_images(self) -> bool:
        return not any(row[column].data for row in self.rows for column in self.image_columns)

    def records(self, card_names: ClassNames) -> Iterator[dict[str, Any]]:
        class_names = {**card_names, **self.columns.class_names}
        for row in self.rows:
            with contextlib.suppress(BadRow):
                yield fields_of(row, self.columns.files, class_names, self.shard.relative)

    def _is_image_column(self, column: str) -> bool:
        return bool(roles.named([column], _IMAGE_NAMES)) or any(row[column].is_image for row in self.rows)


def fields_of(
    row: Mapping[str, Any], files: Sequence[str], class_names: ClassNames, file: str
) -> dict[str, Any]:
    """A row's fields other than its files. Raises BadRow."""
    cells = {column: value for column, value in row.items() if column not in files}
    record = {**partition_fields(file), **parquet_file.as_record(cells, class_names)}
    # Our own Parquet files keep a sample's further fields as the text of one JSON object.
    if isinstance(record.get("meta"), str):
        with contextlib.suppress(BadRow):
            further = strict_json.loads(record["meta"])
            if isinstance(further, dict) and not further.keys() & row.keys():
                del record["meta"]
                record |= further
    return record


class ParquetStudy:
    """Refuses flags that name no column, and columns whose meaning is in doubt."""

    def __init__(
        self, request: Request, samples: Sequence[ParquetSample], card_names: ClassNames, *, has_splits: bool
    ) -> None:
        where = printable(samples[0].shard.path)
        self.class_names = {**card_names, **_all_class_names(samples)}
        files = roles.fields_in(sample.columns.files for sample in samples)
        lists = roles.fields_in(sample.columns.lists for sample in samples)
        images = roles.fields_in(sample.image_columns for sample in samples)
        columns = roles.fields_in(sample.columns.names for sample in samples)
        records = [record for sample in samples for record in sample.records(card_names)]
        self.fields = [field for field in roles.fields_in([columns, *records]) if field not in files]

        ignores_ids = request.id_field == FILE_AND_ROW
        if ignores_ids:
            request = dataclasses.replace(request, id_field=None)
        candidates = [roles.named(images, ["image"]), roles.named(images, _IMAGE_NAMES), images]
        self.image = image = choose_image(files, candidates, request, f"the columns of bytes of {where}")

        typed = [field for field in self.fields if field in self.class_names]
        request, found = study_packed_fields(
            request,
            records,
            where,
            names=self.fields,
            declared=typed,
            declared_lists=lists,
            has_splits=has_splits,
        )
        self.request = request
        self.roles = found._replace(image=image, id=None if ignores_ids else found.id)
        self.paths_are_ids = not ignores_ids and not self.roles.id and _are_paths_unique(samples, image)
        labels = [item for record in records for item in as_list(record.get(self.roles.label or ""))]
        self.labels_are_indexes = not request.multi_hot_width and {type(item) for item in labels} == {int}
        self.has_row_a_box = objects.has_row_a_box(records, self.roles.objects, request)
        caption = roles.caption_field([field for field in lists if not self.roles.uses(field)], request)
        self.captions = caption if _are_texts(records, caption) else None


def _all_class_names(samples: Sequence[ParquetSample]) -> dict[str, tuple[str, ...]]:
    """Each file's own names decide its labels. So files that list different ones give their union."""
    found: dict[str, tuple[str, ...]] = {}
    for sample in sorted(
        samples, key=lambda sample: meanings.split_of_path(sample.shard.relative) != "train"
    ):
        for place, classes in sample.columns.class_names.items():
            found[place] = tuple(dict.fromkeys((*found.get(place, ()), *classes)))
    return found


def _are_texts(records: Sequence[Mapping[str, Any]], field: str | None) -> bool:
    items = [item for record in records for item in record.get(field or "", ())]
    return bool(items) and all(isinstance(item, str | None) for item in items)


def _are_paths_unique(samples: Sequence[ParquetSample], image: str) -> bool:
    """Hugging Face keeps only a file's name, so `cat/1.jpg` and `dog/1.jpg` may have become one."""
    seen: set[tuple[str | None, str]] = set()
    for sample in samples:
        if image not in sample.columns.files or not all(row[image].path for row in sample.rows):
            return False
        split = meanings.split_of_path(sample.shard.relative)
        for row in itertools.islice(sample.reader.rows(columns=[f"{image}.path"]), _SAMPLED_PATHS):
            path = FileCell.of(row[image]).path
            if path is None or (split, path) in seen:
                return False
            seen.add((split, path))
    return True
