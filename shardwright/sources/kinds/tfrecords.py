"""TFRecord files of `tf.train.Example` that no metadata describes."""

import re
from dataclasses import dataclass

from shardwright.dataset import layout
from shardwright.dataset.sample import Note
from shardwright.outputs.wire import framing
from shardwright.sources.containers import examples
from shardwright.sources.containers.examples import Content, DecodedRecord, FeatureSpec
from shardwright.sources.containers.records import RecordFiles, first_examples, is_tfrecord_name
from shardwright.sources.containers.source import claim_shards, class_list, origin_of, split_facts
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Role, Roles
from shardwright.sources.fields.study import choose_image, study_packed_fields
from shardwright.sources.files import meanings
from shardwright.sources.files.shards import ShardFile, ShardSet, split_of_shard
from shardwright.sources.files.survey import Survey
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.text import printable

_IMAGE_NAMES = ("image", "image/encoded", "imageraw", "imagebytes", "img")
_SLIM_LABEL = "image/class/label"
_TFDS_NAME = re.compile(r"(?P<dataset>[a-z][a-z0-9_]*)-(?P<split>[a-z][a-z0-9_]*)\.tfrecord-\d+-of-\d+")


@dataclass(frozen=True)
class TfRecordFiles(RecordFiles):
    name = "tfrecords"
    looks_for = "TFRecord files"
    best_rank = Rank.RECORD_FILES

    found: Roles
    specs: dict[str, FeatureSpec]

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        noun = "a TFRecord file"
        return claim_shards(survey, Rank.RECORD_FILES, noun, is_tfrecord_name, framing.is_record_start)

    @classmethod
    def plan_shards(cls, survey: Survey, shards: ShardSet) -> Plan:
        request = survey.request
        records = first_examples(shards)
        where = printable(shards.first_path)
        seen = roles.fields_in(sorted(features) for features in records)
        images = [field for field in seen if any(examples.is_image(each.get(field, ())) for each in records)]
        image = choose_image(seen, [roles.named(seen, _IMAGE_NAMES), images], request, where)
        slim = [_SLIM_LABEL] if _SLIM_LABEL in seen else []
        request, found = study_packed_fields(
            request, list(map(examples.plain_fields, records)), where, declared=slim
        )
        found = found._replace(image=image)

        notes: list[Fact | Note] = [*found.notes()]
        if not found.split:
            notes += split_facts({file: _split_in(file) for file in shards.known}, request)
        classes, specs = None, {}
        labels = [value for features in records for value in features.get(found.label or "", ())]
        # Among several labels, a record may have an empty list, and multi-hot ones are often floats.
        are_indexes = request.multi_label or any(isinstance(value, int) for value in labels)
        usual_labels = (*roles.USUAL_NAMES[Role.LABEL], _SLIM_LABEL)
        if found.label and are_indexes and roles.takes_class_list(seen, request.label_field, usual_labels):
            classes, facts = class_list(shards, request)
            specs = {found.label: FeatureSpec(Content.LABEL, classes=classes)}
            notes += facts
        reader = cls(request, shards, found, specs)
        return Plan(
            "TFRecord files", reader, notes, origin_of(found.has_labels), classes or request.settled_classes
        )

    def decode(self, data: bytes, where: str) -> DecodedRecord:
        return examples.decode(data, self.found, self.specs, self.request, where)

    def split_of(self, shard: ShardFile) -> str | None:
        return _split_in(shard.relative)


def _split_in(file: str) -> str | None:
    """TFDS's `NAME-SPLIT.tfrecord-…` gives any split, but `val-images` and `val/pets-images` are val."""
    folder, _, name = file.rpartition("/")
    words = _TFDS_NAME.fullmatch(name)
    if not words or not layout.SPLIT.fullmatch(words["split"]):
        return split_of_shard(file)
    if meanings.split_of_path(words["split"]):
        return words["split"]
    if meanings.is_split(words["dataset"]):
        return words["dataset"]
    return meanings.split_of_path(folder) or words["split"]
