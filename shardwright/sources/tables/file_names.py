"""What the name of a label file, or of a folder of images, says about it."""

import re

from shardwright import storage
from shardwright.sources.files import meanings, names
from shardwright.sources.files.meanings import words_of

_LABEL_WORDS = names.words(
    "label labels annotation annotations attr attributes truth gt solution metadata captions"
)
_OTHER_WORDS = names.words("submission prediction predictions box boxes bbox landmarks log readme")
_CLASS_LISTS = ("classes", "classnames", "classlist", "categories", "labelnames", "synsets")


def words_of_file(path: str) -> list[str]:
    return words_of(names.stem(storage.name(path)))


def split_of_file(path: str) -> str | None:
    """A table's `training` and `testing` are stored as `train` and `test`."""
    split = meanings.split_named(names.stem(storage.name(path)))
    return split and split.removesuffix("ing")


def usual_split_of(folder: str) -> str | None:
    return meanings.usual(meanings.split_of_path(folder))


def says_train_and_test(path: str) -> bool:
    return {"train", "test"} <= set(map(meanings.usual, words_of_file(path)))


def is_named_as_partition(path: str) -> bool:
    """Whether the file may give each image's split, as `train_test_split` and `list_eval_partition` do."""
    says_so = not {"split", "splits", "partition", "partitions"}.isdisjoint(words_of_file(path))
    return (says_so or says_train_and_test(path)) and split_of_file(path) in (None, "eval")


def is_named_as_class_list(path: str) -> bool:
    return "".join(words_of_file(path)) in _CLASS_LISTS


def speaks_of_labels(path: str) -> bool:
    return not _LABEL_WORDS.isdisjoint(words_of_file(path)) or split_of_file(path) is not None


def speaks_of_something_else(path: str) -> bool:
    """Such a file names images too, and holds neither their labels nor their splits."""
    return not _OTHER_WORDS.isdisjoint(words_of_file(path))


def series_of(path: str) -> tuple[str, ...]:
    """What the lists of one division share: `a/train2.txt` and `a/test2.txt` are of one series."""
    numbers = re.findall(r"[0-9]+", storage.name(path))
    words = [word for word in words_of_file(path) if not meanings.split_named(word)]
    return storage.parent(path), names.extension(path), *words, *numbers
