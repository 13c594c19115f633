"""A user's program: `python own_pipeline.py CASE FOLDER [FLAG ...]` prints what a pipeline gave, as JSON.

Its functions and classes are in `__main__`, and nothing guards its top level, as in a notebook.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import psutil
from apache_beam import pvalue
from apache_beam.metrics import Metrics, MetricsFilter
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.utils.histogram import LinearBucket

from shardwright import transforms as t
from shardwright.pipelines import new_pipeline, open_job

case, folder, flags = sys.argv[1], Path(sys.argv[2]), sys.argv[3:]


def note(event):
    with (folder / "events").open("a") as file:
        file.write(f"{os.getpid()} {event}\n")


def events():
    """Each process's, in order."""
    found = {}
    for line in (folder / "events").read_text().splitlines():
        pid, event = line.split(" ", 1)
        found.setdefault(pid, []).append(event)
    return found


def wait_for_two_workers():
    deadline = time.monotonic() + 60
    while len(events()) < 2:
        assert time.monotonic() < deadline, "no second worker came"
        time.sleep(0.01)


def run(add_steps):
    """`add_steps` gives collections by name. Gives their elements as sorted lines, and the result."""
    with open_job(folder / "raw", folder / "out") as job, new_pipeline(flags) as pipeline:
        _ = pipeline | t.ScanSource(job)  # Dask needs a job's folder.
        lines = [
            each | f"Line {name}" >> beam.Map(lambda value, name: f"{name} {value}", name)
            for name, each in add_steps(pipeline).items()
        ]
        _ = lines | "Lines" >> beam.Flatten() | beam.io.WriteToText(f"{folder}/lines")
    lines = [line for path in folder.glob("lines*") for line in path.read_text().splitlines()]
    return sorted(lines), pipeline.result


class Third(NamedTuple):
    remainder: int


def by_parity(number):
    yield pvalue.TaggedOutput("odd", number) if number % 2 else number


def with_window(number, window=beam.DoFn.WindowParam, offset=0):
    return number + offset, str(window)


