import functools
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import pytest
from support import encoded, missing, picture, put

import shardwright
from shardwright.cli.main import main


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Build (split, id, label, image bytes) rows from sidecars, and give the version's folder.

    Tars alone are the default, because loading TFDS is much of a small build.
    """

    def built(rows, files=(), fields=None, formats=("webdataset",), **options):
        root = tmp_path_factory.mktemp("dataset")
        for number, (split, sample_id, label, image) in enumerate(rows):
            extension = "png" if image.startswith(b"\x89PNG") else "jpg"
            path = put(root / "raw" / split / f"{number:05d}.{extension}", image)
            sidecar = {"id": sample_id, "image_path": path.name, "label_name": label, **(fields or {})}
            put(path.with_suffix(".json"), json.dumps(sidecar))
        for name, data in files:
            put(root / "raw" / name, data)
        shardwright.build(root / "raw", root / "out", name="pets", formats=formats, **options)
        return root / "out" / "pets" / "1.0.0"

    return built


@pytest.fixture(scope="session")
def pets(build):
    """Twelve samples in train and four in val, in shards of four, with further fields and one caption."""
    rows = [
        (split, f"{i:03d}", ("cat", "dog")[i % 2], encoded(picture([count, i])))
        for split, count in (("train", 12), ("val", 4))
        for i in range(count)
    ]
    return build(
        rows,
        [("train/00000.txt", "a caption")],
        {"owner": "Zoë"},
        ("tfrecord", "webdataset"),
        samples_per_shard=4,
    )


@pytest.fixture
def copy(pets, tmp_path):
    """The same, to be damaged."""
    return Path(shutil.copytree(pets, tmp_path / "pets" / "1.0.0"))


@pytest.fixture
def run(capsys):
    """The command line in this process, which saves starting Python. Gives (stdout, stderr)."""

    def called(*arguments, status=0):
        capsys.readouterr()
        actual = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert actual == status and "unexpected" not in err, out + err
        return out, err

    return called


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or missing("no chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class WholeFiles(http.server.SimpleHTTPRequestHandler):
    def list_directory(self, path):
        self.send_error(403)

    def log_message(self, *arguments):
        pass


class Ranges(WholeFiles):
    def do_GET(self):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        path = Path(self.translate_path(self.path))
        if not wanted or not path.is_file():
            return super().do_GET()
        data = path.read_bytes()[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(206 if data else 416)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


@pytest.fixture
def serve():
    """Serve a folder on loopback, with no listing, and give its URL."""
    servers = []

    def served(folder, ranges=True):
        handler = functools.partial(Ranges if ranges else WholeFiles, directory=folder)
        servers.append(server := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield served
    for server in servers:
        server.shutdown()
        server.server_close()
