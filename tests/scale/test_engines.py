"""One digest from the local runner, from Dask with two workers and from Prism, on a disk and in S3."""

import json
import shutil
import subprocess
import sys

import dask_cluster
import pytest
from stores import upload
from support import ROOT, cli_json, encoded, picture, put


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


def own_samples(raw, out, *flags):
    program = [sys.executable, ROOT / "tests/scale/own_samples.py", raw, out, *map(str, flags)]
    return json.loads(subprocess.check_output(program).splitlines()[-1])


@pytest.fixture(scope="module")
def own_locally(coco, tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    raw = shutil.copytree(coco[0], root / "raw")
    put(raw / "train2017/2.jpg", "no image")
    manifest = own_samples(raw, root / "out")
    assert manifest["num_rejected"] == 2
    assert sum(split["num_samples"] for split in manifest["splits"].values()) == 2 * (24 - 3 - 1)
    return raw, manifest["digest"]


@pytest.fixture
def stock():
    return "--runner", "FnApiRunner", "--runtime_type_check"


@pytest.mark.parametrize("engine", ["stock", "dask", pytest.param("prism", marks=pytest.mark.prism)])
def test_single_samples_pass_each_engines_coders(request, own_locally, tmp_path, engine):
    raw, digest = own_locally
    assert own_samples(raw, tmp_path, *request.getfixturevalue(engine))["digest"] == digest
