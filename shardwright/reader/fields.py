"""A sample's further fields, `meta` and the companions, out of its bytes in either format."""

import io
import json
import tarfile
from collections.abc import Iterable
from typing import Any

from shardwright.dataset import layout, tar, tfrecord
from shardwright.dataset.manifest import Schema
from shardwright.errors import DataError, UsageError
from shardwright.reader.structure import Meta


def choose(schema: Schema, names: Iterable[str], dataset: str) -> dict[str, str]:
    """Each of the named fields, with the extension of the tar member that holds it."""
    known = {"meta": "json"} if schema.meta else {}
    known |= {layout.companion_feature(extension): extension for extension in schema.companions}
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in known:
            offer = f"Choose from {list(known)}." if known else "It has none: leave out `fields`."
            raise UsageError(f"{dataset} has no further field {name!r}. {offer}")
    return {name: known[name] for name in names}


def extract(data: bytes, kind: str, fields: dict[str, str]) -> dict[str, Any]:
    """The fields of one whole record, or of one sample's tar members. Damage is a `ValueError`."""
    try:
        values = _from_record(data, fields) if kind == layout.TFRECORD else _from_members(data, fields)
        if "meta" in values:
            document = json.loads(values["meta"] or b"{}")
            values["meta"] = Meta(document if kind == layout.TFRECORD else document.get("meta", {}))
    except (DataError, tarfile.TarError, KeyError) as error:
        raise ValueError(error) from error
    for name, extension in fields.items():
        if extension.rpartition(".")[2] == "txt":
            values[name] = values[name].decode(errors="replace")
    return values


def _from_record(data: bytes, fields: dict[str, str]) -> dict[str, Any]:
    from shardwright.dataset import example_parser  # Protobuf would delay every reader's first batch.

    [(_, example)] = tfrecord.records(io.BytesIO(data), "the record")
    features = example_parser.parse(example)
    return {name: next(iter(features.get(name, ())), b"") for name in fields}


def _from_members(data: bytes, fields: dict[str, str]) -> dict[str, Any]:
    # Header by header: `tarfile.open` takes a damaged header for the end of the archive.
    members, offset = {}, 0
    while offset < len(data):
        start = offset + tarfile.BLOCKSIZE
        header = tarfile.TarInfo.frombuf(data[offset:start], "ascii", "replace")
        members[header.name.partition(".")[2]] = data[start : start + header.size]
        offset += tar.member_size(header.size)
    return {name: members.get(extension, b"") for name, extension in fields.items()}
