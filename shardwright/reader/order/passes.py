"""Moving from one pass over a loader to the next."""

from shardwright.reader.order.steps import StepPlan


class PassCursor:
    """Where the passes over `to_dataloader()` stand.

    `plan` is used only for the length of a pass, which is the same for any number of ranks.
    """

    def __init__(self, plan: StepPlan) -> None:
        self._plan = plan
        self.move_to(0)

    @property
    def epoch(self) -> int:
        return self._plan.pass_at(self.position)

    def begin(self) -> int:
        """Start a pass, and give its first position."""
        self.move_to(self.next_start)
        return self.start

    def deliver(self, position: int, counts: bool) -> None:
        """The pass has come this far. If it is whole, or `counts` as it is, the next one follows it.

        That of an endless loader goes on from where this one stops.
        """
        self.position = position
        end = plan_from(self._plan, self.start).last_position
        if end is None:
            self.next_start = position
        elif counts or position == end:
            self.next_start = end

    def set_epoch(self, epoch: int) -> None:
        if self._plan.positions_per_pass is not None:
            self.move_to(start_of_epoch(self._plan, epoch, self.next_start))

    def move_to(self, position: int) -> None:
        self.start = position  # Of the present pass.
        self.position = position  # After the last step delivered.
        self.next_start = position


def plan_from(plan: StepPlan, start: int) -> StepPlan:
    """The plan of the pass that a position lies in."""
    return plan if plan.positions_per_pass is None else plan.for_pass(plan.pass_at(start))


def start_of_epoch(plan: StepPlan, epoch: int, next_start: int) -> int:
    """Where `set_epoch` has the next pass start. A position that was loaded within that epoch is kept."""
    return next_start if plan.pass_at(next_start) == epoch else plan.for_pass(epoch).first_position
