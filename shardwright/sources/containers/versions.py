"""Finding a dataset that describes itself, one of ours or one of TFDS, and reading our own shards back."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset import index, layout, manifest
from shardwright.dataset.manifest import File, Manifest, Shard, Split
from shardwright.dataset.schema import Schema
from shardwright.errors import DataError, damage
from shardwright.features import Values
from shardwright.outputs import Output, all_outputs
from shardwright.outputs.base import FileFault, RecordLocation
from shardwright.outputs.parquet import ParquetOutput
from shardwright.outputs.tfds import value_lists
from shardwright.outputs.wire import example, framing, parquet_rows, tfds_metadata
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.shards import ShardFile, ShardSet
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.request import build_command, choices
from shardwright.text import printable

_MOST_CHOICES = 5
_OUR_MANIFEST = re.compile(rb'\{\s*"format_version": \d+,\s*"digest"')
UNKNOWN_COUNT = 0
"""Of samples, where there is no manifest. A Parquet file that is cut short does not open at all."""

_ROWS_AT_ONCE = 32
_PARQUET_NAME = re.compile(rf"(?P<split>{layout.SPLIT.pattern})-[0-9]+-of-[0-9]+\.parquet")


class BuiltShards(NamedTuple):
    """Shards of a dataset of ours, in one of its outputs."""

    folder: str  # The version's.
    manifest: Manifest
    output: Output
    shards: ShardSet


class VersionFolder(NamedTuple):
    path: str
    built: BuiltShards | None  # None for a dataset of TFDS.
    chosen_version: str = ""  # Where SOURCE is a folder above it.


def find_version(survey: Survey) -> VersionFolder | None:
    """SOURCE itself, or the highest version of the one dataset under it, as in `OUT/NAME`."""
    if survey.form is not SourceForm.FOLDER:
        return None
    if found := _as_version(survey.request.path):
        return found
    if survey.count_images():
        return None
    datasets = {path: found for path in _dataset_folders(survey) if (found := _newest_version(path))}
    if len(datasets) > 1:
        raise _several_datasets(survey, list(datasets))
    return next(iter(datasets.values()), None)


def as_built(shards: ShardSet) -> BuiltShards | None:
    """These shards as part of a dataset of ours, if a manifest near the first one lists it."""
    beside = storage.parent(shards.first_path)
    for folder in (beside, storage.parent(beside)):
        if dataset := _load_manifest(folder):
            for name, output in all_outputs().items():
                if any(
                    storage.join(folder, path) == shards.first_path for path in shard_paths(dataset, name)
                ):
                    return BuiltShards(folder, dataset, output, shards)
    if ParquetOutput().is_shard_path(shards.first_path) and (dataset := manifest_of_parquet(shards)):
        return BuiltShards(shards.tree.root, dataset, ParquetOutput(), shards)
    return None


def shard_paths(dataset: Manifest, output_name: str) -> list[str]:
    shards = [shard for of_split in dataset.shards.values() for shard in of_split]
    return [shard.files[output_name].path for shard in shards if output_name in shard.files]


def _dataset_folders(survey: Survey) -> list[str]:
    """The folders that have versions in them, and the versions' folders that were given other names."""
    datasets = []
    for path in sorted(survey.other_files()):
        folder, name = posixpath.split(path)
        above, version = posixpath.split(folder)
        if folder and name in (layout.MANIFEST, tfds_metadata.DATASET_INFO):
            datasets.append(survey.tree.path(above if layout.VERSION.fullmatch(version) else folder))
    return list(dict.fromkeys(datasets))


def _newest_version(dataset: str) -> VersionFolder | None:
    for version in manifest.versions(dataset):
        if found := _as_version(storage.join(dataset, version)):
            return found._replace(chosen_version=version)
    return _as_version(dataset)


def _several_datasets(survey: Survey, datasets: list[str]) -> DataError:
    commands = {
        f"build from {printable(survey.tree.relative(path) or path)}": build_command(
            survey.request, path=path
        )
        for path in datasets[:_MOST_CHOICES]
    }
    return DataError(
        f"{printable(survey.tree.root)} holds several datasets. Give one as SOURCE.{choices(commands)}"
    )


