"""Ray Data with Pillow: read, filter, blur, resize and write tars. Usage: SOURCE OUT SHORTER_SIDE"""

import io
import os
import sys
from pathlib import Path

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import numpy as np
import ray
from PIL import Image
from pixel_work import is_sharp, with_middle_blurred

SOURCE, OUT, SIDE = sys.argv[1], sys.argv[2], int(sys.argv[3])
CLASSES = sorted(os.listdir(SOURCE))


def prepare(row: dict) -> list[dict]:
    """One function, so that no pixels pass through Ray's object store."""
    pixels = np.asarray(Image.open(io.BytesIO(row["bytes"])).convert("RGB"))
    if not is_sharp(pixels):
        return []
    image = Image.fromarray(with_middle_blurred(pixels))
    scale = min(1, SIDE / min(image.size))
    image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    image.save(buffer := io.BytesIO(), "JPEG", quality=90)
    path = Path(row["path"])
    return [{"__key__": path.stem, "jpg": buffer.getvalue(), "cls": b"%d" % CLASSES.index(path.parent.name)}]


if __name__ == "__main__":
    ray.init(num_cpus=len(os.sched_getaffinity(0)), include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.data.DataContext.get_current().enable_progress_bars = False
    photos = ray.data.read_binary_files(SOURCE, include_paths=True)
    photos.flat_map(prepare).write_webdataset(OUT, encoder=None)
