"""Tiling 4,000-pixel images beside SAHI's `slice_coco`, and the memory for one image of 100 megapixels.

Both cut the same tiles, keep the same boxes, and write each tile once, as a JPEG of SAHI's quality.
"""

import json
from pathlib import Path

import corpus
import harness
from annotations import coco_folder, small_boxes
from harness import build_command, fresh, measure

SAHI = Path(__file__).parent / "contenders/sahi_slices.py"
TILE, OVERLAP, MIN_VISIBLE = 640, 0.2, 0.3
TILING = ("--tile", TILE, "--overlap", OVERLAP, "--min-visible", MIN_VISIBLE)
AS_SAHI_WRITES = ("--quality", 75, "--formats", "webdataset")
SIDE, OBJECTS_AN_IMAGE = 4000, 200
HUGE_SIDE, HUGE_OBJECTS = 10_000, 5000


def aerial(photos: Path, folder: Path, count: int, side: int, objects_each: int) -> Path:
    images = sorted(corpus.rescaled(photos, folder / "photos", count, (side, side)).glob("*/*"))
    return coco_folder(folder / "coco", images, count * objects_each, (side, side), small_boxes)


def tiles_and_objects(build: harness.Run) -> tuple[int, int]:
    train = json.loads(build.stdout)["splits"]["train"]
    return train["num_samples"], sum(train["class_counts"].values())


def beside_sahi(source: Path, out: Path, python: Path, rounds: int) -> None:
    contenders = {
        "shardwright": lambda: measure(build_command(source, fresh(out), *TILING, *AS_SAHI_WRITES)),
        "SAHI": lambda: measure([python, SAHI, source, fresh(out), TILE, OVERLAP, MIN_VISIBLE]),
    }
    runs = harness.alternate(contenders, rounds)
    tiles, objects = tiles_and_objects(runs["shardwright"][0])
    their_tiles, their_objects = json.loads(runs["SAHI"][0].stdout.splitlines()[-1])
    print(f"  {tiles:,} tiles with {objects:,} boxes; SAHI has {their_tiles:,} with {their_objects:,}")
    assert tiles == their_tiles and abs(objects - their_objects) <= 0.02 * objects, "the work differs"
    harness.report(runs)
    print(f"  shardwright is {harness.ratio(runs['SAHI'], runs['shardwright'])} times as fast as SAHI")


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--sahi-python", type=Path, required=True, help="a Python that has it")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        print(f"{options.count} images of {SIDE:,} pixels square, into tiles of {TILE}")
        source = aerial(options.photos, folder / "many", options.count, SIDE, OBJECTS_AN_IMAGE)
        beside_sahi(source, folder / "out", options.sahi_python, options.rounds)

        source = aerial(options.photos, folder / "huge", 1, HUGE_SIDE, HUGE_OBJECTS)
        run = measure(build_command(source, fresh(folder / "out"), *TILING), interval=harness.OFTEN)
        tiles, objects = tiles_and_objects(run)
        assert objects >= HUGE_OBJECTS
        print(f"One image of {HUGE_SIDE**2 / 1e6:.0f} megapixels with {HUGE_OBJECTS:,} boxes")
        harness.report({f"{tiles} tiles": [run]})


if __name__ == "__main__":
    main()
