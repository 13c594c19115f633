"""What a dataset never stores of a source's text: a URL's signature or token, and an absolute path."""

import hashlib
import json
import posixpath
import re
from typing import Any

_PASSWORD = re.compile(r"(?<=://)[^/\s@]+@")
_SIGNED_QUERY = re.compile(
    r"[?#](?:[^\s?#]*[&;])?"
    r"(?:[\w.-]{0,40}(?:signature|token|credentials?|secret|password|key|keyid|hmac|jwt)|sig|auth|hm|oh)"
    r"_*=[^\s\"'<>]*",
    re.IGNORECASE,
)
# `/m/01g317` is a class of Open Images, so a path has a file's ending, or starts where people keep files.
_ABSOLUTE_PATH = re.compile(
    r"(?:file://)?(?:"
    r"(?:/?[A-Za-z]:[/\\]|\\\\\w|/(?:home|Users|root|mnt|media|Volumes|tmp|var|srv|data|content|kaggle)/).*"
    r"|/(?:[^/\n]+/)+[^/\n]+\.[A-Za-z]\w{0,4}"
    r")"
)
_MAY_BE_PRIVATE = re.compile(r'[?#@]|"(?:/|\\\\|[A-Za-z]:|file:)')


def without_secrets(text: str) -> str:
    """The text, less the password of any URL in it, and any query that is signed or holds a token."""
    if "=" in text:
        text = _SIGNED_QUERY.sub("", text)
    return _PASSWORD.sub("", text) if "@" in text else text


def publishable(text: str) -> str:
    """A field's value as it may be stored. Of an absolute path, only the last name stays."""
    if _ABSOLUTE_PATH.fullmatch(text):
        return posixpath.basename(text.replace("\\", "/").rstrip("/"))
    return without_secrets(text)


def publishable_id(text: str, image: str, root: str) -> str:
    """Ids must stay apart, so an absolute path becomes the way from SOURCE's `root` to its `image`."""
    if not _ABSOLUTE_PATH.fullmatch(text) and text != image:
        return without_secrets(text)
    folder, name = posixpath.split(text.replace("\\", "/"))
    if name == posixpath.basename(image):
        if image.startswith(f"{root}/"):
            return image.removeprefix(f"{root}/")
        if root.startswith("/") and posixpath.commonpath([root, image]).count("/") > 1:
            return posixpath.relpath(image, root)
    # Any other way would spell out the whole path.
    return f"{hashlib.sha256(folder.encode(errors='replace')).hexdigest()[:8]}/{name}"


def publishable_json(text: str) -> Any:
    """The value of some JSON with each string `publishable`, or None if that would change nothing."""
    if not _MAY_BE_PRIVATE.search(text):
        return None
    value = json.loads(text)
    changed = _each_text(value)
    return None if changed == value else changed


def _each_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {publishable(key): _each_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item) for item in value]
    return publishable(value) if isinstance(value, str) else value
