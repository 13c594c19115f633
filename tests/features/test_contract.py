"""What holds for every feature. A new one needs only its examples in `examples_of_features.RAW`."""

import json
import pickle

import numpy as np
import pytest
from examples_of_features import built_in_features, contents_of, instance_of, nothing_of, values_of

from shardwright.dataset.schema import ID, IMAGE, Schema
from shardwright.geometry import View
from shardwright.outputs.webdataset import SAMPLE_FIELDS
from shardwright.reader.data.spatial import SpatialFields

pytestmark = pytest.mark.parametrize("kind", built_in_features(), ids=lambda kind: kind.name)


def test_values_can_be_sent_to_workers_and_compared(kind):
    values = values_of(kind)
    assert pickle.loads(pickle.dumps(values)) == values
    assert None not in values and values[0] != values[1]


def test_it_comes_back_from_a_manifest(kind):
    schema = Schema("png", (3, 4), (instance_of(kind),))
    assert Schema.from_json(json.loads(json.dumps(schema.to_json()))) == schema


def test_every_value_and_none_fill_just_its_columns(kind):
    feature = instance_of(kind)
    names = [column.name for column in feature.columns()]
    assert len(set(names)) == len(names) and not set(names) & {IMAGE, ID, *SAMPLE_FIELDS}
    for value in (*values_of(kind), *nothing_of(kind)):
        stored = feature.encode(value, [] if value is None else contents_of(kind, value))
        assert list(stored) == names
        for column in feature.columns():
            elements = column.flatten(stored[column.name])
            assert column.comparable(column.unflatten(elements)) == column.comparable(stored[column.name])


def test_decode_undoes_encode(kind):
    feature = instance_of(kind)
    for value in values_of(kind):
        contents = contents_of(kind, value)
        decoded = feature.decode(feature.encode(value, contents))
        assert list(decoded.values()) == contents if contents else decoded == value
    assert not any(feature.decode(feature.encode(nothing, [])) for nothing in nothing_of(kind))


def test_the_reader_gets_the_same_fields_for_every_sample(kind):
    feature = instance_of(kind)
    stored = [feature.encode(value, contents_of(kind, value)) for value in values_of(kind)]
    stored += [feature.encode(nothing, []) for nothing in nothing_of(kind)]
    fields = [list(feature.to_fields(one)) for one in stored]
    assert fields[0] and fields == [fields[0]] * len(stored)


def test_its_fields_have_the_names_and_shapes_that_it_states(kind):
    feature = instance_of(kind)
    for value in values_of(kind):
        fields = feature.to_fields(feature.encode(value, contents_of(kind, value)))
        for group in {column.group for column in feature.field_columns()} - {""}:
            fields |= {f"{group}/{name}": member for name, member in fields.pop(group).items()}
        assert list(fields) == [column.name for column in feature.field_columns()]
        for column in feature.field_columns():
            shape = np.shape(fields[column.name])
            stated = column.shape
            if stated[:2] == (None, None):  # The image's.
                stated = (40 * column.scale, 48 * column.scale, *stated[2:])
            assert (shape[1:] if column.ragged else shape) == stated


def test_an_unchanged_image_leaves_the_value_as_it_is(kind):
    feature = instance_of(kind)
    for value in values_of(kind):
        stored = feature.encode(value, contents_of(kind, value))
        fields = feature.to_fields(stored)
        given = SpatialFields.of([feature], ()).in_view(stored, (48, 40), View.of((48, 40)))
        assert list(given) == (feature.field_names() if kind.is_spatial else [])
        np.testing.assert_equal(given, {name: fields[name] for name in given})


def test_its_classes_are_what_it_tallies(kind):
    tallied = {item for value in values_of(kind) for item in kind.tally(value)}
    assert set(instance_of(kind).class_names()) == (tallied if kind.has_classes else set())
    if kind.has_classes:
        given = ("unseen", *sorted(tallied, reverse=True))
        assert kind.for_dataset(tallied, given, (), {}).class_names() == given


def test_it_shows_itself_as_text_and_numbers(kind):
    first = values_of(kind)[0]
    assert kind.caption(first).strip()
    assert all(isinstance(title, str) and number == float(number) for title, number in kind.measures(first))
