"""Finding a source's class masks in a survey: where `--masks` says, or where they usually lie."""

import contextlib
import glob
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import DataError, UsageError
from shardwright.features.spatial.mask_pixels import MaskPixels, decode_mask, distinct_values
from shardwright.features.spatial.mask_reading import blur_fault
from shardwright.images.recipe import BadImage
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.sources.files import meanings
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.tree_files import (
    TreeFile,
    TreeFiles,
    evenly,
    is_under,
    paired_role,
    read_small_files,
    seen_files,
)
from shardwright.sources.paired.doubts import is_asked_for
from shardwright.sources.paired.mask_files import (
    MaskFinder,
    MaskPairs,
    beside_images,
    in_named_folders,
    in_one_folder,
    in_usual_folders,
    pair_as_if_in_masks,
    pair_masks,
    role_folder,
)
from shardwright.sources.plan import Fact
from shardwright.sources.request import NO_MASKS, Request, command_adding, in_doubt
from shardwright.text import printable

VOC_MASKS = "SegmentationClass"
_OF_INSTANCES = re.compile("object", re.IGNORECASE)  # In `SegmentationObject`, a value is no class.
_CITYSCAPES_ENDINGS = ("_labelIds.png", "_labelTrainIds.png")
_MOST_FOLDERS_TRIED = 8
_SAMPLED_EVENLY = 8
_SAMPLED_LARGEST = 4  # Where most masks are empty, these show the classes.


class MaskEvidence(NamedTuple):
    finder: MaskFinder
    seen: MaskPairs
    sampled: dict[str, bytes]  # Some masks, by their names.
    example: TreeFile
    rivals: tuple[str, ...] = ()  # The names of folders that have masks for the same images.
    facts: tuple[Fact, ...] = ()

    def refuse_rivals(self, request: Request) -> None:
        commands = {}
        for name in self.rivals:
            # Pictures in a folder whose name has no role would pass for images.
            others = [glob.escape(other) for other in self.rivals if other != name and not paired_role(other)]
            commands[f"take those in {printable(name)}/"] = command_adding(
                request, "ignore", *others, masks=name
            )
        endings = [
            end for end in _CITYSCAPES_ENDINGS if any(mask.name.endswith(end) for mask in self.seen.masks)
        ]
        for kept, other in itertools.permutations(endings, 2):
            commands[f"take *{kept}"] = command_adding(request, "ignore", f"*{other}")
        if commands:
            raise in_doubt(request, "the same images have several masks", commands)


def find_masks(survey: Survey) -> MaskEvidence | None:
    """Raises UsageError if a flag speaks of masks, and there are none."""
    request = survey.request
    files = survey.once(seen_files)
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
    request, root = survey.request, survey.tree.root
    is_complete = survey.is_whole
    finder: MaskFinder
    if not (storage.is_url(flag) or flag.startswith("/")):
        finder = partial(in_named_folders, flag)
        seen = finder(files)
    elif flag in (root, request.given_path) and is_under(root, flag):
        finder = partial(beside_images, True)
        seen = finder(files)
    else:
        entry = storage.stat(flag)
        if entry is None or not entry.is_dir:
            raise UsageError(f"--masks {printable(flag)}: there is no such folder. Check the path.")
        own = Survey(Request(flag, request.out, ignore=request.ignore))
        inside = survey.tree.relative(flag)
        in_folder = partial(in_one_folder, inside or storage.name(flag), own.tree, inside is None)
        finder, seen = partial(in_folder, None), in_folder(own.listings, files)
        is_complete = is_complete and own.is_whole
    if not seen.images:
        finder = partial(beside_images, True)
        seen = finder(files)
    if not seen.masks:
        raise UsageError(
            f"--masks {printable(flag)}: no folder of that name has masks, here or in "
            f"{printable(request.path)}. Give a folder of images such as PNG files."
        )
    if is_complete and not seen.matching.annotated:
        raise DataError(
            f"--masks {printable(flag)}: no mask, such as {printable(seen.masks[0].name)}, has the stem "
            f"and the folders of an image, such as {printable(seen.images[0].name)}. Name them alike."
        )
    return _evidence(finder, seen)


