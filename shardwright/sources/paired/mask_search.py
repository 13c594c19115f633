"""Finding a source's class masks in a survey: where `--masks` says, or where they usually lie."""

import contextlib
import dataclasses
import glob
import itertools
import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import DataError, UsageError
from shardwright.features.spatial.mask_pixels import decode_mask, distinct_values
from shardwright.features.spatial.mask_reading import blur_fault
from shardwright.images.recipe import BadImage
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.sources.files import meanings
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.pairs import TreeFile, TreeFiles, paired_role
from shardwright.sources.files.survey import Survey
from shardwright.sources.paired.evidence import evenly, is_asked_for, read_small_files, seen_files
from shardwright.sources.paired.mask_files import (
    DividedPictures,
    MaskFinder,
    MasksBesideImages,
    MasksInNamedFolders,
    MasksInOneFolder,
    MasksInUsualFolders,
    role_folder,
    take_further_parts,
)
from shardwright.sources.plan import Fact
from shardwright.sources.request import NO_MASKS, Request, build_command, choices
from shardwright.text import printable

VOC_MASKS = "SegmentationClass"
_OF_INSTANCES = re.compile("object", re.IGNORECASE)  # In `SegmentationObject`, a value is no class.
_CITYSCAPES_ENDINGS = ("_labelIds.png", "_labelTrainIds.png")
_MOST_FOLDERS_TRIED = 8
_SAMPLED_EVENLY = 8
_SAMPLED_LARGEST = 4  # Where most masks are empty, these show the classes.


class MaskEvidence(NamedTuple):
    finder: MaskFinder
    pairs: dict[str, TreeFile]  # Those seen, by the image's name.
    sampled: dict[str, bytes]  # Some masks, by their names.
    example: TreeFile
    rivals: tuple[str, ...] = ()  # The names of folders that have masks for the same images.
    facts: tuple[Fact, ...] = ()
    rival_endings: tuple[str, ...] = ()
    doubted: tuple[str, ...] = ()  # The images seen whose mask may be another's.

    def refuse_rivals(self, request: Request) -> None:
        commands = {}
        for name in self.rivals:
            # Pictures in a folder whose name has no role would pass for images.
            others = [glob.escape(other) for other in self.rivals if other != name and not paired_role(other)]
            command = build_command(request, masks=name, ignore=(*request.ignore, *others))
            commands[f"take those in {printable(name)}/"] = command
        for kept, other in itertools.permutations(self.rival_endings, 2):
            commands[f"take *{kept}"] = build_command(request, ignore=(*request.ignore, f"*{other}"))
        if commands:
            raise DataError(
                f"in {printable(request.path)}, the same images have several masks.{choices(commands)}"
            )


def find_masks(survey: Survey) -> MaskEvidence | None:
    """Raises UsageError if a flag speaks of masks, and there are none."""
    request = survey.request
    files = seen_files(survey)
    if request.masks == NO_MASKS or not files.images:
        return None
    if request.masks:
        return _flagged_masks(survey, files, request.masks)
    found = _in_usual_folders(survey, files) or _beside_images(survey, files)
    if found is None and request.mask_classes:
        raise UsageError(
            f"--mask-classes is given, and no masks were found in {printable(request.path)}. "
            "Give their folder with --masks."
        )
    return found


def _flagged_masks(survey: Survey, files: TreeFiles, flag: str) -> MaskEvidence:
    finder: MaskFinder
    at_launch: MaskFinder  # The same, but it lists no more than a survey does.
    is_complete = survey.is_whole
    if not (storage.is_url(flag) or flag.startswith("/")):
        finder = at_launch = MasksInNamedFolders(flag)
    elif f"{survey.tree.root}/".startswith(f"{flag}/") and flag in (
        survey.tree.root,
        survey.request.given_path,
    ):
        finder = at_launch = MasksBesideImages(takes_plain_stems=True)
    else:
        entry = storage.stat(flag)
        if entry is None or not entry.is_dir:
            raise UsageError(f"--masks {printable(flag)}: there is no such folder. Check the path.")
        own = Survey(Request(flag, survey.request.out, ignore=survey.request.ignore))
        inside = survey.tree.relative(flag)
        finder = MasksInOneFolder(inside or storage.name(flag), own.tree, is_outside=inside is None)
        at_launch = dataclasses.replace(finder, listings=[seen.listing for seen in own.seen])
        is_complete = is_complete and own.is_whole
    pictures = at_launch.divide(files)
    if not pictures.images:
        finder = at_launch = MasksBesideImages(takes_plain_stems=True)
        pictures = finder.divide(files)
    if not pictures.masks:
        raise UsageError(
            f"--masks {printable(flag)}: no folder of that name has masks, here or in "
            f"{printable(survey.request.path)}. Give a folder of images such as PNG files."
        )
    pairs = at_launch.match(pictures)
    if is_complete and not (pairs.files or pairs.doubts):
        raise DataError(
            f"--masks {printable(flag)}: no mask, such as {printable(pictures.masks[0].name)}, has the stem "
            f"and the folders of an image, such as {printable(pictures.images[0].name)}. Name them alike."
        )
    return _evidence(finder, pairs.files, pictures.masks)._replace(doubted=tuple(pairs.doubts))


