"""Accounting: each file is used, skipped by rule, or unexplained.

Unexplained files that pair with or name most of a split's images stop a build that has no labels, or only
names for labels. So a format that no kind reads needs no code to be noticed.
"""

import dataclasses
import functools
import glob
import itertools
import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Sample
from shardwright.errors import BadRow, DataError
from shardwright.features.companions import EXTENSION as COMPANION_EXTENSION
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.companions import are_plain, first_samples, refuse_packed_annotations
from shardwright.sources.fields.label_choice import refuse_unnamed_label
from shardwright.sources.files import meanings, names
from shardwright.sources.files.bundles import companion_suffixes
from shardwright.sources.files.layout import layout_of
from shardwright.sources.files.listing import Listing, Tree, Unused
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.parse import strict_json
from shardwright.sources.plan import Fact, Found, LabelOrigin, Plan
from shardwright.sources.request import Request, command_adding, in_doubt, some
from shardwright.text import plural, printable

_SAMPLED_FILES = 12
_MOST_FILES_READ = 40
_HEAD = 1 << 16
_MOST_LINES_READ = 2_000_000
_MOST_GLOBS = 4

# Images, other renderings of a photo, and archives such as the one that was unpacked.
_NO_ANNOTATIONS = names.IMAGES | names.words("cr2 cr3 nef arw dng raf orf xmp aae zip tar gz tgz 7z rar")
_SAYS_LABELS = names.words("label labels imagelabels annos annotation annotations truth groundtruth gt")
_SHEETS = names.words("csv tsv jsonl ndjson xlsx xls ods")
_CLASS_LISTS = frozenset({"classes", "labels", "names", "categories", "classnames"})
_CELL = re.compile(r"""[^\s,;|"'<>=:\[\]{}]+""")
_NAMED_WITH_ENDING = re.compile(rf"""([^,;|"'<>=\t/\\]+?)\.(?:{"|".join(sorted(names.IMAGES))})\b""")


class _SeenImage(NamedTuple):
    split: str | None
    class_folder: str | None


Images = dict[str, list[_SeenImage]]
"""By their `folded` stems."""


def account(plan: Plan, survey: Survey) -> Plan:
    """The plan, naming the files that it leaves unexplained. Raises DataError if they seem to be labels."""
    request = survey.request
    has_no_labels = plan.labels_from is LabelOrigin.NOWHERE
    accountant = _Accountant(request, survey.tree, has_no_labels, frozenset(plan.files))
    if unexplained := accountant.files_named_for_labels(survey.other_files()):
        plan = dataclasses.replace(plan, notes=[*plan.notes, Fact("not read", some(unexplained))])
    if plan.labels_from is LabelOrigin.FILES or not request.wants_labels:
        return plan
    first = first_samples(plan) if has_no_labels else []
    samples = [item.sample for item in first]
    if request.kind is None:
        refuse_packed_annotations(first, request)
        packed = [sample for sample in samples if sample.image.offset != storage.WHOLE]
        accountant.refuse_unexplained(survey.listings, packed)
    if not any(extension == "txt" for sample in samples for extension, _ in sample.companions):
        records = [json.loads(sample.meta) for sample in samples if sample.meta]
        refuse_unnamed_label(records, request, printable(request.path))
    if request.kind or survey.is_whole:
        return plan
    beyond_the_survey = dataclasses.replace(accountant, surveyed=frozenset(survey.other_files()))
    return dataclasses.replace(plan, checks=(*plan.checks, beyond_the_survey))


