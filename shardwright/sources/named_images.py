"""What the kinds whose annotation files name their images have in common."""

import dataclasses
import posixpath
from collections.abc import Iterable, Iterator

from shardwright.dataset.sample import Annotation, Sample
from shardwright.errors import UsageError
from shardwright.features.objects import Objects
from shardwright.features.spatial.packed import PackedObjects
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.listing import Listing, Tree, Unused
from shardwright.sources.files.locate import LocatedFile
from shardwright.sources.files.meanings import TRAIN, FolderRole
from shardwright.sources.plan import Found, counted
from shardwright.sources.request import BACKGROUND, Request, build_command, choices
from shardwright.storage import Blob
from shardwright.text import printable

_FLAGS_FOR_ANY_SOURCE = (
    *("path", "out", "given_path", "kind", "labels", "pixel_range", "literal_labels"),
    *("keep_field", "strip_metadata", "encoding", "ignore", "unannotated"),
)


def sample_at(
    source: str,
    split: str | None,
    image: Blob,
    is_lossless: bool,
    annotations: tuple[Annotation, ...] = (),
    declared_in: str = "",
) -> Sample:
    """As for folders, an id is the image's path without the folder of its split."""
    top, _, rest = source.partition("/")
    has_split_folder = split is not None and rest and meanings.split_of_folder(top)
    sample_id = rest if has_split_folder else source
    return Sample(
        sample_id,
        split or TRAIN,
        None,
        source,
        image,
        is_lossless,
        annotations=annotations,
        declared_in=declared_in,
    )


def refuse_other_flags(request: Request, what: str, other_kind: str) -> None:
    """The format fixes what each field means, so flags that choose fields would have no effect."""
    given = {
        field.name: field.default
        for field in dataclasses.fields(request)
        if field.name not in _FLAGS_FOR_ANY_SOURCE and getattr(request, field.name) != field.default
    }
    if given:
        commands = {
            "build its annotations": build_command(request, **given),
            "build its images without them": build_command(request, kind=other_kind, labels=None),
        }
        raise UsageError(
            f"{printable(request.path)} has {what}, to which flags for labels and companions do not apply."
            + choices(commands)
        )


def account_for_the_rest(
    tree: Tree, named: Iterable[str], unannotated: str | None, noun: str
) -> Iterator[Found]:
    """The files that no annotation uses. A split's folder with no annotation at all is built without any.

    Args:
        tree: SOURCE.
        named: The whole paths of the annotation files, and of the images that they may mean.
        unannotated: What `--unannotated` says of the other images.
        noun: What an annotation file is called.
    """
    left_out = counted(f"images are in no {noun}, and were left out; --unannotated background keeps them")
    annotated_tops: set[str] = set()

    def in_tree() -> Iterator[str]:
        for path in filter(None, map(tree.relative, named)):
            annotated_tops.add(_top_of(posixpath.dirname(path)))
            yield path

    used = locate.PathSet(in_tree())
    has_splits = any(map(meanings.split_of_folder, annotated_tops))
    for listing in tree.all_listings():
        top = _top_of(listing.folder.path)
        split = meanings.split_of_folder(top) if has_splits else None
        holds_masks = _holds_masks(listing)
        paths = list(map(listing.folder.path_of, listing.files))
        for path, entry, is_used in zip(paths, listing.files.values(), used.contains_each(paths)):
            if is_used:
                continue
            image = LocatedFile(tree.path(path), entry)
            sample = sample_at(printable(path), split, image.as_image(), image.is_lossless)
            if not names.is_image(path) or holds_masks:
                yield Unused(path)
            elif unannotated == BACKGROUND:
                yield sample._replace(annotations=(Annotation(Objects, PackedObjects()),))
            elif split and top not in annotated_tops:
                yield sample
            else:
                yield left_out


def _top_of(folder: str) -> str:
    """`val` of `val/a`, and of `images/val/a`."""
    top, _, rest = folder.partition("/")
    return names.top_folder(rest) if rest and meanings.role_of(top) is FolderRole.IMAGES else top


def _holds_masks(listing: Listing) -> bool:
    steps = listing.folder.path.lower().split("/")
    roles = map(meanings.role_of, steps)
    return steps[-1].endswith("masks") or any(
        role in (FolderRole.MASKS, FolderRole.ANNOTATIONS) for role in roles
    )
