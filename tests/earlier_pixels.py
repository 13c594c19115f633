"""What it takes to repeat the pixels whose hashes releases 0.1 and 0.2 left as fixtures."""

from unittest import mock

from shardwright.images import stored


def _shrink_factor(encoding, stored_wh, view):
    width, height = view.unturned_size_wh
    reduction = min(view.box.width / width, view.box.height / height, min(stored_wh) / 8)
    return next((factor for factor in (8, 4, 2) if encoding == "jpeg" and reduction >= 2 * factor), 1)


def shrinking_as_they_did(filter="lanczos"):
    """Under Lanczos their decoder shrank small JPEGs too. That has no say in where a crop lies."""
    return mock.patch.object(
        stored, "shrink_factor", _shrink_factor if filter == "lanczos" else stored.shrink_factor
    )
