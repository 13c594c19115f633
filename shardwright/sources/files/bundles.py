"""Which files of a folder belong to one sample."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from shardwright.dataset.schema import IMAGE_EXTENSIONS
from shardwright.errors import UsageError
from shardwright.features.companions import EXTENSION as COMPANION_EXTENSION
from shardwright.sources.files import names

Suffixes = dict[str, str]
"""Companions: for what follows an image's stem and a dot, the extension that the file is stored under."""


def companion_suffixes(flags: Iterable[str]) -> Suffixes:
    """What the `--companion` flags name."""
    suffixes = {}
    for flag in flags:
        suffix = flag.lower().lstrip("*.")
        # The sample's own image has one of these two extensions.
        stored = f"companion.{suffix}" if suffix in IMAGE_EXTENSIONS.values() else suffix
        if not COMPANION_EXTENSION.fullmatch(stored):
            raise UsageError(
                f"--companion {flag}: give what follows the image's stem and a dot, such as mask.png for "
                "001.mask.png. It has up to 30 letters, digits, '_', '-' and '.', and is not cls or json."
            )
        suffixes[suffix] = stored
    return suffixes


class Bundle(NamedTuple):
    """An image and the files that have its stem."""

    image: str
    stem: str
    files: dict[str, str]  # Their names, by what follows the stem and its dot, in lower case.

    @property
    def sidecar(self) -> str | None:
        return self.files.get("json") or self.files.get(f"{names.extension(self.image)}.json")

    def companions(self, flagged: Suffixes) -> dict[str, str]:
        """The stored extension of each file that can travel with the image, by the file's name."""
        if not self.files:
            return {}
        sidecar = self.sidecar
        pairs = []
        for suffix, name in self.files.items():
            extension = flagged.get(suffix, suffix)
            if name != sidecar and COMPANION_EXTENSION.fullmatch(extension):
                pairs.append((extension, name))
        return {name: extension for extension, name in sorted(pairs)}

    def suffixes(self, flagged: Suffixes) -> Suffixes:
        """Its companions' endings, as they are spelt on disk."""
        start = len(self.stem) + 1
        own = {name: end for name, end in self.companions(flagged).items() if name.startswith(self.stem)}
        return {name[start:]: extension for name, extension in own.items()}


class BundledFiles(NamedTuple):
    bundles: list[Bundle]
    others: list[str]  # The files that belong to no image.


def bundle(
    files: Iterable[str],
    flagged: Collection[str] = (),
    sniffed: Collection[str] = (),
    rare: Collection[str] = names.RARE_IMAGES,
) -> BundledFiles:
    """One folder's files, by image.

    `flagged` are the endings of images that are companions; `sniffed` are images with no extension.
    A file with a `rare` ending is an image unless it belongs to one with a common ending.
    """
    flagged_endings = tuple(f".{suffix}" for suffix in flagged)
    bundles = []
    not_images = []
    rare_images = []
    files_by_stem: dict[str, dict[str, str]] = {}
    for name in files:
        stem, dot, extension = name.rpartition(".")
        extension = extension.lower() if dot else ""
        if flagged_endings and name.lower().endswith(flagged_endings):
            not_images.append(name)
        elif extension in names.COMMON_IMAGES or name in sniffed:
            stem = stem or name
            bundles.append(Bundle(name, stem, files_by_stem.setdefault(stem, {})))
        else:
            not_images.append(name)
            if extension in rare:
                rare_images.append(name)

    if unowned := [name for name in rare_images if _owner_stem(name, files_by_stem, flagged) is None]:
        for name in unowned:
            stem = names.stem(name)
            bundles.append(Bundle(name, stem, files_by_stem.setdefault(stem, {})))
        images = set(unowned)
        not_images = [name for name in not_images if name not in images]

    others = []
    for name in not_images:
        owner = _owner_stem(name, files_by_stem, flagged)
        if owner is None or files_by_stem[owner].setdefault(name[len(owner) + 1 :].lower(), name) != name:
            others.append(name)
    return BundledFiles(bundles, _without_other_spellings(others, files_by_stem))


def _without_other_spellings(others: list[str], files_by_stem: dict[str, dict[str, str]]) -> list[str]:
    """Gives `img_1.json` to `IMG_1.JPG`, where only one image can be meant. The rest come back."""
    stems = defaultdict(list)
    for stem in files_by_stem if others else ():
        stems[names.folded(stem)].append(stem)
    rest = []
    for name in others:
        owners = stems.get(names.folded(names.stem(name)), [])
        if len(owners) != 1 or files_by_stem[owners[0]].setdefault(names.extension(name), name) != name:
            rest.append(name)
    return rest


def _owner_stem(name: str, stems: Collection[str], flagged: Collection[str]) -> str | None:
    """The stem of the image that a file belongs to."""
    stem_end = name.rfind(".")
    while stem_end > 0 and name[:stem_end] not in stems:
        stem_end = name.rfind(".", 0, stem_end)
    suffix = name[stem_end + 1 :].lower()
    # `a 2.0.txt` is not a file of `a 2.jpg`: a longer ending starts with a letter.
    if stem_end > 0 and ("." not in suffix or suffix[0].isalpha() or suffix in flagged):
        return name[:stem_end]
    return None
