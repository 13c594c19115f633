"""What steps count through `beam.metrics.Metrics`: from one bundle to the pipeline's result."""

import contextlib
import copyreg
from collections.abc import Iterator
from typing import Any, Self

from apache_beam.metrics.cells import HistogramData
from apache_beam.metrics.execution import MetricKey, MetricResult, MetricsContainer
from apache_beam.metrics.metric import MetricResults, MetricsFilter
from apache_beam.portability.api import metrics_pb2
from apache_beam.runners.runner import PipelineResult, PipelineState
from apache_beam.runners.worker import statesampler  # Beam has no public way to receive a metric.

_KINDS = (
    MetricResults.COUNTERS,
    MetricResults.DISTRIBUTIONS,
    MetricResults.GAUGES,
    MetricResults.STRINGSETS,
    MetricResults.BOUNDED_TRIES,
    MetricResults.HISTOGRAMS,
)

MetricValues = dict[tuple[str, MetricKey], Any]
"""By kind and key. A counter's is a number, and any other's is Beam's data class for that kind."""


def _histogram_from(message: bytes) -> HistogramData:
    return HistogramData.from_proto(metrics_pb2.HistogramValue.FromString(message))


# It must be pickled to leave its worker, and it holds a lock.
copyreg.pickle(HistogramData, lambda data: (_histogram_from, (data.to_proto().SerializeToString(),)))


def add_metrics(total: MetricValues, more: MetricValues) -> None:
    for key, value in more.items():
        if key not in total:
            total[key] = value
        elif isinstance(value, int):
            total[key] += value
        else:
            total[key] = total[key].combine(value)


class MetricRecorder:
    """Takes the metrics of one bundle. To Beam it is a state sampler, and that sampler's current state."""

    def __init__(self) -> None:
        self.step = ""  # The label of the one that is running.
        self._containers: dict[str, MetricsContainer] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Meanwhile, this thread's metrics come here."""
        statesampler.set_current_tracker(self)
        try:
            yield
        finally:
            statesampler.set_current_tracker(None)

    def values(self) -> MetricValues:
        updates = [container.get_cumulative() for container in self._containers.values()]
        return {
            (kind, key): value
            for update in updates
            for kind in _KINDS
            for key, value in getattr(update, kind).items()
        }

    def current_state(self) -> Self:
        return self

    @property
    def metrics_container(self) -> MetricsContainer:
        if self.step not in self._containers:
            self._containers[self.step] = MetricsContainer(self.step)
        return self._containers[self.step]

    def update_metric(self, typed_name: Any, value: Any) -> None:
        self.metrics_container.get_metric_cell(typed_name).update(value)


class _FinalMetrics(MetricResults):
    def __init__(self, values: MetricValues) -> None:
        self._values = values

    def query(self, filter: MetricsFilter | None = None) -> dict[str, list[MetricResult]]:
        found: dict[str, list[MetricResult]] = {kind: [] for kind in _KINDS}
        for (kind, key), value in self._values.items():
            if self.matches(filter, key):
                result = value if isinstance(value, int) else value.get_result()
                found[kind].append(MetricResult(key, committed=result, attempted=result))
        return found


class EndedPipeline(PipelineResult):
    def __init__(self, metrics: MetricValues) -> None:
        super().__init__(PipelineState.DONE)
        self._metrics = _FinalMetrics(metrics)

    def wait_until_finish(self, duration: int | None = None) -> str:
        return str(self.state)

    def cancel(self) -> str:
        return str(self.state)

    def metrics(self) -> MetricResults:
        return self._metrics
