"""Train a tiny text-to-image denoiser in PyTorch, on batches by aspect ratio, so that little is cropped.

shardwright build photos out --resize 512    # each photo has its caption beside it, as NAME.txt
python examples/train_text_to_image.py out/photos
"""

import argparse
import collections
import json
import zlib

import torch
from torch import nn

import shardwright as sw

WORDS = 4096
CHANNELS = 32


class Denoiser(nn.Module):
    """It stands in for a text encoder and a U-Net. Like those, it takes images of any shape."""

    def __init__(self):
        super().__init__()
        self.words = nn.EmbeddingBag(WORDS, CHANNELS)
        self.first = nn.Conv2d(3, CHANNELS, 3, padding=1)
        self.last = nn.Conv2d(CHANNELS, 3, 3, padding=1)

    def forward(self, images, captions):
        numbers = [[zlib.crc32(word.encode()) % WORDS for word in text.split()] or [0] for text in captions]
        text = torch.cat([self.words(torch.tensor([own])) for own in numbers])
        return self.last(torch.relu(self.first(images) + text[:, :, None, None]))


def shapes_around(side, step=8):
    """Shapes of about a square's area, from tall to wide, whose sides a model can halve three times."""
    ratios = (1 / 2, 2 / 3, 3 / 4, 1, 4 / 3, 3 / 2, 2)
    heights = [round(side / ratio**0.5 / step) * step for ratio in ratios]
    return list(zip(heights, reversed(heights)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="OUT/NAME, whose samples have a caption as the field `txt`")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=64, help="the side of the square shape")
    parser.add_argument("--batch", type=int, default=16)
    options = parser.parse_args()

    # A caption may say "on the left", so nothing is flipped.
    train = sw.open(options.dataset, fields=["txt"]).shard().shuffle().bucket(shapes_around(options.size))
    batches = train.normalize(0.5, 0.5).batch(options.batch).prefetch(2).to_dataloader()

    torch.manual_seed(0)
    model = Denoiser()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    losses, samples_by_shape = [], collections.Counter()
    for _ in range(options.epochs):
        for batch in batches:
            images = batch["image"]
            noise = torch.randn_like(images)
            loss = nn.functional.mse_loss(model(images + noise, batch["txt"]), noise)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            samples_by_shape["{}x{}".format(*images.shape[2:])] += len(images)
    print(json.dumps({"first_loss": losses[0], "last_loss": losses[-1], "samples": samples_by_shape}))


if __name__ == "__main__":
    main()
