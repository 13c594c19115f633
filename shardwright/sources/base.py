"""The interface of a kind of source."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum, auto
from typing import Any, ClassVar, NamedTuple, Self

from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.sources.files.listing import TASK_SIZE
from shardwright.sources.files.survey import Survey
from shardwright.sources.privacy import PrivacyCheck

Found = Sample | Reject | Note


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
    findings: Any = None  # Whatever the probe learnt that `open` needs.


class Source:
    """A kind of source. An instance is one opened SOURCE: it is pickled, and read on workers.

    Work fans out twice: `parts` (such as folders or shard files), each part's `tasks` (some hundreds
    of samples each, where the part can be cut), and then `read` of each task. Parts and tasks are
    small, plain, picklable values. Any call may run twice, and none holds the whole source.
    """

    name: ClassVar[str]
    """One word for the kind. Setting it is what makes a subclass known."""

    looks_for: ClassVar[str] = ""
    """It completes "Looked for ...", in the error for a SOURCE that no kind claims."""

    best_rank: ClassVar[Rank] = Rank.METADATA
    """The highest rank that it ever claims. It is not probed once another kind has claimed more."""

    takes_label_pattern: ClassVar[bool] = False
    """Whether it honours `--label-pattern`. `detect` refuses that flag for the other kinds."""

    takes_masks: ClassVar[bool] = False
    """Whether it honours `--masks` and `--mask-classes`. With either, no other kind is asked."""

    worker_libraries: tuple[str, ...] = ()
    """What workers must install to read it, by the names that pip takes."""

    kind: str
    """For the summary, such as "class folders"."""

    reason: str = ""
    """Why SOURCE was taken for this kind. `detect` sets it."""

    classes: tuple[str, ...] | None = None
    """A container's own class names, in index order."""

    lists_all_classes: bool = True
    """Whether a class outside its own lists is a fault. If not, those only come first in the order."""

    is_built: bool = False
    """Whether it is, or includes, a dataset that shardwright built."""

    feature_settings: Mapping[str, Mapping[str, Any]] = {}
    """What the source says of a feature as a whole, by the feature's name. Any may have `classes`, in
    order; `Objects` lists its further keys. A built dataset's are its features' `to_json()`."""

    splits: tuple[str, ...] = ()
    """A container's own order of splits."""

    has_repeated_rows: bool = False
    """Whether several of its samples may each give a part of one image's labels, and must be gathered."""

    caption_field: str | None = None
    """A field of `meta` that holds a caption. If an image has rows with several, they are gathered."""

    privacy: PrivacyCheck | None = None
    """`detect` sets it."""

    # On the launcher, which only ever samples SOURCE.

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        """A claim, if SOURCE looks like this kind."""
        raise NotImplementedError

    @classmethod
    def open(cls, survey: Survey, claim: Claim) -> Self:
        """The source, once its claim has won. Flags that do not fit it are refused here."""
        return cls()

    # On workers.

    def parts(self) -> Iterable[Any]:
        raise NotImplementedError

    def tasks(self, part: Any) -> Iterable[Any]:
        return [part]

    def read(self, task: Any, scratch: str) -> Iterator[Found]:
        """What one task holds. No image is decoded.

        Bytes that cannot be read in place, such as a compressed archive's, are first copied to a
        uniquely named file in the folder `scratch`, at the same offsets in every run.
        """
        raise NotImplementedError

    def found_in(self, task: Any, scratch: str) -> Iterator[Found]:
        """What `read` gives, as it may be published."""
        found = self.read(task, scratch)
        return self.privacy.applied_to(found) if self.privacy else found


class Batch(NamedTuple):
    """A part or a task that needs no more reading."""

    found: list[Found]


def batches(found: Iterable[Found]) -> Iterator[Batch]:
    stream = iter(found)
    while batch := list(itertools.islice(stream, TASK_SIZE)):
        yield Batch(batch)
