"""Which pictures of a tree are class masks, and which image each is for."""

import functools
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image, ImageChops

from shardwright.errors import BadAnnotation
from shardwright.sources.files import names
from shardwright.sources.files.listing import Listing, Tree
from shardwright.sources.files.pairs import (
    Matching,
    TreeFile,
    TreeFiles,
    is_under,
    match_files,
    paired_role,
    plain_folders,
    sort_files,
)

_MASK_SUFFIX = re.compile(r"(?<=.)[ _.-](masks?|seg|segmentation)(_[0-9])?$", re.IGNORECASE)
# As in `ISIC_1_segmentation`, `0001TP_L`, `17_sat`, `mask_17` and `ulm_1_gtFine_labelIds`.
_ROLE_IN_A_STEM = re.compile(
    r"^(masks?|labels?|seg|gt|img|image)[ _-]?(?=[0-9])"
    r"|(?<=.)[ _.-](masks?|seg|segmentation|labels?|lab|gt|l|p|sat|img|image)$"
    r"|(?<=.)_(leftimg8bit|gt(fine|coarse)_label(train)?ids)$",
    re.IGNORECASE,
)
_NO_CLASS_MASK = re.compile(
    r"_gt(Fine|Coarse)_(?!label(Train)?Ids)\w+\.png$"
)  # Cityscapes has several of an image.


_FURTHER_PART = re.compile(r"(?P<first>.+[ _.-]mask)_[0-9](?P<ending>\.\w+)", re.IGNORECASE)


class DividedPictures(NamedTuple):
    images: list[TreeFile]
    masks: list[TreeFile]


class MaskFinder:
    def divide(self, files: TreeFiles) -> DividedPictures:
        raise NotImplementedError

    def match(self, pictures: DividedPictures) -> Matching:
        return match_files(pictures.images, pictures.masks, stem_rule=shared_stem)


def shared_stem(stem: str) -> str:
    """A stem without the word that tells an image from its mask."""
    return _ROLE_IN_A_STEM.sub("", stem)


def leading_id(stem: str) -> str:
    """`21` of `21_training` and of `21_manual1`, for masks whose names share no more with their images'."""
    return re.sub(r"(?<=[0-9])[a-z]?_\w*[a-z]\w*$", "", stem)


def take_further_parts(pictures: DividedPictures) -> dict[str, list[TreeFile]]:
    """Takes out each `x_mask_1.png` that goes on from an `x_mask.png`, and gives them by that one's name."""
    present = {mask.name for mask in pictures.masks}
    further = defaultdict(list)
    for mask in pictures.masks:
        if (found := _FURTHER_PART.fullmatch(mask.name)) and found["first"] + found["ending"] in present:
            further[found["first"] + found["ending"]].append(mask)
    taken = {mask.name for parts in further.values() for mask in parts}
    pictures.masks[:] = [mask for mask in pictures.masks if mask.name not in taken]
    return further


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


def role_folder(file: TreeFile) -> str:
    """The name of the folder that says what a file is, such as `masks` for `masks/train/1.png`."""
    return next(filter(paired_role, reversed(file.folder.split("/"))), "")


@dataclass(frozen=True)
class MasksInUsualFolders(MaskFinder):
    """In `masks/`, `labels/`, `SegmentationClass/` and the like."""

    passed_over: frozenset[str] = frozenset()  # Names of folders.

    def divide(self, files: TreeFiles) -> DividedPictures:
        masks = [file for file in files.annotation_images if role_folder(file) not in self.passed_over]
        return DividedPictures(files.images, _class_masks(masks))


@dataclass(frozen=True)
class MasksBesideImages(MaskFinder):
    """`1_mask.png` beside `1.jpg`."""

    takes_plain_stems: bool = False  # Whether `1.png` beside `1.jpg` is a mask too.

    def divide(self, files: TreeFiles) -> DividedPictures:
        photos = {names.stem(file.name) for file in files.images if not file.located.is_lossless}
        pictures = DividedPictures([], [])
        for file in files.images:
            stem = names.stem(file.name)
            is_twin = self.takes_plain_stems and file.located.is_lossless and stem in photos
            is_mask = is_twin or _MASK_SUFFIX.search(posixpath.basename(stem))
            (pictures.masks if is_mask else pictures.images).append(file)
        return pictures


@dataclass(frozen=True)
class MasksInNamedFolders(MaskFinder):
    """In each folder of SOURCE whose path ends as `--masks` says."""

    ending: str

    def divide(self, files: TreeFiles) -> DividedPictures:
        images = [file for file in files.images if self.folder_of(file) is None]
        masks = [file for file in (*files.images, *files.annotation_images) if self.folder_of(file)]
        return DividedPictures(images, _class_masks(sorted(masks)))

    def folder_of(self, file: TreeFile) -> str | None:
        above, found, _ = f"/{file.folder}/".partition(f"/{self.ending}/")
        return f"{above}/{self.ending}".lstrip("/") if found else None

    def match(self, pictures: DividedPictures) -> Matching:
        """A folder may have any name, so the masks are matched as if they lay in `masks/`."""
        folders_of_images = {step for image in pictures.images for step in plain_folders(image.folder)}
        originals = {}
        for mask in pictures.masks:
            folder = self.folder_of(mask) or ""
            shared = [step for step in plain_folders(folder) if step in folders_of_images]
            name = "/".join([*shared, "masks"]) + mask.name.removeprefix(folder)
            originals[mask._replace(name=name)] = mask
        found = match_files(pictures.images, originals, stem_rule=shared_stem)
        if not found.files and not found.doubts:
            found = match_files(pictures.images, originals, stem_rule=leading_id)
        return Matching(
            {image: originals[mask] for image, mask in found.files.items()},
            found.doubts,
            [originals[mask] for mask in found.without_image],
            [originals[mask] for mask in found.passed_over],
        )


@dataclass(frozen=True)
class MasksInOneFolder(MasksInNamedFolders):
    """In the folder that `--masks` gives, which is listed by itself. `ending` is its name in messages."""

    tree: Tree
    is_outside: bool
    listings: Sequence[Listing] | None = None  # Some of its files, in place of all.

    def divide(self, files: TreeFiles) -> DividedPictures:
        own = sort_files(self.tree, self.tree.all_listings() if self.listings is None else self.listings, {})
        masks = [
            TreeFile(f"{self.ending}/{file.name}", file.located, self.is_outside or file.is_outside)
            for file in sorted([*own.images, *own.annotation_images])
        ]
        images = [file for file in files.images if self.is_outside or not is_under(file.folder, self.ending)]
        return DividedPictures(images, _class_masks(masks))

    def folder_of(self, file: TreeFile) -> str:
        return self.ending


def _class_masks(files: list[TreeFile]) -> list[TreeFile]:
    return [file for file in files if not _NO_CLASS_MASK.search(file.name)]
