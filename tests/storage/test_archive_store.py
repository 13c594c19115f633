import gzip
import os
import pickle
import random
import shutil
import struct
import subprocess
import tarfile
import zipfile
import zlib

import pytest
import servers
from archiving import FLAVOURS, RawName, pack, tar_of, zip_of
from support import put, run_python

from shardwright import limits, storage
from shardwright.errors import DataError, MissingFileError, StorageError
from shardwright.storage import archives

NAMES = ["a", "a.b", "a-1", "a b", "B", "café", "猫", os.fsdecode(b"caf\xe9"), "._x", "long" * 40, "x.zip"]


@pytest.fixture
def mount(tmp_path):
    mounted = []

    def run(path):
        mounted.append(str(path))
        return archives.mount(str(path), str(tmp_path / "scratch"))

    yield run
    for path in mounted:
        archives.unmount(path)


def contents(path):
    files = [name for name, entry in storage.walk(str(path)) if entry.size >= 0]
    return dict(zip(files, storage.read_if_there(f"{path}/{name}" for name in files)))


def random_tree(root, chance, depth=0):
    root.mkdir()
    for name in chance.sample(NAMES, chance.randint(0 if depth else 3, 6)):
        roll = chance.random()
        if roll < 0.3 and depth < 3:
            random_tree(root / name, chance, depth + 1)
        elif roll < 0.5:
            steps = [".."] * chance.randint(0, depth) + chance.choices([*NAMES, "."], k=chance.randint(0, 2))
            (root / name).symlink_to("/".join(steps) or ".")
        elif roll < 0.6 and (files := [file for file in sorted(root.iterdir()) if file.is_file()]):
            (root / name).hardlink_to(files[0].resolve())
        else:
            size = chance.choice([0, 1, 512, 3000, 300_000])
            put(root / name, (chance.randbytes(700) * 500)[:size])
    return root


def described(entry):
    return entry and (entry.name, entry.is_dir, entry.is_link, 0 if entry.is_dir else entry.size)


