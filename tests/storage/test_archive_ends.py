"""Archives that end too early stop a build. Those with a few bytes after their end do not."""

import bz2
import gzip
import io
import lzma
import random
import zipfile

import pytest
from archiving import TARS, tar_of, zip_of
from support import cli, cli_json, encoded, picture, put

import shardwright as sw
from shardwright.errors import DataError
from shardwright.storage import archives, compression, tar_index
from shardwright.storage.archives.tars import open_plain

IMAGES = [encoded(picture(number, (8, 8)), "PNG") for number in range(4)]
FOLDERS = [(f"{('cat', 'dog')[number % 2]}/{number}.png", image) for number, image in enumerate(IMAGES)]
SHARD = [
    member
    for number, image in enumerate(IMAGES)
    for member in ((f"{number}.png", image), (f"{number}.cls", b"%d" % (number % 2)))
]
STRAY = [b"\n", b"\r\n", b"\0\0\0", b"\xfd7z", b"<!-- served in 3 ms -->", random.Random(0).randbytes(1500)]
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


def names_in(path):
    with open_plain(str(path)) as file:
        return [member.name for member in tar_index.members(file, path.name)]


def two_zips_cut(folder, method=zipfile.ZIP_STORED, prefix=b"", more=0):
    inner = zip_of(folder / "inner.zip", FOLDERS).read_bytes()
    with zipfile.ZipFile(folder / "s.zip", "w", method, compresslevel=0) as outer:
        outer.writestr("train.zip", inner)
        outer.writestr("val.zip", inner)
    whole = (folder / "s.zip").read_bytes()
    return put(folder / "s.zip", prefix + whole[: whole.index(inner) + len(inner) + more])


def test_a_zip_that_is_cut_after_a_zip_inside_it_is_not_built(tmp_path):
    error = cli("build", two_zips_cut(tmp_path), tmp_path / "out", status=1).stderr
    assert "s.zip is cut short" in error and "Download it again" in error
    assert not (tmp_path / "out/s").exists()


@pytest.mark.parametrize("more", [0, 1, 200])
@pytest.mark.parametrize(
    ("method", "prefix"),
    [(zipfile.ZIP_STORED, b""), (zipfile.ZIP_DEFLATED, b""), (zipfile.ZIP_STORED, b"#!/bin/sh\n")],
)
def test_a_zip_inside_a_cut_one_is_never_taken_for_it(tmp_path, method, prefix, more):
    with pytest.raises(DataError, match=r"s\.zip is cut short"):
        archives.mount(str(two_zips_cut(tmp_path, method, prefix, more)), str(tmp_path / "scratch"))


def test_two_zips_that_are_joined_are_not_read_as_the_second(tmp_path):
    path = zip_of(tmp_path / "s.zip", FOLDERS)
    with pytest.raises(DataError, match="several zips joined"):
        archives.mount(str(put(path, path.read_bytes() * 2)), str(tmp_path / "scratch"))


@pytest.mark.parametrize("ending", ["tar", "tar.gz", "tar.xz"])
@pytest.mark.parametrize(("members", "in_a_folder"), [(FOLDERS, False), (SHARD, False), (SHARD, True)])
def test_a_whole_tar_with_a_few_bytes_after_its_end_is_built(tmp_path, ending, members, in_a_folder):
    (tmp_path / "pets").mkdir()
    path = tar_of(tmp_path / f"pets/pets.{ending}", members, TARS[ending])
    put(path, path.read_bytes() + b"\n")
    cli_json("build", path.parent if in_a_folder else path, tmp_path / "out", "--name", "pets")
    built = {sample["image"]: sample["label"] for sample in sw.open(tmp_path / "out/pets", decode=False)}
    assert built == dict(zip(IMAGES, [0, 1, 0, 1]))


@pytest.mark.parametrize("stray", STRAY, ids=len)
@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_stray_bytes_may_follow_a_tar_or_its_compressed_stream(tmp_path, compress, stray):
    path = tar_of(tmp_path / "a.tar", FOLDERS)
    whole = path.read_bytes()
    for data in (compress(whole) + stray, compress(whole + stray)):
        assert names_in(put(path, data)) == [name for name, _ in FOLDERS]


@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_a_tar_that_has_lost_members_stops_whatever_follows_it(tmp_path, compress):
    path = tar_of(tmp_path / "a.tar", FOLDERS)
    whole = path.read_bytes()
    last = whole.index(b"dog/3.png")
    damaged = [
        whole[:last] + b"\n",
        whole[: last + 600] + b"\n",
        whole[:last] + bytes(512) + b"\n",
        whole + whole[:300],
        whole + gzip.compress(whole),
        whole + random.Random(0).randbytes(5000),
        whole[:last] + bytes(1024) + b"the rest of a file".ljust(2048, b"\0"),
    ]
    for data in damaged:
        with pytest.raises(DataError, match=r"a\.tar is damaged"):
            names_in(put(path, compress(data)))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_stream_that_is_cut_or_followed_by_much_stops(tmp_path, compress):
    path = tar_of(tmp_path / "a.tar", FOLDERS)
    packed = compress(path.read_bytes())
    for data in (packed[:-1], packed[:-9] + b"\n" * 9, packed + packed[:20], packed + b"x" * 5000):
        with pytest.raises(DataError, match=r"a\.tar is damaged"):
            names_in(put(path, data))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_joined_streams_read_and_seek_as_their_plain_bytes_do(compress):
    chance = random.Random(0)
    parts = [chance.randbytes(150_000), b"", bytes(400_000), b"end"]
    packed = b"".join(compress(part) + bytes(4 * number) for number, part in enumerate(parts))
    ours, theirs = compression.opener_for(packed)(io.BytesIO(packed)), io.BytesIO(b"".join(parts))
    assert ours.read() == theirs.read()
    assert ours.seek(-3, io.SEEK_END) == theirs.seek(-3, io.SEEK_END)
    for _ in range(10):
        at, length = chance.randrange(550_000), chance.randrange(100_000)
        assert (ours.seek(at), ours.read(length)) == (theirs.seek(at), theirs.read(length))
