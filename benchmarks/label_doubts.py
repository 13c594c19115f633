"""How many labels that were changed at random are among a report's first doubts, beside cleanlab."""

import json
import statistics
import sys
from pathlib import Path

import harness
import numpy as np
from harness import build_command, measure

import shardwright

CLEANLAB = Path(__file__).resolve().parent / "contenders/cleanlab_ranking.py"


def main() -> None:
    parser = harness.arguments(__doc__, rounds=5)
    parser.add_argument("photos", type=Path, help="a folder for each class, with JPEG photos")
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--changed", type=int, default=25)
    parser.add_argument("--first", type=int, default=30)
    parser.add_argument("--cleanlab-python", type=Path, help="a Python that has cleanlab")
    options = parser.parse_args()
    with harness.scratch(options) as folder:
        dataset = folder / "out/bench"
        build = build_command(options.photos, folder / "out", "--embed", options.model, "--resize", 128)
        measure(build)
        loader = shardwright.open(dataset, split="train", fields=["embedding"])
        samples = sorted(loader, key=lambda sample: sample["id"])
        ids, classes = [sample["id"] for sample in samples], loader.classes
        trials, changed, rankings = [], [], {"shardwright": []}
        for seed in range(options.rounds):
            random = np.random.default_rng(seed)
            labels = np.array([sample["label"] for sample in samples])
            wrong = random.choice(len(ids), options.changed, replace=False)
            labels[wrong] = (labels[wrong] + random.integers(1, len(classes), len(wrong))) % len(classes)
            lines = folder / "wrong.txt"
            lines.write_text("".join(f"train\t{ids[row]}\t{classes[labels[row]]}\n" for row in wrong))
            measure([*build, "--relabel", lines, "--version", f"{seed + 2}.0.0"])
            report = json.loads(
                measure([sys.executable, "-m", "shardwright", "report", dataset, "--json"]).stdout
            )
            rankings["shardwright"].append([ids.index(doubt["id"]) for doubt in report["label_doubts"]])
            trials.append(labels)
            changed.append(set(wrong.tolist()))
        if options.cleanlab_python:
            np.savez(
                folder / "given.npz", embeddings=[sample["embedding"] for sample in samples], labels=trials
            )
            rankings |= json.loads(measure([options.cleanlab_python, CLEANLAB, folder / "given.npz"]).stdout)

    print(f"\nOf {options.changed} changed labels in {len(ids):,}, among the first {options.first}, by seed")
    for name, each in rankings.items():
        found = [len(wrong.intersection(rows[: options.first])) for wrong, rows in zip(changed, each)]
        print(f"  {name:<32}  {found}  mean {statistics.mean(found):.1f}")


if __name__ == "__main__":
    main()
