"""A dataset that shardwright built. Its output decodes each record, and its features each value."""

import contextlib
import dataclasses
import functools
import itertools
import posixpath
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset import index, layout
from shardwright.dataset.manifest import Manifest, Shard
from shardwright.dataset.sample import Annotation, ImageOrigin, Parent, Sample, parent_id
from shardwright.dataset.schema import ID, IMAGE
from shardwright.errors import BadRow, DataError, damage
from shardwright.features import Feature
from shardwright.features.companions import Companions
from shardwright.features.label import Label
from shardwright.features.labels import Labels
from shardwright.features.meta import Meta
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.features.target import Target
from shardwright.outputs import Output, all_outputs
from shardwright.outputs.end_to_end import EndToEndOutput
from shardwright.outputs.tfrecord import TfRecordOutput
from shardwright.outputs.webdataset import LABEL_NAME
from shardwright.outputs.wire import framing
from shardwright.sources.containers.examples import DecodedRecord
from shardwright.sources.containers.records import (
    SAMPLED_FILES,
    SAMPLED_RECORDS,
    RecordFiles,
    is_tfrecord_name,
)
from shardwright.sources.containers.source import claim_shards
from shardwright.sources.containers.versions import (
    UNKNOWN_COUNT,
    BuiltShards,
    as_built,
    copy_as_tfrecords,
    find_version,
)
from shardwright.sources.fields import roles
from shardwright.sources.fields.rows import read_built_row
from shardwright.sources.fields.study import settle_labels
from shardwright.sources.files.shards import ShardFile
from shardwright.sources.files.survey import Survey
from shardwright.sources.parse import strict_json
from shardwright.sources.plan import Claim, Found, Plan, Rank, with_spool
from shardwright.sources.request import build_command, choices, some
from shardwright.text import printable


class _StoredSample(NamedTuple):
    id: str
    image: bytes
    features: dict[type[Feature], Any]


