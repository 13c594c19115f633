"""Doubts, look-alikes and outliers among made-up embeddings, and among ten times as many."""

import json
import sys
import time

import harness
import numpy as np
from harness import measure, ratio

from shardwright.inspect.embeddings import embedding_facts

WIDTH, CLASSES = 384, 100


def search(count: int) -> dict[str, float]:
    """Each class is a cloud around a point of its own, and one label in a hundred is wrong."""
    random = np.random.default_rng(0)
    labels = random.integers(0, CLASSES, count)
    vectors = random.standard_normal((count, WIDTH), np.float32)
    for label, centre in enumerate(random.standard_normal((CLASSES, WIDTH), np.float32)):
        vectors[labels == label] += centre / 2
    wrong = random.choice(count, count // 100, replace=False)
    labels[wrong] = (labels[wrong] + random.integers(1, CLASSES, len(wrong))) % CLASSES
    start = time.perf_counter()
    doubts = embedding_facts(vectors, labels, np.arange(count) % 5 == 0).doubts
    seconds = time.perf_counter() - start
    return {
        "seconds": seconds,
        "found": np.isin(wrong, [doubt.sample for doubt in doubts[: len(wrong)]]).mean(),
    }


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--count", type=int, default=200_000, help="the larger number")
    parser.add_argument("--once", action="store_true", help="search in this process, and print JSON")
    options = parser.parse_args()
    if options.once:
        print(json.dumps(search(options.count)))
        return
    print(harness.machine(), flush=True)
    contenders = {
        f"{count:,} embeddings": lambda count=count: measure(
            [sys.executable, __file__, "--once", "--count", count]
        )
        for count in (options.count // 10, options.count)
    }
    runs = harness.alternate(contenders, options.rounds)
    harness.report(runs)
    few, many = ([json.loads(run.stdout) for run in each] for each in runs.values())
    seconds = [[result["seconds"] for result in results] for results in (many, few)]
    print(f"  without start-up, ten times the embeddings take {ratio(*seconds)} times as long")
    print(f"  of the wrong labels, {few[0]['found']:.1%} and {many[0]['found']:.1%} come first")


if __name__ == "__main__":
    main()
