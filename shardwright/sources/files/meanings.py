"""What a name says that a folder or a file holds: a split, or files of one role."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from enum import Enum, auto

from shardwright.dataset import layout
from shardwright.sources.files import names

TRAIN = "train"
TRAIN_AND_VAL = "trainval"
WORDNET_ID = re.compile(r"n\d{2,}")


class FolderRole(Enum):
    IMAGES = auto()
    MASKS = auto()
    ANNOTATIONS = auto()  # These may be masks too.


_SPLIT_WORDS = frozenset(layout.USUAL_SPLITS) | names.words("trainval eval evaluation holdout")
# A folder of this name holds images to predict on, and a file a model's answers.
_FOLDER_SPLIT_WORDS = _SPLIT_WORDS | names.words("pred predict prediction")
_UNLABELLED = names.words("unlabeled unlabelled")
_ROLE_WORDS = {
    FolderRole.MASKS: names.words(
        "mask masks trimap trimaps segmentation segmentations segmentationclass segmentationobject "
        "gt gtfine gtcoarse groundtruth truth"
    ),
    FolderRole.ANNOTATIONS: names.words("annotation annotations annot annots anns label labels"),
    FolderRole.IMAGES: names.words("image images img imgs jpegimages pngimages photos pictures leftimg"),
}
_ANY_ROLE = frozenset().union(*_ROLE_WORDS.values())
# Words that add nothing to a split's or a role's name, as in `training_set` and `images_part_1`.
_FILLERS = names.words(
    "set sets data dataset split part batch folder dir files all raw original final new public private "
    "ground class object aug bit jpg jpeg png"
)
_JOINED_SPLIT = re.compile(rf"({'|'.join(sorted(_FOLDER_SPLIT_WORDS))})(set|data|images|imgs|list|annot)")
_PART = re.compile(
    r"(part|batch|chunk|shard|fold|folder|dir|set|subset|split|data|dataset)[\W_]*\d+"
    r"|.*[\W_](part|batch|chunk|shard|images)[\W_]*\d+"
)
_PLAIN_IMAGES = re.compile(r"data|rgb|raw|(input|frame|original|scan)s?", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def split_named(name: str, *, alone: bool = False) -> str | None:
    """The one split that a name speaks of, as it spells it. `train_val` gives "trainval".

    With `alone`, the name must say no more than that, since a folder's may be a class's: `train2017`,
    `Test 1` and `training_set` are then splits, and `train_station` is none.
    """
    words = words_of(name)
    splits = split_words(name, _FOLDER_SPLIT_WORDS if alone else _SPLIT_WORDS)
    if alone and not (_FILLERS | _ANY_ROLE | _FOLDER_SPLIT_WORDS).issuperset(words):
        return None
    meanings = set(map(layout.usual_split, splits))
    if meanings == {TRAIN, "val"}:
        return TRAIN_AND_VAL
    if len(meanings) == 1 or splits == ["test", "dev"]:
        return splits[0]
    return None if splits or alone else next((word for word in words if word in _UNLABELLED), None)


def split_of_folder(name: str) -> str | None:
    return split_named(name, alone=True)


def split_of_path(path: str, *, alone: bool = False) -> str | None:
    """`split_named` of the last name in a path that has one."""
    return next(filter(None, (split_named(name, alone=alone) for name in reversed(path.split("/")))), None)


def split_words(name: str, known: frozenset[str] = _SPLIT_WORDS) -> list[str]:
    return [word for word in words_of(name) if word in known]


def is_split(name: str) -> bool:
    """Whether a name is one of the usual words for a split, and no more."""
    return name.lower() in layout.USUAL_SPLITS


def usual(split: str | None) -> str | None:
    """The spelling in which splits are compared."""
    return split and layout.usual_split(split)


def splits_among(folders: Iterable[str]) -> dict[str, str]:
    """Of some folders that lie side by side, those that are named as splits, each with its split.

    Besides those that are `alone`, these are names that differ only in the split: `seg_train` and `seg_test`.
    Folders that would share a split, such as `test1` and `test2`, keep their own names.
    """
    parts = {folder: (possible_split(folder), _other_words(folder)) for folder in folders}
    splits_by_rest = Counter(rest for split, rest in set(parts.values()) if split)
    found = {
        folder: split
        for folder, (split, rest) in parts.items()
        if split and (split_named(folder, alone=True) or splits_by_rest[rest] > 1)
    }
    uses = Counter(found.values())
    own_names = {folder: own_split_name(folder) for folder, split in found.items() if uses[split] > 1}
    return found | {folder: name for folder, name in own_names.items() if layout.SPLIT.fullmatch(name)}


def possible_split(folder: str) -> str | None:
    """The split that `splits_among` may take it for, given the right neighbours."""
    return split_named(" ".join(split_words(folder, _FOLDER_SPLIT_WORDS)), alone=True)


def own_split_name(folder: str) -> str:
    """A folder's whole name as a split's: `Test 2` gives "test_2"."""
    return "_".join(re.findall(r"[^\W_]+", folder.lower()))


def role_of(folder: str) -> FolderRole | None:
    """What a folder holds by its name: `JPEGImages`, `images_part_1`, `train_masks`. Not `with_mask`."""
    words = set(_other_words(folder)) - _FILLERS
    if not words <= _ANY_ROLE:
        return None
    return next((role for role, known in _ROLE_WORDS.items() if words & known), None)


def holds_plain_images(folder: str) -> bool:
    """True of `images`, `train` and `rgb`, beside which `masks` is no class."""
    is_for_images = role_of(folder) is FolderRole.IMAGES or bool(_PLAIN_IMAGES.fullmatch(folder))
    return is_for_images or split_named(folder, alone=True) is not None


def says_unlabelled(folder: str) -> bool:
    """True of `unlabeled` and `Unlabelled_images`."""
    words = set(_other_words(folder)) - _FILLERS - _ROLE_WORDS[FolderRole.IMAGES]
    return len(words) == 1 and words <= _UNLABELLED


def is_numbered_part(folder: str) -> bool:
    """True of `part_1`, `Batch 02` and `scans_part_1`, and not of `class_1` or `1`."""
    return _PART.fullmatch(folder.lower()) is not None


def words_of(name: str) -> list[str]:
    """The words of a name, in lower case and without numbers."""
    words: list[str] = []
    for run in re.findall(r"[^\W\d_]+", name):
        if joined := _JOINED_SPLIT.fullmatch(run.lower()):
            words += joined.groups()
        elif run.lower() in _ANY_ROLE or run.lower() in _FOLDER_SPLIT_WORDS:
            words.append(run.lower())
        else:
            words += names.lower_with_spaces(run).split()
    return words


def _other_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in words_of(name) if word not in _FOLDER_SPLIT_WORDS)


def are_numbered_parts(paths: Collection[str]) -> bool:
    """Whether names only count, as `part-1` and `00002` do. `7` and `n01440764` are classes' names."""
    for path in paths:
        name = posixpath.basename(path)
        if WORDNET_ID.fullmatch(name) or (name.isdecimal() and len(name) < 4) or name.startswith("class"):
            return False
    return len({re.sub(r"\d+|" + "|".join(layout.USUAL_SPLITS), "", path.lower()) for path in paths}) == 1
