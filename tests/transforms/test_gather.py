import json

from shardwright.dataset.sample import Annotation, Sample
from shardwright.features.captions import Captions
from shardwright.features.labels import Labels
from shardwright.features.target import Target
from shardwright.storage import Blob
from shardwright.transforms.scan.gather import gather_rows, has_several_captions
from shardwright.transforms.shared.chunks import Chunk


def row(name, number, *annotations, label=None, **fields):
    meta = json.dumps(fields) if fields else ""
    image = Blob(name, 0, 1)
    return Sample(name, "train", label, name, image, meta=meta, annotations=annotations, row_number=number)


def test_captions_are_gathered_in_the_order_of_their_rows_and_no_field_is_lost():
    rows = [
        row("a", 10, text="Later.", n=1, site="x"),
        row("b", 3, text="Alone."),
        row("a", 9, text="Sooner.", n=0, site="x"),
    ]
    assert has_several_captions(Chunk(rows), "text") and not has_several_captions(Chunk(rows[:2] * 2), "text")
    first, second = gather_rows(Chunk(rows), "text").samples
    assert (first.features()[Captions], json.loads(first.meta)) == (
        ("Sooner.", "Later."),
        {"n": [0, 1], "site": "x"},
    )
    assert second.features() == {Captions: ("Alone.",)}


def test_labels_are_gathered():
    rows = [row("a", n, Annotation(Labels, names)) for n, names in enumerate([("sea",), ("boat", "sea"), ()])]
    [sample] = gather_rows(Chunk(rows), None).samples
    assert sample.features() == {Labels: ("boat", "sea")}


def test_rows_that_contradict_each_other_stay_apart():
    ages = [row("a", age, Annotation(Target, {"age": age})) for age in (1, 2)]
    assert gather_rows(Chunk(ages), None).samples == ages
    labelled = [row("a", 1, label="cat", text="x"), row("a", 2, label="dog", text="y")]
    assert [sample.label for sample in gather_rows(Chunk(labelled), "text").samples] == ["cat", "dog"]
