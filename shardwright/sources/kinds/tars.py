"""WebDataset shards: tars in which the files of a sample share a key."""

import dataclasses
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright import storage
from shardwright.dataset.sample import Note, Reject, warning
from shardwright.errors import BadRow, DataError, UsageError
from shardwright.features.classes import clean_label
from shardwright.features.companions import EXTENSION as COMPANION_EXTENSION
from shardwright.features.meta import Meta
from shardwright.sources.containers import tar_members
from shardwright.sources.containers.source import (
    Container,
    claim_shards,
    class_list,
    name_test,
    origin_of,
    split_facts,
)
from shardwright.sources.containers.tar_members import LONGEST_CLS, TarRowReader, TarSample, is_ours
from shardwright.sources.fields import roles
from shardwright.sources.fields.objects import settle_objects
from shardwright.sources.fields.rows import SPLIT_OVERRULED, Row, make_sample
from shardwright.sources.fields.study import refuse_missing_labels, study_fields
from shardwright.sources.files import meanings, names
from shardwright.sources.files.bundles import Suffixes, companion_suffixes
from shardwright.sources.files.listing import TASK_SIZE, Unused
from shardwright.sources.files.meanings import TRAIN, are_numbered_parts
from shardwright.sources.files.second_images import refuse_second_images
from shardwright.sources.files.shards import ShardFile, ShardSet, split_of_shard
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.folders.patterns import LabelPattern
from shardwright.sources.parse import strict_json
from shardwright.sources.plan import Claim, Fact, Found, LabelOrigin, Plan, Rank
from shardwright.sources.request import NO_LABEL, Request, build_command, choices, some
from shardwright.storage import Blob, tar_index
from shardwright.text import printable

SHARD_AND_KEY = "shard/key"
"""As `--id-field`: ids that stay apart when keys repeat from shard to shard."""

_is_tar_name = name_test(r".*\.(tar|tgz|tar\.(gz|bz2|xz))")
_TAR_ENDING = re.compile(r"\.(tar(\.\w+)?|tgz)$")
_TARS_NAME = r"([^/]+)\.(?:tar|tgz)[.\w]*/"
_LABEL_FILES = {"cls", "json"}
_HAS_FOLDERS = warning("Folders inside a tar are not classes or splits. If they should be, unpack it first.")


