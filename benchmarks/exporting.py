"""`export` as YOLO beside supervision's conversion, and the memory of an export at two sizes.

Both write the same images and boxes. supervision starts from COCO, and `export` from a dataset built of it.
"""

import sys
from pathlib import Path

import corpus
import harness
from annotations import OBJECTS_AN_IMAGE, PHOTO_WH, coco_folder, small_boxes, tiny_images
from harness import build_command, fresh, measure

SUPERVISION = Path(__file__).parent / "contenders/supervision_yolo.py"
SAMPLES_A_SHARD = 1000  # Tiny images would else all lie in one shard, as no real photos do.


def export_command(built: Path, out: Path, layout: str) -> list[object]:
    return [sys.executable, "-m", "shardwright", "export", built / "bench", fresh(out), "--as", layout]


def beside_supervision(folder: Path, photos: Path, count: int, python: Path, rounds: int) -> None:
    images = sorted(corpus.rescaled(photos, folder / "photos", count, PHOTO_WH).glob("*/*"))
    num_objects = round(count * OBJECTS_AN_IMAGE)
    coco = coco_folder(folder / "coco", images, num_objects, PHOTO_WH, small_boxes)
    built, out = folder / "built", folder / "out"
    build = measure(build_command(coco, built))

    def checked(command: list[object]) -> harness.Run:
        run = measure(command)
        rows = sum(len(path.read_text().splitlines()) for path in out.glob("labels/train/*"))
        assert len(list(out.glob("images/train/*"))) == count and rows == num_objects
        return run

    contenders = {
        "export": lambda: checked(export_command(built, out, "yolo")),
        "supervision": lambda: checked([python, SUPERVISION, coco, fresh(out)]),
    }
    print(f"{count:,} photos of 640x480 with {num_objects:,} boxes, as YOLO")
    runs = harness.alternate(contenders, rounds)
    harness.report({**runs, "the build before": [build]})
    print(f"  export is {harness.ratio(runs['supervision'], runs['export'])} times as fast as supervision")


def memory(folder: Path, count: int) -> None:
    images = tiny_images(folder / "tiny", count)
    num_objects = round(count * OBJECTS_AN_IMAGE)
    coco = coco_folder(folder / f"coco-{count}", images, num_objects, PHOTO_WH, small_boxes)
    built = fresh(folder / "built")
    measure(build_command(coco, built, "--samples-per-shard", SAMPLES_A_SHARD))
    for layout in ("yolo", "coco"):
        run = measure(export_command(built, folder / "out", layout), interval=harness.OFTEN)
        harness.report({f"{count:>7,} tiny images as {layout}": [run]})


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--supervision-python", type=Path, required=True, help="a Python that has it")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        beside_supervision(folder, options.photos, options.count, options.supervision_python, options.rounds)
        print("Memory, and with ten times the samples")
        for count in (options.count // 2, options.count * 5):
            memory(folder, count)


if __name__ == "__main__":
    main()
