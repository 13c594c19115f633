"""Files of objects, one for each image: their formats, and what a survey shows of them."""

from typing import NamedTuple

import orjson

from shardwright.dataset.sample import Note
from shardwright.errors import BadAnnotation
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.files import names
from shardwright.sources.files.pairs import match_files
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import numbered_lines
from shardwright.sources.files.tree_files import (
    TreeFile,
    evenly,
    holds_annotations,
    read_small_files,
    sort_files,
)
from shardwright.sources.plan import counted
from shardwright.text import printable

_FILES_TO_SAMPLE = 24
_REPEATED_ROW = counted("rows repeat another of their label file, and were dropped")
_IGNORED_REGION = counted("rows mark regions to ignore, which are no objects")


class ObjectFormat:
    extension: str
    usual_folder: str
    noun: str  # What a file is called in messages.

    def may_be_file(self, path: str) -> bool:
        return names.extension(path) == self.extension

    def recognises(self, data: bytes) -> bool:
        """Whether a file is in this format, though it may have faults."""
        raise NotImplementedError

    def parse(
        self, data: bytes, name: str, spool: AnnotationSpool | None = None
    ) -> tuple[PackedObjects, list[Note]]:
        """The objects, and a note of each thing that was mended. Raises `BadAnnotation`."""
        raise NotImplementedError


class RowFormat(ObjectFormat):
    """A text file with a row for each object. YOLO, DOTA, KITTI and VisDrone differ only in that row."""

    extension = "txt"
    noun = "label file"
    is_relative = False  # Whether its coordinates are fractions of the image's sides.

    def read_row(self, line: str) -> ObjectRow | None:
        """None for a line that is no object, and no name for a region to ignore. Raises ValueError."""
        raise NotImplementedError

    def recognises(self, data: bytes) -> bool:
        """By its first row."""
        try:
            return any(self.read_row(line) for _, line in numbered_lines(data))
        except ValueError:
            return False

    def parse(
        self, data: bytes, name: str, spool: AnnotationSpool | None = None
    ) -> tuple[PackedObjects, list[Note]]:
        notes = []
        distinct: dict[bytes, ObjectRow] = {}
        for number, line in numbered_lines(data):
            try:
                row = self.read_row(line)
            except ValueError as error:
                raise BadAnnotation(f"{name}, line {number}: {error}") from error
            if row is None:
                continue
            if row.name is None:
                notes.append(_IGNORED_REGION)
            elif (key := orjson.dumps(tuple(row))) in distinct:
                notes.append(_REPEATED_ROW)
            else:
                distinct[key] = row._replace(line=number)
        return pack_objects(distinct.values(), name, relative=self.is_relative, spool=spool), notes


class ObjectEvidence(NamedTuple):
    files: list[TreeFile]  # Those seen that may each be an image's.
    recognised: dict[str, bytes]  # Of a sample of them, those in the format, by name.
    is_convincing: bool
    lie_beside_images: bool

    @property
    def example(self) -> str:
        return printable(min(self.recognised, default=self.files[0].name))


def study_objects(survey: Survey, object_format: ObjectFormat) -> ObjectEvidence | None:
    """None if SOURCE has no images, or no file that could hold an image's objects."""
    if object_format.extension in survey.flagged_suffixes:
        return None
    seen = sort_files(survey.tree, survey.listings, survey.flagged_suffixes, object_format.extension)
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
    sampled = evenly([file for file in files if file.size > 0], _FILES_TO_SAMPLE)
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
