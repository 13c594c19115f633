"""Scan: from a source to samples that point at their images. `source.py` has the step."""
