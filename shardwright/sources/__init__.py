"""Every kind of input, behind one interface. docs/inputs.md has the rules."""

from shardwright.sources.base import Found, Request, Source

__all__ = ["Found", "Request", "Source", "detect"]


def detect(request: Request) -> Source:
    """The kind of source at `request.path`, judged from a bounded sample of it."""
    from shardwright.sources.detection import choose

    return choose(request)
