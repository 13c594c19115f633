"""One digest from the local runner, from Dask with two workers and from Prism, on a disk and in S3."""

import json

import dask_cluster
import pytest
from stores import upload
from support import cli_json, encoded, picture, put


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """As `local`, for boxes, polygons, a crowd's RLE and keypoints."""
    root = tmp_path_factory.mktemp("coco")
    categories = [{"id": 3, "name": "cat", "keypoints": ["nose"]}, {"id": 18, "name": "dog"}]
    for split, count in (("train2017", 20), ("val2017", 4)):
        images, annotations = [], []
        for i in range(count):
            put(root / f"raw/{split}/{i}.jpg", encoded(picture([count, i], (80, 40))))
            images.append({"id": i, "file_name": f"{i}.jpg", "width": 80, "height": 40})
            polygon = [i, 10, i + 40, 10, i + 40, 30]
            cat = {"category_id": 3, "bbox": [i, 10, 40, 20], "segmentation": [polygon]}
            runs = {"size": [40, 80], "counts": [400, 800, 2000]}
            crowd = {"category_id": 18, "bbox": [10, 0, 20, 40], "segmentation": runs, "iscrowd": 1}
            for thing in [{**cat, "keypoints": [i + 30, 15, 2]}, crowd][: i % 3]:
                annotations.append({"id": len(annotations), "image_id": i, **thing})
        document = {"images": images, "annotations": annotations, "categories": categories}
        put(root / f"raw/annotations/instances_{split}.json", json.dumps(document))
    options = ("--name", "things", "--resize", "32x32", "--samples-per-shard", 6)
    summary = cli_json("build", root / "raw", root / "out", *options)
    assert summary["features"]["objects"]["classes"] == ["cat", "dog"] and summary["num_rejected"] == 0
    return root / "raw", options, summary["digest"]


@pytest.fixture(scope="module")
def dask(s3, tmp_path_factory):
    with dask_cluster.cluster(tmp_path_factory.mktemp("dask"), s3) as address:
        yield *dask_cluster.flags(address), "--dask_npartitions", 3


@pytest.mark.parametrize("place", ["disk", "s3"])
@pytest.mark.parametrize("source", ["local", "coco"], ids=["classes", "coco"])
@pytest.mark.parametrize("engine", ["dask", pytest.param("prism", marks=pytest.mark.prism)])
def test_each_engine_gives_the_local_digest(request, s3, tmp_path, engine, source, place):
    raw, options, digest = request.getfixturevalue(source)
    out = tmp_path
    if place == "s3":
        raw, out = upload(s3, raw, f"s3://data/{engine}/{source}/raw"), f"s3://data/{engine}/{source}/out"
    summary = cli_json("build", raw, out, *options, *request.getfixturevalue(engine), env=s3)
    assert (summary["digest"], summary["images_cached"]) == (digest, 0)


def test_the_local_runner_gives_cocos_digest_in_s3(coco, s3):
    raw, options, digest = coco
    source = upload(s3, raw, "s3://data/direct/raw")
    assert cli_json("build", source, "s3://data/direct/out", *options, env=s3)["digest"] == digest