@dataclass(frozen=True)
class TarShards(Container):
    name = "tars"
    looks_for = "WebDataset tars"
    best_rank = Rank.ARCHIVES
    takes = (*Container.takes, "label_pattern")

    rows: TarRowReader
    suffixes: Suffixes
    ids_name_their_shard: bool
    ignores_id_fields: bool
    label_pattern: LabelPattern | None  # It is searched for in `shard/member`.

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        return claim_shards(survey, Rank.ARCHIVES, "a tar", _is_tar_name, tar_index.is_header)

    @classmethod
    def plan_shards(cls, survey: Survey, shards: ShardSet) -> Plan:
        request = survey.request
        where = printable(shards.first_path)
        if request.image_field is not None:
            raise UsageError(
                "--image-field does not apply to WebDataset shards. Name a second image with --companion."
            )
        ignores_id_fields = request.id_field == SHARD_AND_KEY
        if ignores_id_fields:
            request = dataclasses.replace(request, id_field=None)
        masks = [storage.name(request.masks)] if request.masks and request.asks_for_masks else []
        suffixes = companion_suffixes([*request.companion, *masks, *(pair.where for pair in request.pair)])
        seen = tar_members.survey_tars(shards.sample(tar_members.MOST_TARS), suffixes, request.encoding)
        if not seen.images:
            others = " or the tars beside it" if len(shards.known) > 1 else ""
            raise DataError(
                f"no samples in {where}{others}. "
                "Looked for members such as 0001.jpg or 0001.png, with 0001.cls or 0001.json. "
                "If it is an archive of another kind of source, give it alone as SOURCE."
            )
        if request.kind is None:
            refuse_second_images(seen.images, request, cls.name)

        records = [_own_fields(record) for record in seen.records]
        fields = roles.fields_in(seen.records + records)
        roles.check_flags([*fields, "cls"] if seen.has_cls else fields, request, f"the JSON of {where}")
        has_flag = request.label_field is not None
        if seen.has_cls and not has_flag:
            request = settle_objects(request, records)
        else:
            has_splits = any(map(split_of_shard, shards.known))
            request, _ = study_fields(request, records, where, has_splits=has_splits, each_record=True)
        has_label_names = not has_flag and bool(roles.named(fields, [roles.LABEL_NAME]))
        takes_cls = seen.has_cls and not has_label_names and tar_members.flag_allows_cls(request)
        classes, facts = class_list(shards, request) if takes_cls else (None, [])
        rows = TarRowReader(request, classes, has_label_names)
        found = [rows.roles(record, seen.has_cls, where) for record in seen.records or [{}]]
        has_labels = any(item.has_labels for item in found)
        if not has_labels:
            refuse_missing_labels(request, fields, where)
        pattern = _label_pattern(request, shards, has_labels=has_labels, has_json=bool(seen.records))

        notes: list[Fact | Note] = [*facts, *sorted({note for item in found for note in item.notes()})]
        if not any(item.split for item in found):
            notes += split_facts({file: split_of_shard(file) for file in shards.known}, request)
        if seen.keys_repeat:
            notes.append(Fact("ids", "keys repeat from shard to shard, so each starts with its shard's name"))
        if pattern:
            notes.append(Fact("labels", "--label-pattern" if request.label_pattern else "the tars' names"))
        elif not has_labels and len(in_names := set(patterns.labels_in_paths(seen.images))) > 1:
            command = build_command(request, label_pattern=patterns.NAME_THEN_NUMBER)
            offer = choices({f"take labels such as {some(in_names)}": command})
            notes.append(warning(f"The images have no labels.{offer}"))
        reader = cls(
            request, shards, rows, suffixes, ignores_id_fields or seen.keys_repeat, ignores_id_fields, pattern
        )
        origin = LabelOrigin.PATHS if pattern else origin_of(has_labels)
        return Plan("WebDataset shards", reader, notes, origin, classes or request.settled_classes)

    def scan(self, shard: ShardFile, path: str) -> Iterator[Found]:
        with storage.open_read(path) as file:
            groups = tar_members.group_by_key(tar_index.members(file, printable(shard.path)))
        extensions = {names.extension(name) for group in groups for name in group}
        if not extensions & names.IMAGES:
            yield Unused(shard.relative)
            return
        if not (extensions & _LABEL_FILES or self.label_pattern) and any(
            "/" in name for group in groups[:100] for name in group
        ):
            yield _HAS_FOLDERS
        for start in range(0, len(groups), TASK_SIZE):
            samples = []
            for group in groups[start : start + TASK_SIZE]:
                contents = tar_members.contents_of(group, self.suffixes)
                samples += contents.samples
                if not contents.samples and any(names.extension(name) in _LABEL_FILES for name in group):
                    key = tar_members.key_of(contents.others[0])
                    yield Reject(f"{shard.name}/{printable(key)}", "the image is missing")
                else:
                    yield from map(Unused, contents.others)
            yield from self._read_samples(samples, shard, path)

    def _read_samples(self, samples: Sequence[TarSample], shard: ShardFile, path: str) -> Iterator[Found]:
        tar_split = split_of_shard(shard.relative)
        id_prefix = _TAR_ENDING.sub("", shard.name) + "/" if self.ids_name_their_shard else ""
        stamp = shard.stamp
        for sample, cls, loaded in _with_label_files(samples, path, self.request.encoding):
            source = f"{shard.name}/{printable(sample.image.name)}"
            try:
                if isinstance(loaded, BadRow):
                    raise BadRow(f"has a JSON file that {loaded}")
                if any(member.link is not None for member in (sample.image, *sample.files.values())):
                    raise BadRow("has a link to a file that is not in the tar")
                row = self.rows.read(loaded, cls, source)
            except BadRow as fault:
                yield Reject(source, f"the sample {fault}")
                continue
            if self.ignores_id_fields:
                row = row._replace(id=None)
            if self.label_pattern:
                row = row._replace(label=clean_label(self.label_pattern.label_in(source) or "") or None)
            yield from _split_warnings(sample, loaded, row, tar_split)
            companions, unused = self._companions(sample, path)
            yield from map(Unused, unused)
            yield make_sample(
                row,
                source=source,
                image=Blob(path, sample.image.offset, sample.image.size, stamp),
                lossless=names.extension(sample.image.name) in names.LOSSLESS,
                default_id=id_prefix + printable(sample.key),
                default_split=tar_split,
                companions=companions,
            )

    def _companions(self, sample: TarSample, path: str) -> tuple[dict[str, Blob], list[str]]:
        """The files that travel with the image, and the names of those that cannot."""
        companions = {}
        unused = []
        json_member = sample.json
        for suffix, member in sample.files.items():
            if suffix == "cls" or member is json_member:
                continue
            extension = self.suffixes.get(suffix, suffix)
            if COMPANION_EXTENSION.fullmatch(extension):
                companions[extension] = Blob(path, member.offset, member.size)
            else:
                unused.append(member.name)
        return companions, unused


