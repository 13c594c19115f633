"""Files of objects, one for each image: what a survey shows of them, and whether they are what is wanted."""

import dataclasses
import itertools
import math
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.dataset.sample import Note
from shardwright.errors import BadAnnotation, DataError, UsageError
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.limits import MAX_ROW_BYTES
from shardwright.recipe.declare import flag_of
from shardwright.sources.files import meanings, names
from shardwright.sources.files.pairs import (
    TreeFile,
    TreeFiles,
    common_folder,
    holds_annotations,
    match_files,
    paired_role,
    sort_files,
)
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.paired.splits import list_parts
from shardwright.sources.request import Request, build_command, choices, some
from shardwright.text import printable

_BYTES_AT_ONCE = 32 << 20
_FILES_TO_SAMPLE = 24
_LABEL_FLAGS = (
    *("labels", "label_field", "label_separator", "multi_label", "literal_labels", "target_field"),
    *("id_field", "image_field", "columns"),
)
_NAME_THEN_NUMBERS = re.compile(r"\S+(\s+-?[0-9]+)+")
_LINES_READ = 5


class ObjectFormat:
    extension: ClassVar[str]
    usual_folder: ClassVar[str]
    noun: ClassVar[str]  # What a file is called in messages.

    def may_be_file(self, path: str) -> bool:
        return names.extension(path) == self.extension

    def recognises(self, data: bytes) -> bool:
        """Whether a file is in this format, though it may have faults."""
        raise NotImplementedError

    def parse(self, data: bytes, name: str, spool: AnnotationSpool | None = None) -> PackedObjects:
        """Raises `BadAnnotation`."""
        raise NotImplementedError

    def notes(self, data: bytes, objects: PackedObjects) -> Iterable[Note]:
        """What `parse` mended in a file."""
        return ()


def read_small_files(
    files: Iterable[TreeFile], limit: int = MAX_ROW_BYTES
) -> Iterator[bytes | BadAnnotation]:
    """Each file's bytes, or why there are none. One that is past the limit is never read."""

    def bytes_to_read(file: TreeFile) -> int:
        return file.size if 0 < file.size <= limit else 0

    for batch in batches_by_size(files, bytes_to_read, _BYTES_AT_ONCE):
        wanted = [file.located.as_companion() for file in batch if bytes_to_read(file)]
        contents = iter(storage.read_blobs(wanted))
        for file in batch:
            data = next(contents) if bytes_to_read(file) else b""
            if file.size > limit:
                yield BadAnnotation(f"{printable(file.name)} is past the limit of {limit >> 20} MiB")
            elif data is None or file.size < 0:
                yield BadAnnotation(f"{printable(file.name)} is missing")
            else:
                yield data


class ObjectEvidence(NamedTuple):
    files: list[TreeFile]  # Those seen that may each be an image's.
    recognised: dict[str, bytes]  # Of a sample of them, those in the format, by name.
    is_convincing: bool
    lie_beside_images: bool


def seen_files(survey: Survey, objects_extension: str | None = None) -> TreeFiles:
    listings = [seen.listing for seen in survey.seen]
    return sort_files(survey.tree, listings, survey.flagged_suffixes, objects_extension)


def evenly(files: Sequence[TreeFile], count: int = _FILES_TO_SAMPLE) -> Sequence[TreeFile]:
    return files[:: max(1, math.ceil(len(files) / count))]


def study_objects(survey: Survey, object_format: ObjectFormat) -> ObjectEvidence | None:
    """None if SOURCE has no images, or no file that could hold an image's objects."""
    if object_format.extension in survey.flagged_suffixes:
        return None
    seen = seen_files(survey, object_format.extension)
    candidates = [file for file in seen.others if object_format.may_be_file(file.name)]
    if not seen.images or not candidates:
        return None
    matching = match_files(seen.images, candidates, object_format.usual_folder)
    unpaired = set(matching.without_image)
    files = [file for file in candidates if file not in unpaired]
    if not files:
        # The pairs may lie in what was not seen. If they do not, the build names each missing image.
        unfinished = {seen.folder.path for seen in survey.seen if not seen.is_complete}
        files = [file for file in candidates if holds_annotations(file.folder) or file.folder in unfinished]
    if not files:
        return None
    sampled = evenly([file for file in files if file.size > 0])
    contents = zip(sampled, read_small_files(sampled))
    texts = {file.name: data for file, data in contents if isinstance(data, bytes) and data.strip()}
    recognised = {name: data for name, data in texts.items() if object_format.recognises(data)}
    image_folders = {image.folder for image in seen.images}
    return ObjectEvidence(
        files,
        recognised,
        is_convincing=bool(recognised) and 2 * len(recognised) >= len(texts),
        lie_beside_images=all(file.folder in image_folders for file in files),
    )


