"""Learning from the first names in a file where its images lie."""

import itertools
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import DataError
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.finder import (
    ImageFinder,
    ImageIndex,
    ImageName,
    ImageSearch,
    PathRule,
    are_copies,
    split_above_class,
)
from shardwright.sources.files.layout import FolderLayout, mask_folders
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.request import build_command, choices
from shardwright.text import shorten

_NAMES_TRIED = 12
_MOST_FOLDERS = 200
_USUAL_FOLDERS = ("", "images", "data", "img", "imgs", "JPEGImages")
_FOLDERS_OF_A_ROW = ("{split}/{label}", "{split}", "{label}")


def image_index(survey: Survey) -> ImageIndex | None:
    """Where SOURCE is one file, the folder that it lies in may hold anything, and is not searched."""
    return ImageIndex(survey.tree) if survey.form is SourceForm.FOLDER else None


def some_names(first: Sequence[ImageName]) -> Sequence[ImageName]:
    return first[:: max(1, len(first) // _NAMES_TRIED)]


def finder_for(survey: Survey, file: str, split: str | None, first: Sequence[ImageName]) -> ImageFinder:
    """The finder for a table at the path `file`, as some of its first names show it."""
    finder = ImageFinder(survey.tree, tuple(dict.fromkeys([storage.parent(file), survey.tree.root])))
    if 2 * len(_found_by(finder, first)) >= len(first):
        return finder
    mask_names = frozenset(map(posixpath.basename, mask_folders(survey.image_folders())))
    folders = [path for path in survey.image_folders() if mask_names.isdisjoint(path.split("/"))]
    rule = find_rule(survey, file, split, first, folders)
    found = _found_by(finder._replace(rule=rule), first)
    if 2 * len(found) <= len(first):
        rule, found = None, []
    finder = finder._replace(rule=rule)
    # What fits the first rows may miss later ones: in a second folder, or with another extension.
    is_sure = rule and (
        rule.of_row or (not rule.suffix and rule.folder in _usual_folders(survey, file, split))
    )
    if is_sure or (images := survey.once(image_index)) is None:
        return finder
    layout = _layout_if_it_has_classes(survey)
    places = {posixpath.dirname(survey.tree.relative(path) or "") for path in found}
    splits = frozenset(split_above_class(place, layout) for place in places)
    return finder._replace(search=ImageSearch(images, splits, split, layout, mask_names))


class _Fit(NamedTuple):
    """How well a rule suits a file. More is better, and the first field counts most."""

    finds_most: bool
    split_agrees: int
    is_not_for_masks: bool
    num_found: int
    parts_of_row: int
    is_named_as_the_file: bool
    shared_folders: int
    is_for_images: bool


def find_rule(
    survey: Survey, file: str, split: str | None, first: Sequence[ImageName], image_folders: Sequence[str]
) -> PathRule | None:
    """The rule that best leads from these names to images. Raises DataError if two suit them equally."""
    usual = _usual_folders(survey, file, split)
    # The names may hold folders of their own, so each folder above one with images is tried too.
    above = {"/".join(path.split("/")[:depth]) for path in image_folders for depth in (1, 2, 3, 4, None)}
    own = storage.parent(file)
    nearest = sorted(
        map(survey.tree.path, above), key=lambda path: (not path.startswith(own), path.count("/"), path)
    )
    folders = list(dict.fromkeys([*usual, *nearest[:_MOST_FOLDERS]]))

    fits: dict[PathRule, tuple[_Fit, list[str]]] = {}
    for dropped in _starts_to_drop(first):
        for rule in _rules(survey, file, first, folders, dropped):
            if found := _found_by(ImageFinder(survey.tree, (), rule), first):
                fits[rule] = _fit(rule, len(found), len(first), file, split, survey.tree), found
        if any(fit.finds_most for fit, _ in fits.values()):
            break
    if not fits:
        return None
    best_fit = max(fit for fit, _ in fits.values())
    best, *rivals = [rule for rule, (fit, _) in fits.items() if fit == best_fit]
    # An absolute name or a link leads to one file from several folders, and other rivals find other rows.
    rivals = [
        rule
        for rule in rivals
        if best_fit.finds_most and not all(map(are_copies, zip(fits[best][1], fits[rule][1])))
    ]
    if rivals:
        commands = {
            f"take {rule.described(survey.tree)}": build_command(
                survey.request, path=rule.folder, labels=file
            )
            for rule in (best, *rivals[:3])
            if rule.suffix == best.suffix
        }
        raise DataError(
            f"the images that {survey.name_of(file)} names, such as {shorten(first[0].written)}, are found "
            f"both as {best.described(survey.tree)} and as {rivals[0].described(survey.tree)}. Write each "
            "path in full." + (choices(commands) if len(commands) > 1 else "")
        )
    return best


def split_agreement(split: str | None, folder: str, tree: Tree) -> int:
    """1 if a folder is named as this split, -1 if as another, and else 0."""
    of_folder = split_of_image_folder(folder, tree)
    if split is None or of_folder is None:
        return 0
    return 1 if meanings.usual(split) == meanings.usual(of_folder) else -1


def split_of_image_folder(folder: str, tree: Tree) -> str | None:
    return meanings.split_of_path(tree.relative(folder) or storage.name(folder), alone=True)


def _fit(rule: PathRule, num_found: int, num_tried: int, file: str, split: str | None, tree: Tree) -> _Fit:
    name = storage.name(rule.folder)
    role = meanings.role_of(name)
    own = storage.parent(file)
    return _Fit(
        finds_most=2 * num_found > num_tried,
        split_agrees=1 if "{split}" in rule.of_row else split_agreement(split, rule.folder, tree),
        is_not_for_masks=role is not FolderRole.MASKS,
        num_found=num_found,
        parts_of_row=rule.of_row.count("{"),
        is_named_as_the_file=name.removesuffix("_images") == names.stem(storage.name(file)),
        shared_folders=len(posixpath.commonprefix([rule.folder.split("/"), own.split("/")])),
        is_for_images=role is FolderRole.IMAGES or rule.folder == own,
    )


def _starts_to_drop(first: Sequence[ImageName]) -> Iterator[str | None]:
    yield ""
    written = first[0].written
    if "://" in written:
        return
    steps = written.split("/")
    last_names = {posixpath.basename(name.written) for name in first}
    for count in range(1, len(steps) - 1):
        yield "/".join(steps[:count]) + "/"
    if len(steps) > 1:
        are_distinct = len(last_names) == len({name.written for name in first})
        yield None if are_distinct else posixpath.dirname(written) + "/"


def _rules(
    survey: Survey, file: str, first: Sequence[ImageName], folders: Sequence[str], dropped: str | None
) -> Iterator[PathRule]:
    suffixes = [""]
    if not names.is_image(first[0].written):
        images = (item.image for seen in survey.seen for item in seen.bundles[:50])
        suffixes += sorted({f".{name.rpartition('.')[2]}" for name in images} or {".jpg", ".jpeg", ".png"})
    has = {"{split}": any(name.split for name in first), "{label}": any(name.label for name in first)}
    for suffix in suffixes:
        yield from (PathRule(folder, "", dropped, suffix) for folder in folders)
        for of_row in _FOLDERS_OF_A_ROW:
            if all(has[part] for part in of_row.split("/")):
                for base in dict.fromkeys([storage.parent(file), survey.tree.root]):
                    yield PathRule(base, of_row, dropped, suffix)


def _usual_folders(survey: Survey, file: str, split: str | None) -> list[str]:
    """For `instances_val2017.json`, such folders as `val2017` and `images/val2017`, if they are there."""
    own = storage.parent(file)
    bases = [own, storage.parent(own), survey.tree.root]
    if survey.form is SourceForm.FOLDER:
        bases = [base for base in bases if base in (own, survey.tree.root) or survey.tree.relative(base)]
    stem = names.stem(storage.name(file))
    own_names = ("", stem, f"{stem}_images", stem.rpartition("_")[-1].replace("-dev", ""), split or "")
    guesses = {
        storage.join(base, *steps): None
        for base, name, usual in itertools.product(bases, own_names, _USUAL_FOLDERS)
        for steps in ((usual, name), (name, usual))
    }
    return [path for path, entry in zip(guesses, storage.stat_all(list(guesses))) if entry and entry.is_dir]


def _found_by(finder: ImageFinder, first: Sequence[ImageName]) -> list[str]:
    return [image.path for image in locate.first_found([finder.candidates(name) for name in first]) if image]


def _layout_if_it_has_classes(survey: Survey) -> FolderLayout:
    """`bus`, `car` and `train` are classes. `images` and `test` are not."""
    classes = {survey.layout.meaning_of(f"{path}/").class_folder for path in survey.image_folders()}
    plain = [
        name for name in classes if name and not (meanings.role_of(name) or meanings.possible_split(name))
    ]
    return survey.layout if len(plain) > 1 else FolderLayout()
