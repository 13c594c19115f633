"""What a file's or a folder's name says."""

import re
import unicodedata

from shardwright.images import extensions

COMMON_IMAGES = extensions.COMMON_IMAGES
RARE_IMAGES = extensions.RARE_IMAGES
"""These are samples unless they belong to a common image, as `001.pgm` does to `001.jpg`."""
LAST_RESORT_IMAGES = frozenset(
    {"ico", "cur", "psd", "dds", "pfm", "xbm", "xpm", "ras", "rgb", "rgba", "bw", "dcx", "msp", "pxr"}
)
"""Icons, artwork, depth maps and the like. These are samples only in a tree that has no others."""
IMAGES = extensions.IMAGES
LOSSLESS = (IMAGES | LAST_RESORT_IMAGES) - extensions.LOSSY

UNREADABLE_ARCHIVES = ("7z", "rar", "zst")

_JUNK = frozenset({"__macosx", "thumbs.db"})
_ABOUT_THE_DOWNLOAD = re.compile(
    r"read.?me|licen[cs]e|copying|citation|checksum|(md5|sha\d+)sums?|submission"
    r"|dataset-metadata|changelog|^notes?\b",
    re.IGNORECASE,
)
_DOCUMENTS = frozenset({"md", "rst", "pdf", "html", "doc", "docx", "url", "bib", "ini", "md5", "sha256"})
_SCRIPTS = frozenset({"py", "ipynb", "sh"})
_SIGNATURES = re.compile(
    rb"(?P<jpg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<gif>GIF8[79]a)|(?P<tif>II\*\0|MM\0\*)|(?P<bmp>BM.{4}\0{4})"
    rb"|(?P<webp>RIFF.{4}WEBP)|(?P<avif>.{4}ftypavi[fs])|(?P<heic>.{4}ftyp(?:hei[cx]|mif1))",
    re.DOTALL,
)


def extension(name: str) -> str:
    _, dot, last = name.rpartition(".")
    return last.lower() if dot and "/" not in last else ""


def stem(path: str) -> str:
    before_dot, _, _ = path.rpartition(".")
    return before_dot if extension(path) else path


def top_folder(path: str) -> str:
    top, _, _ = path.partition("/")
    return top


def is_image(name: str) -> bool:
    return extension(name) in IMAGES


def is_skipped(name: str) -> bool:
    return name.startswith(".") or name.lower() in _JUNK


def is_about_the_download(name: str) -> bool:
    """Whether a file is a README, a licence or the like, and so no part of the data."""
    return bool(_ABOUT_THE_DOWNLOAD.search(name)) or extension(name) in _DOCUMENTS | _SCRIPTS


def sniff(head: bytes) -> str | None:
    """The usual extension of the image that starts with these bytes."""
    found = _SIGNATURES.match(head)
    return found.lastgroup if found else None


def folded(text: str) -> str:
    """The form in which names are equal across letter case, and as macOS and Linux spell accents."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def lower_with_spaces(name: str) -> str:
    """`xTrain` becomes `x train`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())