def is_asked_for(request: Request) -> bool:
    return request.kind is not None or request.asks_for_masks or request.unannotated is not None


def may_claim(request: Request, kind: str) -> bool:
    """A flag about labels' fields says that the user wants those, and not the annotations."""
    given = [name for name in _LABEL_FLAGS if getattr(request, name)]
    if given and is_asked_for(request):
        flags = " and ".join(map(flag_of, given))
        defaults = {name: getattr(Request(""), name) for name in given}
        raise UsageError(
            f"{flags} cannot be used with a source that is read as {kind}."
            + choices({"read its annotations": build_command(request, **defaults)})
        )
    return not given


def refuse_labelled_lists(survey: Survey, kinds: Mapping[str, str]) -> None:
    """Oxford's pets have breeds in their split lists, beside boxes and masks. Any may be what is wanted.

    `kinds` has the kind to ask for, by what that does.
    """
    request = survey.request
    if is_asked_for(request) or request.label_pattern:
        return
    for part in list_parts(seen_files(survey).others, ""):
        rows = list(itertools.islice(survey.text(survey.tree.path(part.path)).filled_lines(), _LINES_READ))
        if part.is_of_one_class or not rows or not all(map(_NAME_THEN_NUMBERS.fullmatch, rows)):
            continue
        commands = {purpose: build_command(request, kind=kind) for purpose, kind in kinds.items()}
        if examples := patterns.labels_in_names(survey.seen):
            labelled = dataclasses.replace(request, label_pattern=patterns.NAME_THEN_NUMBER)
            first_purpose, first_kind = next(iter(kinds.items()))
            purpose = f"{first_purpose}, and take labels such as {some(examples)} from the file names"
            commands = {purpose: build_command(labelled, kind=first_kind), **commands}
        raise DataError(
            f"in {printable(request.path)}, the images have annotations, and {printable(part.path)} may give "
            f"each a label. For the labels alone, give that file with --labels.{choices(commands)}"
        )


def labels_in_paths(survey: Survey, images: Collection[str], kind: str) -> dict[str, str]:
    """The command that gives annotated images a label too, if their folders or their names seem to hold one.

    `benign/` and `malignant/` do, and `Tile 1/` and `Tile 2/` do not.
    """
    if survey.request.label_pattern:
        return {}
    steps = {step for image in images for step in posixpath.dirname(image).split("/") if step}
    neutral = {step for step in steps if paired_role(step) or meanings.split_of_folder(step)}
    found = {
        next((step for step in reversed(posixpath.dirname(image).split("/")) if step not in neutral), "")
        for image in images
    } - {""}
    skipped = patterns.any_of(neutral)
    pattern = f"(?:^|/)(?!(?:{skipped})/)([^/]+)/(?:(?:{skipped})/)*[^/]+$" if neutral else "([^/]+)/[^/]+$"
    if len({re.sub(r"[0-9]+", "", name) for name in found}) < 2:
        found, pattern = set(patterns.labels_in_paths(images)), patterns.NAME_THEN_NUMBER
    command = build_command(survey.request, kind=kind, label_pattern=pattern)
    return {f"have labels such as {some(found)} too": command} if len(found) > 1 else {}


def refuse_objects_in_class_folders(survey: Survey, evidence: ObjectEvidence, kind: str) -> None:
    """Files of objects beside images in class folders: the boxes may be wanted, or the folders' names."""
    request = survey.request
    if is_asked_for(request) or request.label_pattern or not evidence.lie_beside_images:
        return
    folders = {file.folder for file in evidence.files}
    shared = common_folder(folders)
    paths = [folder[len(shared) :].strip("/").split("/") for folder in folders]
    splits = meanings.splits_among(path[0] for path in paths)
    inner = [path[1:] if path[0] in splits else path for path in paths]
    if len({path[0] for path in inner if path and path[0] and not paired_role(path[0])}) < 2:
        return
    example = evidence.files[0].name
    commands = {
        "read them as objects": build_command(request, kind=kind),
        **labels_in_paths(survey, [file.name for file in evidence.files], kind),
        "take only the folders for classes": build_command(
            request, ignore=(*request.ignore, f"*.{names.extension(example)}")
        ),
    }
    raise DataError(
        f"in {printable(request.path)}, the images lie in folders that may be classes, and files such as "
        f"{printable(example)} hold their boxes.{choices(commands)}"
    )
