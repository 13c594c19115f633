"""What the values of a source's masks stand for: by `--mask-classes`, a list beside them, or themselves."""

import csv
import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import BadRow, DataError, UsageError
from shardwright.features.spatial.mask_classes import (
    BACKGROUND_NAMES,
    IGNORE,
    MaskReading,
    parse_mask_classes,
)
from shardwright.features.spatial.mask_pixels import distinct_values
from shardwright.features.spatial.mask_reading import BINARY, blur_fault, choose_reading
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.files import text
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.files.tree_files import read_small_files, seen_files
from shardwright.sources.paired.mask_files import MaskFinder
from shardwright.sources.paired.mask_search import MaskEvidence, decoded
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.classes import distinct, refuse_blank_lines
from shardwright.sources.plan import Fact
from shardwright.sources.request import NO_MASKS, build_command, choices
from shardwright.text import printable

_LARGEST_LIST = 1 << 20
_MOST_LISTS = 32
_DARKEST_GREY = 32
_GROUND_NAMES = ("bg", "unlabeled", "unlabelled", "void", "none")
_USUAL_NAME = re.compile(
    r"_?(classes|class_?names|class_dict|class_id_to_name|id2label|labels|label_?map|label_colou?rs"
    r"|codes|meta)"
    r"\.(txt|csv|json)",
    re.IGNORECASE,
)
_NAME = r"(?P<name>\S.*?)"
_RGB = r"(?P<red>[0-9]{1,3})[\s,]+(?P<green>[0-9]{1,3})[\s,]+(?P<blue>[0-9]{1,3})"
_COLOUR_LINES = [
    re.compile(rf"{_NAME}:{_RGB}(:.*)?"),  # CVAT's labelmap.txt.
    re.compile(rf"{_NAME}\s*,\s*{_RGB}"),  # CamVid's class_dict.csv.
    re.compile(rf"{_RGB}\s+{_NAME}"),  # CamVid's label_colors.txt.
]
_HEADER = re.compile(r"#(?![0-9a-f]{6}\b).*|name\s*,\s*r\b.*|pixel value\s*,.*|__ignore__", re.IGNORECASE)
_VALUE = re.compile(r"[0-9]{1,4}")
_NO_CLASS = re.compile(r"_*(void|ignored?|unlabell?ed|ambiguous|border)\b.*|__ignore__", re.IGNORECASE)
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")


class ClassMasks(NamedTuple):
    """A source's masks: where they are, and how to read them."""

    finder: MaskFinder
    reading: MaskReading
    facts: list[Fact]


class _SavedList(NamedTuple):
    name: str
    reading: MaskReading
    has_values: bool  # If not, the order of its lines stands for them.


def open_masks(survey: Survey, evidence: MaskEvidence, known: MaskReading | None = None) -> ClassMasks:
    """Raises DataError. `known` is as for `reading_of_masks`."""
    evidence.refuse_rivals(survey.request)
    reading, facts = reading_of_masks(survey, evidence.sampled, known)
    found = Fact("masks", f"files such as {printable(evidence.example.name)}")
    return ClassMasks(evidence.finder, reading, [found, *facts, *evidence.facts])


def reading_of_masks(
    survey: Survey, sampled: dict[str, bytes], known: MaskReading | None = None
) -> tuple[MaskReading, list[Fact]]:
    """What some masks' values stand for. `known` are the classes if neither the flag nor a file lists any."""
    request = survey.request
    sampled = _without_odd_ones(sampled)
    listed = _read_flagged_list(survey.text(request.mask_classes)) if request.mask_classes else None
    try:
        reading = choose_reading(sampled, listed)
    except DataError as error:
        command = build_command(request, masks=NO_MASKS, mask_classes=None, kind=None)
        raise DataError(f"{error}{choices({'build without masks': command})}") from error
    if path := request.mask_classes:
        _refuse_ignored_objects(path, reading, sampled)
        return reading, [Fact("classes", survey.name_of(path), survey.tree.relative(path))]

    facts = []
    fitting: list[_SavedList] = []
    for saved in _saved_lists(survey):
        if reading == BINARY and [value for value, _ in saved.reading.names] == [0, 1]:
            (_, background), (_, foreground) = saved.reading.names
            saved = saved._replace(reading=MaskReading.of_values({0: background, 255: foreground}))
        if misfit := _misfit(saved.reading, reading, sampled):
            reason = f"{printable(saved.name)} was not used for the masks' classes: {misfit}"
            facts.append(Fact("left out", reason))
        else:
            fitting.append(saved)
    if fitting:
        chosen = _one_list(fitting)
        _refuse_unnamed_ground(chosen, sampled)
        return chosen.reading, [Fact("classes", printable(name), name) for name, _, _ in fitting] + facts
    if known and not _misfit(known, reading, sampled):
        return known, [Fact("classes", "those of the VOC challenge"), *facts]
    if not reading.names:
        _refuse_grey_levels(reading, sampled)
        what, form = ("colour", "#RRGGBB") if reading.by_colour else ("value", "VALUE")
        facts.append(
            Fact("classes", f"each is named by its {what}; --mask-classes takes lines of `{form} name`")
        )
    return reading, facts


