"""A build with --embed, beside a bare PyTorch loop over the same photos and model."""

import json
import sys
from pathlib import Path

import corpus
import harness
import numpy as np
from harness import build_command, fresh, measure, ratio

from shardwright.steps.models import ModelFiles

BARE_LOOP = Path(__file__).resolve().parent / "contenders/bare_embedding.py"


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("photos", type=Path, help="any folder of JPEG photos")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--model", default="facebook/dinov2-small")
    options = parser.parse_args()
    ModelFiles.find(options.model)  # So that no contender's time has the download.
    with harness.scratch(options) as folder:
        source, rows = corpus.repeated(options.photos, folder / "photos", options.count), folder / "rows.npy"
        contenders = {
            "shardwright": lambda: measure(
                build_command(source, fresh(folder / "out"), "--embed", options.model)
            ),
            "bare loop": lambda: measure([sys.executable, BARE_LOOP, source, rows, options.model]),
        }
        runs = harness.alternate(contenders, options.rounds)
        processed = {json.loads(run.stdout)["images_processed"] for run in runs["shardwright"]}
        assert processed == {len(np.load(rows))} == {options.count}
        print(f"\n{options.count:,} photos through {options.model}")
        harness.report(runs)
        print(f"  shardwright takes {ratio(*runs.values())} times as long as the bare loop")


if __name__ == "__main__":
    main()
