"""TFDS's metadata files: written by TFDS itself, which loads no TensorFlow, and checked with no TFDS."""

import functools
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module, util
from pathlib import Path
from typing import Any

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import IMAGE, Schema
from shardwright.features import Column, ColumnType
from shardwright.features.column import mask_type

DATASET_INFO = "dataset_info.json"
FEATURES = "features.json"


def class_names_file(feature_name: str) -> str:
    return f"{feature_name.replace('/', '-')}.labels.txt"


def bbox_name(boxes: Column) -> str:
    """Boxes are stored twice: in pixels, which loses nothing, and under this name as a BBoxFeature."""
    return f"{boxes.group}/bbox" if boxes.group else f"{boxes.name}_bbox"


def array_encoding(array: Column) -> str:
    """An Example's floats have 32 bits, and bytes keep all. But TensorFlow decodes no uint32 from bytes."""
    return "none" if array.dtype == "uint32" else "bytes"


def load_library() -> Any:
    """TFDS, with the parts that it loads lazily. That takes about a second."""
    import_module("tensorflow_datasets.core")
    tfds = import_module("tensorflow_datasets")
    _ = tfds.core.DatasetInfo
    return tfds


def is_built_in(name: str) -> bool:
    """Whether TFDS's catalogue has this name. Asking TFDS would import every builder, and TensorFlow.

    It adds each new dataset as a folder. The older ones are classes all over its code, so we list them.
    """
    if name in Path(__file__).with_name("tfds_older_names.txt").read_text().split():
        return True
    spec = util.find_spec("tensorflow_datasets")
    if spec is None or spec.origin is None:
        return False
    return (Path(spec.origin).parent / "datasets" / name).is_dir()


