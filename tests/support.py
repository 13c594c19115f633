"""What many tests need: drawn images, the command line, and code run in a process of its own."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import warm_start
from PIL import Image

from shardwright.outputs.wire.example import ListType, ValueList

ROOT = Path(__file__).resolve().parent.parent


def missing(reason):
    """Skip a test that lacks a program or a server. In CI that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def real_data(name):
    """A folder of other people's files, which the project does not ship."""
    folder = Path(os.environ.get("SHARDWRIGHT_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.exists():
        missing(f"no real test files at {folder}; set SHARDWRIGHT_TEST_DATA")
    return folder


def picture(seed, size=(48, 40)):
    """A smooth RGB image that differs for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def psnr(ours, theirs):
    assert ours.shape == np.shape(theirs)
    return 10 * np.log10(255**2 / max(np.mean((ours.astype(float) - theirs) ** 2), 1e-9))


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def value_lists(values):
    """One bytes or int value for each feature of an Example, in the form that `example.encode` takes."""
    kinds = {bytes: ListType.BYTES, int: ListType.INT64}
    return {name: ValueList(kinds[type(value)], [value]) for name, value in values.items()}


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def flags_for(encoding):
    """Text in UTF-8, or with a byte-order mark, needs no flag."""
    return {} if encoding.startswith("utf") else {"encoding": encoding}


def class_folders(root, per_class=10, classes=("cat", "dog"), size=(48, 40), extension="jpg", seed=0):
    for c, name in enumerate(classes):
        for i in range(per_class):
            data = encoded(picture([seed, c, i], size), "JPEG" if extension == "jpg" else extension)
            put(root / name / f"{i:04d}.{extension}", data)
    return root


def sidecar_folders(root, counts=(("train", 12), ("val", 4)), classes=("cat", "dog"), size=(48, 40)):
    for s, (split, count) in enumerate(counts):
        for i in range(count):
            image = put(root / split / f"{i:06d}.jpg", encoded(picture([s, i], size)))
            fields = {"id": image.stem, "image_path": str(image), "label_name": classes[i % len(classes)]}
            put(image.with_suffix(".json"), json.dumps(fields))
    return root


def command(*arguments):
    return [sys.executable, "-m", "shardwright", *map(str, arguments)]


def cli(*arguments, status=0, env=None, cwd=None):
    """Run `shardwright`, and check its exit status and that it showed no traceback."""
    done = warm_start.run("import shardwright.__main__", arguments, env, cwd)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "error: unexpected" not in done.stderr, done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def suggested_commands(message):
    """The arguments of each `shardwright build` command in a message. A command runs to its line's end."""
    return [shlex.split(line) for line in re.findall(r"(?<!`)shardwright (build .*)", str(message))]


def run_suggested(message, *flags):
    """The `--json` of each command that a message suggests. The `scan_suggested` fixture is quicker."""
    commands = suggested_commands(message)
    assert commands, message
    return [cli_json(*arguments, "--overwrite", *flags) for arguments in commands]


def run_python(code, *arguments, env=None, python=sys.executable, cwd=None):
    """Run code in a new process, and give its last line of output as JSON.

    TensorFlow and PyTorch crash in one process, so tests import neither: they come here.
    """
    done = subprocess.run(
        [python, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def files_of(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()}