def _own_fields(record: dict[str, Any]) -> dict[str, Any]:
    """The source's fields, which a tar of ours keeps in `meta`."""
    meta = record.get(Meta.name)
    return meta if is_ours(record) and isinstance(meta, dict) else record


def _with_label_files(
    samples: Sequence[TarSample], path: str, encoding: str
) -> Iterator[tuple[TarSample, bytes | None, dict[str, Any] | BadRow]]:
    """Each sample with its `.cls` and its JSON, which are read many at a time."""
    cls_members = [sample.files["cls"] for sample in samples if "cls" in sample.files]
    cls_ranges = [(path, member.offset, min(member.size, LONGEST_CLS + 1)) for member in cls_members]
    cls_files = iter(storage.read_ranges(cls_ranges))
    json_members = [sample.json for sample in samples]
    records = strict_json.load_objects(
        [(path, member.offset, member.size) for member in json_members if member], encoding
    )
    for sample, json_member in zip(samples, json_members):
        cls = (next(cls_files) or b"") if "cls" in sample.files else None
        yield sample, cls, next(records) if json_member else {}


def _split_warnings(
    sample: TarSample, record: dict[str, Any], row: Row, tar_split: str | None
) -> Iterator[Note]:
    if row.split:
        if tar_split not in (None, row.split) and not is_ours(record):
            yield SPLIT_OVERRULED
    elif "/" in sample.key:
        *folders, _ = sample.key.lower().split("/")
        if any(meanings.is_split(folder) and folder != (tar_split or TRAIN) for folder in folders):
            yield _HAS_FOLDERS


def _label_pattern(
    request: Request, shards: ShardSet, *, has_labels: bool, has_json: bool
) -> LabelPattern | None:
    """ImageNet comes as a tar for each class. Other tars with names of their own may be classes too."""
    if request.label_pattern is not None:
        if has_labels:
            command = build_command(request, label_pattern=None)
            raise UsageError(
                f"--label-pattern gives labels, and so do the tars.{choices({'use theirs': command})}"
            )
        return LabelPattern(re.compile(request.label_pattern))
    stems = [_TAR_ENDING.sub("", file) for file in shards.known]
    if has_labels or has_json or request.kind or not request.wants_labels or len(stems) < 2:
        return None
    if all(meanings.WORDNET_ID.fullmatch(posixpath.basename(stem)) for stem in stems):
        return LabelPattern(re.compile(_TARS_NAME))
    if are_numbered_parts(stems):
        return None
    commands = {
        "take each tar's name for its class": build_command(request, label_pattern=_TARS_NAME),
        "build without labels": build_command(request, label_field=NO_LABEL),
    }
    raise DataError(
        f"tars such as {some(shards.known)} hold no labels, and their names may be "
        f"classes.{choices(commands)}"
    )