def _as_version(folder: str) -> VersionFolder | None:
    if dataset := _load_manifest(folder):
        # The first output whose files are there. Failing that the last, so that an error names a file.
        for name, output in all_outputs().items():
            files = shard_paths(dataset, name)
            if files and (name == dataset.formats[-1] or storage.stat(storage.join(folder, files[0]))):
                shards = ShardSet(Tree(folder), files)
                return VersionFolder(folder, BuiltShards(folder, dataset, output, shards))
    [info] = storage.read_ranges([(storage.join(folder, tfds_metadata.DATASET_INFO), 0, 16 << 20)])
    # Other tools write a file of that name too.
    if info and (b'"shardLengths"' in info or storage.stat(storage.join(folder, tfds_metadata.FEATURES))):
        return VersionFolder(folder, built=None)
    return None


def _load_manifest(folder: str) -> Manifest | None:
    """A folder's manifest, unless it has none or the file is another tool's."""
    path = storage.join(folder, layout.MANIFEST)
    entry = storage.stat(path)
    if entry is None or entry.is_dir:
        return None
    [head] = storage.read_ranges([(path, 0, 100)])
    return manifest.load(folder) if _OUR_MANIFEST.match(head or b"") else None


def copy_as_tfrecords(
    path: str, output: Output, schema: Schema, folder: str, listed: Shard, scratch: str
) -> str:
    """Write a shard's records into a new file in `scratch`, and give its path. `folder` is the version's."""
    if isinstance(output, ParquetOutput):
        rows = _parquet_rows(path)
    else:
        rows = _indexed_records(path, output, index.load(folder, listed))
    copy_path = storage.join(scratch, f"{os.urandom(8).hex()}.records")
    with storage.create(copy_path) as copy:
        for data in rows:
            try:
                values: Values = output.decode(data, schema)
            except ValueError as error:
                raise damage(printable(path), f"is damaged: a sample {error}") from error
            copy.writelines(framing.frame(example.encode(value_lists(values, schema))))
    return copy_path


def manifest_of_parquet(shards: ShardSet) -> Manifest | None:
    """What our Parquet files say of themselves, since the Hub has them with no manifest. None for others'."""
    import pyarrow
    import pyarrow.parquet

    try:
        with storage.open_read(shards.first_path) as file:
            description = (pyarrow.parquet.read_schema(file).metadata or {}).get(parquet_rows.SCHEMA_KEY)
        schema = parquet_rows.stored_schema(description) if description else None
    except (pyarrow.ArrowException, OSError, ValueError, LookupError, TypeError):
        return None  # The kind for other people's Parquet will name the damage.
    if schema is None:
        return None

    by_split: dict[str, list[Shard]] = defaultdict(list)
    for shard in shards.walk():
        if isinstance(shard, ShardFile):
            name = _PARQUET_NAME.fullmatch(storage.name(shard.path))
            files = {ParquetOutput.name: File(shard.relative, 0, "")}
            by_split[name["split"] if name else "train"].append(Shard(UNKNOWN_COUNT, files))
    splits = {
        name: Split(UNKNOWN_COUNT, len(by_split[name]), {})
        for name in sorted(by_split, key=layout.split_rank)
    }
    return Manifest("", "", [ParquetOutput.name], schema, {}, {}, 0, splits, dict(by_split), "")


def _indexed_records(path: str, output: Output, rows: index.Index) -> Iterator[object]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        positions = range(start, min(start + _ROWS_AT_ONCE, len(rows)))
        for record in output.fetch([RecordLocation.of(path, rows[i], output.name) for i in positions]):
            if isinstance(record, FileFault):
                raise damage(printable(path), record)
            yield record.data


def _parquet_rows(path: str) -> Iterator[object]:
    import pyarrow
    import pyarrow.parquet

    with storage.open_read(path) as opened:
        try:
            file = pyarrow.parquet.ParquetFile(opened)
            for group in range(file.num_row_groups):
                yield from parquet_rows.rows_of(file.read_row_group(group, use_threads=False))
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise damage(printable(path), f"is damaged ({error})") from error
