"""The S3 and GCS clients against mocks that behave as the services' documentation says."""

import contextlib
import gzip
import json
import random
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import servers

import shardwright as sw
from shardwright import storage
from shardwright.storage import buckets, remote, retries, sorting


@pytest.fixture
def serve(monkeypatch):
    """Points this process's clients at a mock. Gives the list of its requests."""
    import gcsfs
    import s3fs

    def start(answer):
        requests = []

        def noting(method, target, headers, body):
            url = urlsplit(target)
            requests.append((method, unquote(url.path)))
            return answer(unquote(url.path), dict(parse_qsl(url.query)), headers)

        address = f"http://127.0.0.1:{stack.enter_context(servers.answering(noting))}"
        for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(name, address)
        return requests

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(remote, "_clients", {})
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0.0001)
    with contextlib.ExitStack() as stack:
        stack.callback(s3fs.S3FileSystem.clear_instance_cache)
        stack.callback(gcsfs.GCSFileSystem.clear_instance_cache)
        yield start


def gzipped_object(content):
    """Decompressive transcoding: the packed size is listed, and a range is ignored."""
    packed = gzip.compress(content)
    item = {"name": "raw/labels.csv", "bucket": "data", "size": str(len(packed)), "contentEncoding": "gzip"}

    def answer(path, query, headers):
        if query.get("alt") != "media":
            return 200, {}, json.dumps({"items": [item]} if path.endswith("/o") else item).encode()
        stored = {"x-goog-stored-content-encoding": "gzip"}
        if "gzip" in headers.get("Accept-Encoding", "") and "Range" not in headers:
            return 200, {**stored, "Content-Encoding": "gzip"}, packed
        return 200, stored, content

    return answer


def test_a_gzipped_object_in_gcs_is_read_as_its_content(serve):
    content = b"".join(b"%04d.jpg,cat\n" % row for row in range(1200))
    serve(gzipped_object(content))
    path = "gs://data/raw/labels.csv"
    with storage.open_read(path) as file:
        assert b"".join(file) == content
    assert storage.read(path) == content
    assert storage.read_ranges([(path, 9000, 50)]) == [content[9000:9050]]
    assert [entry.size for entry in storage.list_dir("gs://data/raw")] == [len(content)]
    assert storage.stat(path).size == len(content)


def test_a_403_from_gcs_is_a_matter_of_credentials_and_is_not_tried_again(serve):
    refusal = {"error": {"code": 403, "message": "test does not have storage.objects.get access"}}
    requests = serve(lambda *request: (403, {}, json.dumps(refusal).encode()))
    with pytest.raises(sw.StorageError, match=r"(?s)gs://data/1.jpg.*storage.objects.get.*credentials"):
        storage.read("gs://data/1.jpg")
    assert len(requests) == 1


def s3_listing(keys, page_size=1000):
    """ListObjectsV2, in the order of `keys`."""

    def answer(path, query, headers):
        prefix, start = query["prefix"], int(query.get("continuation-token", 0))
        items = {}
        for key in keys:
            if key.startswith(prefix):
                name, slash, _ = key.removeprefix(prefix).partition("/")
                folder = f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                items[name + slash] = (
                    folder if slash else f"<Contents><Key>{key}</Key><Size>1</Size></Contents>"
                )
        page = "".join(list(items.values())[start : start + page_size])
        if start + page_size < len(items):
            page += f"<NextContinuationToken>{start + page_size}</NextContinuationToken>"
        return 200, {}, f"<ListBucketResult>{page}</ListBucketResult>".encode()

    return answer


def test_keys_with_a_doubled_slash_are_reported_but_an_empty_folder_marker_is_not(serve):
    serve(s3_listing(["raw/cat//2.jpg", "raw/cat/1.jpg", "raw/dog/", "raw/dog//", "raw/dog/1.jpg"]))
    with pytest.raises(sw.StorageError, match=r"s3://data/raw/cat//2.jpg has a doubled slash.*Move"):
        list(storage.walk("s3://data/raw"))
    assert [name for name, _ in storage.walk("s3://data/raw/dog")] == ["1.jpg"]


def test_a_bucket_that_lists_in_no_order_is_sorted(serve, monkeypatch):
    monkeypatch.setattr(sorting, "_ITEMS_IN_MEMORY", 70)
    names = sorted(f"{number:03d}.{extension}" for number in range(150) for extension in ("jpg", "txt"))
    serve(s3_listing([f"raw/{name}" for name in random.Random(0).sample(names, len(names))], page_size=100))
    assert [entry.name for entry in storage.list_dir("s3://data/raw")] == names


def test_disorder_that_shows_only_on_a_later_page_is_an_error(serve):
    serve(s3_listing(["raw/b", "raw/c", "raw/a"], page_size=2))
    with pytest.raises(sw.StorageError, match="gives 'a' after 'c'"):
        list(storage.list_dir("s3://data/raw"))


def test_a_directory_bucket_is_sorted_whatever_its_first_page_looks_like(serve, monkeypatch):
    def page(self, path, token):
        return [("a" if token else "b", {"type": "file"})], None if token else "next"

    serve(None)
    monkeypatch.setattr(buckets.S3, "page", page)
    assert [entry.name for entry in storage.list_dir("s3://data--usw2-az1--x-s3/raw")] == ["a", "b"]


def test_a_whole_object_takes_one_request_to_s3(serve):
    requests = serve(lambda *request: (200, {}, b"image"))
    assert storage.read("s3://data/1.jpg") == b"image"
    assert requests == [("GET", "/data/1.jpg")]


def test_each_range_gets_its_own_reply_where_some_fail_once_and_some_are_missing(serve):
    failed = set()

    def answer(path, query, headers):
        number = int(path.rpartition("/")[2])
        if number % 3 == 0:
            return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
        if number % 3 == 1 and path not in failed:
            failed.add(path)
            return 400, {}, b"<Error><Code>BadDigest</Code></Error>"
        return servers.ranged(b"..%03d.." % number, headers)

    serve(answer)
    found = storage.read_ranges([(f"s3://data/{number}", 2, 3) for number in range(120)])
    assert found == [b"%03d" % number if number % 3 else None for number in range(120)]
