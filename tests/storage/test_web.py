"""A dataset on web servers that behave as CDNs, signed URLs and busy stores do."""

import contextlib
import email.utils
import pickle
import re
import time

import pytest
import servers
from support import ROOT, cli, put, run_python

import shardwright as sw
from shardwright import storage
from shardwright.inspect.verify import verify
from shardwright.storage import paths, retries

DATASET = ROOT / "tests/project/format1/golden/1.0.0"
TOKEN = "sv=2024-11-04&se=2030-01-01T00%3A00%3A00Z&sig=Se%2Fcr%2Bet%3D"


def serve_file(path, headers, most_bytes=None):
    file = DATASET / path.removeprefix("/pets/1.0.0").lstrip("/")
    if not path.startswith("/pets/1.0.0/") or not file.is_file():
        return 404, {}, b""
    return servers.ranged(file.read_bytes(), headers, most_bytes)


@contextlib.contextmanager
def site(answer):
    with servers.answering(answer) as port:
        yield f"http://127.0.0.1:{port}/pets/1.0.0"


def images(dataset, **options):
    return [(sample["id"], sample["image"]) for sample in sw.open(dataset, decode=False, **options)]


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that retries would have waited."""
    waited = []
    monkeypatch.setattr(retries, "sleep", waited.append)
    monkeypatch.setattr(paths, "_query_by_url", {})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return waited


def test_a_redirect_to_a_signed_url_is_followed_as_it_is_spelled():
    def answer(method, target, headers, body):
        path, _, query = target.partition("?")
        if not path.startswith("/signed"):
            return 302, {"Location": f"/signed{path}?{TOKEN}"}, b""
        if query != TOKEN or method != "GET":
            return 403, {}, b""
        return serve_file(path.removeprefix("/signed"), headers)

    with site(answer) as url:
        assert images(url) == images(DATASET)
        assert storage.stat(f"{url}/manifest.json").size == (DATASET / "manifest.json").stat().st_size


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("spelling", ["seconds", "date", None])
def test_a_busy_server_is_waited_for_as_long_as_it_asks(pauses, status, spelling):
    def answer(method, path, headers, body):
        if sum(pauses) >= 200:
            return 200, {}, b"at last"
        wait = {"seconds": "70", "date": email.utils.formatdate(time.time() + 80, usegmt=True)}
        return status, {"Retry-After": wait[spelling]} if spelling else {}, b""

    with site(answer) as url:
        assert storage.read(f"{url}/file") == b"at last"
    assert min(pauses) >= 70 if spelling else max(pauses) <= 30


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "86400"}, {"Retry-After": "soon"}])
def test_a_server_that_stays_busy_is_given_up_on(pauses, headers):
    with site(lambda *request: (429, headers, b"")) as url, pytest.raises(sw.StorageError, match="is busy"):
        storage.read(f"{url}/file")
    assert sum(pauses) <= 600


def with_token(method, target, headers, body):
    path, _, query = target.partition("?")
    return serve_file(path, headers) if query == TOKEN else (403, {}, b"")


def test_a_token_ends_every_request_also_in_another_process(tmp_path):
    code = "import pickle, sys; print(len(list(pickle.load(open(sys.argv[1], 'rb')))))"
    with site(with_token) as url:
        assert images(f"{url}/?{TOKEN}") == images(DATASET)
        assert images(f"{url}?{TOKEN}", cache_dir=tmp_path / "cache") == images(DATASET)
        pickled = put(tmp_path / "loader", pickle.dumps(sw.open(f"{url}?{TOKEN}")))
        assert run_python(code, pickled) == len(images(DATASET))


def test_a_token_is_never_shown(tmp_path):
    with site(with_token) as url:
        runs = [cli(name, f"{url}?{TOKEN}") for name in ("info", "verify")]
        runs.append(cli("report", f"{url}?{TOKEN}", "-o", tmp_path / "report.html"))
        runs.append(cli("info", f"{url}/none?{TOKEN}", status=2))
        runs.append(cli("info", f"{url}?{TOKEN}wrong", status=1))
    assert "Copy the dataset" in runs[0].stdout
    for shown in [(tmp_path / "report.html").read_text(), *(run.stdout + run.stderr for run in runs)]:
        assert "sig=" not in shown

    with site(lambda method, target, *rest: (302, {"Location": target}, b"")) as url:
        with pytest.raises(sw.StorageError) as error:
            sw.open(f"{url}?{TOKEN}")
        assert "sig=" not in str(error.value)


def test_the_rest_of_a_short_range_is_asked_for():
    with site(lambda method, path, headers, body: serve_file(path, headers, most_bytes=300)) as url:
        assert images(url) == images(DATASET)
        assert not verify(url, True, lambda *progress: None).faults


@pytest.mark.parametrize("status", [403, 405, 501])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_server_that_refuses_head_and_listing_can_be_verified(status, has_ranges):
    def answer(method, path, headers, body):
        if method == "HEAD":
            return status, {}, b""
        return (403, {}, b"") if path.endswith("/") else serve_file(path, headers if has_ranges else {})

    with site(answer) as url:
        found = verify(url, False, lambda *progress: None)
    assert found.files and not found.faults


def test_a_403_may_mean_a_missing_file_and_is_not_tried_again(pauses):
    with site(lambda *request: (403, {}, b"")) as url, pytest.raises(sw.StorageError) as error:
        sw.open(url)
    assert re.search("manifest.json.*403.*missing.*NAME/VERSION.*credentials", str(error.value))
    assert pauses == []