def _refuse_unnamed_ground(saved: _SavedList, sampled: Mapping[str, bytes]) -> None:
    """A list of bare names may start at 0, or leave out the ground and start at 1."""
    first = saved.reading.classes[0]
    if not saved.has_values and first.lower() not in (*BACKGROUND_NAMES, *_GROUND_NAMES):
        raise DataError(
            f"{printable(saved.name)} gives no values, so 0 in masks such as {min(sampled)} may be "
            f"{first!r}, or a ground that it does not list. Give --mask-classes a file with lines of `VALUE "
            "name`."
        )


def _refuse_grey_levels(reading: MaskReading, sampled: Mapping[str, bytes]) -> None:
    """0, 128 and 255 are three classes that were made visible, and no indexes among 129."""
    values = sorted(set().union(*_values_in(sampled, reading).values()))
    marks = [value for value in values if value not in (0, *reading.ignored)]
    if not reading.by_colour and marks and marks[0] >= _DARKEST_GREY:
        raise DataError(
            f"masks such as {min(sampled)} have the values {', '.join(map(str, values[:8]))}, which seem to "
            "be grey levels and no indexes. Give --mask-classes a file with a line of `VALUE name` for "
            "each."
        )


def _without_odd_ones(sampled: dict[str, bytes]) -> dict[str, bytes]:
    """A few blurred masks are bad samples, and say nothing of the others."""
    sharp = {
        name: sampled[name]
        for name, mask in decoded(sampled)
        if not blur_fault(mask, are_classes_listed=False)
    }
    return sharp if 2 * len(sharp) > len(sampled) else sampled


def _read_flagged_list(file: TextFile) -> MaskReading:
    path = file.path
    entry = storage.stat(path)
    if entry is None or entry.is_dir:
        raise UsageError(f"--mask-classes {printable(path)}: there is no such file. Check the path.")
    if entry.size > MAX_ROW_BYTES:
        raise DataError(
            f"{printable(path)} is past the limit of {MAX_ROW_BYTES >> 20} MiB. Give a shorter list."
        )
    content = file.read()
    return _parse_saved_list(content) or parse_mask_classes(content, printable(path))


def _refuse_ignored_objects(path: str, listed: MaskReading, sampled: Mapping[str, bytes]) -> None:
    """255 is "ignore" unless a list has it, which would leave nothing of masks that are 0 and 255."""
    if listed.by_colour or 255 in dict(listed.names):
        return
    if set().union(*_values_in(sampled, listed).values()) - {0} == {255}:
        raise DataError(
            f"masks such as {min(sampled)} have only the values 0 and 255, and {printable(path)} lacks 255. "
            "Give the object that value, or add the line `255 ignore`."
        )


def _saved_lists(survey: Survey) -> list[_SavedList]:
    others = survey.once(seen_files).others
    files = [file for file in others if _USUAL_NAME.fullmatch(posixpath.basename(file.name))]
    files = sorted(files, key=lambda file: file.name.count("/"))[:_MOST_LISTS]
    found = []
    for file, data in zip(files, read_small_files(files, _LARGEST_LIST)):
        content = text.decode(data, survey.request.encoding, file.name) if isinstance(data, bytes) else ""
        if reading := _parse_saved_list(content):
            found.append(_SavedList(file.name, reading, has_values=True))
        elif file.name.endswith(".txt") and (reading := _parse_bare_names(content)):
            refuse_blank_lines([line.strip() for line in content.rstrip().splitlines()], file.name)
            found.append(_SavedList(file.name, reading, has_values=False))
    return [saved for saved in found if saved.reading.classes]


