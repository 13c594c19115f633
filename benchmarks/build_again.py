"""A new version after one label fix, beside a cold build of the same source."""

import json
from pathlib import Path

import corpus
import harness
from harness import build_command, fresh, measure, ratio, report


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        source = corpus.repeated(options.photos, folder / "photos", options.count)
        images = sorted(source.glob("*/*"))

        def label(image: Path, name: str) -> None:
            image.with_suffix(".json").write_text(json.dumps({"image_path": image.name, "label_name": name}))

        def build(out: Path, version: str) -> harness.Run:
            return measure(build_command(source, out, "--resize", 256, "--version", version))

        for image in images:
            label(image, image.parent.name)
        build(folder / "warm", "1.0.0")
        runs: dict[str, list[harness.Run]] = {"after a label fix": [], "cold": []}
        for number in range(options.rounds):
            label(images[number], "mended")
            fresh(folder / "warm/bench/1.0.1")
            warm, cold = build(folder / "warm", "1.0.1"), build(fresh(folder / "cold"), "1.0.1")
            assert json.loads(warm.stdout)["images_processed"] == 0
            assert json.loads(warm.stdout)["digest"] == json.loads(cold.stdout)["digest"]
            runs["after a label fix"].append(warm)
            runs["cold"].append(cold)
        print(f"\n{options.count:,} photos with sidecars, resized to 256")
        report(runs)
        print(f"  the new version takes {ratio(*runs.values())} of the time, and has the same digest")


if __name__ == "__main__":
    main()
