"""Formats 1 and 2, turned into format 3's JSON as they are read. Their files are never changed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.features.spatial.to_source import TO_SOURCE, matrix_back, packed
from shardwright.geometry import SizeWH

# What a recipe means by leaving a key out. Not stripping was no one's choice, so it is not replayed as one.
_UNSTATED: dict[str, Any] = {
    "pixel_range": None,
    "filter": "lanczos",
    "first_frame": False,
    "strip_metadata": None,
    "keep_field": [],
    "annotations_on": None,
    "exclude": [],
    "relabel": [],
    "rename": {},
    "only_classes": [],
    "steps": [],
    **dict.fromkeys(("tile", "overlap", "min_visible", "min_box", "embed", "group_pattern")),
    "resplit": False,
}


def manifest(document: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `digest`, by which readers' states name it, and its `format_version`."""
    upgraded = schema(document["schema"], document["classes"])
    # With any other feature, a split that counts no class may be all background.
    counted = ["label"] if "label" in upgraded["features"] else []
    splits = {
        name: split | {"lacks": [] if any(split["class_counts"].values()) else counted}
        for name, split in document["splits"].items()
    }
    return document | {
        "schema": upgraded,
        "recipe": _UNSTATED | document["recipe"],
        "splits": splits,
        "origin": None,
    }


def schema(document: dict[str, Any], classes: list[str]) -> dict[str, Any]:
    """One with no more than a label, further fields and companions does not list its features."""
    if "features" in document:
        return document
    features: dict[str, Any] = {}
    if classes:
        features["label"] = {"classes": classes}
    if document["meta"]:
        features["meta"] = {}
    if document["companions"]:
        features["companions"] = {"extensions": document["companions"]}
    return document | {"features": features}


def to_source(original_wh: SizeWH, annotations: Mapping[str, Any], recipe: Mapping[str, Any]) -> bytes:
    """For a row of an index, which has it among its annotations only where the recipe does not tell it."""
    if TO_SOURCE in annotations:
        return packed(np.array(annotations[TO_SOURCE]))
    from shardwright.images.prepare import view_for  # It loads the build's decoders.
    from shardwright.images.recipe import Recipe

    if isinstance(resize := recipe["resize"], str):
        width, height = map(int, resize.split("x"))
        geometry = Recipe((width, height), recipe["fit"])
    else:
        geometry = Recipe(resize)
    return packed(matrix_back(view_for(original_wh, 1, geometry)))
