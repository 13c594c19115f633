"""The build beside a bare process pool and, where their environments are given, beside its peers."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import corpus
import harness
from harness import Run, alternate, build_command, fresh, measure, ratio, report

from shardwright.common.machine import every_core
from shardwright.runners.launch import ALLOCATOR

CONTENDERS = Path(__file__).parent / "contenders"
CASES = ("resize", "keep", "large", "tiny", "workers")
BICUBIC = "shardwright --filter bicubic"
TARS_ALONE = "shardwright --formats webdataset"


class Race:
    """The contenders for one source. Each must write every image."""

    def __init__(self, source: Path, resize: int | None) -> None:
        self.source, self.out, self.resize = source, source.parent / "out", resize
        self.files = sorted(source.glob("*/*"))

    def ours(self, *options: object) -> Run:
        resize = ("--resize", self.resize) if self.resize else ()
        run = measure(build_command(self.source, fresh(self.out), *resize, *options))
        assert json.loads(run.stdout)["images_processed"] == len(self.files)
        return run

    def bare(self) -> Run:
        resize = [self.resize] if self.resize else []
        script = CONTENDERS / "bare_pool.py"
        return measure([sys.executable, script, self.source, fresh(self.out), *resize], ALLOCATOR)

    def tfds(self, python: Path) -> Run:
        return measure([python, CONTENDERS / "tfds_then_tars.py", self.source, fresh(self.out)])

    def other_writer(self, name: str, python: Path) -> Run:
        resize = [self.resize] if self.resize else []
        command = [python, CONTENDERS / "other_writers.py", name, self.source, fresh(self.out), *resize]
        return measure(command, {"HF_HUB_OFFLINE": "1"})

    def img2dataset(self, program: Path) -> Run:
        table = self.source.parent / "urls.csv"
        table.write_text(
            "url,label\n" + "".join(f"{path.as_uri()},{path.parent.name}\n" for path in self.files)
        )
        per_shard = max(1, min(1000, len(self.files) // (4 * every_core())))
        images = (
            f"--image_size {self.resize} --resize_mode keep_ratio --resize_only_if_bigger True "
            "--encode_quality 90"
            if self.resize
            else "--resize_mode no --skip_reencode True"
        )
        settings = (
            f"--input_format csv --output_format webdataset --processes_count {every_core()} "
            f"--thread_count 4 --number_sample_per_shard {per_shard} --compute_hash None "
            f"--extract_exif False --disallowed_header_directives [] "
            f"--save_additional_columns [label] {images}"
        )
        command = [program, "--url_list", table, "--output_folder", fresh(self.out), *settings.split()]
        run = measure(command, {"NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled"})
        written = sum(json.loads(path.read_text())["successes"] for path in self.out.glob("*_stats.json"))
        assert written == len(self.files)
        return run


def compare(title: str, ours: str, contenders: dict[str, Callable[[], Run]], rounds: int) -> None:
    print(f"\n{title}", flush=True)
    runs = alternate(contenders, rounds)
    report(runs)
    our_runs = runs.pop(ours)
    for name in (BICUBIC, TARS_ALONE):
        if (variant := runs.pop(name, None)) and "img2dataset" in runs:
            print(f"  {name} is {ratio(runs['img2dataset'], variant)} times as fast as img2dataset")
    if "bare pool" in runs and "img2dataset" in runs:
        print(
            f"  the bare pool is {ratio(runs['img2dataset'], runs['bare pool'])} times as fast as img2dataset"
        )
    for name, theirs in runs.items():
        if name == "bare pool":
            print(f"  {ours} takes {ratio(our_runs, theirs)} times as long as the {name}", flush=True)
        else:
            print(f"  {ours} is {ratio(theirs, our_runs)} times as fast as {name}", flush=True)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000, help="the photos are repeated up to this many")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--img2dataset", type=Path, help="the img2dataset program")
    parser.add_argument("--peers-python", type=Path, help="a Python with TFDS, LitData and datasets")
    parser.add_argument("--mosaic-python", type=Path, help="a Python with mosaicml-streaming")
    parser.add_argument("--peer-rounds", type=int, default=1, help="for the peers other than img2dataset")
    options = parser.parse_args()

    def race(title: str, source: Path, resize: int | None, *, headline: bool = False) -> None:
        one = Race(source, resize)
        # Ours runs between its chief rivals, so that the machine drifts least between them.
        contenders = {"bare pool": one.bare, "shardwright": one.ours}
        if program := options.img2dataset:
            contenders["img2dataset"] = lambda: one.img2dataset(program)
        if headline and resize:
            contenders[BICUBIC] = lambda: one.ours("--filter", "bicubic")
        elif headline:
            contenders[TARS_ALONE] = lambda: one.ours("--formats", "webdataset")
        compare(f"{len(one.files):,} {title}", "shardwright", contenders, options.rounds)
        if headline and options.peers_python and options.mosaic_python:
            contenders = {
                "LitData": lambda: one.other_writer("LitData", options.peers_python),
                "MDSWriter": lambda: one.other_writer("MDSWriter", options.mosaic_python),
                "shardwright": one.ours,
                "imagefolder": lambda: one.other_writer("imagefolder", options.peers_python),
            }
            if not resize:
                contenders["TFDS, then tars"] = lambda: one.tfds(options.peers_python)
            compare("and beside the other writers", "shardwright", contenders, options.peer_rounds)

    with harness.scratch(options) as folder:
        count = options.count
        photos = corpus.repeated(options.photos, folder / "photos", count)
        if "resize" in options.cases:
            race("photos, resized to 256", photos, 256, headline=True)
        if "keep" in options.cases:
            race("photos, size kept", photos, None, headline=True)
        if "workers" in options.cases:
            one = Race(corpus.repeated(options.photos, folder / "fewer", max(2, count // 4)), 256)
            contenders = {
                "two workers": lambda: one.ours("--workers", 2),
                "one": lambda: one.ours("--workers", 1),
            }
            compare(f"{len(one.files):,} photos, resized to 256", "two workers", contenders, options.rounds)
        if "large" in options.cases:
            large = corpus.rescaled(options.photos, folder / "large", max(2, count // 100), (4000, 3000))
            race("12-megapixel photos, resized to 256", large, 256)
        if "tiny" in options.cases:
            tiny = corpus.rescaled(options.photos, folder / "tiny", 5 * count // 2, (32, 32))
            race("32 x 32 images, size kept", tiny, None)


if __name__ == "__main__":
    main()
