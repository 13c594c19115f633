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


def publishable(text: str, root: str) -> str:
    """An id or a field's value as it may be stored. An absolute path is told from `root`, SOURCE's folder."""
    if _ABSOLUTE_PATH.fullmatch(text) or (root and text.startswith(f"{root}/")):
        return _from_root(text.removeprefix("file://").replace("\\", "/"), root)
    return without_secrets(text)


def publishable_json(text: str, root: str) -> Any:
    """The value of some JSON with each string `publishable`, or None if that would change nothing."""
    if not _MAY_BE_PRIVATE.search(text):
        return None
    value = json.loads(text)
    changed = _each_text(value, root)
    return None if changed == value else changed


def _each_text(value: Any, root: str) -> Any:
    if isinstance(value, dict):
        return {publishable(key, root): _each_text(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, root) for item in value]
    return publishable(value, root) if isinstance(value, str) else value


def _from_root(path: str, root: str) -> str:
    if root and path.startswith(f"{root}/"):
        return path.removeprefix(f"{root}/")
    if root.startswith("/") and path.startswith("/") and posixpath.commonpath([root, path]).count("/") > 1:
        return posixpath.relpath(path, root)
    # The way from SOURCE would spell out the whole path. A hash keeps files of one name apart.
    folder, name = posixpath.split(path)
    return f"{hashlib.sha256(folder.encode(errors='replace')).hexdigest()[:8]}/{name}"
