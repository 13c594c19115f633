"""The build beside a bare process pool and img2dataset, resized and with the size kept."""

import json
import sys
from pathlib import Path

import corpus
import harness
from harness import Run, alternate, build_command, fresh, measure, ratio, report

from shardwright.common.machine import every_core
from shardwright.runners.launch import ALLOCATOR

CONTENDERS = Path(__file__).parent / "contenders"


class Race:
    """The contenders for one source. Each must write every image."""

    def __init__(self, source: Path, resize: int | None) -> None:
        self.source, self.out, self.resize = source, source.parent / "out", resize
        self.files = sorted(source.glob("*/*"))

    def ours(self) -> Run:
        resize = ("--resize", self.resize) if self.resize else ()
        run = measure(build_command(self.source, fresh(self.out), *resize))
        assert json.loads(run.stdout)["images_processed"] == len(self.files)
        return run

    def bare(self) -> Run:
        resize = [self.resize] if self.resize else []
        script = CONTENDERS / "bare_pool.py"
        return measure([sys.executable, script, self.source, fresh(self.out), *resize], ALLOCATOR)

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


def compare(race: Race, img2dataset: Path, rounds: int) -> None:
    # Ours runs between its rivals, so that the machine drifts least between them.
    contenders = {
        "bare pool": race.bare,
        "shardwright": race.ours,
        "img2dataset": lambda: race.img2dataset(img2dataset),
    }
    runs = alternate(contenders, rounds)
    report(runs)
    for name in ("shardwright", "bare pool"):
        print(f"  {name} is {ratio(runs['img2dataset'], runs[name])} times as fast as img2dataset")
    print(f"  shardwright takes {ratio(runs['shardwright'], runs['bare pool'])} times the bare pool's time")


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000, help="the photos are repeated up to this many")
    parser.add_argument("--img2dataset", type=Path, required=True, help="the img2dataset program")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        photos = corpus.repeated(options.photos, folder / "photos", options.count)
        for title, resize in (("resized to 256", 256), ("size kept", None)):
            print(f"{options.count:,} photos, {title}", flush=True)
            compare(Race(photos, resize), options.img2dataset, options.rounds)


if __name__ == "__main__":
    main()
