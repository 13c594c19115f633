"""How much of the wait for data prefetch hides, when a trainer's step takes as long as a batch's decode."""

import functools
import statistics
import time

import harness

import shardwright as sw


def mean_wait(loader, step_seconds, count):
    """The step sleeps, as a trainer does while its accelerator works."""
    batches, waited = iter(loader), 0.0
    next(batches)
    for _ in range(count):
        time.sleep(step_seconds)
        start = time.perf_counter()
        next(batches)
        waited += time.perf_counter() - start
    return waited / count


def main():
    parser = harness.arguments(__doc__, rounds=5)
    parser.add_argument("dataset", help="built with --resize 256")
    parser.add_argument("--batches", type=int, default=100)
    options = parser.parse_args()

    loader = sw.open(options.dataset).shuffle().repeat().resize(256).crop(224, random=True).batch(64)
    mean_wait(loader, 0, options.batches)  # Fills the page cache.
    step = mean_wait(loader, 0, options.batches)
    print(f"{harness.machine()}\nA batch takes {step * 1000:.1f} ms to decode, and so does a step.")

    contenders = {
        n: functools.partial(mean_wait, loader.prefetch(n), step, options.batches) for n in (0, 1, 2, 4)
    }
    waits = harness.alternate(contenders, options.rounds)
    for count, each in waits.items():
        print(
            f"  prefetch({count})  waits {statistics.median(each) * 1000:5.1f} ms a step,"
            f" {harness.ratio(each, waits[0])} of the wait without it"
        )


if __name__ == "__main__":
    main()
