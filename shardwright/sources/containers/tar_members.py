"""A tar's members: which make one sample, what its label files say, and what the first ones show of all."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardwright.dataset.schema import ID
from shardwright.errors import BadRow
from shardwright.features.label import several_labels
from shardwright.features.labels import Labels
from shardwright.features.meta import Meta
from shardwright.limits import MAX_ROW_BYTES
from shardwright.outputs import webdataset
from shardwright.sources.fields.roles import LABEL_NAME, OBJECT_CLASS_NAMES, Roles, field_key, named
from shardwright.sources.fields.rows import Row, RowReader, read_built_row, read_row
from shardwright.sources.files import names, text
from shardwright.sources.files.bundles import Bundle, Suffixes, bundle
from shardwright.sources.files.shards import ShardFile, open_plain, split_of_shard
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.classes import class_name
from shardwright.sources.request import NO_LABEL, Request
from shardwright.storage import tar_index
from shardwright.storage.tar_index import Member
from shardwright.text import printable

Members = dict[str, Member]
"""By name."""
LONGEST_CLS = 4096

_CLS = ".cls"
_ALWAYS_IN_OURS = set(webdataset.SAMPLE_FIELDS) - {webdataset.LABEL_NAME}
_SEVERAL_NUMBERS = re.compile(r"\d+([\s,]+\d+)+")
MOST_TARS = 64
_MEMBERS_IN_ALL = 100_000
_BYTES_IN_ALL = 256 << 20
_JSON_FILES_A_TAR = 8


class TarSample(NamedTuple):
    key: str
    image: Member
    files: dict[str, Member]  # By what follows the image's stem.

    @property
    def json(self) -> Member | None:
        return self.files.get("json") or self.files.get(f"{names.extension(self.image.name)}.json")


class KeyContents(NamedTuple):
    """What the members that share a key turn out to be."""

    samples: list[TarSample]
    others: list[str]  # The names of the members that belong to no sample.


def key_of(name: str) -> str:
    """WebDataset's own rule: all before the first dot of the file's name."""
    dot = name.find(".", name.rfind("/") + 1)
    return name if dot < 0 else name[:dot]


def group_by_key(members: Iterable[Member]) -> list[Members]:
    """They need not be neighbours, since `tar` packs in any order. A repeated name starts a new group."""
    latest: dict[str, Members] = {}
    groups = []
    links = []
    for member in members:
        if any(names.is_skipped(step) and step != ".." for step in member.name.split("/")):
            continue
        key = key_of(member.name)
        if key not in latest or member.name in latest[key]:
            latest[key] = {}
            groups.append(latest[key])
        latest[key][member.name] = member
        if member.link is not None:
            links.append((latest[key], member.name, member.link))
    for group, name, target_name in links:
        if target := latest.get(key_of(target_name), {}).get(target_name):
            group[name] = target._replace(name=name)
    return groups


def contents_of(group: Members, flagged: Suffixes) -> KeyContents:
    bundles, others = bundle(group, flagged, rare=())
    if not bundles:  # Beside a common image, a rare one with the same key is its companion.
        bundles, others = bundle(group, flagged)
    key = key_of(next(iter(group)))
    # `x.cls` describes `x.left.jpg` and `x.right.jpg` alike.
    shared = {name[len(key) + 1 :].lower(): group[name] for name in others if not _is_numbered(name, key)}
    samples = []
    for item in bundles:
        own = {suffix: group[name] for suffix, name in item.files.items()}
        samples.append(TarSample(_sample_key(item, bundles, key), group[item.image], shared | own))
    if samples and shared:
        others = [name for name in others if group[name] not in shared.values()]
    return KeyContents(samples, others)


def _is_numbered(name: str, key: str) -> bool:
    """Whether a digit follows the key's dot, as in `a 2.0.jpg`: then the dot is part of the name."""
    return name[len(key) + 1 :][:1].isdigit()


def _sample_key(item: Bundle, bundles: list[Bundle], key: str) -> str:
    if len(bundles) == 1:
        return item.stem if _is_numbered(item.stem, key) else key
    with_its_stem = sum(other.stem == item.stem for other in bundles[:8])
    return item.image if with_its_stem > 1 else item.stem


def is_ours(record: dict[str, Any]) -> bool:
    """Whether shardwright wrote this JSON. The tar may have been copied without its manifest."""
    return record.keys() - {webdataset.LABEL_NAME, Meta.name} == _ALWAYS_IN_OURS


def flag_allows_cls(request: Request) -> bool:
    if request.label_field is None:
        return request.wants_labels and not request.label_columns
    return field_key(request.label_field) == "cls"


