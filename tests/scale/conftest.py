import pytest
import servers
from support import ROOT, cli_json, encoded, missing, picture, put, sidecar_folders


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.s3(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with servers.gcs(tmp_path_factory.mktemp("gcs")) as environment:
        yield environment


@pytest.fixture(scope="module")
def prism(tmp_path_factory):
    program, [port] = ROOT / ".tools/prism/prism", servers.free_ports()
    if not program.exists():
        missing("no Prism: `make test-prism` builds it")
    command = [program, f"--job_port={port}", "--serve_http=false"]
    with servers.running(command, port, tmp_path_factory.mktemp("prism")) as process:
        yield "--runner", "PortableRunner", f"--job_endpoint=127.0.0.1:{port}", "--environment_type=LOOPBACK"
        assert servers.beyond_loopback(servers.listening_addresses(process.pid)) == []


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    """A source with kept, resized and bad images; its options; and the digest of a plain local build."""
    root = tmp_path_factory.mktemp("local")
    raw = sidecar_folders(root / "raw", (("train", 30), ("val", 5)))
    put(raw / "train/000001.jpg", encoded(picture(1, (20, 20))))
    put(raw / "train/000002.jpg", b"")
    put(raw / "train/000003.txt", "a caption")
    put(raw / "train/a [1]*.jpg", encoded(picture(2, (20, 20))))
    put(raw / "train/a [1]*.json", '{"label_name": "cat"}')
    options = ("--name", "pets", "--resize", 32, "--samples-per-shard", 12, "--max-errors", 1)
    return raw, options, cli_json("build", raw, root / "out", *options)["digest"]


@pytest.fixture
def dead_proxy():
    """The environment of a machine whose proxy hangs up on every request."""
    with servers.answering(lambda *request: None) as port:
        yield {"http_proxy": f"http://127.0.0.1:{port}", "no_proxy": "", "no_grpc_proxy": ""}
