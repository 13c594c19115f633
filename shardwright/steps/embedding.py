"""`--embed`: the built-in step that gives each item the array `embedding`."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shardwright.features.arrays import EMBEDDING
from shardwright.recipe.steps import MODEL_LIBRARIES
from shardwright.steps.base import Step
from shardwright.steps.item import Item
from shardwright.steps.models import ModelFiles, is_for_timm
from shardwright.text import printable

Network = Callable[[Image.Image], Any]
"""From an image to a tensor with its embedding."""


class Embed(Step):
    """Sums may be rounded differently in a batch, and on several threads.

    So each image goes through the model alone and on one thread, and a worker's cores take one image each.
    """

    batch_size = 16
    version = 1  # Raise it when any embedding would be another.

    def __init__(self, files: ModelFiles) -> None:
        self.files = files

    def fingerprint(self) -> str:
        """All that decides the numbers. Where the model lies does not."""
        identity = (self.version, self.files.recorded, *map(metadata.version, MODEL_LIBRARIES))
        return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]

    def setup(self) -> None:
        folder = self.files.on_this_machine()
        try:
            self._load(folder)
        except Exception as error:  # The libraries raise many kinds.
            raise self.files.unfit("cannot be loaded and run", error) from error

    def process(self, items: Sequence[Item]) -> list[Item]:
        images = [item.image for item in items]
        try:
            rows = list(self._threads.map(self._embedding_of, images))
        except Exception as error:  # A batch that raises is tried again, an item at a time.
            raise self.files.unfit(f"failed on {printable(items[0].id)}", error) from error
        return [item.replace(arrays={EMBEDDING: row}) for item, row in zip(items, rows)]

    def _load(self, folder: Path) -> None:
        import torch

        device = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
        self._network = (_from_timm if is_for_timm(folder) else _from_transformers)(folder, device)
        cores = torch.get_num_threads() if device == "cpu" else 1
        self._threads = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        trial = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        first, second = self._threads.map(self._embedding_of, [trial, trial])
        if not np.allclose(first, second, atol=1e-3):
            raise ValueError("it gives NaN, or other numbers each time for one image")

    def _embedding_of(self, pixels: np.ndarray) -> np.ndarray:
        import torch

        with torch.inference_mode():
            return self._network(Image.fromarray(pixels)).flatten().float().cpu().numpy()


def _from_timm(folder: Path, device: str) -> Network:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval().to(device)
    as_input = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return lambda image: model(as_input(image)[None].to(device))


def _from_transformers(folder: Path, device: str) -> Network:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    as_input = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    model, loading = transformers.AutoModel.from_pretrained(
        folder, trust_remote_code=False, use_safetensors=True, dtype="float32", output_loading_info=True
    )
    # Weights that the files lack are made at random. A classifier lacks the pooler, which can be left out.
    lacking = sorted(loading["missing_keys"])
    if needed := [name for name in lacking if not name.startswith("pooler.")]:
        raise ValueError(f"its files lack weights, such as {needed[0]}")
    model.eval().to(device)
    run = getattr(model, "get_image_features", model)  # CLIP and its like have a half for text.
    has_class_token = any(name.endswith("cls_token") for name in model.state_dict())

    def network(image: Image.Image) -> Any:
        output = run(**as_input(image, return_tensors="pt").to(device))
        if not lacking and output.get("pooler_output") is not None:
            return output.pooler_output
        [hidden] = output.last_hidden_state
        if hidden.ndim == 3:  # Channels, height and width.
            return hidden.mean((1, 2))
        return hidden[0] if has_class_token else hidden.mean(0)

    return network
