"""The `Plan`, which says how a source is read, and the interface of the kinds that make one."""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, IntEnum, auto
from typing import Any, ClassVar, NamedTuple

from shardwright.dataset.sample import Note, NoteKind, Reject, Sample
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.files import names
from shardwright.sources.files.listing import TASK_SIZE, Unused
from shardwright.sources.files.survey import Survey
from shardwright.text import shorten

_MOST_LEADING_TASKS = 40

Found = Sample | Reject | Note | Unused

Check = Callable[[Iterable[Found]], Iterable[Found]]
"""Looks at all that a task gives, and passes it on or raises. It must pickle."""


class Rank(IntEnum):
    """What a claim rests on, from the weakest evidence to the strongest."""

    FOLDER_NAMES = auto()  # Any folder of images can be read so.
    MASK_FILES = auto()  # Pictures that are named as the images' masks.
    PAIRED_FILES = auto()  # Annotation files with the images' stems, in no layout that names their tool.
    SIDECARS = auto()
    LABEL_FILE = auto()
    TELLTALE = auto()  # A file's first bytes, or a file that only one tool writes.
    ARRAY_FILES = auto()  # These often lie beside other data, as do archives.
    ARCHIVES = auto()
    EXACT_NAMES = auto()
    RECORD_FILES = auto()
    METADATA = auto()  # A file that describes the whole dataset.


class Claim(NamedTuple):
    """A kind's answer that it can read SOURCE."""

    rank: Rank
    reason: str  # One line for people. It completes "because ...".
    findings: Any = None  # Whatever the probe learnt that `plan` needs.


class Fact(NamedTuple):
    """One line of a plan, for people. Each guess that was made is one."""

    topic: str  # Such as "labels", "images", "classes" or "splits".
    text: str
    file: str | None = None  # The file of SOURCE that it accounts for, by its path in the tree.


class LabelOrigin(Enum):
    FILES = auto()  # Labels or annotations that the source states.
    PATHS = auto()  # Only the names of folders or of images.
    NOWHERE = auto()


class Kind:
    """A kind of source. On the launcher, which only samples SOURCE, it probes and plans.

    An instance is a plan's reader: it is pickled, and decides nothing. Work fans out twice: `parts` (such as
    folders or shard files), each part's `tasks` (some hundreds of samples each), and then `read` of each.
    Parts and tasks are small, plain values, and what is `Found` on the way may stand among them.
    Any call may run twice, and none holds the whole source.
    """

    name: ClassVar[str]
    """One word for the kind. Setting it is what makes a subclass known."""

    looks_for: ClassVar[str] = ""
    """It completes "Looked for ...", in the error for a SOURCE that no kind claims."""

    best_rank: ClassVar[Rank] = Rank.METADATA
    """The highest rank that it ever claims. It is not probed once another kind has claimed more."""

    takes: ClassVar[tuple[str, ...]] = ()
    """Those of `label_pattern`, `masks`, `split_field` and `unannotated` that `detect` need not refuse."""

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        """A claim, if SOURCE looks like this kind."""
        raise NotImplementedError

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> "Plan":
        """Makes every guess, once its claim has won. What is in doubt is refused here."""
        raise NotImplementedError

    def parts(self) -> Iterable[Any]:
        raise NotImplementedError

    def tasks(self, part: Any) -> Iterable[Any]:
        return [part]

    def read(self, task: Any, scratch: str) -> Iterable[Found]:
        """What one task holds. No image is decoded.

        Bytes that cannot be read in place, such as a compressed archive's, are first copied to a
        uniquely named file in the folder `scratch`, at the same offsets in every run.
        """
        raise NotImplementedError


class _FoundAlready(NamedTuple):
    """A part or a task that needs no more reading."""

    found: list[Found]


@dataclasses.dataclass(frozen=True)
class Plan:
    """How one SOURCE is read. All guessing ends when it is made."""

    kind: str  # For people, such as "class folders".
    reader: Kind
    notes: Sequence[Fact | Note] = ()
    labels_from: LabelOrigin = LabelOrigin.FILES
    classes: tuple[str, ...] | None = None  # The source's own, in index order.
    lists_all_classes: bool = True  # If not, a class outside its lists is no fault, and comes after them.
    # What it says of each feature as a whole, by name: its `classes` in order, and more for objects.
    feature_settings: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    splits: tuple[str, ...] = ()  # The source's own order.
    has_repeated_rows: bool = False  # Several samples may each give a part of one image's labels.
    caption_field: str | None = None  # In `meta`. If an image has rows with several, they are gathered.
    is_built: bool = False  # It is, or includes, a dataset that shardwright built.
    digest: str | None = None  # Of the built dataset that it is, if that has a manifest.
    worker_libraries: tuple[str, ...] = ()  # By the names that pip takes.

    reason: str = ""  # The claim's. `detect` sets it.
    checks: tuple[Check, ...] = ()  # `detect` adds its own.

    @property
    def facts(self) -> list[Fact]:
        return [note for note in dict.fromkeys(self.notes) if isinstance(note, Fact)]

    @property
    def files(self) -> set[str]:
        """Those that were read to make it, or that its reader names. Images are not among them."""
        return {fact.file for fact in self.facts if fact.file}

    def parts(self) -> Iterator[Any]:
        yield _FoundAlready([note for note in dict.fromkeys(self.notes) if isinstance(note, Note)])
        yield from _with_found_gathered(self.reader.parts())

    def tasks(self, part: Any) -> Iterable[Any]:
        return [part] if isinstance(part, _FoundAlready) else _with_found_gathered(self.reader.tasks(part))

    def read(self, task: Any, scratch: str) -> Iterator[Sample | Reject | Note]:
        found = task.found if isinstance(task, _FoundAlready) else self.reader.read(task, scratch)
        for check in self.checks:
            found = check(found)
        used = self.files
        for item in found:
            if not isinstance(item, Unused):
                yield item
            elif item.path not in used:
                extension = names.extension(item.path)
                yield Note(NoteKind.UNUSED, f".{shorten(extension, 20)}" if extension else "(no extension)")

    @contextlib.contextmanager
    def leading_samples(self, count: int = 32) -> Iterator[list[Sample]]:
        """Some from the start of the source, on the launcher. Their blobs can be read in the block."""
        tasks = itertools.islice(
            (task for part in self.parts() for task in self.tasks(part)), _MOST_LEADING_TASKS
        )
        with tempfile.TemporaryDirectory(prefix="shardwright-") as scratch:
            found = (item for task in tasks for item in self.read(task, scratch) if isinstance(item, Sample))
            yield list(itertools.islice(found, count))


def _with_found_gathered(items: Iterable[Any]) -> Iterator[Any]:
    waiting: list[Found] = []
    for item in items:
        if not isinstance(item, Found):
            yield item
            continue
        waiting.append(item)
        if len(waiting) == TASK_SIZE:
            yield _FoundAlready(waiting)
            waiting = []
    if waiting:
        yield _FoundAlready(waiting)


def with_spool(scratch: str, read: Callable[[AnnotationSpool], Iterable[Found]]) -> list[Found]:
    """Samples point into their spool, so none is handed on before that is written."""
    with AnnotationSpool(scratch) as spool:
        return list(read(spool))


def counted(text: str) -> Note:
    """A warning whose text follows the number of times that it was given."""
    return Note(NoteKind.COUNTED_WARNING, text)
