"""A chain as a PyTorch `IterableDataset`."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardwright.errors import UsageError
from shardwright.reader import arguments, pipeline, structure
from shardwright.reader import state as states
from shardwright.reader.chain import Chain
from shardwright.reader.plan import Plan

try:
    import torch
    from torch.utils.data import IterableDataset, get_worker_info
except ModuleNotFoundError as error:
    raise UsageError("to_torch() needs PyTorch: pip install torch.") from error


class TorchDataset(IterableDataset):
    """Worker k of n makes steps k, k + n, ..., and a `DataLoader` takes from its workers in turn.

    So the steps are the loader's own, in its order, with any number of workers.
    """

    def __init__(self, chain: Chain) -> None:
        chain.plan.count(0)  # A plan that cannot work fails here, and not in a worker.
        self._chain = chain
        # The epoch and the position to start from. Persistent workers see a change only in shared memory.
        self._start = torch.zeros(2, dtype=torch.int64, device="cpu").share_memory_()

    @property
    def epoch(self) -> int:
        """What `set_epoch` or `load_state_dict` last chose."""
        return int(self._start[0])

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. If it is the present one, a loaded position is kept."""
        epoch = arguments.integer("epoch", epoch, 0)
        if epoch != self.epoch:
            self._start[0], self._start[1] = epoch, self._chain.plan.for_pass(epoch).origin

    def state_after(self, steps: int) -> dict[str, Any]:
        """The state once this pass has delivered that many steps. Only the trainer can count them."""
        steps, (plan, start) = arguments.integer("steps", steps, 0), self._plan()
        count = plan.count(start)
        if count is not None and steps > count:
            raise UsageError(f"this pass has {count} steps, not {steps}. Count from the start of the pass.")
        return states.save(self._chain, plan.step(start, steps - 1).after if steps else start)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Start the next pass at a state, from `state_after` or from an iterator's `state_dict`."""
        position = states.load(self._chain, state)
        epoch = self._chain.plan.pass_at(position)
        self._chain.plan.for_pass(epoch).count(position)
        self._start[0], self._start[1] = epoch, position

    def __len__(self) -> int:
        return self._chain.plan.total()

    def __iter__(self) -> Iterator[Any]:
        plan, start = self._plan()
        worker = get_worker_info()
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        threads = self._chain.source.workers or max(1, self._chain.threads // stride)
        return self._tensors(pipeline.run(self._chain, plan.steps(start, first, stride), threads))

    def _plan(self) -> tuple[Plan, int]:
        return self._chain.plan.for_pass(self.epoch), int(self._start[1])

    def _tensors(self, values: Any) -> Iterator[Any]:
        dimensions = 3 if self._chain.plan.batch is None else 4
        with contextlib.closing(values):
            for value, _ in values:
                value = structure.map_leaves(_tensor, value)
                image = structure.image_of(value)
                if torch.is_tensor(image) and image.ndim == dimensions and image.shape[-1] in (1, 3, 4):
                    # A view, in the channels-last memory format that convolutions prefer.
                    value = structure.with_image(value, image.movedim(-1, -3))
                yield value


def _tensor(value: Any) -> Any:
    if not isinstance(value, (np.ndarray, np.number, np.bool_, int, float)):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        return array.tolist()
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
