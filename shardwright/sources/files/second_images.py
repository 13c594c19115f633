"""Images that belong to another, such as its depth map, and would pass for samples of their own."""

import glob
import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

from PIL import Image

from shardwright import storage
from shardwright.features.arrays import is_free_name
from shardwright.recipe.values import PairPlace
from shardwright.sources.files import meanings, names
from shardwright.sources.files.listing import Tree
from shardwright.sources.request import Request, build_command, command_adding, in_doubt, some
from shardwright.text import printable, shorten

_SECOND_WORDS = names.words("depth disp disparity normal normals flow thermal nir ir alpha matte trimap")
_FOLDERS_OF_SECONDS = _SECOND_WORDS - {"normal", "alpha", "matte"}
# For each word that names a folder of images, the one that names their partners'.
_OPPOSITES = {
    "lr": "hr",
    "before": "after",
    "noisy": "clean",
    "blur": "sharp",
    "input": "target",
    "low": "high",
    "hazy": "clear",
    "left": "right",
}
_SCALE = re.compile(r"(?<=\d)_?x[2348]$")
_WORD_AFTER_A_STEM = re.compile(r"(?P<stem>.+)(?P<ending>(?P<gap>[._-])(?P<word>[^\W\d_]+)\.\w+)")
_PAIR_WORDS = "|".join(sorted(_SECOND_WORDS | names.words("rgb color colour img image left right hr lr")))
_PAIR_WORD_IN_A_STEM = re.compile(rf"^({_PAIR_WORDS})[._-]?(?=[0-9])|(?<=.)[._-]({_PAIR_WORDS})$")
_MOST_FOLDERS = 6
_PAIRS_OPENED = 4


def refuse_second_images(paths: Sequence[str], request: Request, kind: str) -> None:
    """`0.depth.png` beside `0.jpg`. An underscore says less, since `0_flipped.jpg` is a sample."""
    stems = set(map(names.stem, paths))
    endings: Counter[str] = Counter()
    for found in filter(None, map(_WORD_AFTER_A_STEM.fullmatch, paths)):
        if found["stem"] in stems and (found["gap"] == "." or found["word"].lower() in _SECOND_WORDS):
            endings[found["ending"]] += 1
    for ending, count in endings.most_common(1):
        if 2 * count <= len(paths) - endings.total():
            return
        commands = {}
        if ending.startswith(".") or kind != "tars":
            place = PairPlace(_pair_name(ending[1:].partition(".")[0]), ending)
            commands["pair each with the image of its stem"] = command_adding(request, "pair", place)
        if ending.startswith("."):
            command = command_adding(request, "companion", ending[1:].lower())
            commands["keep each as a file that travels with its image"] = command
        if kind != "tars":
            commands["leave them out"] = command_adding(request, "ignore", f"*{glob.escape(ending)}")
        commands["build them as samples of their own"] = build_command(request, kind=kind)
        raise in_doubt(
            request, f"the files named *{shorten(ending)} seem to belong to other images", commands
        )


def paired_folders(folders: Sequence[str], images: Sequence[str], tree: Tree) -> tuple[str, str] | None:
    """Two of these folders whose stems match, and whose names, bit depths or sizes show a pair."""
    if len(folders) > _MOST_FOLDERS:
        return None
    by_stem = {
        folder: {_key(path): path for path in images if path.startswith(f"{folder}/")} for folder in folders
    }
    for one, other in itertools.combinations(sorted(folders), 2):
        stems = sorted(by_stem[one].keys() & by_stem[other].keys())
        if 2 * len(stems) <= max(len(by_stem[one]), len(by_stem[other])):
            continue
        pairs = [(by_stem[one][stem], by_stem[other][stem]) for stem in stems[:_PAIRS_OPENED]]
        if _are_named_as_a_pair(one, other) or _differ_alike(pairs, tree):
            return one, other
    return None


