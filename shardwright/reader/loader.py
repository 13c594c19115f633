"""The loader and its verbs."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, SupportsIndex

from shardwright.errors import UsageError
from shardwright.reader import arguments, pipeline, ranks
from shardwright.reader.chain import Chain, Map, Reshape, Stage
from shardwright.reader.geometry import Crop, Resize
from shardwright.reader.iterator import LoaderIterator


class Loader:
    """A sequence of steps: samples, or batches after `batch`. Every verb returns a new loader.

    Get one from `shardwright.open` or `shardwright.from_arrays`.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain = chain

    @property
    def classes(self) -> list[str]:
        """The class names in the order of their labels; empty for data without labels."""
        return list(self._chain.source.classes)

    @property
    def steps_per_epoch(self) -> int:
        """The steps in one epoch. Where batches run across epochs, it is rounded as `remainder` would."""
        return self._chain.plan.steps_per_epoch

    def __len__(self) -> int:
        return self._chain.plan.total()

    def __bool__(self) -> bool:
        return self._chain.plan.count(0) != 0

    def __getitem__(self, step: SupportsIndex) -> Any:
        """What iteration gives at that step, at the cost of that step alone."""
        number, count = operator.index(step), self._chain.plan.count(0)
        if number < 0 and count is not None:
            number += count
        if number < 0 or (count is not None and number >= count):
            raise IndexError(
                f"there is no step {step} in a loader of {'endless' if count is None else count} steps"
            )
        return pipeline.compute(self._chain, self._chain.plan.step(0, number))

    def __iter__(self) -> LoaderIterator:
        return LoaderIterator(self._chain)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds no path and no address.
        return f"<shardwright loader of {self._chain.source.name}, {self._chain.order.size} samples>"

    def shard(self, world_size: int | None = None, rank: int | None = None) -> "Loader":
        """This rank's part of every step. With no arguments, PyTorch or the launcher says which."""
        self._once("shard", self._chain.sharded)
        if world_size is None and rank is None:
            world_size, rank = ranks.detect()
        world_size, rank = arguments.integer("world_size", world_size), arguments.integer("rank", rank, 0)
        if rank >= world_size:
            raise UsageError(f"rank {rank} is not among {world_size} ranks. Call shard(world_size, rank).")
        return self._with(sharded=True, plan=replace(self._chain.plan, world_size=world_size, rank=rank))

    def shuffle(self, buffer_size: int | None = None, *, seed: int = 0) -> "Loader":
        """A new order each epoch: of the whole split, or of the shards and then within windows of a size."""
        self._once("shuffle", self._chain.order.shuffled)
        window, seed = arguments.optional("buffer_size", buffer_size), arguments.integer("seed", seed, None)
        return self._with(order=replace(self._chain.order, shuffled=True, window=window, seed=seed))

    def repeat(self, count: int | None = None) -> "Loader":
        """That many epochs, or for ever. Before `batch`, batches run across epochs; after it, they do not."""
        count, plan = arguments.optional("repeat's count", count, 0), self._chain.plan
        if count == 0 or plan.rounds == 0:
            return self._with(plan=replace(plan, epochs_per_round=1, rounds=0))
        field = "epochs_per_round" if plan.batch is None else "rounds"
        before = getattr(plan, field)
        total: Any = None if count is None or before is None else count * before
        return self._with(plan=replace(plan, **{field: total}))

    def batch(self, size: int, remainder: Literal["keep", "drop", "pad"] = "keep") -> "Loader":
        """Batches of `size` for each rank. The tail is kept short, dropped, or padded under a `mask`."""
        self._once("batch", self._chain.plan.batch is not None)
        size = arguments.integer("batch's size", size)
        if remainder not in ("keep", "drop", "pad"):
            raise UsageError(f'remainder must be "keep", "drop" or "pad", not {remainder!r}.')
        plan = replace(self._chain.plan, batch=size, remainder=remainder)
        return self._with(plan=plan, prefetch=-(-self._chain.prefetch // size))

    def resize(self, size: int | tuple[int, int]) -> "Loader":
        """Scale the shorter side to exactly `size`, or stretch to (height, width). The filter is Lanczos."""
        return self._reshaped(Resize(arguments.size("resize's size", size)))

    def crop(self, size: int | tuple[int, int], random: bool = False, flip: bool = False) -> "Loader":
        """Cut a square or (height, width) from the centre, or at random. `flip` mirrors half of them."""
        size = arguments.size("crop's size", size)
        verb = Crop((size, size) if isinstance(size, int) else size, random, flip, self._chain.salts)
        return self._with(salts=self._chain.salts + bool(random or flip))._reshaped(verb)

    def map(self, fn: Callable[[Any], Any], workers: int | None = None) -> "Loader":
        """`fn` of each sample before `batch`, or of each batch after it: on threads, with the order kept."""
        return self._mapped(fn, workers, None)

    def random_map(self, fn: Callable[[Any, Any], Any], workers: int | None = None) -> "Loader":
        """`map` with `fn(x, rng)`: a NumPy generator fixed by the seed, the epoch and the sample."""
        return self._with(salts=self._chain.salts + 1)._mapped(fn, workers, self._chain.salts)

    def prefetch(self, count: int) -> "Loader":
        """Keep that many steps ready while the caller computes."""
        return self._with(prefetch=arguments.integer("prefetch's count", count, 0))

    def to_tf(self, *, as_supervised: bool = False, state: Mapping[str, Any] | None = None) -> Any:
        """A `tf.data.Dataset`. Each full pass over it moves on to the next epoch, as Keras expects.

        `as_supervised` gives (image, label), and the mask as a weight if there is one. `state` is where
        the first pass starts.
        """
        from shardwright.reader.for_tensorflow import to_dataset

        return to_dataset(self._chain, as_supervised, state)

    def to_torch(self) -> Any:
        """An `IterableDataset` of tensors, for `DataLoader(dataset, batch_size=None, num_workers=...)`."""
        from shardwright.reader.for_torch import TorchDataset

        return TorchDataset(self._chain)

    def _with(self, **changes: Any) -> "Loader":
        return Loader(replace(self._chain, **changes))

    def _once(self, verb: str, used: bool) -> None:
        if used:
            raise UsageError(f"this loader already has a {verb}(). Start the chain from one that has none.")

    def _mapped(self, fn: Callable[..., Any], workers: int | None, salt: int | None) -> "Loader":
        if not callable(fn):
            raise UsageError(f"map needs a function, not {fn!r:.80}.")
        chain = self._chain
        stage: Stage = Map(fn, arguments.optional("workers", workers), salt)
        if chain.plan.batch is None:
            return self._with(sample_stages=(*chain.sample_stages, stage))
        return self._with(batch_stages=(*chain.batch_stages, stage))

    def _reshaped(self, verb: Resize | Crop) -> "Loader":
        chain = self._chain
        if chain.batch_stages:
            raise UsageError("resize() and crop() work on samples. Put them before the map() of batches.")
        if chain.sample_stages:
            return self._with(sample_stages=(*chain.sample_stages, Reshape(verb)))
        if chain.source.encoded:
            raise UsageError("resize() and crop() need pixels. Open the dataset without decode=False.")
        return self._with(geometry=(*chain.geometry, verb))