def _in_usual_folders(survey: Survey, files: TreeFiles) -> MaskEvidence | None:
    by_folder = defaultdict(list)
    for file in files.annotation_images:
        by_folder[role_folder(file)].append(file)
    images_of = {}
    for name, pictures in by_folder.items():
        pairs = pair_masks(files.images, pictures)
        # The pairs may lie in what was not seen. If they do not, the build names each missing image.
        may_pair = pairs.masks and not survey.is_whole and paired_role(name) is FolderRole.MASKS
        if (pairs.matching.annotated or may_pair) and not _OF_INSTANCES.search(name):
            images_of[name] = pairs.matching.annotated
    if not images_of:
        return None

    pairings = itertools.combinations(images_of, 2)
    rivals = {name for one, other in pairings if images_of[one] & images_of[other] for name in (one, other)}
    facts = []
    if VOC_MASKS in rivals:
        for name in sorted(rivals - {VOC_MASKS}):
            del images_of[name]
            text = f"{printable(name)}/; to take its masks instead, give it with --masks"
            facts.append(Fact("left out", text))
        rivals = set()
    # A split's folder of masks with no image at all is a fault, and another folder with none is of no use.
    unused = {name for name in by_folder.keys() - images_of.keys() if not meanings.split_of_folder(name)}
    finder = partial(in_usual_folders, unused)
    found = _evidence(finder, finder(files))
    annotated = set().union(*images_of.values())
    if not is_asked_for(survey.request) and not _is_convincing(found, annotated):
        return None
    if unnamed := set(_folders_of_unnamed_masks(files.images, annotated)):
        rivals |= {*images_of, *unnamed}
    return found._replace(rivals=tuple(sorted(rivals)), facts=tuple(facts))


def _folders_of_unnamed_masks(pictures: list[TreeFile], annotated: set[str]) -> Iterator[str]:
    """Folders such as `1st_manual`, whose pictures look like masks and pair with other images."""
    images = []
    by_name = defaultdict(list)
    for picture in pictures:
        if _says_images(picture.folder):
            images.append(picture)
        elif picture.name not in annotated:
            by_name[posixpath.basename(picture.folder)].append(picture)
    for name, masks in sorted(by_name.items())[:_MOST_FOLDERS_TRIED]:
        pairs = pair_as_if_in_masks(images, masks, name)
        if pairs.matching.files and look_like_masks(_sampled(pairs)):
            yield name


def _is_convincing(found: MaskEvidence, annotated: set[str]) -> bool:
    """`mask/` may be a class beside `no_mask/`, but not beside `images/`."""
    folders = {image.folder for image in found.seen.images}
    with_masks = {image.folder for image in found.seen.images if image.name in annotated}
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
    finder = partial(beside_images, is_asked)
    seen = finder(files)
    if not seen.matching.files:
        return None
    found = _evidence(finder, seen)
    # `1.mask.png` is the form of a companion, which `--companion` is for.
    is_usual = 2 * len(seen.matching.files) > len(seen.images) and ".mask." not in found.example.name.lower()
    return found if is_asked or (is_usual and look_like_masks(found.sampled)) else None


def _evidence(finder: MaskFinder, seen: MaskPairs) -> MaskEvidence:
    return MaskEvidence(finder, seen, _sampled(seen), min(seen.matching.files.values() or seen.masks))


def _sampled(seen: MaskPairs) -> dict[str, bytes]:
    masks = sorted(set(seen.matching.files.values())) or seen.masks
    largest = sorted(masks, key=lambda file: -file.size)[:_SAMPLED_LARGEST]
    chosen = sorted({*evenly(masks, _SAMPLED_EVENLY), *largest})
    contents = zip(chosen, read_small_files(chosen, MAX_IMAGE_BYTES))
    return {printable(file.name): data for file, data in contents if isinstance(data, bytes)}


def decoded(sampled: Mapping[str, bytes]) -> Iterator[tuple[str, MaskPixels]]:
    """Those that are sound. The build names the others."""
    for name, data in sampled.items():
        with contextlib.suppress(BadImage):
            yield name, decode_mask(data)


def look_like_masks(sampled: dict[str, bytes]) -> bool:
    """Most are regions of flat colour, and some have more than one."""
    sharp = (mask for _, mask in decoded(sampled) if not blur_fault(mask, are_classes_listed=False))
    counts = [len(distinct_values(mask.values)) for mask in sharp]
    return 2 * len(counts) > len(sampled) and max(counts) > 1