def _one_list(fitting: list[_SavedList]) -> _SavedList:
    """One that gives values goes first. Each split may have a copy."""
    chosen = max(fitting, key=lambda saved: saved.has_values)
    for other in fitting:
        is_copy = posixpath.basename(other.name) == posixpath.basename(chosen.name)
        if is_copy and other.reading != chosen.reading:
            raise DataError(
                f"{printable(chosen.name)} and {printable(other.name)} list different classes for the masks. "
                "Make them the same, or build each part by itself."
            )
    return chosen


def _misfit(listed: MaskReading, unlisted: MaskReading, sampled: Mapping[str, bytes]) -> str | None:
    """Why a list that nobody asked for is not that of these masks. One odd mask is only a bad sample."""
    if unlisted.by_colour and not listed.by_colour:
        return "it lists values, and only colours tell the masks' classes apart"
    known = set(dict(listed.names)) | set(() if unlisted == BINARY else listed.ignored)
    unknown = {name: values - known for name, values in _values_in(sampled, listed).items() if values - known}
    if 4 * len(unknown) <= len(sampled):
        return None
    name = min(unknown)
    return f"it lacks {listed.value_text(min(unknown[name]))}, which {name} has"


def _values_in(sampled: Mapping[str, bytes], reading: MaskReading) -> dict[str, set[int]]:
    return {
        name: set(distinct_values(mask.colours() if reading.by_colour else mask.values))
        for name, mask in decoded(sampled)
    }


def _parse_saved_list(content: str) -> MaskReading | None:
    """A list that gives each class's value or colour."""
    reading = _from_json(content) or _from_colour_lines(content) or _from_value_lines(content)
    if not reading or not all(len(name.splitlines()) == 1 for _, name in reading.names):
        return None
    if not reading.by_colour and _NO_CLASS.fullmatch(dict(reading.names).get(255, "")):
        return MaskReading.of_values(dict(reading.names) | {255: IGNORE})
    return reading


def _parse_bare_names(content: str) -> MaskReading | None:
    """A name on each line, taken to be in the order of the values."""
    lines = _lines(content)
    if not lines or any(re.search(r"[,;:\t{\[]|\.\w{3,4}\b", line) for line in lines):
        return None
    return MaskReading.of_values(dict(enumerate(distinct(lines))))


def _lines(content: str) -> list[str]:
    lines = (line.strip() for line in content.splitlines())
    return [line for line in lines if line and len(line) < 1000 and not _HEADER.fullmatch(line)]


def _from_json(content: str) -> MaskReading | None:
    """`{"0": "road"}`, or Supervisely's `{"classes": [{"title": "road", "color": "#804080"}]}`."""
    try:
        fields = strict_json.loads(content)
    except BadRow:
        return None
    if not isinstance(fields, dict) or not fields:
        return None
    if all(_VALUE.fullmatch(key) and isinstance(name, str) for key, name in fields.items()):
        return MaskReading.of_values({int(key): fields[key] for key in sorted(fields, key=int)})
    entries = fields.get("classes")
    if not isinstance(entries, list) or not entries:
        return None
    names = {}
    for entry in entries:
        if not isinstance(entry, dict) or not _HEX_COLOUR.fullmatch(str(entry.get("color"))):
            return None
        names[int(entry["color"][1:], 16)] = str(entry.get("title", ""))
    return MaskReading.of_colours(names)


def _from_colour_lines(content: str) -> MaskReading | None:
    lines = _lines(content)
    for form in _COLOUR_LINES:
        found = [match for line in lines if (match := form.fullmatch(line))]
        if lines and len(found) == len(lines):
            names = {_colour_of(match): match["name"].strip('"') for match in found}
            return MaskReading.of_colours(names) if len(names) == len(lines) else None
    return None


def _colour_of(match: re.Match[str]) -> int:
    return int(match["red"]) << 16 | int(match["green"]) << 8 | int(match["blue"])


def _from_value_lines(content: str) -> MaskReading | None:
    """As for `--mask-classes`. Roboflow's `_classes.csv` has such lines under a header."""
    rows = csv.reader(_lines(content), skipinitialspace=True)
    try:
        return parse_mask_classes("\n".join(",".join(row) for row in rows), "")
    except (DataError, csv.Error):
        return None
