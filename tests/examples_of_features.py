"""For each feature, what a source might hold for three samples. The contract tests run over these."""

from collections import Counter
from fractions import Fraction

import numpy as np
from PIL import Image
from support import encoded

from shardwright.dataset.sample import Annotation, Sample
from shardwright.dataset.schema import Schema, in_order
from shardwright.features import feature_types
from shardwright.features.arrays import Arrays
from shardwright.features.pairs import PairForm, Pairs
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_reading import MaskFile
from shardwright.features.spatial.masks import mask_in_view, read_mask
from shardwright.features.spatial.rows import ObjectRow
from shardwright.geometry import View
from shardwright.outputs.shards import make_record
from shardwright.storage import Blob

FILES = {"caption": "Zoë's\n".encode(), "sound": b"\0\xff"}


def blob(name):
    return Blob(name, 0, len(FILES[name]))


def stripes(*values):
    """A mask of 48x40, with a band for each value."""
    png = encoded(Image.fromarray(np.tile(np.repeat(np.uint8(values), 48 // len(values)), (40, 1))), "PNG")
    return MaskFile(png, MaskReading.of_values({0: "sky", 3: "Straße", 7: "bus"}), "mask.png")


def prepare_mask(data, mask, image, warnings):
    return mask_in_view(read_mask(data, mask, warnings), mask, image, warnings)


def partners(level):
    """A depth map of 16 bits at the image's size, and a JPEG in colour at twice that."""
    depth = encoded(Image.fromarray(np.full((40, 48), 300 * level, np.uint16)), "PNG")
    large = encoded(Image.new("RGB", (96, 80), (level, 0, 9)))
    return {"depth": depth, "large": large}


PAIRS = Pairs(
    (PairForm("depth", "png", 1, "uint16", Fraction(1)), PairForm("large", "jpeg", 3, "uint8", Fraction(2)))
)

RAW = {
    "pairs": [PAIRS.decode(partners(level)) for level in (1, 99, 200)],
    "objects": [
        [
            ObjectRow(
                "dog", (1, 2.5, 30, 40), keypoints=[3, 4, 2, 0, 0, 0], mask=[[1, 2.5, 30, 9.1, 8, 40]], id=0
            ),
            ObjectRow("Café", (0, 0, 48, 7), True, fields={"pose": "é", "n": [1]}, area=9.5, id="a7"),
        ],
        [],
        [ObjectRow(7, keypoints=[1, 1, 1, 2, 2, 2], mask={"size": [40, 48], "counts": [45, 30, 1845]})],
    ],
    "segmentation": [stripes(0, 3, 255), stripes(7), stripes(3, 0)],
    "label": ["dog", " Café ", 7],
    "labels": [["sea", "boat", "sea"], [], ['"élan"']],
    "target": [{"age": 77, "x": "1,94"}, {"age": "-0.1", "x": 1e-30}, {"age": " 3e2 ", "x": 16_777_217}],
    "captions": [["A dog.", "", 'Un "chien"\nbrun'], [], [42]],
    "meta": [{"site": "é", "box": [1, 2.5]}, {"n": None}, {"a": {"b": True}}],
    "arrays": [
        {
            "embedding": np.float16([[1.5, -0.0, np.nan]]),
            "score": np.uint64(2**64 - 1),
            "seen": [True, False],
        },
        {"embedding": np.float16([[0, np.inf, 6e-8]]), "score": np.uint64(0), "seen": [False, False]},
        {"embedding": np.float16([[1, 2, 3]]), "score": np.uint64(7), "seen": [True, True]},
    ],
    "companions": [
        {"txt": blob("caption"), "wav": blob("sound")},
        {"a.b": blob("sound")},
        {"txt": blob("caption")},
    ],
}


def built_in_features():
    return [kind for kind in feature_types().values() if kind.__module__.startswith("shardwright.")]


def values_of(kind):
    values = [kind.parse(raw, "the example") for raw in RAW[kind.name]]
    if isinstance(values[0], MaskFile):
        image = ImageFacts((48, 40), View.of((48, 40)), View.of((48, 40)))
        return [prepare_mask(mask.file, mask, image, Counter()) for mask in values]
    return values


def nothing_of(kind):
    """None, for a feature that a sample may lack."""
    return [] if kind in (Arrays, Pairs) else [None]


def instance_of(kind):
    tallied = {item for value in values_of(kind) for item in kind.tally(value)}
    return kind.for_dataset(
        tallied, None, {item for value in values_of(kind) for item in kind.traits(value)}, {}
    )


def contents_of(kind, value):
    return [FILES[blob.path] for blob in kind.blobs(value)]


def records_with(kinds, image):
    """A schema, and records of it: three that have every one of these features, and one that has none."""
    schema = Schema("jpeg", features=in_order([instance_of(kind) for kind in kinds]))
    bare = Sample("a.b/é", "train", None, "a.jpg", Blob("", 0, len(image)), width=48, height=40)
    records = []
    for values in zip(*map(values_of, kinds)):
        own = {kind.name: value for kind, value in zip(kinds, values) if kind.name in Sample._fields}
        others = tuple(Annotation(*pair) for pair in zip(kinds, values) if pair[0].name not in own)
        contents = {kind: contents_of(kind, value) for kind, value in zip(kinds, values)}
        records.append(make_record(bare._replace(**own, annotations=others), schema, image, contents))
    arrays = (
        tuple(one for one in others if not nothing_of(one.feature)) if kinds else ()
    )  # No sample may lack them.
    return schema, [*records, make_record(bare._replace(annotations=arrays), schema, image, {})]
