"""Gather: make one sample of the rows that each give one label, one caption or one box of the same image."""

import hashlib
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.dataset.sample import Annotation, NoteKind, Sample, warning
from shardwright.errors import DataError
from shardwright.features.captions import Captions
from shardwright.features.labels import Labels
from shardwright.features.meta import Meta
from shardwright.features.objects import Objects
from shardwright.sources.fields.roles import Role
from shardwright.sources.request import Request, build_command, choices
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.grouping import Regroup, bucket_count, bucket_of, by_bucket

_ONE_LABEL_EACH = warning(
    "--multi-label: a class folder gives its images one label each. Files of one name in several folders "
    "stay different samples."
)


def with_label_lists(chunk: Chunk, separator: str | None) -> Chunk:
    """For --multi-label: a label that no field gave, such as a folder's name, becomes a list."""
    if all(row.label is None for row in chunk.samples):
        return chunk
    result = chunk.without_samples()
    for row in chunk.samples:
        if row.label is not None:
            others = dict(row.annotations)
            names = Labels.parse([*others.pop(Labels, ()), *Labels.split(row.label, separator)], row.source)
            annotations = (Annotation(Labels, names), *itertools.starmap(Annotation, others.items()))
            if separator is None and f"/{row.label}/" in f"/{row.source}":
                result.notes[_ONE_LABEL_EACH] += 1
            row = row._replace(label=None, annotations=annotations)
        result.samples.append(row)
    return result


def rows_by_sample(chunk: Chunk) -> Iterator[list[Sample]]:
    """The rows that have one split, id and image, in the source's order."""

    def identity(row: Sample) -> tuple[Any, ...]:
        return row.split, row.id, row.source

    ordered = sorted(chunk.samples, key=lambda row: (identity(row), row.row_number, row.declared_in))
    for _, rows in itertools.groupby(ordered, identity):
        yield list(rows)


def has_several_captions(chunk: Chunk, caption_field: str | None) -> bool:
    """Whether some image has rows with different captions."""
    if caption_field is None:
        return False
    repeated = (rows for rows in rows_by_sample(chunk) if len(rows) > 1)
    return any(len({repr(_fields(row).get(caption_field)) for row in rows}) > 1 for rows in repeated)


def gather_rows(chunk: Chunk, caption_field: str | None) -> Chunk:
    """Rows that contradict each other are left apart, and are refused later for sharing an id."""
    result = chunk.without_samples()
    for rows in rows_by_sample(chunk):
        if caption_field is not None:
            rows = [_with_caption_as_feature(row, caption_field) for row in rows]
        merged = _merged(rows) if len(rows) > 1 else None
        result.samples += rows if merged is None else [merged]
    return result


def refuse_scattered_rows(chunk: Chunk, census: Census, request: Request) -> Chunk:
    """Where each row has an id of its own, an image would be stored once for each, with one label or box."""
    rows = [row for row in chunk.samples if dict(row.annotations).keys() & {Labels, Objects}]
    ids = defaultdict(set)
    for row in rows:
        ids[row.source, row.split].add(row.id)
    scattered = [image for image, own in ids.items() if len(own) > 1]
    if not scattered:
        return chunk
    source, split = min(scattered)
    first, second, *_ = sorted(ids[source, split])
    purposes = {Role.IMAGE: "make one sample of each image", Role.ID: "keep each row as a sample"}
    commands = {
        purposes[Role(note.role)]: build_command(request, id_field=note.text)
        for note in sorted(census.notes, reverse=True)
        if note.kind == NoteKind.FIELD and note.role in purposes
    }
    raise DataError(
        f"{source} has rows with different ids, such as {first!r} and {second!r}, so each sample would "
        f"have only some of its labels or boxes. Say with --id-field what a sample is.{choices(commands)}"
    )


def _image_key(row: Sample) -> bytes:
    return hashlib.sha256(row.source.encode()).digest()


def _fields(row: Sample) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(row.meta or "{}")
    return fields


def _with_caption_as_feature(row: Sample, caption_field: str) -> Sample:
    fields = _fields(row)
    raw = fields.pop(caption_field, None)
    items = raw if isinstance(raw, list) else [raw]
    # An object is no text, but nothing may be lost.
    texts = [
        json.dumps(item, ensure_ascii=False) if isinstance(item, dict | list) else item for item in items
    ]
    captions = Annotation(Captions, Captions.parse(texts, row.declared_in))
    return row._replace(meta=Meta.parse(fields), annotations=(*row.annotations, captions))


def _merged(rows: Sequence[Sample]) -> Sample | None:
    first = rows[0]
    features = dict(first.annotations).keys()
    if not features or any(
        row.label != first.label or dict(row.annotations).keys() != features for row in rows
    ):
        return None
    annotations = []
    for feature in features:
        value = feature.merge([dict(row.annotations)[feature] for row in rows])
        if value is None:
            return None
        annotations.append(Annotation(feature, value))
    return first._replace(annotations=tuple(annotations), meta=_merged_meta(rows))


def _merged_meta(rows: Sequence[Sample]) -> str:
    """A field in which the rows differ becomes a list, with one item for each row."""
    each = [_fields(row) for row in rows]
    merged = {}
    for name in {name for fields in each for name in fields}:
        values = [fields.get(name) for fields in each]
        merged[name] = values[0] if all(value == values[0] for value in values) else values
    return Meta.parse(merged)


class GatherRows(JobTransform):
    """Chunks of rows in, chunks of samples out.

    One caption an image stays in `meta`. Only if some image has several do all become `captions`.
    """

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        workers, caption_field = self.job.workers, self.job.source.caption_field

        def route(chunk: Chunk, census: Census) -> Iterator[tuple[int, Chunk]]:
            buckets = bucket_count(census.num_samples, workers)
            return by_bucket(chunk, lambda row: bucket_of(_image_key(row), buckets))

        def gather(chunk: Chunk, gathers_captions: bool) -> Chunk:
            return gather_rows(chunk, caption_field if gathers_captions else None)

        if self.job.options.multi_label:
            chunks |= beam.Map(with_label_lists, self.job.options.label_separator)
        census = chunks | TakeCensus()
        grouped = chunks | Regroup(route, census) | beam.Values()
        if self.job.options.id_field is None:
            grouped |= beam.Map(refuse_scattered_rows, AsSingleton(census), self.job.request)
        gathers_captions = grouped | beam.Map(has_several_captions, caption_field) | beam.CombineGlobally(any)
        return grouped | beam.Map(gather, AsSingleton(gathers_captions))