def transforms():
    (folder / "text").write_text("".join(f"{number:099}\n" for number in range(30_000)))

    def add_steps(pipeline):
        numbers = pipeline | beam.Create(range(11))
        pairs = numbers | beam.Map(lambda number: (f"key{number % 3}", number))
        parity = numbers | beam.FlatMap(by_parity).with_outputs("odd", main="even")
        nothing = numbers | beam.Filter(lambda number: False)
        sums = pairs | beam.CombinePerKey(sum)
        joined = {"all": pairs, "sum": sums} | beam.CoGroupByKey()
        thirds = numbers | beam.Map(lambda number: (Third(number % 3), Third(number))) | beam.GroupByKey()
        mean = numbers | beam.combiners.Mean.Globally()
        text = pipeline | beam.io.ReadFromText(f"{folder}/text") | beam.Map(int)
        inverse, failed = (
            numbers | "Invert" >> beam.Map(lambda number: 10 // number).with_exception_handling()
        )
        assert_that(parity.odd, equal_to([1, 3, 5, 7, 9]))
        return {
            "sums": sums,
            "joined": joined | beam.MapTuple(lambda key, found: (key, sorted(found["all"]), found["sum"])),
            "grouped": thirds
            | beam.MapTuple(lambda key, values: (key, type(key) is Third, len(list(values)))),
            "odd": parity.odd,
            "twice": (parity.even, parity.even, nothing) | beam.Flatten(),
            "distinct": pairs | beam.Keys() | beam.Distinct(),
            "mean": mean,
            "none": nothing | "Count" >> beam.combiners.Count.Globally(),
            "top": numbers | beam.combiners.Top.Largest(2),
            "batched": numbers | beam.BatchElements(2, 4) | "Unbatch" >> beam.FlatMap(list),
            "small": (numbers | beam.Partition(lambda number, count: int(number > 4), 2))[0],
            "looked up": pairs | beam.MapTuple(lambda key, n, of=None: of[key] - n, of=pvalue.AsDict(sums)),
            "default": parity.odd | beam.Map(max, pvalue.AsSingleton(nothing, default_value=6)),
            "even": numbers | beam.Filter(lambda number, odd: number not in odd, pvalue.AsList(parity.odd)),
            "capped": pairs
            | "Cap" >> beam.CombinePerKey(lambda all, most: min(max(all), most), pvalue.AsSingleton(mean)),
            "window": parity.odd | beam.Map(with_window, 100),
            "text": text | "Sum" >> beam.CombineGlobally(sum),
            "inverse": inverse,
            "failed": failed | "Failed" >> beam.Keys(),
        }

    return run(add_steps)[0]


class Noting(beam.DoFn):
    def setup(self):
        note("setup")

    def start_bundle(self):
        note("start")

    def process(self, number):
        if number >= 20:
            wait_for_two_workers()
        yield number

    def finish_bundle(self):
        note("finish")

    def teardown(self):
        note("teardown")


def slowly(_):
    """So that a local worker runs out of elements, and ends its bundle."""
    for number in range(24):
        time.sleep(0.1)
        yield number


def life_cycle():
    def add_steps(pipeline):
        numbers = pipeline | beam.Impulse() | beam.FlatMap(slowly) | beam.Reshuffle()
        return {"number": numbers | beam.ParDo(Noting())}

    return {"lines": run(add_steps)[0], "events": list(events().values())}


def wait_for_the_callers_end(total, caller):
    note("waiting")
    while psutil.pid_exists(caller):
        time.sleep(0.05)


def never_ends():
    def add_steps(pipeline):
        total = pipeline | beam.Create(range(24)) | beam.ParDo(Noting()) | beam.CombineGlobally(sum)
        return {"total": total | beam.Map(wait_for_the_callers_end, os.getpid())}

    run(add_steps)


def count_before_and_after(number):
    Metrics.counter("mine", "seen").inc()
    yield number
    Metrics.counter("mine", "seen").inc(10)


def measure(number):
    Metrics.counter("mine", "seen").inc(number)
    Metrics.distribution("mine", "numbers").update(number)
    Metrics.string_set("mine", "parities").add("odd" if number % 2 else "even")
    Metrics.histogram("mine", "tens", LinearBucket(0, 10, 2)).update(number)
    Metrics.counter("another", "seen").inc()
    return number


def metrics():
    def add_steps(pipeline):
        numbers = pipeline | beam.Create(range(20)) | "First" >> beam.FlatMap(count_before_and_after)
        total = numbers | "Second" >> beam.Map(measure) | beam.CombineGlobally(sum)
        return {"total": total | "Last" >> beam.Map(lambda total: Metrics.gauge("mine", "total").set(total))}

    results = run(add_steps)[1].metrics()
    mine = results.query(MetricsFilter().with_namespace("mine"))
    [spread], [gauge], [strings] = mine["distributions"], mine["gauges"], mine["string_sets"]
    return {
        "counters": sorted([each.key.step, each.committed] for each in mine["counters"]),
        "distribution": [getattr(spread.result, name) for name in ("count", "sum", "min", "max")],
        "histogram": [each.result.data.histogram.total_count() for each in mine.get("histograms", [])],
        "gauge": gauge.result.value,
        "strings": sorted(strings.result),
        "of one step": len(results.query(MetricsFilter().with_step("Second"))["counters"]),
    }


def inference():
    import torch
    from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
    from apache_beam.ml.inference.pytorch_inference import PytorchModelHandlerTensor

    class Doubling(torch.nn.Linear):
        def __init__(self):
            super().__init__(256, 256, bias=False)
            note(f"loaded with {torch.get_num_threads()} threads")

        def forward(self, batch):
            wait_for_two_workers()
            torch.ones(512, 512).add(1).sum()
            return super().forward(batch)

    # From here on OpenMP has threads, and a fork of this process would hang as soon as it used them.
    torch.set_num_threads(2)
    torch.ones(512, 512).add(1).sum()
    torch.save({"weight": 2 * torch.eye(256)}, folder / "weights.pt")
    handler = PytorchModelHandlerTensor(str(folder / "weights.pt"), Doubling, {}, max_batch_size=4)

    def add_steps(pipeline):
        numbers = pipeline | beam.Impulse() | beam.FlatMap(slowly) | beam.Reshuffle()
        tensors = numbers | beam.Map(lambda number: (number, torch.full([256], float(number))))
        predictions = tensors | RunInference(KeyedModelHandler(handler)) | "Move" >> beam.Reshuffle()
        return {"doubled": predictions | beam.MapTuple(lambda key, found: (key, int(found.inference[0])))}

    lines, result = run(add_steps)
    [count] = result.metrics().query(MetricsFilter().with_name("num_inferences"))["counters"]
    return {"lines": lines, "events": list(events().values()), "count": count.result}


class Unwelcome(Exception):
    pass


class Refusing(beam.DoFn):
    def process(self, number):
        raise Unwelcome(f"not {number}")

    def teardown(self):
        note("teardown")


def failure():
    def add_steps(pipeline):
        numbers = pipeline | beam.Create([7]) | "Fine" >> beam.Map(abs)
        return {"none": numbers | "Refuse" >> beam.ParDo(Refusing())}

    try:
        run(add_steps)
    except Unwelcome as error:
        return {"said": [str(error), *error.__notes__], "events": list(events().values())}


print(json.dumps(globals()[case]()))
