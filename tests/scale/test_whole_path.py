"""A build and a read in every format, on a disk and on S3. `make test-lowest` runs these with old libraries.

They may use nothing but the package's own dependencies and its `aws` extra.
"""

import json

import pytest
from stores import upload
from support import class_folders, cli, encoded, picture, put, run_python

pytestmark = pytest.mark.slow

READ = """
import json, sys, shardwright as sw
data = sw.open(sys.argv[1], split="train")
assert [batch["image"].shape for batch in data.shuffle().crop(16).batch(4)] == [(4, 16, 16, 3)]
truth = lambda sample: sample["objects"]["boxes"].tolist() if "objects" in sample else int(sample["label"])
print(json.dumps({sample["id"]: truth(sample) for sample in data}))
"""


def classes(root):
    class_folders(root, per_class=2, size=(64, 48))
    return {"cat/0000.jpg": 0, "cat/0001.jpg": 0, "dog/0000.jpg": 1, "dog/0001.jpg": 1}


def coco(root):
    images, annotations = [], []
    for number in range(1, 5):
        put(root / f"train/{number}.jpg", encoded(picture(number, (64, 48))))
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 64, "height": 48})
        shape = {"bbox": [8, 12, 32, 24], "segmentation": [[8, 12, 40, 12, 40, 36, 8, 36]]}
        annotations.append({"id": number, "image_id": number, "category_id": 1, **shape})
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cat"}]}
    put(root / "train/_annotations.coco.json", json.dumps(content))
    return {image["file_name"]: [[4, 6, 20, 18]] for image in images}


@pytest.mark.parametrize("output", ["tfrecord", "webdataset", "arrayrecord", "parquet"])
@pytest.mark.parametrize(("draw", "place"), [(classes, "disk"), (coco, "disk"), (coco, "s3")])
def test_a_dataset_is_built_and_read(request, tmp_path, draw, place, output):
    source, out, env = tmp_path / "raw", tmp_path / "out", {}
    expected = draw(source)
    if place == "s3":
        env, out = request.getfixturevalue("s3"), f"s3://data/path/{output}/out"
        source = upload(env, source, f"s3://data/path/{output}/raw")
    cli("build", source, out, "--name", "pets", "--resize", "32x24", "--formats", output, env=env)
    assert "train" in cli("info", f"{out}/pets", env=env).stdout
    cli("verify", f"{out}/pets", "--deep", env=env)
    assert run_python(READ, f"{out}/pets", env=env) == expected