def make_files(
    dataset: Manifest, file_formats: Sequence[str], split_bytes: dict[str, int]
) -> dict[str, bytes]:
    """The files by their names. `split_bytes` is the size of each split's Examples, without framing."""
    tfds, schema = load_library(), dataset.schema
    splits = [
        tfds.core.SplitInfo(name, [shard.num_samples for shard in shards], split_bytes[name])
        for name, shards in dataset.shards.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        version = tfds.core.Version(dataset.version)
        info = tfds.core.DatasetInfo(
            builder=tfds.core.DatasetIdentity(dataset.name, version, folder, "shardwright"),
            features=tfds.features.FeaturesDict(_tfds_features(schema)),
            supervised_keys=supervised_keys(schema),
        )
        info.set_file_format(file_formats[0])
        for alternative in file_formats[1:]:
            info.add_alternative_file_format(alternative)
        info.set_splits(tfds.core.SplitDict(splits))
        info.write_to_directory(folder)
        files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    for column in schema.columns:
        if column.type is ColumnType.MASK:  # TFDS has no place for the classes of an Image.
            files[class_names_file(column.name)] = "".join(f"{name}\n" for name in column.classes).encode()
    return files


def supervised_keys(schema: Schema) -> tuple[str, str] | None:
    """What `as_supervised=True` gives."""
    if not schema.supervised:
        return None
    first = schema.supervised[0].columns()[0]
    return IMAGE, first.group or first.name


def _tfds_features(schema: Schema) -> dict[str, Any]:
    """A group is one Sequence of a dict, as `objects` is in TFDS's own `coco`."""
    types = load_library().features
    features = {}
    groups: dict[str, dict[str, Any]] = {}
    for column in schema.columns:
        elements = {column.tfds_name or column.name: _tfds_feature(column, schema)}
        if column.type is ColumnType.BOX:
            elements[bbox_name(column)] = types.BBoxFeature()
        for name, element in elements.items():
            if column.group:
                groups.setdefault(column.group, {})[name.rpartition("/")[2]] = element
            else:
                features[name] = types.Sequence(element) if column.ragged else element
    return features | {group: types.Sequence(members) for group, members in groups.items()}


def _tfds_feature(column: Column, schema: Schema) -> Any:
    """That of the whole value or, for a ragged column, of one item."""
    import numpy as np

    features = load_library().features
    match column.type:
        case ColumnType.IMAGE if column.is_further_image:
            encoding = "png" if column.extension.endswith("png") else "jpeg"
            feature = features.Image(
                shape=column.shape, dtype=column.stored_dtype.type, encoding_format=encoding
            )
        case ColumnType.IMAGE:
            feature = features.Image(shape=column.shape, encoding_format=schema.encoding)
        case ColumnType.TEXT | ColumnType.JSON:
            feature = features.Text()
        case ColumnType.CLASS:
            feature = features.ClassLabel(names=column.classes)
        case ColumnType.BYTES:
            feature = features.Tensor(shape=column.shape, dtype=np.str_)
        case ColumnType.INTEGER:
            feature = features.Tensor(shape=column.shape, dtype=np.int64)
        case ColumnType.BOOLEAN:
            feature = features.Tensor(shape=column.shape, dtype=np.bool_)
        case ColumnType.MASK:
            height, width = schema.shape_hw or (None, None)
            dtype = mask_type(len(column.classes)).type
            feature = features.Image(shape=(height, width, 1), dtype=dtype, encoding_format="png")
        case ColumnType.FLOAT | ColumnType.BOX:
            feature = features.Tensor(shape=column.shape, dtype=np.float32)
        case ColumnType.ARRAY:
            dtype = column.stored_dtype.type
            feature = features.Tensor(shape=column.shape, dtype=dtype, encoding=array_encoding(column))
    return feature


def checks(dataset: Manifest) -> dict[str, Callable[[bytes], Iterator[str]]]:
    """For each file, a function from its bytes to its faults."""
    found: dict[str, Callable[[bytes], Iterator[str]]] = {
        DATASET_INFO: functools.partial(_check_dataset_info, dataset),
        FEATURES: functools.partial(_check_features, dataset.schema),
    }
    for column in dataset.schema.columns:
        if column.classes:
            path = class_names_file(column.tfds_name or column.name)
            found[path] = functools.partial(_check_class_names, column.classes)
    return found


def _check_dataset_info(dataset: Manifest, data: bytes) -> Iterator[str]:
    info = json.loads(data)
    if (info["name"], info["version"]) != (dataset.name, dataset.version):
        yield f"describes {info['name']} {info['version']}, not {dataset.name} {dataset.version}"
    stated = {split["name"]: [int(length) for length in split["shardLengths"]] for split in info["splits"]}
    actual = {name: [shard.num_samples for shard in shards] for name, shards in dataset.shards.items()}
    for name in stated | actual:
        if stated.get(name) != actual.get(name):
            yield f"disagrees with the index about the shards of the split {name!r}"


def _check_features(schema: Schema, data: bytes) -> Iterator[str]:
    features = dict(_leaves(json.loads(data)))
    names = [column.tfds_name or column.name for column in schema.columns]
    expected = sorted(names + [bbox_name(column) for column in schema.box_columns])
    if sorted(features) != expected:
        yield f"lists the features {sorted(features)}, not {expected}"
        return
    for column in schema.array_columns:
        tensor = features[column.name]["tensor"]
        shape = tuple(map(int, tensor.get("shape", {}).get("dimensions", ())))
        if (tensor["dtype"], shape, tensor["encoding"]) != (
            column.dtype,
            column.shape,
            array_encoding(column),
        ):
            yield f"does not give {column.name} as it is stored: {column.array_type}"
    for name, column in zip(names, schema.columns):
        if column.type is not ColumnType.CLASS:
            continue
        if int(features[name]["classLabel"].get("numClasses", 0)) != len(column.classes):
            yield f"does not give the number of classes as {len(column.classes):,}"


def _leaves(feature: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each feature in `features.json` that holds no other, after its name in an Example."""
    if "sequence" in feature:
        yield from _leaves(feature["sequence"]["feature"], path)
    elif "featuresDict" in feature:
        for name, member in feature["featuresDict"]["features"].items():
            yield from _leaves(member, f"{path}/{name}" if path else name)
    else:
        yield path, feature


def _check_class_names(classes: Sequence[str], data: bytes) -> Iterator[str]:
    # Read as TFDS reads it: without padding and blank lines.
    names = [line.strip() for line in data.decode(errors="replace").split("\n") if line.strip()]
    for index, (stated, actual) in enumerate(itertools.zip_longest(names, classes)):
        if stated != actual:
            stated_text, actual_text = ("absent" if name is None else repr(name) for name in (stated, actual))
            yield f"has class {index} as {stated_text}, where the manifest has it as {actual_text}"
            return
