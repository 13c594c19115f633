"""Images with shapes of known colours, and builds that attach annotations to class folders."""

import dataclasses
import io
import json
import math
import os

import numpy as np
from PIL import Image, ImageDraw

from shardwright.dataset import index, manifest
from shardwright.dataset.sample import Annotation
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.mask_reading import MaskFile
from shardwright.outputs import output_named
from shardwright.outputs.base import RecordLocation
from shardwright.storage import Blob

# What a camera stores so that each EXIF orientation shows the upright picture, by Pillow's account.
_TO_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def as_stored(upright, orientation):
    image = Image.fromarray(upright)
    return np.asarray(image.transpose(_TO_STORED[orientation]) if orientation > 1 else image)


def png(pixels, orientation=1, palette=None):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette([level for colour in palette for level in colour])
    exif = Image.Exif()
    exif[0x0112] = orientation
    buffer = io.BytesIO()
    image.save(buffer, "PNG", **({"exif": exif} if orientation > 1 else {}))
    return buffer.getvalue()


def turned(x, y, width, height, degrees):
    """Clockwise on the screen, where y grows downwards."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)
    return offsets @ np.array([[cosine, sine], [-sine, cosine]]) + (x, y)


def drawn(shapes, size):
    image = Image.new("L", (4 * size[0], 4 * size[1]))
    for corners in shapes:
        ImageDraw.Draw(image).polygon([(4 * x, 4 * y) for x, y in corners.tolist()], fill=255)
    return np.asarray(image.reduce(4))


def flat(corners):
    return " ".join(map(str, np.ravel(corners)))


def mask_file(path, reading):
    status = os.stat(path)
    return MaskFile(Blob(str(path), -1, status.st_size, f"{path} {status.st_mtime_ns}"), reading, path.name)


def build_annotated(source, out, objects=(), masks=(), settings=None, keep_labels=False, **options):
    """`objects` and `masks` are values by sample id. Gives the dataset's folder, and the build's overview."""
    import apache_beam as beam

    from shardwright import transforms
    from shardwright.pipelines import open_job, publish_job

    given = {Objects: dict(objects), Segmentation: dict(masks)}

    def attach(sample):
        own = [Annotation(kind, values[sample.id]) for kind, values in given.items() if sample.id in values]
        return sample._replace(annotations=tuple(own), label=sample.label if keep_labels else None)

    with open_job(source, out, **{"name": "drawn", "workers": 1, **options}) as job:
        job = dataclasses.replace(
            job, source=dataclasses.replace(job.source, feature_settings=settings or {})
        )
        with beam.Pipeline(runner="FnApiRunner") as pipeline:
            _ = (
                pipeline
                | transforms.ScanSource(job)
                | transforms.MapSamples(attach)
                | transforms.PrepareImages(job)
                | transforms.AssignLabels(job)
                | transforms.PlanShards(job)
                | transforms.WriteShards(job)
            )
        overview = job.load_result().overview
        published = publish_job(job)
    return out / published["name"] / published["version"], overview


@dataclasses.dataclass
class Stored:
    row: index.IndexRow
    values: dict


def stored_samples(folder, output="tfrecord"):
    """A dataset's manifest, and each sample's row and record by its id."""
    dataset = manifest.load(str(folder))
    samples = {}
    for shards in dataset.shards.values():
        for shard in shards:
            path, rows = str(folder / shard.files[output].path), index.load(str(folder), shard)
            for row in (rows[i] for i in range(len(rows))):
                [record] = output_named(output).fetch([RecordLocation.of(path, row, output)])
                samples[row.id] = Stored(row, output_named(output).decode(record.data, dataset.schema))
    return dataset, samples


def rejects_of(folder):
    lines = (folder / "rejected.jsonl").read_text().splitlines()
    return {reject["source"]: reject["reason"] for reject in map(json.loads, lines)}
