"""Parquet files with images in them, as Hugging Face's datasets are. Each row group can be a task."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.common.batching import batches_by_size
from shardwright.dataset.sample import Annotation, Note, Reject, warning
from shardwright.errors import BadRow, DataError
from shardwright.features.captions import Captions
from shardwright.sources.containers.examples import companion_extension
from shardwright.sources.containers.parquet_layout import ParquetLayout
from shardwright.sources.containers.parquet_study import FileCell, ParquetSample, ParquetStudy, fields_of
from shardwright.sources.containers.source import (
    Container,
    claim_shards,
    class_list,
    name_test,
    origin_of,
    split_facts,
)
from shardwright.sources.fields import objects, roles
from shardwright.sources.fields.roles import Role
from shardwright.sources.fields.rows import NO_SPLIT, SPLIT_OVERRULED, make_sample, read_row
from shardwright.sources.files import locate, names
from shardwright.sources.files.finder import ImageFinder, ImageName
from shardwright.sources.files.listing import TASK_SIZE, Unused
from shardwright.sources.files.shards import ShardFile, ShardSet, write_scratch
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.parse import parquet_file
from shardwright.sources.parse.parquet_file import ClassNames, ParquetReader, RowGroup
from shardwright.sources.plan import Claim, Fact, Found, Plan, Rank
from shardwright.storage import Blob
from shardwright.text import printable

_is_parquet_name = name_test(rf".*\.({'|'.join(parquet_file.EXTENSIONS)})")

_SAMPLED_FILES = 8
_MOST_ILLUSTRATIONS = 20
_TASK_BYTES = 32 << 20


class RowGroups(NamedTuple):
    """A task."""

    shard: ShardFile
    groups: list[RowGroup]


class _StoredFile(NamedTuple):
    cell: FileCell
    blob: Blob | None  # None for an empty cell, and for a path that leads nowhere.
    extension: str | None = None  # By its first bytes, or else by its name.


@dataclass(frozen=True)
class ParquetFiles(Container):
    name = "parquet"
    looks_for = "Parquet files with images"
    best_rank = Rank.ARRAY_FILES

    files: ParquetLayout
    first_file: str
    study: ParquetStudy
    class_names: ClassNames

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        shards = _parquet_files(survey)
        if shards is None:
            return None
        num_loose_images = survey.count_images()
        is_asked_for = survey.request.kind == cls.name
        if survey.request.labels and num_loose_images and not is_asked_for:
            return None
        for shard in shards.sample(_SAMPLED_FILES):
            try:
                sample = ParquetSample(shard)
            except DataError:
                if is_asked_for or num_loose_images <= _MOST_ILLUSTRATIONS:
                    raise
                continue
            # A folder of images may have an export lying about, and a repository a few illustrations.
            are_illustrations = num_loose_images <= min(_MOST_ILLUSTRATIONS, sample.reader.num_rows // 2)
            if sample.image_columns and (is_asked_for or are_illustrations or sample.only_names_images):
                reason = f"the column {sample.image_columns[0]!r} of {shard.name} holds images"
                return Claim(Rank.ARRAY_FILES, printable(reason), shards)
        return None

    @classmethod
    def plan_shards(cls, survey: Survey, shards: ShardSet) -> Plan:
        request = survey.request
        files = ParquetLayout(request, shards)
        samples = list(map(ParquetSample, shards._replace(known=files.files).sample(_SAMPLED_FILES)))
        tables = {sample.shard.relative for sample in samples if not sample.columns.files}
        if len(tables) == len(samples):
            raise DataError(
                f"no samples in {printable(samples[0].shard.path)}: no column holds images. "
                f"Its columns are {roles.listed(samples[0].columns.names)}."
            )
        splits = {file: files.splits_of(file)[0] for file in files.files if file not in tables}
        files.refuse_several_datasets(list(splits))
        with_files = [sample for sample in samples if sample.columns.files]
        study = ParquetStudy(request, with_files, files.class_names, has_splits=any(splits.values()))
        notes: list[Fact | Note] = [*files.notes, *study.roles.notes()]
        if files.card_file:
            notes.append(Fact("settings", printable(files.card_file), files.card_file))
        if not study.roles.split:
            notes += split_facts(splits, request)

        class_names = dict(study.class_names)
        label = study.roles.label
        is_numbered = label and label not in class_names and study.labels_are_indexes
        if is_numbered and roles.takes_class_list(
            study.fields, request.label_field, roles.USUAL_NAMES[Role.LABEL]
        ):
            listed, facts = class_list(shards, request)
            class_names |= {label or "": listed} if listed else {}
            notes += facts
        return Plan(
            "Parquet files",
            cls(study.request, shards, files, next(iter(splits)), study, class_names),
            notes,
            labels_from=origin_of(study.roles.has_labels),
            classes=class_names.get(label or "") or study.request.settled_classes,
            feature_settings=objects.feature_settings(study.request, study.roles, class_names),
            splits=files.splits,
            has_repeated_rows=study.has_row_a_box,
            worker_libraries=("pyarrow",),
        )

    def tasks(self, part: ShardFile) -> Iterable[Any]:
        if not self.files.is_listed(part.relative):
            return [Unused(part.relative)]
        reader = ParquetReader(part.path, part.stamp)
        if self.study.image not in reader.columns.files:
            return [warning(f"{part.name} has no images in {self.study.image!r}, and was left out.")]
        self.files.refuse_several_datasets([self.first_file, part.relative])
        # Small row groups share a task, which is full at TASK_SIZE rows.
        runs = batches_by_size(
            reader.row_groups(),
            lambda group: max(group.num_bytes, group.num_rows * _TASK_BYTES // TASK_SIZE),
            _TASK_BYTES,
        )
        return (RowGroups(part, groups) for groups in runs)

    def read(self, task: RowGroups, scratch: str) -> Iterator[Found]:
        shard, groups = task
        reader = ParquetReader(shard.path, shard.stamp)
        files = reader.columns.files
        class_names = {**self.class_names, **reader.columns.class_names}

        def size_of(row: dict[str, Any]) -> int:
            return sum(len(FileCell.of(row[column]).data or b"") for column in files)

        first_row = groups[0].first_row
        for rows in batches_by_size(reader.rows(groups), size_of, _TASK_BYTES, 4 * TASK_SIZE):
            stored = {column: self._store(shard, column, rows, first_row, scratch) for column in files}
            for position, row in enumerate(rows):
                own_files = {column: next(of_rows) for column, of_rows in stored.items()}
                try:
                    record = fields_of(row, files, class_names, shard.relative)
                    yield from self._samples(shard, record, own_files, first_row + position)
                except BadRow as fault:
                    yield Reject(f"{shard.name}:{first_row + position}", f"the row {fault}")
            first_row += len(rows)

    def _store(
        self, shard: ShardFile, column: str, rows: list[dict[str, Any]], first_row: int, scratch: str
    ) -> Iterator[_StoredFile]:
        """Where each row's file lies. Parquet compresses its pages, so those inside it are copied out."""
        cells = [FileCell.of(row[column]) for row in rows]
        copy = write_scratch((cell.data or b"" for cell in cells), scratch)
        # Copies of other rows start at the same offset, so the stamp tells them apart.
        stamp = f"{shard.stamp}:{column}:{first_row}"
        finder = ImageFinder.near(self.shards.tree, posixpath.dirname(shard.relative))
        written = [locate.with_forward_slashes("" if cell.data else cell.path or "") for cell in cells]
        offset = 0
        for cell, named in zip(cells, finder.find(list(map(ImageName, written)))):
            if cell.data:
                extension = names.sniff(cell.data[:16]) or names.extension(cell.path or "")
                yield _StoredFile(cell, Blob(copy, offset, len(cell.data), stamp), extension)
                offset += len(cell.data)
            elif named:
                yield _StoredFile(cell, named.as_image(), names.extension(named.path))
            else:
                yield _StoredFile(cell, None)

    def _samples(
        self, shard: ShardFile, record: dict[str, Any], files: dict[str, _StoredFile], row_number: int
    ) -> Iterator[Found]:
        """One row's sample, for each split that its file is in. Raises BadRow."""
        study = self.study
        where = source = default_id = f"{shard.name}:{row_number}"
        for file in files.values():
            if file.blob is None and file.cell.path:
                yield Reject(where, locate.why_missing(file.cell.path, shard.name))
                return
        cell, image, extension = files.pop(study.image)
        if image is None:
            raise BadRow("has no image")

        if study.paths_are_ids and cell.path:
            default_id = printable(locate.with_forward_slashes(cell.path))
        elif cell.path and not study.roles.id:
            record.setdefault(f"{study.image}/path", cell.path)
        if study.has_row_a_box:  # The rows of one image are known by its bytes.
            source = hashlib.sha256(cell.data).hexdigest()[:32] if cell.data else printable(cell.path or "")
            default_id = default_id if study.paths_are_ids else source
        captions = record.pop(study.captions, []) if study.captions else None
        row = read_row(record, study.roles, self.request, where)._replace(number=row_number)
        if captions is not None:
            annotation = Annotation(Captions, Captions.parse(captions, where))
            row = row._replace(annotations=(*row.annotations, annotation))
        companions = {
            companion_extension(column, file.extension): file.blob
            for column, file in files.items()
            if file.blob
        }
        for split in self.files.splits_of(shard.relative):
            if study.roles.split and not (split or row.split):
                raise BadRow(NO_SPLIT)
            if split and row.split not in (None, split):
                yield SPLIT_OVERRULED
            yield make_sample(
                row,
                source=source,
                image=image,
                lossless=extension in names.LOSSLESS,
                default_id=default_id,
                default_split=split,
                declared_in=where,
                companions=companions,
            )


def _parquet_files(survey: Survey) -> ShardSet | None:
    if survey.form is SourceForm.FOLDER:
        files = sorted(path for path in survey.other_files() if _is_parquet_name(posixpath.basename(path)))
        return ShardSet(survey.tree, files, _is_parquet_name) if files else None
    claim = claim_shards(survey, Rank.ARRAY_FILES, "Parquet", _is_parquet_name, _starts_as_parquet)
    return claim.findings if claim else None


def _starts_as_parquet(head: bytes) -> bool:
    return head.startswith(parquet_file.MAGIC + b"\x15")  # A table's header may start with the letters alone.
