"""Every kind of input, behind one `Plan`. docs/inputs.md has the rules, and docs/architecture.md the map."""

from shardwright.sources.detect import detect
from shardwright.sources.plan import Claim, Fact, Found, Kind, Plan, Rank
from shardwright.sources.request import Request

__all__ = ["Claim", "Fact", "Found", "Kind", "Plan", "Rank", "Request", "detect"]
