import itertools
import json
import os
import subprocess
import threading
import zlib

import pytest
import servers
from stock import tfds_rows
from stores import entries_in, names_under, upload, with_storage
from support import cli, cli_json, command, run_python

READ = """
import json, sys, shardwright as sw
def read(**options):
    data = sw.open(sys.argv[1], split="train", **options)
    return [str(name) for batch in data.shuffle(8).crop(16).batch(7) for name in batch["id"]]
assert read() == read(cache_dir=sys.argv[2])
print(len(set(read())))
"""


@pytest.mark.parametrize(
    ("store", "scheme"), [("s3", "s3"), pytest.param("gcs", "gs", marks=pytest.mark.slow)]
)
def test_a_bucket_gives_the_local_digest_and_serves_every_command(request, local, tmp_path, store, scheme):
    env, (raw, options, digest) = request.getfixturevalue(store), local
    source, out = upload(env, raw, f"{scheme}://data/whole/raw [1]"), f"{scheme}://data/whole/out"
    first = cli_json("build", source, out, *options, env=env)
    assert (first["digest"], first["images_cached"]) == (digest, 0)
    again = cli_json("build", source, out, *options, env=env)
    assert (again["up_to_date"], again["images_processed"]) == (True, 0)
    assert "--overwrite" in cli("build", source, out, *options, "--seed", 1, status=1, env=env).stderr
    assert run_python(READ, f"{out}/pets", tmp_path, env=env) == 30

    cli("build", source, out, *options, "--overwrite", "--samples-per-shard", 100, env=env)
    cli("verify", f"{out}/pets", "--deep", env=env)
    assert sum("tfrecord" in name for name in names_under(env, f"{out}/pets")) == 2
    printed = cli("info", f"{out}/pets", env=env).stdout
    assert (f"aws s3 sync {out}/pets/1.0.0 pets/1.0.0" in printed) == (scheme == "s3")
    assert ('builder_from_directory("pets/1.0.0")' in printed) == (scheme == "s3")
    cli("clean", out, env=env)
    assert all(name.startswith("pets/1.0.0/") for name in names_under(env, out))


def test_a_listing_of_several_pages_is_read_whole(s3):
    code = """
from shardwright.storage.remote import concurrently
names = [f"{i:04d}.jpg" for i in range(1100)]
concurrently(lambda name: storage.write(f"s3://data/pages/{name}", b"x"), [*names, "zz/1.jpg"])
print(json.dumps([entry.name for entry in storage.list_dir("s3://data/pages")] == [*names, "zz"]))
"""
    assert with_storage(s3, code)


def test_a_removed_folder_is_not_listed_by_a_store_that_keeps_empty_ones(s3):
    code = """
for path in ("1.0.0/a", "2.0.0/a", "2.0.0/index/deep/b", "2.0.0/webdataset/c", "2.0.0-rc/a"):
    storage.write(f"s3://data/removed/{path}", b"x")
storage.remove("s3://data/removed/2.0.0")
print(0)
"""
    with_storage(s3, code)
    assert entries_in(s3, "s3://data/removed") == ["1.0.0", "2.0.0-rc"]


def test_empty_folders_in_a_bucket_are_no_version(s3, local):
    raw, options, digest = local
    code = """
storage.write("s3://data/emptied/pets/1.0.0/index/a", b"x")
storage.remove("s3://data/emptied/pets/1.0.0/index/a")
print(0)
"""
    with_storage(s3, code)
    assert entries_in(s3, "s3://data/emptied/pets/1.0.0") == ["index"]
    assert cli_json("build", raw, "s3://data/emptied", *options, env=s3)["digest"] == digest


