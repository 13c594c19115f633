"""Each image's split: from what a configuration names, from lists such as `val.txt`, or from its folders."""

import glob
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from shardwright.dataset import layout
from shardwright.dataset.layout import USUAL_SPLITS
from shardwright.dataset.sample import Note, Reject
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.finder import ImageIndex
from shardwright.sources.files.layout import splits_of_folders
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.meanings import TRAIN, TRAIN_AND_VAL
from shardwright.sources.files.text import TextFile
from shardwright.sources.files.tree_files import TreeFile, is_under, paired_role
from shardwright.sources.plan import counted
from shardwright.sources.request import Request, command_adding, in_doubt
from shardwright.text import printable

_LIST_FOLDERS = ("imagesets", "main", "segmentation", "splits", "split", "lists", "list")
_OTHER_VOC_TASKS = ("Action", "Layout")


class SplitPart(NamedTuple):
    """Some of a split's images. Of two parts that have an image, the earlier keeps it."""

    split: str
    path: str  # From the tree's root.
    is_list: bool  # A text file that names images. Else it is a folder of them.
    scope: str = ""  # The folder that it, and the parts beside it, divide into splits.
    is_of_one_class: bool = False  # As VOC's `cat_train.txt`, where 1 or -1 follows each image.


def list_parts(files: Iterable[TreeFile], first_task: str) -> list[SplitPart]:
    """The lists among these files. Those in the folder `first_task`, such as VOC's `Main`, go first."""
    parts = []
    for file in files:
        split = file.stem.lower()
        is_of_one_class = "_" in split and file.folder.endswith("ImageSets/Main")
        if is_of_one_class:
            split = split.rpartition("_")[2]
        is_list = names.extension(file.name) == "txt" and split in (*USUAL_SPLITS, TRAIN_AND_VAL)
        if is_list and posixpath.basename(file.folder) not in _OTHER_VOC_TASKS:
            scope = re.split(r"(?i)(?:^|/)imagesets/", file.folder)[0]
            while (name := posixpath.basename(scope)).lower() in _LIST_FOLDERS or paired_role(name):
                scope = posixpath.dirname(scope)
            parts.append(SplitPart(split, file.name, True, scope, is_of_one_class))
    # VoTT writes only the lists of each class. VOC itself has them beside the whole lists.
    whole = {posixpath.dirname(part.path) for part in parts if not part.is_of_one_class}
    parts = [part for part in parts if not (part.is_of_one_class and posixpath.dirname(part.path) in whole)]
    order = (*USUAL_SPLITS, TRAIN_AND_VAL)

    def precedence(part: SplitPart) -> tuple[bool, int]:
        return posixpath.basename(posixpath.dirname(part.path)) != first_task, order.index(part.split)

    return sorted(parts, key=precedence)


def assign_splits(
    images: Sequence[TreeFile], parts: Sequence[SplitPart], tree: Tree, encoding: str
) -> tuple[dict[str, str], Counter[Note], dict[str, Reject]]:
    """Splits by the images' names, notes, and rejects by stem for listed images that are absent."""
    notes: Counter[Note] = Counter()
    splits: dict[str, str] = {}
    named_splits: dict[str, set[str]] = defaultdict(set)  # By scope.
    absent: dict[str, Reject] = {}
    index = ImageIndex(tree, [image.name for image in images])
    for part in parts:
        if part.is_list:
            members = set()
            for line in TextFile(posixpath.join(tree.root, part.path), encoding).filled_lines():
                found = _listed_by(line, part, index)
                members.update(found)
                if not found and not line.startswith("#"):
                    written = locate.with_forward_slashes(line if names.is_image(line) else line.split()[0])
                    reason = locate.why_missing(written, posixpath.basename(part.path))
                    absent.setdefault(
                        names.stem(posixpath.basename(written)), Reject(printable(written), reason)
                    )
        else:
            members = {image.name for image in images if is_under(image.folder, part.path)}
        split = TRAIN if part.split == TRAIN_AND_VAL else part.split
        for name in members:
            if name not in splits:
                splits[name] = split
                named_splits[part.scope].add(layout.usual_split(split))
            elif splits[name] != split and part.split != TRAIN_AND_VAL:
                text = f"images are named for both {splits[name]} and {split}, and are only in {splits[name]}"
                notes[counted(text)] += 1

    by_folder = splits_of_folders({image.folder for image in images})
    has_split_folders = any(split and layout.usual_split(split) != TRAIN for split in by_folder.values())
    taken_in = {
        folder: {split for scope, named in named_splits.items() if is_under(folder, scope) for split in named}
        for folder in by_folder
    }
    for image in images:
        if image.name in splits:
            continue
        own, taken = by_folder[image.folder], taken_in[image.folder]
        if layout.usual_split(own or TRAIN) in taken:
            notes[counted("images are in none of the splits that the source names, and were left out")] += 1
            continue
        splits[image.name] = own or TRAIN
        if own is None and (taken or has_split_folders):
            notes[counted("images are in none of the source's splits, and were put in train")] += 1
    return splits, notes, absent


def _listed_by(line: str, part: SplitPart, images: ImageIndex) -> list[str]:
    """A line gives a path from its list's folder, a bare stem, a path on its author's machine, or a folder.

    The rest of a line may be the path of a mask, or a number.
    """
    for written in dict.fromkeys((line, line.split()[0])):
        path = locate.with_forward_slashes(written)
        path = names.stem(path) if names.is_image(path) else path
        from_list = posixpath.normpath(posixpath.join(posixpath.dirname(part.path), path))
        if found := [image for image in images.find(from_list) if image.count("/") == from_list.count("/")]:
            return found
        split = meanings.split_named(posixpath.basename(posixpath.dirname(path).removesuffix("/images")))
        for end in locate.path_ends(path):
            found = [image for image in images.find(end) if is_under(image, part.scope)]
            if split:  # That `val/1.jpg` is missing does not make it `train/1.jpg`.
                found = [at for at in found if meanings.split_of_path(posixpath.dirname(at)) in (None, split)]
            if found:
                return found
    return [image for image in images.in_folder(line.strip("/")) if is_under(image, part.scope)]


def refuse_rival_lists(parts: Sequence[SplitPart], request: Request) -> None:
    """DAVIS has `ImageSets/2016/` and `ImageSets/2017/`, which are two divisions of the same frames."""
    folders = defaultdict(set)
    for part in parts:
        folder = posixpath.dirname(part.path)
        if posixpath.basename(folder).lower() not in _LIST_FOLDERS:
            folders[part.scope, part.split].add(folder)
    for rivals in (sorted(group) for group in folders.values() if len(group) > 1):
        commands = {}
        for kept in rivals[:4]:
            others = [part.path for part in parts if posixpath.dirname(part.path) in set(rivals) - {kept}]
            command = command_adding(request, "ignore", *map(glob.escape, others))
            commands[f"go by {printable(kept or '.')}/"] = command
        raise in_doubt(request, "there are several sets of split lists", commands)
