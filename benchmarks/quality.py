"""Picture quality at 256 pixels, beside Pillow's Lanczos at the same JPEG quality.

Both are decoded and scored by PSNR against Pillow's own Lanczos pixels, which favours Pillow.
"""

import argparse
import io
from pathlib import Path

import corpus
import numpy as np
from PIL import Image, ImageOps

from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import Recipe


def psnr(data: bytes, reference: Image.Image) -> float:
    error = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"), float) - np.asarray(reference)
    return float(10 * np.log10(255**2 / max(np.mean(error**2), 1e-9)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="+", help="folders of JPEG photos")
    for folder in parser.parse_args().photos:
        gains = []
        for path in corpus.photos_in(folder):
            prepared = SourceImage(path.read_bytes(), Recipe(256)).prepared()
            if prepared.data:
                upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
                reference = upright.resize(prepared.size, Image.Resampling.LANCZOS)
                reference.save(theirs := io.BytesIO(), "JPEG", quality=90)
                gains.append(psnr(prepared.data, reference) - psnr(theirs.getvalue(), reference))
        print(f"{len(gains)} photos, dB over Pillow: mean {np.mean(gains):+.2f}, worst {min(gains):+.2f}")


if __name__ == "__main__":
    main()
