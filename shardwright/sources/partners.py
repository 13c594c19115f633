"""`--pair`: each sample's further images, from a folder, from beside its image, or from a column.

The survey does not show their files, so every kind reads SOURCE as if they were not there.
"""

import contextlib
import dataclasses
import functools
import os
import posixpath
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Annotation, Note, Reject, Sample, warning
from shardwright.errors import UsageError
from shardwright.features.pairs import PairForm, Pairs, Partner
from shardwright.features.spatial.further_images import describe_file
from shardwright.features.spatial.partners import read_partner, scale_between
from shardwright.images.recipe import BadImage
from shardwright.limits import MAX_IMAGE_BYTES
from shardwright.recipe.values import is_ending
from shardwright.sources.containers.source import take_companion
from shardwright.sources.files import meanings, names
from shardwright.sources.files.listing import OUTSIDE, Tree
from shardwright.sources.files.pairs import Matching, match_files
from shardwright.sources.files.second_images import stem_of_a_pair
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.tree_files import TreeFile, sort_files, tree_file
from shardwright.sources.plan import Fact, Found, Plan
from shardwright.sources.request import Request, pair_column
from shardwright.storage import Blob
from shardwright.text import plural, printable

_SAME = Fraction(1)
_ENOUGH_ALIKE = 8


class _FoundPartner(NamedTuple):
    sample: Sample  # Without the companion that has become its partner.
    file: Blob
    declared_in: str
    is_outside: bool = False


class _InColumn(NamedTuple):
    """Tables and containers give a column's file as a companion."""

    name: str
    where: str

    def find(self, sample: Sample) -> _FoundPartner | str:
        """Or the reason why there is none."""
        for name in (pair_column(self.name), self.where.lstrip(".")):
            if taken := take_companion(sample, name):
                return _FoundPartner(*taken, f"{self.name} of {sample.source}")
        return f"no {self.name}: it has nothing in {printable(self.where)}"


class _InFiles(NamedTuple):
    name: str
    where: str
    request: Request
    root: str
    build: bytes  # A process may serve a later build, which must list anew.

    def find(self, sample: Sample) -> _FoundPartner | str:
        tree, matching = _matched(self)
        image = tree.relative(sample.image.path) or ""
        if file := matching.files.get(image):
            name = tree.relative(file.located.path) or storage.name(file.located.path)
            return _FoundPartner(sample, file.located.as_image(), printable(name), file.is_outside)
        if image in matching.doubts:
            return f"its {self.name} is in doubt: {matching.doubts[image]}"
        place = "with its stem that ends in" if is_ending(self.where) else "of its name in the folder"
        return f"no {self.name}: there is no image {place} {printable(storage.name(self.where))}"


def with_pairs_inside(request: Request) -> Request:
    """With each folder that lies in SOURCE by its path from there."""
    entry = storage.stat(request.path) if request.pair else None
    root = request.path if entry and entry.is_dir else storage.parent(request.path)
    inside = tuple(pair._replace(where=pair.where.removeprefix(f"{root}/")) for pair in request.pair)
    for name, where in inside:
        if f"{request.path}/".startswith(f"{where}/") and entry and entry.is_dir:
            raise UsageError(
                f"--pair {name}={printable(where)} holds SOURCE, so each image would be its own partner. "
                "Give the partners' own folder, or an ending such as .depth.png."
            )
    return dataclasses.replace(request, pair=inside)


def with_partners(plan: Plan, survey: Survey) -> Plan:
    """The plan, whose samples get their partners. The first few settle the form of each pair."""
    notes: list[Fact | Note] = []
    pairs = []
    with plan.leading_samples() as first:
        first.sort(key=lambda sample: sample.source)
        for name, where in survey.request.pair:
            if any(own.name == name for one in first for own in dict(one.annotations).get(Pairs, ())):
                raise UsageError(f"SOURCE has the pair {name!r} already. Leave out --pair {name}=...")
            place: _InColumn | _InFiles = _InColumn(name, where)
            if all(isinstance(place.find(sample), str) for sample in first):
                place = _InFiles(name, where, survey.request, survey.tree.root, os.urandom(8))
                notes += _notes_on_files(place)
            form = _form_of(name, [one for one in map(place.find, first) if not isinstance(one, str)])
            notes.append(Fact("pairs", f"{name} from {printable(storage.name(where))}: {form}"))
            pairs.append((form, place))
    return dataclasses.replace(
        plan, notes=[*plan.notes, *notes], checks=(*plan.checks, functools.partial(_paired, pairs))
    )


def _paired(
    pairs: Sequence[tuple[PairForm, _InColumn | _InFiles]], found: Iterable[Found]
) -> Iterator[Found]:
    for item in found:
        for form, place in pairs:
            if not isinstance(item, Sample):
                break
            own = place.find(item)
            if isinstance(own, str):
                item = Reject(item.source, own)
                continue
            if own.is_outside:
                yield OUTSIDE
            values = dict(item.annotations)
            values[Pairs] = Pairs.parse([*values.get(Pairs, ()), Partner(form, own.file, own.declared_in)])
            item = own.sample._replace(annotations=tuple(Annotation(*pair) for pair in values.items()))
        yield item


