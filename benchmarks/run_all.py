"""Every benchmark in turn, with the peers that `make bench` installs."""

import subprocess
import sys
from pathlib import Path

import corpus
import harness

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".bench"
# These need Dask, PyTorch or TensorFlow. The others run in an install with no extras, as each peer does.
NEED_EXTRAS = ("build_variants", "dask_scaling", "reader_coco", "reader_peers")


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    photos, count, python = options.photos, options.count, PEERS / "readers/bin/python"

    def run(script: str, *arguments: object, rounds: int | None = options.rounds) -> None:
        print(f"\n== {script}", flush=True)
        command = [
            sys.executable if script in NEED_EXTRAS else PEERS / "plain/bin/python",
            HERE / f"{script}.py",
            *arguments,
            *(("--rounds", rounds) if rounds else ()),
        ]
        subprocess.run([str(word) for word in command], check=True)

    img2dataset = PEERS / "img2dataset/bin/img2dataset"
    peers = ("--peers-python", python, "--mosaic-python", PEERS / "mosaic/bin/python")
    run("build_speed", photos, "--count", count, "--img2dataset", img2dataset, *peers)
    run("against_release", photos, "--count", count)
    run("build_variants", photos, "--count", count)
    run("build_stripping", photos, "--count", count)
    run("build_steps", photos, "--count", count // 2, "--ray-python", PEERS / "ray/bin/python", "--scaling")
    run("table_scaling", photos, "--count", count // 2)
    run("local_runner", photos, "--count", count // 10)
    run("quality", photos, rounds=None)
    run("build_again", photos, "--count", count // 2)
    run("build_sources", photos, "--count", count)
    run("annotations", photos, "--count", count // 4, "--datumaro", PEERS / "datumaro/bin/python")
    run("reader_coco", photos, "--count", count // 10)
    run("build_scaling", photos, "--count", 5 * count, rounds=1)
    run("dask_scaling", photos, "--count", 50 * count)
    run("reader_peers", photos, "--count", count // 5, "--python", python)
    with harness.scratch(options) as folder:
        source = corpus.repeated(photos, folder / "photos", count)
        harness.measure(harness.build_command(source, folder, "--resize", 256, "--shard-size", "64MB"))
        run("reader_prefetch", folder / "bench")
        run("reader_remote", folder / "bench")
    run("copies_found", photos)
    run("inspect_scaling", "--samples", count // 4)


if __name__ == "__main__":
    main()