@dataclasses.dataclass(frozen=True)
class _Accountant:
    request: Request
    tree: Tree
    has_no_labels: bool
    used: frozenset[str]
    surveyed: frozenset[str] = frozenset()

    def __call__(self, found: Iterable[Found]) -> Iterator[Found]:
        """On workers: an unexplained file that the survey missed has the whole tree accounted for."""
        for item in found:
            if (
                isinstance(item, Unused)
                and item.path not in self.surveyed
                and self._is_unexplained(item.path)
            ):
                _account_for_whole_tree(self)
            yield item

    def refuse_unexplained(self, listings: Iterable[Listing], packed: Sequence[Sample] = ()) -> None:
        flagged = companion_suffixes(self.request.companion)
        paths = []
        beside: list[str] = []
        others: list[str] = []
        for listing in listings:
            bundles, loose = self.tree.bundle(listing, flagged)
            others += map(listing.folder.path_of, loose)
            for item in bundles:
                paths.append(listing.folder.path_of(item.image))
                own = [
                    name for end, name in item.files.items() if end not in flagged and name != item.sidecar
                ]
                beside += map(listing.folder.path_of, own)
        beside, others = (sorted(filter(self._is_unexplained, group)) for group in (beside, others))
        if not beside and not others:
            return
        images = _by_stem(paths, packed)
        for files in _by_extension(beside):
            self._refuse_if_paired(files, images, are_beside=True)
        for files in _by_extension(others):
            self._refuse_if_paired(files, images, are_beside=False)
        for path in sorted(others, key=lambda path: path.count("/"))[:_MOST_FILES_READ]:
            self._refuse_if_it_names(path, images)

    def files_named_for_labels(self, paths: Iterable[str]) -> list[str]:
        unexplained = filter(self._is_unexplained, paths)
        return [
            path for path in unexplained if names.extension(path) in _SHEETS or _words(path) & _SAYS_LABELS
        ]

    def _is_unexplained(self, path: str) -> bool:
        name = posixpath.basename(path)
        if names.is_about_the_download(name) or names.extension(name) in _NO_ANNOTATIONS:
            return False
        # Some datasets ship each list twice, as text and as JSON.
        return names.stem(path) not in map(names.stem, self.used)

    def _refuse_if_paired(self, files: list[str], images: Images, *, are_beside: bool) -> None:
        by_stem = {stem: path for path in files if (stem := _stem_in(path, images))}
        count = _count_if_most(by_stem, images)
        if not count:
            return
        paired = sorted(by_stem.values())
        example = paired[0]
        sampled = paired[:: max(1, len(paired) // _SAMPLED_FILES)]
        heads = storage.read_ranges([(self.tree.path(path), 0, _HEAD) for path in sampled])
        if are_beside and are_plain(example, [head or b"" for head in heads]):
            return
        request, extension = self.request, names.extension(example)
        commands = {}
        if are_beside and COMPANION_EXTENSION.fullmatch(extension):
            command = command_adding(request, "companion", extension)
            commands["store them as they are, though they follow no resize"] = command
        folders = sorted({posixpath.dirname(path) for path in paired})
        ending = glob.escape(example.removeprefix(names.stem(example)))
        globs = [posixpath.join(glob.escape(folder), f"*{ending}") for folder in folders]
        if len(globs) > _MOST_GLOBS and ending:
            globs = [f"*{ending}"]
        if not ending:  # A glob would take the images too.
            globs = list(map(glob.escape, paired)) if are_beside else globs
        problem = f"{plural(count, 'image')} or more each have a file such as {printable(example)}"
        raise self._refusal(f"{problem}, and none would be read", globs, commands)

    def _refuse_if_it_names(self, path: str, images: Images) -> None:
        request = self.request
        file = TextFile(self.tree.path(path), request.encoding)
        words = _words(path)
        is_text = "\0" not in file.head(_HEAD)
        named, says_more = _named_in(file, images) if is_text else (set(), False)
        count = _count_if_most(named, images)
        is_named_for_labels = words & _SAYS_LABELS and not (is_text and words <= _CLASS_LISTS)
        if count and says_more:
            problem = f"{printable(path)} names {plural(count, 'image')} or more, and would not be read"
        elif self.has_no_labels and not count and is_named_for_labels:
            problem = f"{printable(path)} is named as a file of labels, and would not be read"
        else:
            return
        problem += _why_no_json(file) if names.extension(path) == "json" else ""
        commands = {}
        if names.extension(path) in ("csv", "tsv", "txt", "json", "jsonl", "lst"):
            commands["read it as a table"] = command_adding(request, "labels", file.path)
        raise self._refusal(problem, [glob.escape(path)], commands)

    def _refusal(self, problem: str, globs: Sequence[str], commands: dict[str, str]) -> DataError:
        cause = f"{problem}. If that is the annotations, convert them to a CSV table, COCO, YOLO or VOC"
        commands["build without that"] = command_adding(self.request, "ignore", *globs)
        return in_doubt(self.request, cause, commands)


@functools.lru_cache(maxsize=4)
def _account_for_whole_tree(accountant: _Accountant) -> None:
    accountant.refuse_unexplained(accountant.tree.all_listings())


def _by_stem(paths: Sequence[str], packed: Sequence[Sample]) -> Images:
    layout = layout_of({posixpath.dirname(path) for path in paths})
    images = defaultdict(list)
    for path in paths:
        split, class_folder, _ = layout.meaning_of(path)
        images[names.folded(names.stem(posixpath.basename(path)))].append(_SeenImage(split, class_folder))
    for sample in packed:
        name = posixpath.basename(sample.id)
        stem = names.stem(name) if names.is_image(name) else name
        images[names.folded(stem)].append(_SeenImage(sample.split, None))
    return dict(images)


def _words(path: str) -> set[str]:
    return set(meanings.words_of(names.stem(posixpath.basename(path))))


def _why_no_json(file: TextFile) -> str:
    text = file.head(MAX_ROW_BYTES)
    try:
        strict_json.loads(text)
    except BadRow as fault:
        return f", since it {fault}" if len(text) < MAX_ROW_BYTES else ""
    return ""


def _by_extension(paths: Iterable[str]) -> Iterable[list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[names.extension(path)].append(path)
    return groups.values()


def _count_if_most(stems: Iterable[str], images: Images) -> int:
    """The number of images with these stems, if they are most of some split's. Otherwise 0."""
    in_all = Counter(image.split for group in images.values() for image in group)
    found = Counter(image.split for stem in stems for image in images[stem])
    return found.total() if any(2 * count > in_all[split] for split, count in found.items()) else 0


def _stem_in(path: str, images: Images) -> str | None:
    """The longest image's stem in a file's name, such as `img_1` in `GT_IMG_1.mat`."""
    name = names.folded(posixpath.basename(path))
    gaps = [gap.start() for gap in re.finditer(r"[._ -]", name)][:12]
    runs = (name[start + 1 : end] for start, end in itertools.combinations([-1, *gaps, len(name)], 2))
    return max((run for run in runs if run in images), key=len, default=None)


def _named_in(file: TextFile, images: Images) -> tuple[set[str], bool]:
    """The stems that a text names, and whether it says more of them than their folders do."""
    named = set()
    num_telling = num_lines = 0
    for _, line in itertools.islice(file.lines(errors="replace"), _MOST_LINES_READ):
        text = names.folded(line or "").replace("\\", "/")
        cells = _CELL.findall(text)
        # A bare number is an image's name only where it starts a row.
        ids = [
            posixpath.basename(cell) for place, cell in enumerate(cells) if not (place and cell.isdecimal())
        ]
        with_endings = [stem for found in _NAMED_WITH_ENDING.findall(text) for stem in _word_ends(found)]
        stems = {stem for stem in (*with_endings, *ids) if stem in images}
        named |= stems
        classes = {names.folded(image.class_folder or "") for stem in stems for image in images[stem]}
        rest = [cell for cell in cells if "/" not in cell and not names.is_image(cell) and cell not in stems]
        num_lines += bool(cells)
        num_telling += _says_more(rest, classes - {""})
    return named, 2 * num_telling >= num_lines


def _word_ends(text: str) -> list[str]:
    words = text.strip().split(" ")[-8:]
    return [" ".join(words[start:]) for start in range(len(words))]


def _says_more(cells: list[str], classes: set[str]) -> bool:
    """Beside an image in a class folder, that folder's name says nothing new, and nor does a lone index."""
    num_numbers = sum(cell.lstrip("-").replace(".", "", 1).isdecimal() for cell in cells)
    if not classes or num_numbers >= 4:
        return bool(cells)
    words = {word for name in classes for word in _CELL.findall(name)}
    return bool(cells) and words.isdisjoint(cells) and not len(cells) == num_numbers == 1
