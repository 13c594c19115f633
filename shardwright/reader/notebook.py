"""A loader as a notebook shows it: its counts and a few pictures. None of its verbs is run."""

import base64
import io
from html import escape
from typing import Any

import numpy as np
from PIL import Image

from shardwright.errors import ShardwrightError
from shardwright.features.column import NO_CLASS
from shardwright.reader.data import structure
from shardwright.reader.data.base import LoaderData
from shardwright.text import printable, shorten

_PICTURES = 8
_SIDE = 128
_CLASSES_SHOWN = 20
_MOST_COUNTED = 1_000_000  # Counting reads every index file, and nobody asked for it.


def html_of(data: LoaderData) -> str:
    size = sum(data.shard_sizes)
    parts = [f"<p><b>{_text(data.name)}</b>: {size:,} samples, {len(data.classes):,} classes</p>"]
    try:
        if data.classes and size <= _MOST_COUNTED:
            parts.append(_class_counts(data))
        parts.append(_figures(data, np.unique(np.linspace(0, size - 1, _PICTURES).astype(int)).tolist()))
    except ShardwrightError as error:
        parts.append(f"<p>{escape(printable(str(error)))}</p>")
    # The classes keep Jupyter from reading a name between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _class_counts(data: LoaderData) -> str:
    labels = data.labels()
    if labels.ndim == 1:
        counts = np.bincount(labels[labels != NO_CLASS], minlength=len(data.classes))
    else:
        counts = labels.sum(axis=0)
    largest = np.argsort(-counts, kind="stable")[:_CLASSES_SHOWN]
    rows = [f"<tr><td>{_text(data.classes[index])}</td><td>{counts[index]:,}</td></tr>" for index in largest]
    if others := len(counts) - len(largest):
        rows.append(f'<tr><td colspan="2">and {others:,} more</td></tr>')
    return f"<table><tr><th>Class</th><th>Samples</th></tr>{''.join(rows)}</table>"


def _figures(data: LoaderData, indices: list[int]) -> str:
    figures = []
    for index, raw in zip(indices, data.read(indices)):
        [sample] = data.decode([raw], (), [0], [None])
        if (picture := _as_picture(structure.image_of(sample), data.gives_encoded_images)) is None:
            continue
        picture.thumbnail((_SIDE, _SIDE))
        picture.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=85)
        caption = _text(data.describe(index))
        if data.classes and (label := sample.get("label", NO_CLASS)) != NO_CLASS:
            caption = f"<b>{_text(data.classes[label])}</b><br>{caption}"
        figures.append(
            f'<figure style="margin:4px;width:{_SIDE}px;overflow-wrap:anywhere">'
            f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )
    return f'<div style="display:flex;flex-wrap:wrap;font-size:small">{"".join(figures)}</div>'


def _as_picture(image: Any, is_encoded: bool) -> Image.Image | None:
    """None for arrays that are not plainly pictures."""
    if is_encoded:
        return Image.open(io.BytesIO(image))
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.ndim < 2 or not image.size:
        return None
    if image.shape[2:] == (1,):
        image = image[..., 0]
    return Image.fromarray(image) if image.shape[2:] in ((), (3,)) else None


def _text(words: str) -> str:
    return escape(shorten(words))
