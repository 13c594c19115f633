"""Beam's local runner, but with work dealt to whichever worker is free.

The stock one deals a stage out once, in equal shares, so every worker ends up waiting for the slowest.
This one is for the build's graph: it keeps no counters, and knows nothing of timers or splittable DoFns.
"""

import copy
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from apache_beam.runners.portability.fn_api_runner import execution, fn_runner

_PARTS_PER_WORKER = 64
_LEAST_SECONDS = 0.25  # A bundle costs some milliseconds, whatever it holds.


class Deck:
    """Parts of a stage's input. Hands start large, for few bundles, and shrink, so that all end together."""

    def __init__(self, parts: list[list[bytes]], workers: int) -> None:
        self._parts, self._workers, self._lock = parts, workers, threading.Lock()

    def draw(self, least: int = 1) -> list[list[bytes]]:
        with self._lock:
            even = -(-len(self._parts) // self._workers)
            count = max(min(least, even), -(-even // 2))
            hand, self._parts = self._parts[:count], self._parts[count:]
        return hand


class _Dealer(fn_runner.ParallelBundleManager):
    def process_bundle(self, inputs: Mapping[str, Any], *rest: Any, **more: Any) -> Any:
        (name, buffer), *others = inputs.items()
        if others or not isinstance(buffer, execution.GroupingBuffer):
            return super().process_bundle(inputs, *rest, **more)
        workers = self.bundle_context_manager.worker_handlers
        parts = [part for part in buffer.partition(_PARTS_PER_WORKER * len(workers)) if any(part)]
        deck = Deck(parts or [[]], len(workers))

        def serve(worker: Any, hand: list[list[bytes]]) -> Any:
            result, context = None, copy.copy(self.bundle_context_manager)
            context._worker_handlers = [worker]
            manager = fn_runner.BundleManager(context, self._progress_frequency, self._cache_token_generator)
            while hand:
                start = time.monotonic()
                pieces = [piece for part in hand for piece in part]
                result = manager.process_bundle({name: pieces}, *rest, **more)
                hand = deck.draw(int(len(hand) * _LEAST_SECONDS / (time.monotonic() - start)))
            return result

        # The context makes this lazily. Each copy must find it made.
        _ = self.bundle_context_manager.process_bundle_descriptor
        with ThreadPoolExecutor(len(workers)) as threads:
            results = list(threads.map(serve, workers, [deck.draw() for _ in workers]))
        return results[0]


class DealingRunner(fn_runner.FnApiRunner):
    def _get_bundle_manager(self, context: Any) -> Any:
        stock = super()._get_bundle_manager(context)
        if not isinstance(stock, fn_runner.ParallelBundleManager):
            return stock
        return _Dealer(context, stock._progress_frequency, stock._cache_token_generator)
