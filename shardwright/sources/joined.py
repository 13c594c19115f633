"""Several SOURCEs as one. Samples carry the names of their classes, so classes match by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardwright.dataset import layout
from shardwright.dataset.sample import Reject, Sample
from shardwright.errors import DataError
from shardwright.sources.files import meanings
from shardwright.sources.plan import Fact, Found, Kind, Plan
from shardwright.text import printable


class JoinedPart(NamedTuple):
    """A part or a task of one of the sources."""

    source_name: str
    own: Any


@dataclass(frozen=True)
class JoinedSources(Kind):
    """Each sample's `source` starts with the name of its SOURCE and a slash."""

    plans: Mapping[str, Plan]  # By those names, in order.

    def parts(self) -> Iterator[JoinedPart]:
        for name, plan in self.plans.items():
            yield from (JoinedPart(name, part) for part in plan.parts())

    def tasks(self, part: JoinedPart) -> Iterator[JoinedPart]:
        name, own = part
        return (JoinedPart(name, task) for task in self.plans[name].tasks(own))

    def read(self, task: JoinedPart, scratch: str) -> Iterator[Found]:
        name, own = task
        plan = self.plans[name]
        listed = frozenset(plan.classes or ())
        # As in `build train/ val/ out`. A source that names no split gives "train".
        default_split = None if plan.is_built else meanings.split_of_folder(name)
        for found in plan.read(own, scratch):
            if isinstance(found, Sample) and listed and found.label not in listed and found.label is not None:
                found = Reject(found.source, f"the label {found.label!r} is not among the classes")
            if isinstance(found, Sample) and default_split and found.split == "train":
                found = found._replace(split=default_split)
            if isinstance(found, Sample | Reject):
                found = found._replace(source=f"{name}/{found.source}")
            yield found


def join_plans(by_path: Mapping[str, Plan]) -> Plan:
    """One plan for all the SOURCEs, which are in the order in which they were given."""
    each = list(by_path.values())
    if len(each) == 1:
        return each[0]
    plans = dict(zip(_short_names(list(by_path)), each))
    features = _each_once(plan.feature_settings for plan in each)
    return Plan(
        kind=" joined with ".join(f"{plan.kind} ({name})" for name, plan in plans.items()),
        reader=JoinedSources(plans),
        notes=[
            Fact(fact.topic, f"{fact.text} ({name})") for name, plan in plans.items() for fact in plan.facts
        ],
        classes=_each_once(plan.classes or () for plan in each) or None,
        lists_all_classes=False,
        feature_settings={feature: _joined_settings(plans, feature) for feature in features},
        splits=_each_once(plan.splits for plan in each),
        has_repeated_rows=any(plan.has_repeated_rows for plan in each),
        caption_field=next((plan.caption_field for plan in each if plan.caption_field), None),
        is_built=any(plan.is_built for plan in each),
        worker_libraries=_each_once(plan.worker_libraries for plan in each),
        reason="; ".join(dict.fromkeys(plan.reason for plan in each)),
    )


def _joined_settings(plans: Mapping[str, Plan], feature: str) -> dict[str, Any]:
    """All the classes in order. Each has its first source's number, unless another class has that."""
    joined: dict[str, Any] = {}
    source_ids: dict[str, Any] = {}
    for name, plan in plans.items():
        settings = dict(plan.feature_settings.get(feature, {}))
        classes = settings.pop("classes", ())
        for class_name, number in zip(classes, settings.pop("source_ids", None) or [None] * len(classes)):
            source_ids.setdefault(class_name, None if number in source_ids.values() else number)
        theirs, ours = settings.get("keypoint_names"), joined.get("keypoint_names")
        if theirs and ours and list(theirs) != list(ours):
            raise DataError(
                f"{name} has other keypoints ({printable(', '.join(theirs))}) than an earlier SOURCE "
                f"({printable(', '.join(ours))}). Build each by itself."
            )
        joined |= {key: value for key, value in settings.items() if not joined.get(key)}
    return joined | {"classes": list(source_ids), "source_ids": list(source_ids.values())}


def _each_once(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for items in lists for item in items))


def _short_names(paths: Sequence[str]) -> list[str]:
    """A different name for each SOURCE: its last part, with a number if an earlier one has that too."""
    names: list[str] = []
    for number, path in enumerate(paths, 1):
        *_, parent, name = printable(f"/{path}").split("/")
        if layout.VERSION.fullmatch(name):
            name = parent
        while name in names:
            name = f"{name}-{number}"
        names.append(name)
    return names
