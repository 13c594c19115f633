"""Several SOURCEs as one. Samples carry the names of their classes, so classes match by name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.dataset import layout
from shardwright.dataset.sample import Reject, Sample
from shardwright.errors import DataError
from shardwright.sources.base import Found, Source
from shardwright.sources.files import folder_names
from shardwright.text import printable


class JoinedPart(NamedTuple):
    """A part or a task of one of the sources."""

    source_name: str
    own: Any


class JoinedSources(Source):
    """Each sample's `source` starts with the name of its SOURCE and a slash.

    Args:
        sources: By their paths, in the order in which they were given.
    """

    lists_all_classes = False

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.sources = dict(zip(_short_names(list(sources)), sources.values()))
        each = self.sources.values()
        self.kind = " joined with ".join(f"{source.kind} ({name})" for name, source in self.sources.items())
        self.reason = "; ".join(dict.fromkeys(source.reason for source in each))
        self.worker_libraries = _each_once(source.worker_libraries for source in each)
        self.classes = _each_once(source.classes or () for source in each) or None
        self.splits = _each_once(source.splits for source in each)
        self.has_repeated_rows = any(source.has_repeated_rows for source in each)
        self.caption_field = next((source.caption_field for source in each if source.caption_field), None)
        self.is_built = any(source.is_built for source in each)
        features = _each_once(source.feature_settings for source in each)
        self.feature_settings = {feature: self._joined_settings(feature) for feature in features}

    def parts(self) -> Iterator[JoinedPart]:
        for name, source in self.sources.items():
            yield from (JoinedPart(name, part) for part in source.parts())

    def tasks(self, part: JoinedPart) -> Iterator[JoinedPart]:
        name, own = part
        return (JoinedPart(name, task) for task in self.sources[name].tasks(own))

    def read(self, task: JoinedPart, scratch: str) -> Iterator[Found]:
        name, own = task
        source = self.sources[name]
        listed = frozenset(source.classes or ())
        # As in `build train/ val/ out`. A source that names no split gives "train".
        default_split = None if source.is_built else folder_names.split_of(name)
        for found in source.found_in(own, scratch):
            if isinstance(found, Sample) and listed and found.label not in listed and found.label is not None:
                found = Reject(found.source, f"the label {found.label!r} is not among the classes")
            if isinstance(found, Sample) and default_split and found.split == "train":
                found = found._replace(split=default_split)
            if isinstance(found, Sample | Reject):
                found = found._replace(source=f"{name}/{found.source}")
            yield found

    def _joined_settings(self, feature: str) -> dict[str, Any]:
        """All the classes in order. Each has its first source's number, unless another class has that."""
        joined: dict[str, Any] = {}
        source_ids: dict[str, Any] = {}
        for name, source in self.sources.items():
            settings = dict(source.feature_settings.get(feature, {}))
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
