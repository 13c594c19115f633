"""CIFAR-10 and CIFAR-100 in their binary form: a label or two, then 32 x 32 pixels a plane."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import RawLayout
from shardwright.errors import DataError, UsageError
from shardwright.features.meta import Meta
from shardwright.sources.containers.examples import DecodedRecord
from shardwright.sources.containers.records import RecordFiles
from shardwright.sources.containers.source import claim_shards, name_test
from shardwright.sources.fields import roles
from shardwright.sources.fields.roles import Role
from shardwright.sources.fields.rows import Row
from shardwright.sources.files import meanings
from shardwright.sources.files.listing import TASK_SIZE
from shardwright.sources.files.shards import ShardFile, ShardSet
from shardwright.sources.files.survey import Survey
from shardwright.sources.parse.classes import class_name, container_classes
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.text import printable


class _LabelByte(NamedTuple):
    field: str
    names_file: str
    num_classes: int


_CIFAR_10 = [_LabelByte("label", "batches.meta.txt", 10)]
_CIFAR_100 = [
    _LabelByte("coarse_label", "coarse_label_names.txt", 20),
    _LabelByte("fine_label", "fine_label_names.txt", 100),
]
_IMAGE_BYTES = 3 * 32 * 32
_LAYOUT = RawLayout(height=32, width=32, channels=3, planar=True)
_PICKLES = ("data_batch_1", "batches.meta")
_is_batch_name = name_test(r"(data_batch_\d+|test_batch|train|test)\.bin")


@dataclass(frozen=True)
class CifarBatches(RecordFiles):
    name = "cifar"
    looks_for = "CIFAR binary batches"
    best_rank = Rank.EXACT_NAMES
    takes = ()

    classes_by_field: dict[str, tuple[str, ...]]  # In the order of a record's bytes.
    label_field: str

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        if claim := claim_shards(survey, Rank.EXACT_NAMES, "a CIFAR batch", _is_batch_name):
            return claim
        has_pickles = any(posixpath.basename(path) in _PICKLES for path in survey.other_files())
        if has_pickles and not survey.count_images():
            return Claim(Rank.TELLTALE, "it has the files of CIFAR's Python version")
        return None

    @classmethod
    def plan_shards(cls, survey: Survey, shards: ShardSet | None) -> Plan:
        request = survey.request
        if shards is None:
            raise DataError(
                f"{printable(request.path)} is CIFAR's Python version, and nothing is ever unpickled. "
                "Download its binary version."
            )
        label_bytes = _CIFAR_10 if "batch" in storage.name(shards.first_path).lower() else _CIFAR_100
        finest = label_bytes[-1]
        kind = f"CIFAR-{finest.num_classes} binary batches"
        for role in (Role.ID, Role.IMAGE):
            if roles.flag_for(role, request) is not None:
                raise UsageError(f"--{role}-field does not apply to {kind}. Leave it out.")

        if request.target_field or "," in (request.label_field or ""):
            flag = "--target-field" if request.target_field else "--label-field with several fields"
            raise UsageError(f"{flag} does not apply to {kind}, which hold classes. Leave it out.")

        classes_by_field, facts = {}, []
        for field, names_file, num_classes in label_bytes:
            path = storage.join(storage.parent(shards.first_path), names_file)
            listed = container_classes(survey.text(path))
            classes_by_field[field] = listed or tuple(map(str, range(num_classes)))
            facts += [Fact("classes", names_file, shards.tree.relative(path))] if listed else []
        where = printable(shards.first_path)
        fields = roles.fields_in([classes_by_field, ["label"]])
        roles.check_flags(fields, request, where)
        chosen = roles.choose_field(Role.LABEL, fields, request, where, [[finest.field]])
        label_field = finest.field if chosen == "label" else chosen or ""
        reader = cls(request, shards, classes_by_field, label_field)
        return Plan(kind, reader, facts, classes=classes_by_field.get(label_field))

    def needs_plain_copy(self, shard: ShardFile) -> bool:
        return False

    def split_of(self, shard: ShardFile) -> str | None:
        return meanings.split_of_path(storage.name(shard.path))

    def records(self, shard: ShardFile, path: str) -> Iterator[tuple[int, bytes]]:
        size = len(self.classes_by_field) + _IMAGE_BYTES
        if shard.entry.size % size or not shard.entry.size:
            raise DataError(
                f"{printable(shard.path)} is damaged: its {shard.entry.size:,} bytes are not a whole number "
                f"of records of {size:,}. Restore the file."
            )
        with storage.open_read(path) as file:
            for block_start in range(0, shard.entry.size, TASK_SIZE * size):
                block = file.read(TASK_SIZE * size)
                for start in range(0, len(block) - size + 1, size):
                    yield block_start + start, block[start : start + size]

    def decode(self, data: bytes, where: str) -> DecodedRecord:
        labels = {
            field: class_name(index, classes)
            for (field, classes), index in zip(self.classes_by_field.items(), data)
        }
        label = labels.pop(self.label_field, None)
        return DecodedRecord(Row(label=label, meta=Meta.parse(labels)), data[-_IMAGE_BYTES:], {}, _LAYOUT)
