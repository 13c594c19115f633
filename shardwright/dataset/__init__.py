"""The format on disk, as docs/format.md describes it."""
