"""A plain PyTorch loop, in batches on every core. It stores nothing but the embeddings.

python bare_embedding.py PHOTOS OUT.npy MODEL
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

BATCH = 16
photos, out, name = sys.argv[1:]

if name.startswith("timm/"):
    import timm

    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    as_input = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def embed(images):
        return model(torch.stack([as_input(image) for image in images]))
else:
    from transformers import AutoImageProcessor, AutoModel

    model, as_input = AutoModel.from_pretrained(name).eval(), AutoImageProcessor.from_pretrained(name)

    def embed(images):
        return model(**as_input(images, return_tensors="pt")).pooler_output.flatten(1)


paths, rows = sorted(Path(photos).rglob("*.jpg")), []
with torch.inference_mode():
    for start in range(0, len(paths), BATCH):
        rows.append(embed([Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]).numpy())
np.save(out, np.concatenate(rows))
