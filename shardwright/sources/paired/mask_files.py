"""Which pictures of a tree are class masks, and which image each is for."""

import functools
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from PIL import Image, ImageChops

from shardwright.errors import BadAnnotation
from shardwright.sources.files import names
from shardwright.sources.files.listing import Listing, Tree
from shardwright.sources.files.pairs import Matching, match_files, plain_folders
from shardwright.sources.files.tree_files import TreeFile, TreeFiles, is_under, paired_role, sort_files

_MASK_SUFFIX = re.compile(r"(?<=.)[ _.-](masks?|seg|segmentation)(_[0-9])?$", re.IGNORECASE)
# As in `ISIC_1_segmentation`, `0001TP_L`, `17_sat`, `mask_17` and `ulm_1_gtFine_labelIds`.
_ROLE_IN_A_STEM = re.compile(
    r"^(masks?|labels?|seg|gt|img|image)[ _-]?(?=[0-9])"
    r"|(?<=.)[ _.-](masks?|seg|segmentation|labels?|lab|gt|l|p|sat|img|image)$"
    r"|(?<=.)_(leftimg8bit|gt(fine|coarse)_label(train)?ids)$",
    re.IGNORECASE,
)
# Cityscapes has several pictures of an image.
_NO_CLASS_MASK = re.compile(r"_gt(Fine|Coarse)_(?!label(Train)?Ids)\w+\.png$")
# Without it, `21_training` and `21_manual1` are both `21`.
_AFTER_AN_ID = re.compile(r"(?<=[0-9])[a-z]?_\w*[a-z]\w*$")
_FURTHER_PART = re.compile(r"(?P<first>.+[ _.-]mask)_[0-9](?P<ending>\.\w+)", re.IGNORECASE)


class MaskPairs(NamedTuple):
    images: list[TreeFile]
    masks: list[TreeFile]
    matching: Matching
    further_parts: dict[str, list[TreeFile]]  # Such as `x_mask_1.png`, by the name of `x_mask.png`.


MaskFinder = Callable[[TreeFiles], MaskPairs]
"""One of the four functions below, with all its arguments but the last."""


def in_usual_folders(passed_over: Collection[str], files: TreeFiles) -> MaskPairs:
    """In `masks/`, `labels/`, `SegmentationClass/` and the like, but for the folders of some names."""
    masks = [file for file in files.annotation_images if role_folder(file) not in passed_over]
    return pair_masks(files.images, masks)


def beside_images(takes_plain_stems: bool, files: TreeFiles) -> MaskPairs:
    """`1_mask.png` beside `1.jpg`, and with `takes_plain_stems` also `1.png`."""
    photos = {names.stem(file.name) for file in files.images if not file.located.is_lossless}
    images: list[TreeFile] = []
    masks: list[TreeFile] = []
    for file in files.images:
        is_twin = takes_plain_stems and file.located.is_lossless and names.stem(file.name) in photos
        (masks if is_twin or _MASK_SUFFIX.search(file.stem) else images).append(file)
    return pair_masks(images, masks)


def in_named_folders(ending: str, files: TreeFiles) -> MaskPairs:
    """In each folder of SOURCE whose path ends so."""
    images = [file for file in files.images if f"/{ending}/" not in f"/{file.name}"]
    masks = [file for file in (*files.images, *files.annotation_images) if f"/{ending}/" in f"/{file.name}"]
    return pair_as_if_in_masks(images, sorted(masks), ending)


def in_one_folder(
    name: str, tree: Tree, is_outside: bool, listings: Sequence[Listing] | None, files: TreeFiles
) -> MaskPairs:
    """In a folder that is listed by itself: all of `tree`, or else some `listings` of it."""
    own = sort_files(tree, tree.all_listings() if listings is None else listings, {})
    masks = [
        TreeFile(f"{name}/{file.name}", file.located, is_outside or file.is_outside)
        for file in sorted([*own.images, *own.annotation_images])
    ]
    images = [file for file in files.images if is_outside or not is_under(file.folder, name)]
    return pair_as_if_in_masks(images, masks, name)


def pair_as_if_in_masks(images: list[TreeFile], masks: list[TreeFile], ending: str) -> MaskPairs:
    """A folder that a flag names may have any name, and its masks may share only an id with their images."""
    folders_of_images = {step for image in images for step in plain_folders(image.folder)}
    moved = []
    for mask in masks:
        above, _, inside = f"/{mask.folder}/".partition(f"/{ending}/")
        shared = [step for step in plain_folders(f"{above}/{ending}") if step in folders_of_images]
        moved.append(mask._replace(as_if_in="/".join([*shared, "masks", inside]).rstrip("/")))
    pairs = pair_masks(images, moved)
    return pairs if pairs.matching.annotated else pair_masks(images, moved, _AFTER_AN_ID)


def pair_masks(
    images: list[TreeFile], pictures: list[TreeFile], unshared: re.Pattern[str] = _ROLE_IN_A_STEM
) -> MaskPairs:
    """`unshared` is the part of a stem that tells an image from its mask."""
    present = {picture.name for picture in pictures}
    masks = []
    further_parts = defaultdict(list)
    for picture in pictures:
        found = _FURTHER_PART.fullmatch(picture.name)
        if found and (first := found["first"] + found["ending"]) in present:
            further_parts[first].append(picture)
        elif not _NO_CLASS_MASK.search(picture.name):
            masks.append(picture)
    matching = (
        match_files(images, masks, stem_rule=functools.partial(unshared.sub, "")) if masks else Matching()
    )
    return MaskPairs(images, masks, matching, further_parts)


def role_folder(file: TreeFile) -> str:
    """The name of the folder that says what a file is, such as `masks` for `masks/train/1.png`."""
    return next(filter(paired_role, reversed(file.folder.split("/"))), "")


def merged(contents: Sequence[bytes], name: str) -> bytes:
    """One mask of several that each mark a part. Raises BadAnnotation."""
    try:
        first, *others = (Image.open(io.BytesIO(data)) for data in contents)
        if any(other.size != first.size for other in others):
            raise BadAnnotation(f"{name} and its further parts differ in size")
        whole = functools.reduce(ImageChops.lighter, [part.convert(first.mode) for part in (first, *others)])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadAnnotation(f"{name} and its further parts are not all readable images") from error
    buffer = io.BytesIO()
    whole.save(buffer, "PNG")
    return buffer.getvalue()
