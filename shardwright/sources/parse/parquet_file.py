"""One Parquet file, a few rows at a time, with the class names that `datasets` declares in it."""

import base64
import contextlib
import functools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.errors import DataError, ShardwrightError
from shardwright.limits import MAX_CLASSES
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.classes import class_name, distinct
from shardwright.text import printable, shorten

ClassNames = Mapping[str, tuple[str, ...]]
"""For each `ClassLabel`, by its place, such as `label` or `objects/category`. Lists add nothing to that."""

_LISTS = ("List", "LargeList", "Sequence")
EXTENSIONS = ("parquet", "parq", "pq")
MAGIC = b"PAR1"

_LFS_POINTER = b"version https://git-lfs"
_BUFFER_BYTES = 1 << 20
_BYTES_AT_ONCE = 8 << 20
_ROWS_AT_ONCE = 128


def class_names(declaration: bytes | None, where: str) -> ClassNames:
    """`declaration` is the JSON under the key `huggingface` in a file's metadata."""
    if declaration is None:
        return {}
    try:
        features = json.loads(declaration).get("info", {}).get("features") or {}
        return {place: names for key, value in features.items() for place, names in _labels_in(value, key)}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise DataError(
            f"{where}: its description of its features is damaged ({error!r}). Download it again."
        ) from error


def _labels_in(feature: Any, place: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        for item in feature:
            yield from _labels_in(item, place)
    elif not isinstance(feature.get("_type"), str):
        for key, child in feature.items():
            yield from _labels_in(child, f"{place}/{key}")
    elif feature["_type"] in _LISTS:
        yield from _labels_in(feature["feature"], place)
    elif feature["_type"] == "ClassLabel":
        names = feature.get("names") or range(feature.get("num_classes") or 0)
        if len(names) > MAX_CLASSES:
            raise ValueError(f"{place} has over {MAX_CLASSES:,} classes")
        if names:
            yield place, distinct(map(str, names))


def as_record(row: Mapping[str, Any], names: ClassNames) -> dict[str, Any]:
    """A row in JSON's types, with class names for indexes. An empty cell is no field. Raises BadRow."""
    record = {column: _as_json(value, column, names) for column, value in row.items()}
    return {column: value for column, value in record.items() if value is not None}


def _as_json(value: Any, place: str, names: ClassNames) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return class_name(value, names[place]) if place in names else value
    if isinstance(value, float | Decimal):
        number = strict_json.finite(value)
        # pandas makes floats of a column of indexes that has a gap.
        is_index = place in names and number is not None and number.is_integer()
        return class_name(int(value), names[place]) if is_index else number
    if isinstance(value, list | tuple):
        return [_as_json(item, place, names) for item in value]
    if isinstance(value, dict):
        return {key: _as_json(item, f"{place}/{key}", names) for key, item in value.items()}
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


class RowGroup(NamedTuple):
    number: int
    first_row: int  # In its file, from 0.
    num_rows: int
    num_bytes: int


class ParquetColumns(NamedTuple):
    names: list[str]
    files: list[str]  # Those that hold bytes, bare or in Hugging Face's pair of `bytes` and `path`.
    lists: list[str]
    class_names: ClassNames


class ParquetReader:
    """Raises DataError for a damaged file. With `stamp`, a process reads a file's footer only once."""

    def __init__(self, path: str, stamp: str | None = None) -> None:
        self.path = path
        self._footer = _read_footer(path) if stamp is None else _remembered_footer(path, stamp)
        self.num_rows: int = self._footer.num_rows

    @functools.cached_property
    def columns(self) -> ParquetColumns:
        with _reporting_damage(self.path):
            schema = self._footer.schema.to_arrow_schema()
            # pandas stores its own numbering of the rows as a column.
            fields = [field for field in schema if not field.name.startswith("__index_level_")]
            metadata = self._footer.metadata or {}
        names = [field.name for field in fields]
        if len(set(names)) < len(names):
            raise DataError(f"{printable(self.path)} has two columns of one name. Rename one.")
        return ParquetColumns(
            names=names,
            files=[field.name for field in fields if _holds_files(field.type)],
            lists=[field.name for field in fields if _is_list(field.type)],
            class_names=class_names(metadata.get(b"huggingface"), printable(self.path)),
        )

    def row_groups(self) -> Iterator[RowGroup]:
        first_row = 0
        for number in range(self._footer.num_row_groups):
            group = self._footer.row_group(number)
            yield RowGroup(number, first_row, group.num_rows, group.total_byte_size)
            first_row += group.num_rows

    def rows(
        self, groups: Sequence[RowGroup] | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Each row of these groups, or else of all. A column may be a struct's part, as in `image.path`."""
        from pyarrow import parquet

        with storage.open_read(self.path) as file, _reporting_damage(self.path):
            # With a buffer and no reading ahead, a huge row group is never held whole.
            reader = parquet.ParquetFile(
                file,
                metadata=self._footer,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            for group in self.row_groups() if groups is None else groups:
                num_read = 0
                for batch in reader.iter_batches(
                    _batch_size(group), [group.number], columns or self.columns.names, use_threads=False
                ):
                    num_read += batch.num_rows
                    values = [_as_python(column) for column in batch.columns]
                    yield from (dict(zip(batch.schema.names, row)) for row in zip(*values))
                if num_read != group.num_rows:
                    raise ValueError(f"a group of {group.num_rows} rows gave {num_read}")


def _batch_size(group: RowGroup) -> int:
    fitting = math.ceil(_BYTES_AT_ONCE * group.num_rows / max(group.num_bytes, 1))
    return max(1, min(fitting, _ROWS_AT_ONCE))


def _as_python(column: Any) -> list[Any]:
    from pyarrow import types

    column.validate(full=True)
    # Python's own types hold neither nanoseconds nor every year.
    is_time = types.is_timestamp(column.type) or types.is_time(column.type) or types.is_date(column.type)
    return (column.cast("string") if is_time else column).to_pylist()


def _holds_files(arrow_type: Any) -> bool:
    from pyarrow import types

    if types.is_struct(arrow_type):
        return {field.name for field in arrow_type} in ({"bytes", "path"}, {"bytes"})
    return str(arrow_type) in ("binary", "large_binary", "binary_view")


def _is_list(arrow_type: Any) -> bool:
    from pyarrow import types

    return any(test(arrow_type) for test in (types.is_list, types.is_large_list, types.is_fixed_size_list))


def _read_footer(path: str) -> Any:
    from pyarrow import parquet

    with storage.open_read(path) as file, _reporting_damage(path):
        return parquet.read_metadata(file)


@functools.lru_cache(maxsize=4)
def _remembered_footer(path: str, stamp: str) -> Any:
    return _read_footer(path)


@contextlib.contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (ShardwrightError, MemoryError):
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        if storage.read_ranges([(path, 0, len(_LFS_POINTER))]) == [_LFS_POINTER]:
            raise DataError(
                f"{printable(path)} is only Git LFS's pointer to the file. Fetch that with `git lfs pull`."
            ) from error
        cause = shorten(" ".join(str(error).split()), 200)
        raise DataError(
            f"{printable(path)} cannot be read as Parquet ({cause}). Download it again."
        ) from error
