"""Croissant metadata for Parquet files: a record set for each split, and for each list of classes."""

import json
from collections.abc import Iterator
from typing import Any

from shardwright.dataset.manifest import Manifest
from shardwright.features import Column, ColumnType
from shardwright.outputs.wire import dataset_card
from shardwright.outputs.wire.parquet_rows import field_name, is_picture, list_depth

_TERMS = (
    "arrayShape citeAs column extract field fileObject fileProperty fileSet format includes isArray "
    "isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "separator source subField transform"
)
# Readers do not fetch a context from a URL, so it is written out.
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_DATA_TYPES = {
    ColumnType.IMAGE: "sc:ImageObject",
    ColumnType.MASK: "sc:ImageObject",
    ColumnType.BYTES: "sc:Text",  # Croissant has no type for bytes, and its readers give text as bytes.
    ColumnType.TEXT: "sc:Text",
    ColumnType.JSON: "sc:Text",
    ColumnType.CLASS: "sc:Integer",
    ColumnType.INTEGER: "sc:Integer",
    ColumnType.FLOAT: "sc:Float",
    ColumnType.BOX: "sc:Float",
    ColumnType.BOOLEAN: "sc:Boolean",
}
_ARRAY_TYPES = {"b": "sc:Boolean", "i": "sc:Integer", "u": "sc:Integer", "f": "sc:Float"}  # By NumPy's kind.


def text(dataset: Manifest) -> str:
    columns = dataset.schema.columns
    document = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": dataset.name,
        "version": dataset.version,
        "description": "An image dataset, built with shardwright.",
        "distribution": [_file_set(split) for split in dataset.splits],
        "recordSet": [
            *(_samples(split, columns) for split in dataset.splits),
            *(_classes(column) for column in columns if column.classes),
        ],
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def faults(dataset: Manifest, data: bytes) -> Iterator[str]:
    document = json.loads(data)
    if (document["name"], document["version"]) != (dataset.name, dataset.version):
        yield f"describes {document['name']} {document['version']}, not {dataset.name} {dataset.version}"
    if document["distribution"] != [_file_set(split) for split in dataset.splits]:
        yield "does not list the files of each split"


def _file_set(split: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileSet",
        "@id": f"{split}-files",
        "encodingFormat": "application/x-parquet",
        "includes": f"data/{split}-*.parquet",
    }


def _samples(split: str, columns: list[Column]) -> dict[str, Any]:
    fields: list[dict[str, Any]] = []
    groups: dict[str, list[dict[str, Any]]] = {}
    for column in columns:
        (groups.setdefault(column.group, []) if column.group else fields).append(_field(split, column))
    for group, members in groups.items():
        fields.append({"@type": "cr:Field", "@id": f"{split}/{group}", "subField": members})
    return {"@type": "cr:RecordSet", "@id": split, "name": split, "field": fields}


def _field(split: str, column: Column) -> dict[str, Any]:
    name = field_name(column)
    source: dict[str, Any] = {
        "fileSet": {"@id": f"{split}-files"},
        "extract": {"column": column.group or name},
    }
    if column.group or is_picture(column):
        source["transform"] = {"jsonPath": name if column.group else "bytes"}
    field: dict[str, Any] = {
        "@type": "cr:Field",
        "@id": "/".join(filter(None, (split, column.group, name))),
        "description": dataset_card.describe(column),
        "dataType": _ARRAY_TYPES[column.stored_dtype.kind] if column.dtype else _DATA_TYPES[column.type],
        "source": source,
    }
    if list_depth(column):
        sizes = [-1, *column.shape] if column.ragged else column.shape
        field |= {"isArray": True, "arrayShape": ",".join(map(str, sizes))}
    return field


def _classes(column: Column) -> dict[str, Any]:
    name = f"{column.group or column.name}-classes"  # No split's name has a hyphen.
    index_id, name_id = f"{name}/index", f"{name}/name"
    return {
        "@type": "cr:RecordSet",
        "@id": name,
        "name": name,
        "key": {"@id": index_id},
        "field": [
            {"@type": "cr:Field", "@id": index_id, "dataType": "sc:Integer"},
            {"@type": "cr:Field", "@id": name_id, "dataType": "sc:Text"},
        ],
        "data": [{index_id: index, name_id: class_name} for index, class_name in enumerate(column.classes)],
    }