@pytest.mark.parametrize("seed", range(4 * len(FLAVOURS)))
def test_an_archive_answers_as_its_unpacked_folder_does(tmp_path, mount, seed):
    chance = random.Random(seed)
    folder = random_tree(tmp_path / "tree", chance)
    archive = mount(pack(folder, FLAVOURS[seed % len(FLAVOURS)])).path
    paths = [f"/{path.relative_to(folder)}" for path in folder.rglob("*")]
    paths += [f"{path}/{chance.choice(NAMES)}" for path in ["", *paths]]
    for path in ["", *paths]:
        ours, theirs = f"{archive}{path}", f"{folder}{path}"
        assert {*map(described, storage.list_dir(ours))} == {*map(described, storage.list_dir(theirs))}
        entry = storage.stat(theirs)
        assert not path or described(storage.stat(ours)) == described(entry)
        if entry is None:
            assert storage.read_if_there([ours]) == [None]
            with pytest.raises(MissingFileError):
                storage.open_read(ours)
            continue
        assert storage.real_path(ours).removeprefix(archive) == os.path.realpath(theirs)[len(str(folder)) :]
        if not entry.is_dir:
            data = storage.read(theirs)
            spans = [(0, 16), (0, 1 << 24), (chance.randint(0, len(data)), 5000), (len(data) + 1, 4)]
            parts = storage.read_ranges([(ours, *span) for span in spans])
            assert parts == [data[start : start + length] for start, length in spans]
            with storage.open_read(ours) as file:
                assert (file.read(), file.seek(len(data) // 2)) == (data, len(data) // 2)
                assert file.read(9) == data[len(data) // 2 :][:9]


@pytest.mark.parametrize(
    "command",
    ["zip -qry ../t.zip .", "zip -qry -fz ../t.zip .", "zip -qr - . | cat > ../t.zip", "tar czf ../t.tgz ."],
)
def test_the_archives_of_the_usual_programs(tmp_path, mount, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    for number, name in enumerate(NAMES):
        put(tmp_path / "tree" / name / name, name.encode(errors="replace") * number)
    subprocess.run(command, shell=True, cwd=tmp_path / "tree", check=True)
    assert contents(mount(next(tmp_path.glob("t.*"))).path) == contents(tmp_path / "tree")


def test_a_listing_is_sorted_by_name(tmp_path, mount):
    names = ["a.b", "a/z", "a-1", "b", "a b/c/d", "A"]
    archive = mount(zip_of(tmp_path / "a.zip", [(name, b"") for name in names]))
    assert [entry.name for entry in storage.list_dir(archive.path)] == ["A", "a", "a b", "a-1", "a.b", "b"]


def test_a_unicode_path_field_gives_the_name(tmp_path, mount):
    info = RawName.of("кот.jpg", "cp866", system=0)
    field = struct.pack("<BI", 1, zlib.crc32("кот.jpg".encode("cp866"))) + "кот.jpg".encode()
    info.extra = struct.pack("<HH", 0x7075, len(field)) + field
    assert contents(mount(zip_of(tmp_path / "a.zip", [(info, b"1")])).path) == {"кот.jpg": b"1"}


@pytest.mark.parametrize("make, name", [(zip_of, "a.zip"), (tar_of, "a.tar")])
def test_odd_names_are_read_as_unpacking_leaves_them_and_are_warned_of(tmp_path, mount, make, name):
    members = [("../up", b"1"), ("/root", b"2"), ("d/../../e", b"3"), ("twice", b"old"), ("./twice", b"new")]
    archive = mount(make(tmp_path / name, members))
    assert contents(archive.path) == {"up": b"1", "root": b"2", "d/e": b"3", "twice": b"new"}
    assert "../up" in archive.warnings[0] and "twice" in archive.warnings[1]


def test_no_path_or_link_leads_out_of_an_archive(tmp_path, mount):
    beside = put(tmp_path / "beside", b"not in the archive")
    links = {"relative": "../beside", "absolute": str(beside), "rooted": "/file", "up": "..", "loop": "loop"}
    members = [(name, (tarfile.SYMTYPE, target)) for name, target in links.items()]
    members += [("hard", (tarfile.LNKTYPE, "../beside")), ("file", b"1")]
    path = mount(tar_of(tmp_path / "a.tar", members)).path
    assert contents(path) == {"file": b"1"}
    for inner in (*links, "hard", "../beside", "up/beside"):
        assert storage.stat(f"{path}/{inner}") is None
        assert storage.read_if_there([f"{path}/{inner}"]) == [None]


def test_a_hard_link_has_the_bytes_that_its_target_had_then(tmp_path, mount):
    members = [("a", b"old"), ("b", (tarfile.LNKTYPE, "a")), ("a", b"new")]
    assert contents(mount(tar_of(tmp_path / "a.tar", members)).path) == {"a": b"new", "b": b"old"}


def test_an_archive_may_lie_in_another(tmp_path, mount):
    inner = tar_of(tmp_path / "inner.tgz", [("cat/1", b"1")], "w:gz").read_bytes()
    outer = mount(zip_of(tmp_path / "outer.zip", [("d/inner.tgz", inner)]))
    assert contents(mount(f"{outer.path}/d/inner.tgz").path) == {"cat/1": b"1"}


@pytest.mark.parametrize("flavour", ["deflated.zip", "tar.gz"])
def test_unpickling_opens_an_archive_once_in_another_process(tmp_path, mount, flavour):
    archive = mount(pack(put(tmp_path / "d/cat/1.txt", "one").parent.parent, flavour))
    code = """
import json, pickle, sys
from shardwright import storage
first, second = (pickle.loads(bytes.fromhex(sys.argv[1])) for _ in range(2))
print(json.dumps([first is second, storage.read(first.path + "/cat/1.txt").decode()]))
"""
    assert run_python(code, pickle.dumps(archive).hex()) == [True, "one"]


def test_a_tar_that_changes_is_not_read_by_its_old_index(tmp_path, mount):
    archive = mount(tar_of(tmp_path / "a.tar", [("a", b"1")]))
    os.utime(tar_of(tmp_path / "a.tar", [("b", b"2")]), (0, 0))
    with pytest.raises(DataError, match=r"a\.tar changed"):
        storage.read(f"{archive.path}/a")


def patched(path, signature, offset, form, *values):
    """A zip with a field of its last record of some kind written over."""
    data = bytearray(path.read_bytes())
    struct.pack_into(form, data, data.rindex(signature) + offset, *values)
    return put(path, bytes(data))


@pytest.mark.parametrize(
    "field, message",
    [
        ((b"PK\1\2", 8, "<H", 1), r"is encrypted: b\.jpg needs a password"),
        ((b"PK\1\2", 10, "<H", 9), r"b\.jpg compressed with Deflate64"),
        ((b"PK\1\2", 16, "<I", 7), r"b\.jpg fails its CRC"),
        ((b"PK\1\2", 24, "<I", 10), r"b\.jpg unpacks to more than its stated 10 bytes"),
        ((b"PK\1\2", 24, "<I", 5000), r"b\.jpg unpacks to less"),
        ((b"PK\1\2", 24, "<I", 1 << 31), "over 200 times"),
        ((b"PK\1\2", 42, "<I", 0), "overlap"),
        ((b"PK\1\2", 42, "<I", 1 << 20), "outside itself"),
        ((b"PK\3\4", 0, "<I", 0), r"b\.jpg has a wrong header"),
        ((b"PK\5\6", 0, "<I", 0), "cut short"),
        ((b"PK\1\2", 34, "<H", 1), "one part of a zip in several files"),
    ],
)
def test_a_zip_that_cannot_be_read_says_why(tmp_path, mount, field, message):
    path = patched(zip_of(tmp_path / "a.zip", [("a.jpg", bytes(1000)), ("b.jpg", bytes(1000))]), *field)
    with pytest.raises(DataError, match=rf"a\.zip.*{message}"):
        contents(mount(path).path)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_part_of_a_large_member_is_not_read_unchecked(tmp_path, mount, method):
    path = patched(zip_of(tmp_path / "a.zip", [("big", bytes(1 << 20))], method), b"PK\1\2", 16, "<I", 7)
    with pytest.raises(DataError, match="big fails its CRC"):
        storage.read_ranges([(f"{mount(path).path}/big", 5000, 10)])


def test_a_name_cannot_be_both_a_link_and_a_folder(tmp_path, mount):
    with pytest.raises(DataError, match="holds d both as a folder"):
        mount(tar_of(tmp_path / "a.tar", [("d", (tarfile.SYMTYPE, "..")), ("d/x", b"")]))


@pytest.mark.parametrize("flavour", ["stored.zip", "zip64.zip", "tar", "tar.gz"])
@pytest.mark.parametrize(
    "limit, value",
    [("MAX_ARCHIVE_MEMBERS", 9), ("MAX_ARCHIVE_NAME_BYTES", 5), ("MAX_ARCHIVE_NAMES_BYTES", 50)],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, mount, monkeypatch, flavour, limit, value):
    for number in range(10):
        put(tmp_path / f"d/{number:04d}.jpg", b"")
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(DataError, match=r"past a limit.*unpack it"):
        mount(pack(tmp_path / "d", flavour))


def test_a_zip_whose_record_swallows_the_next_is_refused(tmp_path, mount):
    data = bytearray(zip_of(tmp_path / "a.zip", [("a.jpg", b"1"), ("b.jpg", b"2")]).read_bytes())
    struct.pack_into("<H", data, data.index(b"PK\1\2") + 32, 500)  # The length of its comment.
    with pytest.raises(DataError, match=r"a\.zip is damaged.*runs into the next"):
        mount(put(tmp_path / "a.zip", bytes(data)))


def test_a_failed_read_is_not_taken_for_a_damaged_zip(tmp_path, mount, monkeypatch):
    def answer(method, path, headers, body):
        return (200, {}, bytes(100)) if method == "HEAD" else (401, {}, b"")

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with servers.answering(answer) as port, pytest.raises(StorageError, match="credentials"):
        mount(f"http://127.0.0.1:{port}/a.zip")


def test_a_gzip_bomb_is_refused_early_and_leaves_nothing(tmp_path, mount):
    header = tarfile.TarInfo("a.jpg")
    header.size = 1 << 32
    path = put(tmp_path / "a.tgz", gzip.compress(header.tobuf()) + gzip.compress(bytes(1 << 22)) * 1024)
    with pytest.raises(DataError, match=r"unpack to 13[45],\d+,\d+ or more"):
        mount(path)
    assert not list(storage.walk(str(tmp_path / "scratch")))


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_cut_or_garbled_archive_gives_a_data_error_or_sound_bytes(tmp_path, mount, flavour):
    chance = random.Random(flavour)
    files = {f"c{number % 2}/{number}.jpg": chance.randbytes(40) * number for number in range(5)}
    for name, data in files.items():
        put(tmp_path / "d" / name, data)
    (tmp_path / "d/link").symlink_to("c1/1.jpg")
    path = pack(tmp_path / "d", flavour)
    whole = path.read_bytes()
    length = len(whole.rstrip(b"\0"))
    for _ in range(30):
        with pytest.raises(DataError, match=path.name):
            mount(put(path, whole[: chance.randrange(length)]))
    for _ in range(200):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(length - 4)
            data[at : at + 4] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(4)])
        try:
            found = contents(mount(put(path, bytes(data))).path)
        except DataError as error:
            assert path.name in str(error)
        else:
            # A plain tar has no checksum of its files. A link's target is a file if its mode is garbled.
            assert flavour == "tar" or set(found.values()) <= {*files.values(), b"c1/1.jpg"}
