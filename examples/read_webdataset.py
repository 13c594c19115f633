"""Read a dataset with stock WebDataset and a DataLoader. Nothing of shardwright is needed.

python examples/read_webdataset.py 'out/flowers/1.0.0/webdataset/flowers-train-{000000..000003}.tar'

`shardwright info` prints each split's pattern.
"""

import argparse
import collections
import json

import webdataset as wds
from torch.utils.data import DataLoader
from torchvision.transforms import v2


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", help="a split's tars, in brace notation")
    parser.add_argument("--size", type=int, default=224)
    options = parser.parse_args()

    transform = v2.Compose([v2.Resize(options.size), v2.CenterCrop(options.size), v2.PILToTensor()])
    samples = (
        wds.WebDataset(options.pattern, shardshuffle=100, empty_check=False)
        .shuffle(1000)
        .decode("pil")
        .to_tuple("jpg;png", "cls")
        .map_tuple(transform, int)
    )

    counts = collections.Counter()
    for images, labels in DataLoader(samples, batch_size=32, num_workers=2):
        counts.update(labels.tolist())
        shape = list(images.shape[1:])
    print(json.dumps({"image": shape, "label_counts": dict(sorted(counts.items()))}))


if __name__ == "__main__":
    main()