def refuse_shared_masks(doubted: Iterable[str], num_paired: int, request: Request) -> None:
    """`A/0.png` and `B/0.png` with `label/0.png`. `doubted` are the images whose mask is in doubt."""
    folders_by_name = defaultdict(list)
    for path in sorted(doubted):
        folders_by_name[names.stem(posixpath.basename(path))].append(posixpath.dirname(path).split("/"))
    rivals: Counter[tuple[str, str]] = Counter()
    for folders in folders_by_name.values():
        for one, other in itertools.combinations(folders[: 2 * _MOST_FOLDERS], 2):
            differing = [steps for steps in zip(one, other) if steps[0] != steps[1]]
            if len(one) == len(other) and len(differing) == 1 and not meanings.is_split(differing[0][0]):
                rivals[differing[0]] += 1
    for pair, count in rivals.most_common(1):
        if count > num_paired:
            cause = (
                f"the images in {some(f'{name}/' for name in pair)} share their masks, and seem to be pairs"
            )
            raise in_doubt(request, cause, pair_commands(pair, request))


def pair_commands(folders: tuple[str, str], request: Request) -> dict[str, str]:
    """A command for each of two folders that may hold the partners, the likelier first."""
    own_names = sorted(map(posixpath.basename, folders), key=lambda name: (_seems_second(name), name))
    commands = {}
    for first, second in [own_names] if _is_second(own_names[1]) else [own_names, own_names[::-1]]:
        command = command_adding(request, "pair", PairPlace(_pair_name(second), second))
        commands[f"pair each image in {printable(first)}/ with its partner in {printable(second)}/"] = command
    return commands


def _is_second(folder_name: str) -> bool:
    return not _SECOND_WORDS.isdisjoint(meanings.words_of(folder_name))


def _seems_second(folder_name: str) -> bool:
    return _is_second(folder_name) or any(
        word in _OPPOSITES.values() for word in meanings.words_of(folder_name)
    )


def _pair_name(word: str) -> str:
    name = re.sub("[^a-z0-9]+", "_", word.lower()).strip("_")
    return name if is_free_name(name) else "partner"


def stem_of_a_pair(stem: str) -> str:
    """Without what tells a partner from its image, as in `0001x4`, `0001_depth` and `rgb_0001`."""
    return _PAIR_WORD_IN_A_STEM.sub("", _SCALE.sub("", stem))


def _key(path: str) -> str:
    return stem_of_a_pair(names.folded(names.stem(posixpath.basename(path))))


def _are_named_as_a_pair(one: str, other: str) -> bool:
    first, second = (set(meanings.words_of(posixpath.basename(path))) for path in (one, other))
    are_opposites = any(
        {a, b} <= first ^ second and (a in first) != (b in first) for a, b in _OPPOSITES.items()
    )
    return are_opposites or not _FOLDERS_OF_SECONDS.isdisjoint(first ^ second)


def _differ_alike(pairs: Sequence[tuple[str, str]], tree: Tree) -> bool:
    """Whether in every pair just one has more than 8 bits, or one is the same multiple of the other."""
    differences = set()
    for paths in pairs:
        try:
            (one_is_deep, one_wh), (other_is_deep, other_wh) = (
                _depth_and_size(tree.path(path)) for path in paths
            )
        except Exception:  # Pillow raises many kinds for a bad file, which the build itself will name.
            return False
        scales = {Fraction(ours, theirs) for ours, theirs in zip(one_wh, other_wh)}
        scale = scales.pop() if len(scales) == 1 else Fraction(1)
        is_multiple = max(scale, 1 / scale) in (2, 3, 4, 8)
        differences.add((one_is_deep - other_is_deep, scale if is_multiple else 1))
    return len(pairs) > 1 and len(differences) == 1 and differences != {(0, 1)}


def _depth_and_size(path: str) -> tuple[bool, tuple[int, int]]:
    with storage.open_read(path) as file, Image.open(file) as image:
        return image.mode.startswith(("I", "F")), image.size
