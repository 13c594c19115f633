"""The same photos resized with all four formats, and on two Dask workers, beside the default build."""

import json
import sys
from pathlib import Path

import corpus
import harness
from harness import build_command, fresh, measure, ratio

from shardwright.outputs import all_outputs
from shardwright.runners.launch import ALLOCATOR

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import dask_cluster


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    with harness.scratch(options) as folder, dask_cluster.cluster(folder, ALLOCATOR) as address:
        source = corpus.repeated(options.photos, folder / "photos", options.count)

        def build(*flags: object) -> harness.Run:
            return measure(build_command(source, fresh(folder / "out"), "--resize", 256, *flags))

        contenders = {
            "all four formats": lambda: build("--formats", ",".join(all_outputs())),
            "default": build,
            "two Dask workers": lambda: build(*dask_cluster.flags(address)),
        }
        print(f"\n{options.count:,} photos, resized to 256. Dask's CPU and memory leave out the cluster's.")
        runs = harness.alternate(contenders, options.rounds)
        harness.report(runs)
        assert (
            len({json.loads(run.stdout)["digest"] for run in runs["default"] + runs["two Dask workers"]}) == 1
        )
        for name in ("all four formats", "two Dask workers"):
            print(f"  {name} take {ratio(runs[name], runs['default'])} times as long as the default")


if __name__ == "__main__":
    main()
