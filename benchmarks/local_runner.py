"""Start-up: a small build, the same from the cache, and with Beam's own workers in place of forked ones."""

import json
from pathlib import Path

import corpus
import harness

from shardwright.common.machine import every_core

COUNT = 100


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    options = parser.parse_args()
    workers = max(2, every_core())  # One worker would run inside the driver, on either side.
    with harness.scratch(options) as folder:
        source = corpus.repeated(options.photos, folder / "photos", COUNT)

        def build(out: Path, *flags: object) -> harness.Run:
            command = harness.build_command(source, out, "--resize", 256, "--workers", workers, *flags)
            return harness.measure(command)

        build(folder / "cached")
        contenders = {
            "from the cache": lambda: build(folder / "cached", "--overwrite"),
            "forked": lambda: build(harness.fresh(folder / "out")),
            "stock": lambda: build(harness.fresh(folder / "out"), "--runner", "FnApiRunner"),
        }
        runs = harness.alternate(contenders, options.rounds)
        assert len({json.loads(run.stdout)["digest"] for each in runs.values() for run in each}) == 1
        assert json.loads(runs["from the cache"][0].stdout)["images_processed"] == 0
        print(f"{COUNT} photos, resized to 256")
        harness.report(runs)
        print(f"  Beam's own workers take {harness.ratio(runs['stock'], runs['forked'])} times as long")


if __name__ == "__main__":
    main()
