"""Pixels: decode, resize and encode one image. Nothing here knows of datasets or of Beam."""