class TarRowReader:
    def __init__(self, request: Request, cls_names: tuple[str, ...] | None, has_label_names: bool) -> None:
        """With `has_label_names`, the labels are names in the JSON, and `.cls` holds only their indexes."""
        self._request = request
        self._cls_names = cls_names
        self._has_label_names = has_label_names
        self._with_label = RowReader(request, [LABEL_NAME] if has_label_names else [], has_image_path=False)
        unlabelled = dataclasses.replace(request, label_field=NO_LABEL, multi_label=False)
        self._without_label = RowReader(unlabelled, has_image_path=False)

    def roles(self, record: dict[str, Any], has_cls: bool, where: str) -> Roles:
        if is_ours(record):
            return Roles(id=ID, label=webdataset.LABEL_NAME, split="split")
        if has_cls and self._takes_cls(record):
            return self._without_label.roles(record, where)._replace(label=_CLS)
        return self._with_label.roles(record | ({"cls": ""} if has_cls else {}), where)

    def read(self, record: dict[str, Any], cls: bytes | None, where: str) -> Row:
        """Raises BadRow."""
        meta = record.get(Meta.name) or {}
        if is_ours(record) and isinstance(meta, dict):
            label = record.get(webdataset.LABEL_NAME)
            return read_built_row(
                where, self._request, sample_id=record[ID], label=label, split=record["split"], meta=meta
            )
        if cls is not None and named(self._request.target_field, ["cls"]):
            record = {**record, "cls": self._text_of(cls, where)}
        if cls is None or not self._takes_cls(record):
            return self._with_label.read(record, where)
        found = self._without_label.roles(record, where)._replace(label=_CLS)
        return read_row(record | {_CLS: self._names_in(cls, where)}, found, self._request, where)

    def _takes_cls(self, record: dict[str, Any]) -> bool:
        stronger = OBJECT_CLASS_NAMES if self._request.label_names_objects else [LABEL_NAME]
        has_own_label = self._request.label_field is None and named(record, stronger)
        return not has_own_label and flag_allows_cls(self._request)

    def _names_in(self, cls: bytes, where: str) -> list[str | None]:
        value = self._text_of(cls, where)
        if not _SEVERAL_NUMBERS.fullmatch(value):
            return [self._name_of(part) for part in Labels.split(value, self._request.label_separator)]
        if not self._request.multi_label:
            raise several_labels(where, value)
        return [self._name_of(number) for number in re.findall(r"\d+", value)]

    def _name_of(self, value: str) -> str | None:
        if value == "-1" or (self._cls_names and value.isdecimal()):
            return class_name(int(value), self._cls_names)
        if self._has_label_names and value.isdecimal():
            raise BadRow("has only a number as its label, where others have a label_name")
        return value

    def _text_of(self, cls: bytes, where: str) -> str:
        if len(cls) > LONGEST_CLS:
            raise BadRow("has a .cls file that is too long to be a label")
        return text.decode(cls, self._request.encoding, f"the .cls file of {where}").strip()


@dataclass
class TarSurvey:
    images: list[str] = field(default_factory=list)  # Each after its tar's name.
    has_cls: bool = False
    keys_repeat: bool = False  # From one tar to another of the same split.
    records: list[dict[str, Any]] = field(default_factory=list)  # Of some JSON members.


def survey_tars(tars: list[ShardFile], flagged: Suffixes, encoding: str) -> TarSurvey:
    found = TarSurvey()
    first_tar_with: dict[tuple[str | None, str], str] = {}  # By split and key.
    for tar in tars:
        members, records = _start_of(tar, encoding, _MEMBERS_IN_ALL // len(tars), _BYTES_IN_ALL // len(tars))
        found.records += records
        split = split_of_shard(tar.relative)
        for group in group_by_key(members):
            for sample in contents_of(group, flagged).samples:
                found.images.append(f"{tar.relative}/{sample.image.name}")
                found.has_cls |= "cls" in sample.files
                if first_tar_with.setdefault((split, sample.key), tar.relative) != tar.relative:
                    found.keys_repeat = True
    return found


def _start_of(
    tar: ShardFile, encoding: str, most_members: int, most_bytes: int
) -> tuple[list[Member], list[dict[str, Any]]]:
    members = []
    records: list[dict[str, Any]] = []
    with open_plain(tar.path) as file:
        for member in itertools.islice(tar_index.members(file, printable(tar.path)), most_members):
            members.append(member)
            if member.offset + member.size > most_bytes:
                break
            is_readable_json = member.name.endswith(".json") and member.size <= MAX_ROW_BYTES
            if is_readable_json and len(records) < _JSON_FILES_A_TAR:
                with contextlib.suppress(BadRow):
                    records.append(
                        strict_json.load_object(file.read(member.size), encoding, f"{tar.path}/{member.name}")
                    )
    return members, records
