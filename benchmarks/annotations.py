"""What annotations cost: beside one label an image, and at the size of COCO's train2017."""

import itertools
import json
import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import corpus
import harness
import numpy as np
import orjson
from PIL import Image

# As in instances_train2017.json.
COCO_IMAGES = 118_000
OBJECTS_AN_IMAGE = 7.3
POINTS_A_POLYGON = 26
PHOTO_WH = (640, 480)
CLASSES = 80

Shapes = Callable[[int, tuple[int, int]], Iterator[dict[str, object]]]


def polygons(count: int, size_wh: tuple[int, int]) -> Iterator[dict[str, object]]:
    chance = np.random.default_rng(0)
    for _ in range(count):
        angles = np.sort(chance.uniform(0, 2 * np.pi, chance.integers(6, 2 * POINTS_A_POLYGON - 5)))
        rim = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        points = ((chance.uniform(0.3, 0.7, 2) + rim * chance.uniform(0.1, 0.3)) * size_wh).round(2)
        corner, sides = points.min(axis=0), np.ptp(points, axis=0).round(2)
        box = [*corner.tolist(), *sides.tolist()]
        yield {"segmentation": [points.ravel().tolist()], "area": float(sides.prod() * 0.7), "bbox": box}


def small_boxes(count: int, size_wh: tuple[int, int]) -> Iterator[dict[str, object]]:
    chance = np.random.default_rng(0)
    for _ in range(count):
        sides = chance.integers(30, 100, 2)
        corner = chance.integers(0, size_wh - sides)
        yield {"area": int(sides.prod()), "bbox": [*corner.tolist(), *sides.tolist()]}


def write_coco(
    path: Path, names: list[str], num_objects: int, size_wh: tuple[int, int], shapes: Shapes
) -> Path:
    """As in the real file, an image's annotations lie far apart, and the categories come last."""
    width, height = size_wh
    images = [
        {
            "license": 1,
            "file_name": name,
            "coco_url": f"http://images.example.org/train2017/{number:012d}.jpg",
            "height": height,
            "width": width,
            "date_captured": "2013-11-14 16:28:13",
            "flickr_url": f"http://photos.example.org/3153/{number:010d}_164f0c0b83_z.jpg",
            "id": number,
        }
        for number, name in enumerate(names)
    ]
    chance = random.Random(0)
    with path.open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        texts = [json.dumps(shape)[:-1] for shape in shapes(5000, size_wh)]
        for number, text in zip(range(num_objects), itertools.cycle(texts)):
            ids = {"image_id": chance.randrange(len(names)), "category_id": chance.randrange(CLASSES) + 1}
            rest = orjson.dumps({"iscrowd": 0, **ids, "id": number + 1}).decode()[1:]
            file.write(f"{',' if number else ''}{text},{rest}")
        categories = [{"id": n + 1, "name": f"class {n}", "supercategory": ""} for n in range(CLASSES)]
        file.write(f'], "categories": {json.dumps(categories)}}}')
    return path


def coco_folder(
    folder: Path, images: list[Path], num_objects: int, size_wh: tuple[int, int], shapes: Shapes = polygons
) -> Path:
    """The official layout, of links to the images."""
    (folder / "images/train2017").mkdir(parents=True)
    (folder / "annotations").mkdir()
    names = [f"{number:012d}.jpg" for number in range(len(images))]
    for image, name in zip(images, names):
        os.link(image, folder / "images/train2017" / name)
    write_coco(folder / "annotations/instances_train2017.json", names, num_objects, size_wh, shapes)
    return folder


def tiny_images(folder: Path, count: int) -> list[Path]:
    """In the shape of the size that is stated for them, so that coordinates have as many digits as COCO's."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.jpg" for number in range(1000)]
    for number, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (24, 32, 3), np.uint8)).save(path)
    return list(itertools.islice(itertools.cycle(paths), count))


def build(source: Path, num_objects: int, *options: object) -> harness.Run:
    out = harness.fresh(source.parent / "out")
    run = harness.measure(harness.build_command(source, out, *options))
    counted = sum(json.loads(run.stdout)["splits"]["train"]["class_counts"].values())
    assert counted >= 0.99 * num_objects, f"{counted} of {num_objects} were built"
    return run


def density(folder: Path, photos: Path, count: int, rounds: int) -> None:
    labelled = corpus.rescaled(photos, folder / "labelled", count, PHOTO_WH)
    num_objects = round(count * OBJECTS_AN_IMAGE)
    coco = coco_folder(folder / "coco", sorted(labelled.glob("*/*.jpg")), num_objects, PHOTO_WH)
    resize = ("--resize", "320x240")
    contenders = {
        "one label": lambda: build(labelled, count, *resize),
        "polygons": lambda: build(coco, num_objects, *resize),
    }
    print(f"{count:,} photos of 640x480 with {num_objects:,} polygons, resized to 320x240")
    runs = harness.alternate(contenders, rounds)
    harness.report(runs)
    print(f"  polygons / one label: {harness.ratio(runs['polygons'], runs['one label'])}")


def size(folder: Path, count: int) -> None:
    num_objects = round(count * OBJECTS_AN_IMAGE)
    coco = coco_folder(folder / "large", tiny_images(folder / "tiny", count), num_objects, PHOTO_WH)
    megabytes = (coco / "annotations/instances_train2017.json").stat().st_size / 1e6
    print(f"{count:,} tiny images with {num_objects:,} polygons, in {megabytes:.0f} MB")
    harness.report({"COCO's size": [build(coco, num_objects)]})


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=5000, help="of photos")
    parser.add_argument("--tiny-count", type=int, default=COCO_IMAGES, help="of images in the large file")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        density(folder, options.photos, options.count, options.rounds)
        size(folder, options.tiny_count)


if __name__ == "__main__":
    main()