@dataclass(frozen=True)
class BuiltDataset(RecordFiles):
    name = "shardwright"
    looks_for = "a shardwright dataset"
    takes = ()

    folder: str  # The version's.
    output: Output
    dataset: Manifest

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        version = survey.once(find_version)
        built = version.built if version else _loose_shards(survey)
        if built is None:
            return None
        manifest_path = storage.join(built.folder, layout.MANIFEST)
        shown = survey.tree.relative(manifest_path) or layout.MANIFEST
        return Claim(Rank.METADATA, f"{printable(shown)} lists its shards", built)

    @classmethod
    def plan_shards(cls, survey: Survey, built: BuiltShards) -> Plan:
        request, dataset, output = survey.request, built.manifest, built.output
        reader = cls(request, built.shards, built.folder, output, dataset)
        reader._refuse_missing_shards()
        if request.objects_field and dataset.recipe.get("resize"):
            raise DataError(
                f"--objects-field: the images of {printable(request.path)} were resized, and the boxes in "
                "their `meta` were not. Build from the data that it was made of."
            )
        keeps_labels = request.label_field is None and request.label_separator is None
        classes = tuple(dataset.classes) if keeps_labels else None
        fields = [IMAGE, ID, Label.name, LABEL_NAME]
        if request.id_field or request.label_field or request.target_field or request.objects_field:
            metas = list(reader._first_metas())
            fields = roles.fields_in([fields, *metas])
            if request.label_field or request.objects_field:
                request = settle_labels(request, metas)
                classes = request.settled_classes
        roles.check_flags(fields, survey.request, printable(built.shards.tree.root))
        if dataset.schema.has(Labels) and request.wants_labels and request.label_field in (None, Label.name):
            request = dataclasses.replace(request, multi_label=True)
        return Plan(
            f"shardwright dataset ({'TFRecords' if isinstance(output, TfRecordOutput) else output.name})",
            dataclasses.replace(reader, request=request),
            classes=classes or None,
            lists_all_classes=False,
            feature_settings={feature.name: feature.to_json() for feature in dataset.schema.spatial},
            splits=tuple(dataset.splits),
            is_built=True,
            digest=dataset.digest or None,
            worker_libraries=output.libraries,
        )

    @property
    def is_from_steps(self) -> bool:
        return self.dataset.is_from_steps

    @functools.cached_property
    def _listed_shards(self) -> dict[str, tuple[str, Shard]]:
        """Each one's split and its entry in the manifest, by its file's name."""
        return {
            storage.name(shard.files[self.output.name].path): (split, shard)
            for split, shards in self.dataset.shards.items()
            for shard in shards
        }

    @property
    def _is_read_in_place(self) -> bool:
        return isinstance(self.output, EndToEndOutput)

    @property
    def _is_framed(self) -> bool:
        """TFRecords mark their own ends, so they can be read where the index was not copied along."""
        return isinstance(self.output, TfRecordOutput) or not self._is_read_in_place

    def needs_plain_copy(self, shard: ShardFile) -> bool:
        # Masks, polygons and arrays need no copy, but `read` needs the scratch folder for them.
        spools = bool(self.dataset.schema.spatial or self.dataset.schema.array_columns)
        return not self._is_read_in_place or spools or super().needs_plain_copy(shard)

    def make_plain_copy(self, shard: ShardFile, scratch: str) -> str:
        if not self._is_read_in_place:
            _, entry = self._listed(shard)
            return copy_as_tfrecords(
                shard.path, self.output, self.dataset.schema, self.folder, entry, scratch
            )
        return super().make_plain_copy(shard, scratch) if super().needs_plain_copy(shard) else shard.path

    def read(self, task: ShardFile, scratch: str) -> list[Found]:
        found = super().read(task, scratch)
        return with_spool(scratch, lambda spool: (_spooled(item, spool) for item in found))

    def scan(self, shard: ShardFile, path: str) -> Iterator[Found]:
        split, entry = self._listed(shard)
        lacks = self.dataset.splits[split].lacks
        origins = self._origins(entry)
        for found in super().scan(shard, path):  # One for each record.
            origin = next(origins, None)
            if isinstance(found, Sample):
                annotations = tuple(one for one in found.annotations if one.feature.name not in lacks)
                found = found._replace(annotations=annotations, origin=origin)
                if self.is_from_steps:
                    found = found._replace(parent=Parent(parent_id(found.id)))
            yield found

    def _origins(self, shard: Shard) -> Iterator[ImageOrigin]:
        """Shards that were copied without their index are a first source themselves."""
        file = shard.files.get(layout.INDEX)
        if file is None:
            return
        [data] = storage.read_if_there([storage.join(self.folder, file.path)])
        if data is None:
            return
        rows = index.decode(data, self.folder, shard)
        for position in range(len(rows)):
            row = rows[position]
            to_source = index.stored_to_source(row, row.annotations, self.dataset.recipe)
            yield ImageOrigin((row.original_width, row.original_height), to_source)

    def records(self, shard: ShardFile, path: str) -> Iterator[tuple[int, bytes]]:
        if self._is_framed:
            for offset, data in super().records(shard, path):
                yield offset - framing.HEAD, b"".join(framing.frame(data))
            return
        _, entry = self._listed(shard)
        rows = index.load(self.folder, entry)
        with storage.open_read(path) as file:
            for position in range(len(rows)):
                place = rows[position].places[self.output.name]
                file.seek(place.offset)
                data = file.read(place.length)
                if len(data) < place.length:
                    raise damage(printable(shard.path), "is cut short")
                yield place.offset, data

    def decode(self, data: bytes, where: str) -> DecodedRecord:
        sample_id, image, features = self._stored(data)
        label = features.pop(Label, None)
        if Labels in features:
            label = list(features.pop(Labels))
        meta = self._pop_fields(features)
        companions = features.pop(Companions, None) or {}
        row = read_built_row(where, self.request, sample_id=sample_id, label=label, meta=meta)
        annotations = [Annotation(feature, value) for feature, value in features.items() if value is not None]
        return DecodedRecord(row._replace(annotations=(*row.annotations, *annotations)), image, companions)

    def _pop_fields(self, features: dict[type[Feature], Any]) -> dict[str, Any]:
        """What flags may choose among: `meta`, and for --target-field the present targets too."""
        meta = features.pop(Meta, None)
        fields = strict_json.loads(meta) if meta else {}
        if self.request.target_field:
            fields |= features.pop(Target, None) or {}
        return fields

    def split_of(self, shard: ShardFile) -> str:
        split, _ = self._listed(shard)
        return split

    def stated_count(self, shard: ShardFile) -> int | None:
        _, entry = self._listed(shard)
        return None if entry.num_samples == UNKNOWN_COUNT else entry.num_samples

    def _stored(self, data: bytes) -> _StoredSample:
        try:
            output = TfRecordOutput() if self._is_framed else self.output
            values = output.decode(data, self.dataset.schema)
            features = {type(feature): feature.decode(values) for feature in self.dataset.schema.features}
        except (ValueError, IndexError, TypeError):
            raise BadRow("does not have the features that its manifest lists") from None
        if not values[IMAGE]:
            raise BadRow("has no image")
        return _StoredSample(values[ID], values[IMAGE], features)

    def _listed(self, shard: ShardFile) -> tuple[str, Shard]:
        name = storage.name(shard.path)
        if not shard.path.startswith(self.folder.rstrip("/") + "/"):
            command = build_command(self.request, path=self.folder)
            raise DataError(
                f"SOURCE holds the dataset {printable(self.folder)}, and also {printable(shard.path)}, "
                f"which is no part of it.{choices({'build from that dataset alone': command})}"
            )
        if name not in self._listed_shards:
            raise DataError(
                f"{printable(shard.path)} is not in the {layout.MANIFEST} beside it. Move it away."
            )
        return self._listed_shards[name]

    def _first_metas(self) -> Iterator[dict[str, Any]]:
        with tempfile.TemporaryDirectory() as scratch:
            for shard in self.shards.sample(SAMPLED_FILES if self._is_read_in_place else 1):
                path = shard.path if self._is_read_in_place else self.make_plain_copy(shard, scratch)
                for _, data in itertools.islice(self.records(shard, path), SAMPLED_RECORDS):
                    with contextlib.suppress(BadRow):
                        yield self._pop_fields(self._stored(data).features)

    def _refuse_missing_shards(self) -> None:
        """A folder must have all that its manifest lists. Files named outright are what is wanted."""
        if self.shards.is_shard is None:
            return
        present = [shard.relative for shard in self.shards.walk() if isinstance(shard, ShardFile)]
        if missing := sorted(self._listed_shards.keys() - set(map(posixpath.basename, present))):
            raise self.shards.lacks(f"{some(missing)}, which {layout.MANIFEST} lists", present)


def _spooled(found: Found, spool: AnnotationSpool) -> Found:
    """A sample whose masks, polygons and arrays lie in the spool, since they are too large for a shuffle."""
    if not isinstance(found, Sample) or not found.annotations:
        return found
    annotations = [Annotation(feature, feature.spooled(value, spool)) for feature, value in found.annotations]
    return found._replace(annotations=tuple(annotations))


def _loose_shards(survey: Survey) -> BuiltShards | None:
    """Where SOURCE is some of a dataset's shards, and not its version's folder."""
    for name, output in all_outputs().items():
        is_shard = is_tfrecord_name if name == TfRecordOutput.name else output.is_shard_path
        if claim := claim_shards(survey, Rank.METADATA, "a shard", is_shard):
            return as_built(claim.findings)
    return None
