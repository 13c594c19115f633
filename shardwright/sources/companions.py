"""Are the files that travel with images plain, as captions are, or annotations that nothing reads?"""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Sample
from shardwright.errors import DataError
from shardwright.limits import MAX_ROW_BYTES
from shardwright.sources.files import meanings, names
from shardwright.sources.files.meanings import FolderRole
from shardwright.sources.files.text import decode_loosely
from shardwright.sources.paired.mask_search import look_like_masks
from shardwright.sources.plan import Plan
from shardwright.sources.request import Request, build_command, choices, command_adding
from shardwright.text import printable

_HEAD = 1 << 16
# These are stored as they are beside an image, and a resize does not make them wrong.
_PLAIN_COMPANIONS = names.words("wav mp3 flac ogg m4a mp4 webm mov avi npy npz pt safetensors")
_NUMBER_OR_WORD = re.compile(r"(?P<number>-?\d+(?:\.\d+)?)|[^\W\d_]+")


class FirstSample(NamedTuple):
    sample: Sample
    packed_files: dict[str, bytes]  # The companions of a sample in a container, by their extensions.


def first_samples(plan: Plan, count: int = 32) -> list[FirstSample]:
    """`Plan.leading_samples`, with their small files."""
    first = []
    with plan.leading_samples(count) as samples:
        for sample in samples:
            is_packed = sample.image.offset != storage.WHOLE
            blobs = {
                end: blob for end, blob in sample.companions if is_packed and blob.length <= MAX_ROW_BYTES
            }
            contents = storage.read_blobs(blobs.values())
            first.append(FirstSample(sample, {end: data or b"" for end, data in zip(blobs, contents)}))
    return first


def refuse_packed_annotations(first: Sequence[FirstSample], request: Request) -> None:
    """A container's further files are companions, but they may be all that says what its images show."""
    for extension in sorted({extension for item in first for extension in item.packed_files}):
        name = extension.partition(".")[0]
        contents = [item.packed_files[extension] for item in first if extension in item.packed_files]
        flags = [*request.companion, *(pair.where.lstrip(".") for pair in request.pair)]
        is_flagged = not {name, extension, extension.removeprefix("companion.")}.isdisjoint(flags)
        if is_flagged or 2 * len(contents) <= len(first) or are_plain(extension, contents):
            continue
        if names.is_image(extension) and not _may_be_masks(name, contents):
            continue
        commands = {"store them as they are": command_adding(request, "companion", extension)}
        if names.is_image(extension):
            commands = {"read them as class masks": build_command(request, masks=name), **commands}
        raise DataError(
            f"the images of {printable(request.path)} have no labels, and each has a file {extension} that "
            f"may annotate it.{choices(commands)}"
        )


def _may_be_masks(name: str, contents: Sequence[bytes]) -> bool:
    is_named_so = meanings.role_of(name) in (FolderRole.MASKS, FolderRole.ANNOTATIONS)
    return is_named_so or look_like_masks({str(number): data for number, data in enumerate(contents)})


def are_plain(name: str, contents: Sequence[bytes]) -> bool:
    """Whether files beside images are sounds, arrays or the like, or mostly prose such as captions."""
    filled = [content for content in contents if content.strip()]
    if names.extension(f".{name}") in _PLAIN_COMPANIONS or not filled:
        return True
    return 2 * sum(map(_is_prose, filled)) > len(filled)


def _is_prose(content: bytes) -> bool:
    text = decode_loosely(content[:_HEAD]).strip()
    is_binary = b"\0" in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_binary or text.count("\ufffd") * 4 > len(text) or text.startswith(("<", "{", "[", "(")):
        return False
    tokens = list(_NUMBER_OR_WORD.finditer(text))
    num_numbers = sum(token["number"] is not None for token in tokens)
    return num_numbers < len(tokens) and (num_numbers < 4 or num_numbers < 0.25 * len(tokens))
