"""The verbs that say which samples make up each step, and when it is made."""

import math
from dataclasses import replace
from typing import Literal, Self

from shardwright.errors import UsageError
from shardwright.reader import arguments
from shardwright.reader.order import ranks
from shardwright.reader.run.stages import NormalizeStage
from shardwright.reader.verbs.base import Verbs


class StepVerbs(Verbs):
    def shard(self, world_size: int | None = None, rank: int | None = None) -> Self:
        """Take this rank's part of every step. With no arguments, the framework or the launcher says which.

        Args:
            world_size: The number of ranks.
            rank: This rank, counted from 0.

        Returns:
            A loader with as many steps as every other rank's, and samples that no other has.

        Example:
            train.shard(8, 3).batch(32)
        """
        _refuse_second("shard", self._settings.sharded)
        is_detected = world_size is None and rank is None
        if is_detected:
            world_size, rank = ranks.detect()
        world_size = arguments.integer("world_size", world_size)
        rank = arguments.integer("rank", rank, least=0)
        if rank >= world_size:
            raise UsageError(f"rank {rank} is not among {world_size} ranks. Call shard(world_size, rank).")
        plan = replace(self._settings.plan, world_size=world_size, rank=rank)
        return self._with(sharded=True, follows_process_group=is_detected, plan=plan)

    def shuffle(self, buffer_size: int | None = None, *, seed: int = 0, run: int | None = None) -> Self:
        """Give each epoch a new order.

        Args:
            buffer_size: By default the whole split is permuted. With a size, the shards are, and then
                the samples within windows of that size, which takes far fewer remote requests.
            seed: Decides the order, the random crops and `random_map`. Give all ranks the same.
            run: In place of windows, permute runs of this many neighbours, each of which is one remote
                request. It is for several ranks or workers. Let it divide the batch size, as 16 does 64.

        Returns:
            A loader of the same samples.

        Example:
            train.shuffle(seed=1)
        """
        _refuse_second("shuffle", self._settings.order.shuffled)
        window = arguments.optional_integer("buffer_size", buffer_size)
        seed = arguments.integer("seed", seed, least=None)
        run = arguments.optional_integer("run", run)
        if window and run:
            raise UsageError(
                "shuffle() takes a buffer_size or a run, not both. On several ranks, keep the run."
            )
        order = replace(self._settings.order, shuffled=True, window=window, seed=seed, run=run)
        return self._with(order=order, plan=self._settings.plan.in_order(order))

    def repeat(self, count: int | None = None) -> Self:
        """Run several epochs. Before `batch`, batches run across epochs; after it, they do not.

        Args:
            count: The number of epochs. By default they never end.

        Returns:
            A loader of that many epochs, each with its own order and crops.

        Example:
            train.shuffle().repeat(10).batch(32)
        """
        count = arguments.optional_integer("repeat's count", count, least=0)
        return self._with(plan=self._settings.plan.repeated(count))

    def batch(self, size: int, remainder: Literal["keep", "drop", "pad"] = "keep") -> Self:
        """Stack samples into batches.

        Args:
            size: The samples in each rank's batch.
            remainder: What becomes of a short last batch. "pad" fills it with repeats, and gives every
                batch a boolean `mask` that is false for those.

        Returns:
            A loader of batches, laid out as a sample is, with an array in place of each value.

        Example:
            val.resize((224, 224)).batch(64, remainder="pad")
        """
        _refuse_second("batch", self._settings.plan.batch_size is not None)
        size = arguments.integer("batch's size", size)
        arguments.one_of("remainder", remainder, ("keep", "drop", "pad"))
        plan = replace(self._settings.plan, batch_size=size, remainder=remainder)
        # An earlier `prefetch` counted samples, and a step is now a batch.
        loader = self._with(plan=plan, prefetch=math.ceil(self._settings.prefetch / size))
        stages = self._settings.sample_stages
        if stages and isinstance(stages[-1], NormalizeStage):  # It gives the same, faster, for a whole batch.
            return loader._with(sample_stages=stages[:-1], batch_stages=stages[-1:])
        return loader

    def prefetch(self, count: int) -> Self:
        """Work ahead while the caller computes.

        Args:
            count: The number of steps to keep ready. A saved state does not count them as delivered.

        Returns:
            A loader of the same steps.

        Example:
            train.crop(224).batch(32).prefetch(2)
        """
        return self._with(prefetch=arguments.integer("prefetch's count", count, least=0))


def _refuse_second(verb: str, is_used: bool) -> None:
    if is_used:
        raise UsageError(f"this loader already has a {verb}(). Start the chain from one that has none.")