def test_gcs_listings_follow_their_page_tokens():
    def answer(method, path, headers, body):
        last = "pageToken=second" in path
        page = {
            "items": [{"name": f"raw/{last}.jpg", "size": "1"}],
            **({} if last else {"nextPageToken": "second"}),
        }
        return 200, {"Content-Type": "application/json"}, json.dumps(page).encode()

    with servers.answering(answer) as port:
        env = {
            "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        }
        assert names_under(env, "gs://data/raw") == ["False.jpg", "True.jpg"]


def test_passing_errors_are_retried_and_a_refusal_is_never_a_bad_image(s3, local):
    raw, options, digest = local
    source, requests, failed, refuse = upload(s3, raw, "s3://data/flaky/raw"), itertools.count(), set(), False

    def answer(method, path, headers, body):
        if refuse and path.endswith("000007.jpg"):
            return 403, {}, b"<Error><Code>AccessDenied</Code></Error>"
        if zlib.crc32(path.encode()) % 4 == 0 and (method, path) not in failed:
            failed.add((method, path))
            return (503, {}, b"") if next(requests) % 2 else None
        return servers.forward(s3["AWS_ENDPOINT_URL"], method, path, headers, body)

    with servers.answering(answer) as port:
        env = {**s3, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_MAX_ATTEMPTS": "1"}
        assert cli_json("build", source, "s3://data/flaky/out", *options, env=env)["digest"] == digest
        assert len(failed) > 10
        refuse = True
        message = cli(
            "build", source, "s3://data/flaky/no", *options, "--max-errors", 9, status=1, env=env
        ).stderr
    assert "000007.jpg" in message and "credentials" in message
    assert names_under(s3, "s3://data/flaky/no/pets") == []


DOWNLOAD = """
for path, _ in storage.walk(sys.argv[1]):
    storage.write(f"{sys.argv[2]}/{path}", storage.read(f"{sys.argv[1]}/{path}"))
print(0)
"""


def test_after_a_kill_while_objects_are_copied_clean_or_a_rerun_brings_the_earlier_version_back(
    s3, local, tmp_path
):
    raw, options, digest = local
    out = "s3://data/killed"
    upload(s3, raw.parent / "out/pets", f"{out}/pets")
    build = ("build", raw, out, *options, "--workers", 1, "--version", "2.0.0")

    def versions():
        """As TFDS finds them: a folder counts, even if it is empty."""
        return entries_in(s3, f"{out}/pets")

    def kill_while_copying():
        copying, copies = threading.Event(), itertools.count()

        def answer(method, path, headers, body):
            if method == "PUT" and "/killed/pets/" in path and next(copies) >= 3:
                copying.set()
                return None
            return servers.forward(s3["AWS_ENDPOINT_URL"], method, path, headers, body)

        with servers.answering(answer) as port:
            env = {**os.environ, **s3, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
            with subprocess.Popen(command(*build), env=env) as launcher:
                assert copying.wait(300)
                launcher.kill()
        assert versions() == ["1.0.0", "2.0.0"]

    kill_while_copying()
    assert cli_json("info", f"{out}/pets", env=s3)["digest"] == digest
    assert f"Deleted {out}/pets/2.0.0" in cli("clean", out, env=s3).stdout
    with_storage(s3, DOWNLOAD, out, tmp_path)
    assert len(tfds_rows(tmp_path, "pets")["train"]) == 30

    kill_while_copying()
    cli(*build, "--splits", "train=0.5,val=0.5", status=2, env=s3)  # It mends as it starts.
    assert versions() == ["1.0.0"]
    assert cli_json(*build, env=s3)["images_processed"] == 0
    cli("verify", f"{out}/pets/2.0.0", env=s3)


@pytest.mark.parametrize("place", ["s3", "disk"])
def test_of_two_builds_at_once_one_wins_whole(request, local, tmp_path, place):
    env, out = (request.getfixturevalue("s3"), "s3://data/race") if place == "s3" else ({}, tmp_path)
    raw, options, _ = local
    builds = [
        subprocess.Popen(
            command("build", raw, out, *options, "--seed", seed, "--json"),
            stdout=subprocess.PIPE,
            env=os.environ | env,
        )
        for seed in (1, 2)
    ]
    printed = [build.communicate()[0] for build in builds]
    assert sorted(build.returncode for build in builds) == [0, 1]
    assert cli_json("info", f"{out}/pets", env=env)["digest"] == json.loads(b"".join(printed))["digest"]
    cli("verify", f"{out}/pets", "--deep", env=env)
