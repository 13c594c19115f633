"""Every benchmark in turn, with the peers that `make bench` installs. One that fails stops no other."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from annotations import COCO_IMAGES

HERE = Path(__file__).resolve().parent
FULL_COUNT, QUICK_COUNT = 20_000, 5000
# These need the extras. The others run in an install with none, as each peer does.
NEED_EXTRAS = ("build_on_dask", "reader_peers", "label_doubts", "build_embedding", "doubts_scaling")


def program(environment: str, name: str = "python") -> Path:
    return HERE.parent / ".bench" / environment / "bin" / name


def benchmarks(photos: Path, count: int, rounds: int) -> dict[str, list[object]]:
    """Each script's arguments."""

    def timed(size: int) -> list[object]:
        return [photos, "--count", max(size, 2), "--rounds", rounds]

    is_full = count >= FULL_COUNT
    tiny_on_dask = count * (50 if is_full else 10)
    batches = 100 if is_full else 60
    return {
        "build_speed": [*timed(count), "--img2dataset", program("img2dataset", "img2dataset")],
        "build_steps": [*timed(count * 2 // 5), "--ray-python", program("ray")],
        "build_stripping": timed(count * 3 // 5),
        "local_runner": [photos, "--rounds", rounds],
        "quality": [photos],
        "annotations": [*timed(count * 2 // 5), "--tiny-count", min(COCO_IMAGES, count * 25)],
        "tiling": [*timed(count // 100), "--sahi-python", program("sahi")],
        "exporting": [*timed(count), "--supervision-python", program("supervision")],
        "build_on_dask": [*timed(count // 2), "--tiny-count", tiny_on_dask],
        "reader_peers": [*timed(count * 2 // 5), "--batches", batches, "--python", program("readers")],
        "reader_remote": timed(count // 2),
        "copies_found": [photos],
        "label_doubts": [photos, "--cleanlab-python", program("cleanlab")],
        "build_embedding": timed(count // 25),
        "doubts_scaling": ["--count", min(count * 40, 200_000), "--rounds", rounds if is_full else 1],
    }


def succeeds(script: str, arguments: list[object]) -> bool:
    python = sys.executable if script in NEED_EXTRAS else program("plain")
    words = list(map(str, arguments))
    print(f"\n== {script}.py", *words, flush=True)
    start = time.monotonic()
    status = subprocess.run([python, "-u", HERE / f"{script}.py", *words]).returncode
    print(f"== {'FAILED' if status else 'done'} after {time.monotonic() - start:.0f} s", flush=True)
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="JPEG photos, all different, in a folder for each class")
    parser.add_argument("--count", type=int, default=FULL_COUNT, help="of photos; other sizes follow from it")
    parser.add_argument("--quick", dest="count", action="store_const", const=QUICK_COUNT)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="SCRIPT", help="names, such as tiling")
    options = parser.parse_args()
    known = benchmarks(options.photos, options.count, options.rounds)
    if unknown := set(options.only or ()) - known.keys():
        parser.error(f"there is no benchmark {min(unknown)}. Choose from {', '.join(known)}.")
    if failed := [script for script in options.only or known if not succeeds(script, known[script])]:
        sys.exit(f"\nSome failed. To run those again, give ARGS='--only {' '.join(failed)}'.")


if __name__ == "__main__":
    main()
