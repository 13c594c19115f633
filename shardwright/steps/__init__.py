"""Users' own steps on the pixels. docs/steps.md is the manual, and `transforms/prepare/` runs them."""

from shardwright.steps.base import Reject, Step, step
from shardwright.steps.item import Item

__all__ = ["Item", "Reject", "Step", "step"]