def _form_of(name: str, found: Sequence[_FoundPartner]) -> PairForm:
    """What most have. A partner that cannot be made so without loss is a bad sample."""
    forms = []
    for sample, file, *_ in found:
        if max(file.length, sample.image.length) > MAX_IMAGE_BYTES:
            continue
        with contextlib.suppress(BadImage):
            data, image_data = storage.read_blobs([file, sample.image])
            pixels, image = read_partner(data or b""), describe_file(image_data or b"", ())
            scale = scale_between(pixels.size_wh, image.size_wh) if image else None
            forms.append(
                PairForm(name, pixels.format, pixels.channels, pixels.values.dtype.name, scale or _SAME)
            )
        if len(forms) == _ENOUGH_ALIKE and len(set(forms)) == 1:
            break
    if not forms:
        return PairForm(name, "png", 3, "uint8", _SAME)
    return PairForm(
        name,
        "jpeg" if all(form.encoding == "jpeg" for form in forms) else "png",
        max(statistics.multimode(form.channels for form in forms)),
        min(statistics.multimode(form.dtype for form in forms)),
        statistics.mode(form.scale for form in forms),
    )


def _notes_on_files(place: _InFiles) -> list[Note]:
    _, matching = _matched(place)
    where = printable(place.where)
    spare = sorted(printable(file.name) for file in (*matching.without_image, *matching.passed_over))
    if not (matching.files or matching.doubts):
        problem = "SOURCE has no such folder, column or ending. Give one that has images"
        if spare:
            problem = f"no file there, such as {spare[0]}, has an image's stem and folders. Name them alike"
        raise UsageError(f"--pair {place.name}={where}: {problem}.")
    text = f"{plural(len(spare), 'file')} of the pair {place.name} had no image"
    return [warning(f"{text}, such as {spare[0]}")] if spare else []


@functools.lru_cache(maxsize=8)
def _matched(place: _InFiles) -> tuple[Tree, Matching]:
    """Each process lists SOURCE once, since only all the images show that no file is given to two."""
    request = place.request
    tree = Tree(place.root, request.out, request.hidden)
    images = sort_files(tree, tree.all_listings(), {}).images
    if request.asks_for_masks and request.masks:
        masks = f"/{tree.relative(request.masks) or request.masks}/"
        images = [image for image in images if masks not in f"/{image.name}"]
    files = list(_files_in(place))
    if not is_ending(place.where):
        return tree, _doubting_odd_ones(match_files(images, files, stem_rule=stem_of_a_pair))
    by_stem = {file.name.removesuffix(place.where): file for file in files}
    own = {image.name: by_stem[stem] for image in images if (stem := names.stem(image.name)) in by_stem}
    return tree, _doubting_odd_ones(Matching(own, without_image=list(set(files).difference(own.values()))))


def _doubting_odd_ones(matching: Matching) -> Matching:
    """Where an image's own partner is missing, it must not get another's that is named nearly alike."""
    takers = Counter(matching.files.values())
    is_namesake = {
        image: names.stem(posixpath.basename(image)) == names.stem(posixpath.basename(file.name))
        for image, file in matching.files.items()
    }
    in_folders = Counter((posixpath.dirname(image), same) for image, same in is_namesake.items())
    for image, file in list(matching.files.items()):
        folder = posixpath.dirname(image)
        if takers[file] > 1:
            doubt = "may be for another image of that stem"
        elif not is_namesake[image] and in_folders[folder, True] > in_folders[folder, False]:
            doubt = "has another stem, though the others have their images'"
        else:
            continue
        matching.doubts[image] = f"{printable(matching.files.pop(image).name)} {doubt}"
    return matching


def _files_in(place: _InFiles) -> Iterator[TreeFile]:
    """In a folder, each is matched without that folder, as if it lay where its image does."""
    where, request = place.where, place.request
    is_outside = where.startswith("/") or storage.is_url(where)
    entry = storage.stat(where) if is_outside else None
    if is_outside and not (entry and entry.is_dir):
        return
    tree = Tree(where if is_outside else place.root, request.out, request.ignore)
    folder = re.compile(f"(?:^|(?<=/)){re.escape(where)}/")
    splits = "".join(f"{step}/" for step in where.split("/") if meanings.is_split(step))
    for listing in tree.all_listings():
        for name in filter(names.is_image, listing.files):
            file = tree_file(tree, listing, name)
            if is_outside:
                yield file._replace(is_outside=True)
            elif is_ending(where):
                yield from [file] if name.endswith(where) else ()
            elif found := folder.search(file.name):
                moved = file.name[: found.start()] + splits + file.name[found.end() :]
                yield file._replace(as_if_in=posixpath.dirname(moved))
