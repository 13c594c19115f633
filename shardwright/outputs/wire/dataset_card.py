"""The `README.md` of a dataset on the Hugging Face Hub. Its front matter names each split's files."""

import hashlib
import re
from collections.abc import Iterator

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import ID
from shardwright.features import Column, ColumnType
from shardwright.features.column import ignore_value
from shardwright.outputs.wire.parquet_rows import field_name
from shardwright.text import plain

_MARKUP = re.compile(r"[!-/:-@\[-`{-~]")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.]+")

_ELEMENTS = {
    ColumnType.IMAGE: "An RGB image",
    ColumnType.BYTES: "Bytes",
    ColumnType.TEXT: "Text",
    ColumnType.JSON: "JSON, as text",
    ColumnType.CLASS: "A class's index, or -1 for none",
    ColumnType.INTEGER: "A whole number",
    ColumnType.FLOAT: "A number",
    ColumnType.BOOLEAN: "True or false",
    ColumnType.BOX: "A box as x, y, width and height, in the image's pixels",
}


def text(dataset: Manifest) -> str:
    lines = [
        *_front_matter(dataset),
        "",
        *_heading(dataset),
        "",
        "An image dataset, built with shardwright. "
        "Before you publish it, add here where the images and labels came from, and their licence.",
        "",
        "| Split | Samples |",
        "|---|---|",
        *(f"| {name} | {split.num_samples:,} |" for name, split in dataset.splits.items()),
        "",
        "## Columns",
        "",
        "| Column | Holds |",
        "|---|---|",
        *(f"| {_full_name(column)} | {describe(column)} |" for column in dataset.schema.columns),
    ]
    for column in dataset.schema.columns:
        if column.classes:
            lines += ["", f"## Classes of {_full_name(column)}", "", "| Index | Class |", "|---|---|"]
            lines += [f"| {index} | {_as_text(name)} |" for index, name in enumerate(column.classes)]
    return "\n".join(lines) + "\n"


def faults(dataset: Manifest, data: bytes) -> Iterator[str]:
    lines = data.decode().splitlines()
    if not all(line in lines for line in (*_data_files(dataset), *_heading(dataset))):
        yield f"does not describe the splits of {dataset.name} {dataset.version}"


def describe(column: Column) -> str:
    """What a column holds, for people."""
    if column.name == ID:
        return "The sample's name, unique in its split"
    if column.is_further_image:
        return f"A further image of the sample: {'grey' if column.shape[-1] == 1 else 'RGB'}, {column.dtype}"
    if column.type is ColumnType.MASK:
        return f"A PNG with a class's index for each pixel, or {ignore_value(len(column.classes))} for none"
    if column.type is ColumnType.ARRAY:
        return f"An array: {column.array_type}" if column.shape else f"A number: {column.dtype}"
    description = _ELEMENTS[column.type]
    if column.shape and column.type not in (ColumnType.IMAGE, ColumnType.BOX):
        description += f", in an array of {' by '.join(map(str, column.shape))}"
    if column.group:
        return f"{description}, for each of the {column.group}"
    return f"{description}, in a list of any length" if column.ragged else description


def _front_matter(dataset: Manifest) -> list[str]:
    # `datasets` names its cache by the folder's name and this config, so the config must tell datasets apart.
    content = hashlib.sha256("".join(file.sha256 for file in dataset.shard_files()).encode()).hexdigest()
    description = f'  description: "{dataset.name} {dataset.version}, content {content}"'
    return ["---", "configs:", "- config_name: default", description, *_data_files(dataset), "---"]


def _data_files(dataset: Manifest) -> list[str]:
    lines = ["  data_files:"]
    for split in dataset.splits:
        lines += [f'  - split: "{split}"', f'    path: "data/{split}-*"']
    return lines


def _heading(dataset: Manifest) -> list[str]:
    return [f"# {dataset.name} {dataset.version}"]


def _full_name(column: Column) -> str:
    name = f"{column.group}.{field_name(column)}" if column.group else column.name
    # A companion's column is named after users' files.
    return f"`{name}`" if _PLAIN_NAME.fullmatch(name) else _as_text(name)


def _as_text(name: str) -> str:
    """So that Markdown shows a name just as it is."""
    return _MARKUP.sub(r"\\\g<0>", plain(name))
