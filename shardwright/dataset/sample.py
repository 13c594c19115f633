"""What flows through a build: samples, rejects and notes. None of them holds an image's bytes."""

from typing import NamedTuple

Companion = tuple[str, str, int, int]
"""(extension, path, offset, length) of a file that travels with a sample. See `layout.COMPANION`."""

RawLayout = tuple[int, int, int, bool]
"""(height, width, channels, planar) of bare 8-bit pixels. With 2 or 4 channels, the last is alpha."""


class Sample(NamedTuple):
    """One image and what is known about it. Change one with `_replace`.

    `id`, `split`, `label`, `source`, `meta`, the hash and the four sizes are public; the rest may change.
    """

    id: str
    split: str
    label: str | None  # The class's name.
    source: str  # The image's name for people: relative to SOURCE, so the same wherever SOURCE lies.

    # Where the image's bytes are. `offset` is `storage.WHOLE` for a file of its own.
    path: str
    offset: int
    length: int
    stamp: str  # The path, size and time of the source's file that holds them: the cache's key.
    lossless: bool  # What `--format auto` goes by.
    raw: RawLayout | None = None

    meta: str = ""  # Further fields, as the text of a JSON object; "" for none.
    companions: tuple[Companion, ...] = ()
    declared_in: str = ""  # The sidecar or table row, for messages. It never reaches the output.

    # Set by PrepareImages.
    sha256: bytes = b""
    width: int = 0
    height: int = 0
    original_width: int = 0
    original_height: int = 0
    pack: str = ""  # The pack whose list vouches for the hash.


class Reject(NamedTuple):
    """A bad sample: one line of `rejected.jsonl`. Neither field may depend on where SOURCE lies."""

    source: str
    reason: str


class Note(NamedTuple):
    """Something for the summary. Equal notes are counted, so `text` must not differ from file to file.

    Sources use these kinds: "unused" (text: an extension), "outside" (a file read from outside
    SOURCE), "field" (text: which field serves as what) and "warning" (text: a sentence).
    """

    kind: str
    text: str = ""
