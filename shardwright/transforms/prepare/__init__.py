"""Prepare: decode, resize and cache each image, and move what lies on it. `images.py` has the step."""
