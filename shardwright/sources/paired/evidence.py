"""Files of objects, one for each image: what a survey shows of them, and whether they are to be read."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from shardwright import storage
from shardwright.batching import batches_by_size
from shardwright.dataset.sample import Note
from shardwright.errors import BadAnnotation, UsageError
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.files import names
from shardwright.sources.files.pairs import (
    TreeFile,
    TreeFiles,
    holds_annotations,
    match_files,
    sort_files,
)
from shardwright.sources.files.survey import Survey
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import printable

_BYTES_AT_ONCE = 32 << 20
_FILES_TO_SAMPLE = 24
_LABEL_FLAGS = (
    *("labels", "label_field", "label_separator", "multi_label", "literal_labels", "target_field"),
    *("id_field", "image_field", "columns"),
)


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
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in given)
        defaults = {name: getattr(Request(""), name) for name in given}
        raise UsageError(
            f"{flags} cannot be used with a source that is read as {kind}."
            + choices({"read its annotations": build_command(request, **defaults)})
        )
    return not given
