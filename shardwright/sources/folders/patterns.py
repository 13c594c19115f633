"""Labels that are written in the images' paths: `--label-pattern`, and when to offer it."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from shardwright.errors import UsageError
from shardwright.sources.files import meanings
from shardwright.sources.files.survey import SeenFolder, Survey
from shardwright.sources.request import Request, build_command, some
from shardwright.text import printable

NAME_THEN_NUMBER = r"([^/]+?)[._ -]+\d+\.\w+$"
"""It finds `cat` in `cat.0.jpg`, and `great_pyrenees` in `great_pyrenees_12.jpg`."""

_NOT_A_LABEL = re.compile(
    r"(im(g|age)?|dsc.?|pxl|photo|pic|picture|frame|sample|file|screenshot)\b|.*\d{4}|[\W\d]*$", re.IGNORECASE
)


class LabelPattern(NamedTuple):
    regex: re.Pattern[str]
    wrapper: str = ""  # The start of each path, which is not searched.

    def label_in(self, path: str) -> str | None:
        found = self.regex.search(path.removeprefix(self.wrapper))
        return (found[1] or None) if found else None


def label_pattern(request: Request, folders: Sequence[SeenFolder]) -> LabelPattern | None:
    """What the flag asks for. Raises UsageError if it finds no label for any image of these folders."""
    if request.label_pattern is None:
        return None
    if request.label_field is not None:
        raise UsageError("--label-pattern and --label-field both say what the label is. Give one of them.")
    regex = re.compile(request.label_pattern)
    paths = [printable(path) for seen in folders for path in seen.images]
    shared = posixpath.commonpath([posixpath.dirname(path) for path in paths]) if paths else ""
    whole = LabelPattern(regex)
    labels = set(map(whole.label_in, paths)) - {None}
    # `(cat|dog)` must not find its one label in the name of `dogs-vs-cats/`, which holds every image.
    steps = shared.split("/") if shared and len(labels) < 2 else []
    for depth in range(1, len(steps) + 1):
        inner = LabelPattern(regex, "/".join(steps[:depth]) + "/")
        if len(set(map(inner.label_in, paths)) - {None}) > min(len(labels), 1):
            return inner
    if labels or not paths:
        return whole
    raise UsageError(
        f"--label-pattern {printable(regex.pattern)} finds no label in {paths[0]}, nor in any other path "
        "that was tried. Its first group, in brackets, must match the label."
    )


def parent_folder(*, never: Collection[str], passed_over: Collection[str]) -> str:
    """A pattern for the folder that an image lies in.

    An image in a folder named in `never` gets no label. For one in `passed_over`, the folder above counts.
    """
    start = f"(?:^|/)(?!(?:{any_of(never)})/)" if never else ""
    middle = f"(?:(?:{any_of(passed_over)})/)*" if passed_over else ""
    return f"{start}([^/]+)/{middle}[^/]+$"


def any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(set(names))))


def folders_with_labels(pattern: LabelPattern, folders: Sequence[SeenFolder]) -> set[str]:
    """The names of the folders that the pattern takes for labels."""
    found = set()
    for seen in folders:
        if seen.bundles:
            label = pattern.label_in(seen.folder.path_of(seen.bundles[0].image))
            found |= {name for name in seen.folder.path.split("/") if name == label}
    return found


def labels_in_names(folders: Sequence[SeenFolder]) -> list[str]:
    """The commonest labels that `NAME_THEN_NUMBER` finds, if the file names seem to have labels."""
    counts: Counter[str] = Counter()
    is_all_seen = True
    for seen in folders:
        if labels := labels_in_paths(item.image for item in seen.bundles):
            counts.update(labels)
            is_all_seen = is_all_seen and seen.is_complete
    # A sorted listing of a large folder shows only its first class.
    if len(counts) < 2 and is_all_seen:
        return []
    return [printable(label) for label, _ in counts.most_common(3)]


def labels_in_paths(paths: Iterable[str]) -> list[str]:
    """The label in each name that has one. It is empty unless most do."""
    matches = [re.search(NAME_THEN_NUMBER, path) for path in paths]
    labels = [found[1] for found in matches if found and _may_be_a_label(found[1])]
    return labels if len(labels) * 2 > len(matches) else []


def _may_be_a_label(text: str) -> bool:
    return not (_NOT_A_LABEL.match(text.replace("_", " ")) or meanings.split_of_folder(text))


def file_names_command(survey: Survey) -> dict[str, str]:
    labels = labels_in_names(survey.seen)
    command = build_command(survey.request, label_pattern=NAME_THEN_NUMBER)
    return {f"take labels such as {some(labels)} from the file names": command} if labels else {}