def _in_usual_folders(survey: Survey, files: TreeFiles) -> MaskEvidence | None:
    by_folder = defaultdict(list)
    for file in MasksInUsualFolders().divide(files).masks:
        by_folder[role_folder(file)].append(file)
    images_of = {}
    for name, masks in by_folder.items():
        matching = MaskFinder().match(DividedPictures(files.images, masks))
        # The pairs may lie in what was not seen. If they do not, the build names each missing image.
        may_pair = not survey.is_whole and paired_role(name) is FolderRole.MASKS
        if (matching.files or matching.doubts or may_pair) and not _OF_INSTANCES.search(name):
            images_of[name] = {*matching.files, *matching.doubts}
    if not images_of:
        return None

    pairings = itertools.combinations(sorted(images_of), 2)
    rivals = sorted(
        {name for one, other in pairings if images_of[one] & images_of[other] for name in (one, other)}
    )
    facts = []
    if VOC_MASKS in rivals:
        for name in set(rivals) - {VOC_MASKS}:
            del images_of[name]
            facts.append(
                Fact("left out", f"{printable(name)}/; to take its masks instead, give it with --masks")
            )
        rivals = []
    # A split's folder of masks with no image at all is a fault, and another folder with none is of no use.
    unused = {name for name in by_folder.keys() - images_of.keys() if not meanings.split_of_folder(name)}
    finder = MasksInUsualFolders(frozenset(unused))
    pictures = finder.divide(files)
    pairs = finder.match(pictures)
    found = _evidence(finder, pairs.files, pictures.masks)._replace(doubted=tuple(pairs.doubts))
    annotated = set().union(*images_of.values())
    if unnamed := _folders_of_unnamed_masks(
        [image for image in pictures.images if image.name not in annotated], files
    ):
        rivals = sorted({*rivals, *images_of, *unnamed})
    if not is_asked_for(survey.request) and not _is_convincing(found, pictures.images, annotated):
        return None
    return found._replace(rivals=tuple(rivals), facts=tuple(sorted(facts)))


def _folders_of_unnamed_masks(unannotated: list[TreeFile], files: TreeFiles) -> list[str]:
    """Folders such as `1st_manual`, whose pictures look like masks and pair with other images."""
    by_name = defaultdict(list)
    for picture in unannotated:
        if not _says_images(picture.folder):
            by_name[posixpath.basename(picture.folder)].append(picture)
    found = []
    for name, pictures in sorted(by_name.items())[:_MOST_FOLDERS_TRIED]:
        finder = MasksInNamedFolders(name)
        images = [image for image in files.images if _says_images(image.folder)]
        pairs = finder.match(DividedPictures(images, pictures)).files
        if pairs and look_like_masks(_evidence(finder, pairs, pictures).sampled):
            found.append(name)
    return found


def _is_convincing(found: MaskEvidence, images: list[TreeFile], annotated: set[str]) -> bool:
    """`mask/` may be a class beside `no_mask/`, but not beside `images/`."""
    folders = {image.folder for image in images}
    with_masks = {image.folder for image in images if image.name in annotated}
    if any(map(_says_images, with_masks or folders)):
        return True
    return with_masks == folders and look_like_masks(found.sampled)


def _says_images(folder: str) -> bool:
    *_, last = steps = folder.split("/")
    says_images = any(paired_role(step) is FolderRole.IMAGES for step in steps)
    return says_images or not folder or meanings.holds_plain_images(last)


def _beside_images(survey: Survey, files: TreeFiles) -> MaskEvidence | None:
    request = survey.request
    is_asked = request.kind == "masks" or (request.asks_for_masks and request.kind is None)
    finder = MasksBesideImages(takes_plain_stems=is_asked)
    pictures = finder.divide(files)
    take_further_parts(pictures)
    pairs = finder.match(pictures).files if pictures.masks else {}
    if not pairs:
        return None
    found = _evidence(finder, pairs, pictures.masks)
    # `1.mask.png` is the form of a companion, which `--companion` is for.
    is_usual = 2 * len(pairs) > len(pictures.images) and ".mask." not in found.example.name.lower()
    return found if is_asked or (is_usual and look_like_masks(found.sampled)) else None


def _evidence(finder: MaskFinder, pairs: dict[str, TreeFile], masks: list[TreeFile]) -> MaskEvidence:
    endings = tuple(end for end in _CITYSCAPES_ENDINGS if any(mask.name.endswith(end) for mask in masks))
    masks = sorted(set(pairs.values())) or masks
    largest = sorted(masks, key=lambda file: -file.size)[:_SAMPLED_LARGEST]
    chosen = sorted({*evenly(masks, _SAMPLED_EVENLY), *largest})
    contents = zip(chosen, read_small_files(chosen, MAX_IMAGE_BYTES))
    sampled = {printable(file.name): data for file, data in contents if isinstance(data, bytes)}
    return MaskEvidence(finder, pairs, sampled, masks[0], rival_endings=endings)


def look_like_masks(sampled: dict[str, bytes]) -> bool:
    """Most are regions of flat colour, and some have more than one."""
    counts = []
    for data in sampled.values():
        with contextlib.suppress(BadImage):
            mask = decode_mask(data)
            if not blur_fault(mask, are_classes_listed=False):
                counts.append(len(distinct_values(mask.values)))
    return 2 * len(counts) > len(sampled) and max(counts) > 1
