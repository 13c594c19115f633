"""A loader's settings: its data, order, sharding, batch size and stages."""

from dataclasses import dataclass, replace

from shardwright.geometry import ShapeHW
from shardwright.reader.data import views
from shardwright.reader.data.base import LoaderData
from shardwright.reader.order import ranks
from shardwright.reader.order.epochs import Order
from shardwright.reader.order.steps import StepPlan
from shardwright.reader.run.stages import LoaderStage, NormalizeStage, ViewStage


@dataclass(frozen=True)
class LoaderSettings:
    """Each verb makes a changed copy. It can be pickled, for worker processes."""

    data: LoaderData
    order: Order
    plan: StepPlan
    workers: int | None = None  # As given to `open` or `from_arrays`.
    sharded: bool = False
    follows_process_group: bool = False  # `shard` was given no numbers.
    view_verbs: tuple[views.ViewVerb, ...] = ()  # Those before any map, which are done with the decode.
    sample_stages: tuple[LoaderStage, ...] = ()
    batch_stages: tuple[LoaderStage, ...] = ()
    random_verbs: int = 0  # How many there are so far. Each has its number as its `random_stream`.
    random_draw: int = 0  # All that is random about a sample is as it would be this many epochs later.
    has_transform: bool = False
    prefetch: int = 0  # In steps.
    stacks_samples: bool = True  # If not, a batch is a list of samples, which may differ in size.

    @staticmethod
    def for_data(data: LoaderData, workers: int | None) -> "LoaderSettings":
        """One epoch of single samples, in their stored order."""
        order = Order(data.shard_sizes)
        return LoaderSettings(data, order, StepPlan(order.size), workers)

    @property
    def threads(self) -> int:
        return self.workers or ranks.default_threads()

    def threads_each(self, process_count: int) -> int:
        """For each of that many worker processes."""
        return self.workers or max(1, self.threads // process_count)

    def in_process_group(self) -> "LoaderSettings":
        """With the ranks of PyTorch's process group, which a trainer may start after `shard` was called."""
        group = ranks.of_process_group() if self.follows_process_group else None
        return self.for_rank(*group) if group else self

    def for_rank(self, world_size: int, rank: int) -> "LoaderSettings":
        return replace(self, plan=replace(self.plan, world_size=world_size, rank=rank))

    @property
    def stages(self) -> tuple[LoaderStage, ...]:
        return self.sample_stages + self.batch_stages

    @property
    def has_map(self) -> bool:
        """Whether a function of the user's has a say, so that the schema does not tell what a step holds."""
        return not all(isinstance(stage, ViewStage | NormalizeStage) for stage in self.stages)

    @property
    def normalizes(self) -> bool:
        return any(isinstance(stage, NormalizeStage) for stage in self.stages)

    @property
    def final_shape_hw(self) -> ShapeHW | None:
        """The shape of every image that a loader with no map gives, where that is known beforehand."""
        later_verbs = [stage.verb for stage in self.stages if isinstance(stage, ViewStage)]
        return views.common_shape([*self.view_verbs, *later_verbs], self.data.image_shape_hw)

    @property
    def decoded_shape_hw(self) -> ShapeHW | None:
        """The shape of every image as it leaves the decoder, where that is known beforehand."""
        if not self.data.decodes_images:
            return None
        return views.common_shape(self.view_verbs, self.data.image_shape_hw)
