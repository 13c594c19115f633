"""Sources through whole builds, on a disk and in a bucket."""

import json
import tarfile

import numpy as np
import servers
from support import cli_json, encoded, picture, put, run_python, sidecar_folders

SCAN_BOTH = """
import json, sys
from shardwright import storage
from shardwright.dataset.sample import Sample
from shardwright.sources import Request, detect
root, scratch, *names = sys.argv[1:]
for name, _ in storage.walk(root):
    storage.write(f"gs://data/in/{name}", storage.read(f"{root}/{name}"))
def scan(path):
    source = detect(Request(path))
    found = [f for p in source.parts() for t in source.tasks(p) for f in source.read(t, scratch)]
    samples = [f for f in found if isinstance(f, Sample)]
    images = storage.read_blobs(s.image for s in samples)
    return [(*s[:4], s.meta) for s in samples], images, [f for f in found if not isinstance(f, Sample)]
pairs = {name: (scan(f"{root}/{name}"), scan(f"gs://data/in/{name}")) for name in names}
print(json.dumps({name: near == far and len(near[0]) for name, (near, far) in pairs.items()}))
"""


def test_a_bucket_reads_as_a_disk_does(tmp_path):
    root = tmp_path / "in"
    sidecar_folders(root / "sidecars", counts=(("train", 3), ("val", 1)))
    put(root / "table/images/a b.jpg", encoded(picture(0)))
    put(root / "table/labels.csv", "path,label\nimages\\a b.jpg,cat\ngone.jpg,dog\n")
    for i in range(2):
        with tarfile.open(root / f"s-{i}.tgz", "w:gz") as tar:
            tar.add(root / "sidecars" / ("train", "val")[i], ".")
    np.savez(root / "d.npz", images=np.arange(50, dtype="u1").reshape(2, 5, 5), labels=[3, 4])
    counts = {"sidecars": 4, "table": 1, "table/labels.csv": 1, "s-{0..1}.tgz": 4, "d.npz": 2}
    with servers.gcs(tmp_path) as env:
        assert run_python(SCAN_BOTH, root, tmp_path / "scratch", *counts, env=env) == counts


def test_a_messy_table_builds_what_a_clean_one_does(tmp_path):
    for i in range(3):
        put(tmp_path / f"in/x/{i}.jpg", encoded(picture(i)))
    put(tmp_path / "in/x/caf\udce9.jpg", b"in no row")
    clean = put(tmp_path / "labels.csv", "path,label,n\nx/0.jpg,é,1\nx/1.jpg,b,\nx/2.jpg,b,3\nx/3.jpg,b,4\n")
    messy = (
        "Pets;;\r\n\r\nPath; LABEL;n\r\nx\\2.jpg;b ;3\r\nx\\3.jpg;b;4\r\nx\\1.jpg;b\r\nx\\0.jpg;é;1\r\n;;\r\n"
    )
    first = cli_json("build", tmp_path / "in", tmp_path / "a", "--labels", clean, "--max-errors", 2)
    put(tmp_path / "in/labels.csv", messy.encode("cp1252"))
    second = cli_json(
        "build", tmp_path / "in", tmp_path / "b", "--max-errors", 2, "--encoding", "windows-1252"
    )
    assert (first["digest"], first["classes"]) == (second["digest"], ["b", "é"])
    rejected = (tmp_path / "b/in/1.0.0/rejected.jsonl").read_text().splitlines()
    assert [json.loads(line)["source"] for line in rejected] == ["x/3.jpg", "x/caf\\xe9.jpg"]


def test_names_that_are_not_utf8_build(tmp_path):
    put(tmp_path / "in/caf\udce9/\udcff.jpg", encoded(picture(0)))
    put(tmp_path / "in/caf\udce9/\udcff.txt", "a caption")
    assert cli_json("build", tmp_path / "in", tmp_path / "out")["classes"] == ["caf\\xe9"]
