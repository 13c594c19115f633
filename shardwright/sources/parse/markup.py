"""XML and YAML as plain values, within limits. No entity is expanded, and no tag is obeyed."""

import contextlib
import re
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from shardwright.errors import BadAnnotation, DataError
from shardwright.limits import MAX_NESTING, MAX_YAML_BYTES
from shardwright.sources.files import text
from shardwright.sources.files.text import TextFile
from shardwright.text import printable, shorten

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]{,100}encoding=[\"']([\w-]{1,20})[\"']")
_MOST_ELEMENTS = 500_000


def load_xml(data: bytes, encoding: str, name: str) -> Element:
    """The root, or `BadAnnotation`. Tags are in lower case, and an element's one attribute is its `line`."""
    parser = expat.ParserCreate()
    builder = TreeBuilder()
    depth = num_elements = 0

    def fault(what: str) -> BadAnnotation:
        return BadAnnotation(f"{name}, line {parser.CurrentLineNumber}: {what}")

    def start(tag: str, attributes: object) -> None:
        nonlocal depth, num_elements
        depth += 1
        num_elements += 1
        if depth > MAX_NESTING:
            raise fault(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if num_elements > _MOST_ELEMENTS:
            raise fault(f"it has more than the limit of {_MOST_ELEMENTS:,} elements")
        builder.start(tag.lower(), {"line": str(parser.CurrentLineNumber)})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.lower())

    def refuse_definitions(root: str, system_id: str | None, public_id: str | None, has_own: int) -> None:
        if has_own or system_id:
            raise fault("it has a DOCTYPE that may define entities, which are never expanded")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = refuse_definitions
    try:
        content = _decoded(data, encoding, name)
        # An editor may leave blank lines above the declaration, where XML allows none.
        parser.Parse(re.sub(r"\A(\s+)<\?xml[^>]*>", r"\1", content).rstrip("\x1a\0"), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise BadAnnotation(f"{name}, line {error.lineno}: not valid XML ({reason})") from error
    return builder.close()


def line_of(element: Element) -> int:
    return int(element.attrib["line"])


def _decoded(data: bytes, encoding: str, name: str) -> str:
    """A file that was saved again keeps its old declaration, so that counts only if the usual one fails."""
    if declared := _DECLARED_ENCODING.match(data):
        for each in (encoding, declared[1].decode()):
            with contextlib.suppress(UnicodeError, LookupError):
                return data.decode(each)
    return text.decode(data, encoding, name)


def load_yaml(file: TextFile, size: int) -> Any:
    """Every scalar is text, so a class that is called `no` or `007` keeps its name. Raises `DataError`."""
    import yaml

    name = printable(file.path)
    if size > MAX_YAML_BYTES:
        raise DataError(f"{name} is past the limit of {MAX_YAML_BYTES >> 20} MiB for YAML. Shorten it.")
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        content = file.read()
        depth = 0
        for event in yaml.parse(content, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise DataError(
                    f"{name} is nested more than {MAX_NESTING} deep, which is the limit. Mend it."
                )
        return yaml.load(content, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DataError(
            f"{name}{line}: not valid YAML ({shorten(str(error.problem), 200)}). Mend it."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{name} is not valid YAML. Mend it.") from error
