"""A loader as a `tf.data.Dataset`."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardwright.errors import UsageError
from shardwright.features import Column, ColumnType
from shardwright.features.column import mask_type
from shardwright.features.meta import MetaDict
from shardwright.features.spatial.partners import scaled_side
from shardwright.reader.adapters.supervised import target_name
from shardwright.reader.data import objects, structure
from shardwright.reader.data.fields import text_list_names
from shardwright.reader.data.structure import TextList
from shardwright.reader.order.state import position_in
from shardwright.reader.run import pipeline
from shardwright.reader.settings import LoaderSettings

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    raise UsageError("to_tf() needs TensorFlow: pip install tensorflow.") from error

_SAMPLES_PROBED = 16
_NUMBER_TYPES = {
    ColumnType.CLASS: tf.int64,
    ColumnType.INTEGER: tf.int64,
    ColumnType.FLOAT: tf.float32,
    ColumnType.BOX: tf.float32,
    ColumnType.BOOLEAN: tf.bool,
}


def to_dataset(settings: LoaderSettings, as_supervised: bool | str, state: Mapping[str, Any] | None) -> Any:
    """See `Loader.to_tf`."""
    start = 0 if state is None else position_in(state, settings.data.identity, settings.order)

    def one_pass() -> Iterator[Any]:
        nonlocal start
        plan = settings.plan.for_pass(settings.plan.pass_at(start))
        with contextlib.closing(pipeline.run(settings, plan.steps(start))) as results:
            for result in results:
                # Before the last step and not after it: Keras counts steps, and does not ask for the end.
                if result.next_position == plan.last_position:
                    start = result.next_position
                yield structure.map_leaves(_as_array, _element(settings, result.value, as_supervised))

    spec = _element_spec(settings, as_supervised)
    dataset = tf.data.Dataset.from_generator(one_pass, output_signature=spec)

    step_count = settings.plan.steps_left(0)
    if step_count is None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
    elif start % (settings.plan.positions_per_pass or 1) == 0:  # A resumed pass is shorter than the next.
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(step_count))
    if settings.sharded:
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        dataset = dataset.with_options(options)
    return dataset


# Values.


def _element(settings: LoaderSettings, value: Any, as_supervised: bool | str) -> Any:
    """A step's value, laid out as the dataset gives it."""
    if settings.has_map and (text_lists := text_list_names(settings.data.field_columns)):
        value = structure.with_text_lists(value, text_lists)
    if not as_supervised or isinstance(value, tuple):
        return value
    target = value[target_name(settings, as_supervised, value)]
    image = value["image"]
    mask = value.get("mask")
    if getattr(mask, "ndim", 0) == 1:
        return image, target, mask.astype(np.float32)
    return image, target


def _as_array(value: Any) -> np.ndarray:
    """Numbers as they are, and all else as text: dicts as JSON, and lists of texts padded with ""."""
    if isinstance(value, TextList):
        return np.array(value, object)
    if _is_batch_of_text_lists(value):
        padded = np.full((len(value), max(map(len, value))), "", object)
        for row, texts in zip(padded, value):
            row[: len(texts)] = texts
        return padded
    array = np.asarray(value, object if isinstance(value, (str, bytes, MetaDict)) else None)
    if array.dtype.kind not in "OSU":  # Objects, bytes and str.
        return array
    items = [item if isinstance(item, (str, bytes)) else json.dumps(item) for item in array.flat]
    return np.array(items, object).reshape(array.shape)


def _is_batch_of_text_lists(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 0 and isinstance(value.flat[0], TextList)


# Their types and shapes.


def _element_spec(settings: LoaderSettings, as_supervised: bool | str) -> Any:
    plan = settings.plan
    plan.check_not_empty()
    if plan.steps_left(0) == 0:
        raise UsageError("to_tf() needs a step, and repeat(0) has none.")
    if settings.has_map or not settings.data.field_columns:
        return _spec_from_first_steps(settings, as_supervised)
    return _spec_from_columns(settings, as_supervised)


def _spec_from_columns(settings: LoaderSettings, as_supervised: bool | str) -> Any:
    plan = settings.plan
    batch_shape: list[int | None] = []
    if plan.batch_size is not None:
        batch_shape = [None if plan.may_have_short_batch else plan.batch_size]
    specs: dict[str, Any] = {}
    for column in settings.data.field_columns:
        group = specs.setdefault(column.group, {}) if column.group else specs
        group[column.member] = _field_spec(settings, column, batch_shape)

    is_padded = plan.remainder == "pad"
    if as_supervised:
        pair = specs["image"], specs[target_name(settings, as_supervised, specs)]
        return (*pair, tf.TensorSpec(batch_shape, tf.float32)) if is_padded else pair
    return structure.with_mask(specs, tf.TensorSpec(batch_shape, tf.bool)) if is_padded else specs


def _field_spec(settings: LoaderSettings, column: Column, batch_shape: list[int | None]) -> Any:
    shape_hw = settings.final_shape_hw or (None, None)
    if column.name == "image" and settings.data.decodes_images:
        return tf.TensorSpec([*batch_shape, *shape_hw, 3], tf.float32 if settings.normalizes else tf.uint8)
    if column.is_further_image:
        sides = [side and scaled_side(side, column.scale) for side in shape_hw]
        return tf.TensorSpec([*batch_shape, *sides, *column.shape[2:]], column.dtype)
    if column.type is ColumnType.ARRAY:
        return tf.TensorSpec([*batch_shape, *column.shape], column.dtype)
    if column.is_file:
        return tf.TensorSpec(batch_shape, tf.string)
    leading = [*batch_shape, None] if column.ragged else batch_shape
    if column.type is ColumnType.MASK:
        return tf.TensorSpec([*leading, *shape_hw], mask_type(len(column.classes)))
    return tf.TensorSpec([*leading, *column.shape], _NUMBER_TYPES.get(column.type, tf.string))


def _spec_from_first_steps(settings: LoaderSettings, as_supervised: bool | str) -> Any:
    """For what no schema describes: arrays, and whatever a map returns."""
    plan = settings.plan
    wanted = max(2, _SAMPLES_PROBED // (plan.batch_size or 1)) if settings.has_map else 1
    elements = []
    for step in plan.typical_steps(wanted):
        value = pipeline.compute(settings, step)
        elements.append(_element(settings, value, as_supervised))

    def leaf_spec(first: Any, *others: Any) -> Any:
        arrays = [_as_array(value) for value in (first, *others)]
        shape: list[int | None] = []
        for lengths in zip(*(array.shape for array in arrays)):
            shape.append(lengths[0] if len(set(lengths)) == 1 else None)
        if shape and plan.may_have_short_batch:
            shape[0] = None
        if isinstance(first, TextList) or _is_batch_of_text_lists(first):
            shape[-1] = None
        dtype = arrays[0].dtype
        return tf.TensorSpec(shape, tf.string if dtype.hasobject else tf.as_dtype(dtype))

    if settings.data.has_objects:  # The first steps may happen to have the same number.
        elements.append(_with_another_object(elements[0]))
    return structure.map_leaves(leaf_spec, *elements)


def _with_another_object(element: Any) -> Any:
    if isinstance(element, tuple):
        return tuple(map(_with_another_object, element))
    if not isinstance(element, Mapping) or isinstance(element, MetaDict):
        return element
    grown = {name: _with_another_object(value) for name, value in element.items()}
    for name in objects.row_members(element):
        shape = list(element[name].shape)
        shape[element["boxes"].ndim - 2] += 1
        grown[name] = np.empty(shape)
    return grown
