import json
import subprocess
import sys
import tarfile

from support import ROOT, class_folders


def test_the_example_runs_its_own_step_between_ours(tmp_path):
    class_folders(tmp_path / "raw", 3, ("wide",), (600, 300))
    class_folders(tmp_path / "raw", 2, ("tall",), (30, 60))
    example = [sys.executable, ROOT / "examples/custom_pipeline.py", tmp_path / "raw", tmp_path / "out"]
    assert json.loads(subprocess.check_output(example)) == {"train": 3}
    with tarfile.open(tmp_path / "out/landscapes/1.0.0/webdataset/landscapes-train-000000.tar") as tar:
        fields = [json.load(tar.extractfile(member)) for member in tar if member.name.endswith(".json")]
    assert [(one["width"], one["meta"]) for one in fields] == [(512, {"aspect": 2.0})] * 3
