"""Well-known downloads, each with the one command that the manual gives."""

import shutil
import zlib
from pathlib import Path

import pytest
from downloads import DOWNLOADS, as_shipped, truth_of
from support import encoded, picture, put

import shardwright
from shardwright.errors import DataError


def lines_of(labels):
    return as_shipped(labels).splitlines()


def parted_by(separator):
    return lambda labels: as_shipped(labels._replace(separator=separator))


WAYS_TO_SAVE = {
    "as shipped": as_shipped,
    "commas": parted_by(","),
    "semicolons": parted_by(";"),
    "tabs": parted_by("\t"),
    "bars": parted_by(" | "),
    "spaces": parted_by(" "),
    "aligned": parted_by("   "),
    "CRLF": lambda labels: "\r\n".join(lines_of(labels)),
    "CR": lambda labels: "\r".join(lines_of(labels)),
    "UTF-16": lambda labels: as_shipped(labels).encode("utf-16"),
    "BOM": lambda labels: as_shipped(labels).encode("utf-8-sig"),
    "blank lines": lambda labels: "\n" + "\n \n".join(lines_of(labels)) + "\n\n",
    "empty rows": lambda labels: "".join(f"{labels.separator * 2}\n{line}\n" for line in lines_of(labels)),
    "title": lambda labels: "Exported by the lab\n\n" + as_shipped(labels),
    "short title": lambda labels: "Our data\n" + as_shipped(labels),
    "title with a comma": lambda labels: "Données, 2019\n" + as_shipped(labels),
    "remark": lambda labels: "#Image CLASS-ID SPECIES BREED\n" + as_shipped(labels),
    "quotes": lambda labels: "".join('"' + row.replace(" ", '","') + '"\n' for row in labels.rows),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_gives_its_truth_however_its_lists_are_saved(scan, tmp_path, name, way):
    download = DOWNLOADS[name]
    assert truth_of(scan(download.write(tmp_path, WAYS_TO_SAVE[way]), **download.flags)) == download.truth


@pytest.mark.parametrize("name", DOWNLOADS)
def test_the_letter_case_of_a_lists_name_does_not_matter(scan, tmp_path, name):
    download = DOWNLOADS[name]
    download.write(tmp_path)
    for path in (tmp_path / path for path in download.lists):
        path.rename(path.with_name(path.name.upper()))
    flags = {flag: value for flag, value in download.flags.items() if flag != "labels"}
    assert truth_of(scan(tmp_path, **flags)) == download.truth


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_is_read_in_its_wrapper_and_in_its_zip(scan, tmp_path, name):
    download = DOWNLOADS[name]
    download.write(tmp_path / "unpacked/data-1.0")
    archive = shutil.make_archive(str(tmp_path / "download"), "zip", tmp_path / "unpacked")
    for source in (tmp_path / "unpacked", archive):
        assert truth_of(scan(source, **download.flags)) == download.truth
    # The archive is often left beside what came out of it.
    put(tmp_path / "unpacked/data-1.0.zip", "")
    if "labels" not in download.flags:
        assert truth_of(scan(tmp_path / "unpacked", **download.flags)) == download.truth


@pytest.mark.parametrize("name", [name for name, download in DOWNLOADS.items() if download.flags])
def test_with_no_flag_a_download_gives_its_truth_or_a_command_that_does(scan, scan_suggested, tmp_path, name):
    download = DOWNLOADS[name]
    try:
        scans = [scan(download.write(tmp_path))]
    except DataError as error:
        scans = scan_suggested(error)
    assert download.truth in [truth_of(found) for found in scans]


def test_split_lists_take_their_labels_from_a_pattern_inside_a_wrapper(scan, tmp_path):
    download = DOWNLOADS["Oxford-IIIT Pet"]
    download.write(tmp_path / "archive/pets")
    truth = {
        path: (split, {"1": "Manx", "2": "pug"}[label]) for path, (split, label) in download.truth.items()
    }
    assert truth_of(scan(tmp_path, label_pattern=r"([^/]+)_\d+\.jpg")) == truth


@pytest.mark.parametrize("name", ["Food-101", "CUB-200-2011"])
def test_a_zipped_download_builds_with_one_command(tmp_path, name):
    download = DOWNLOADS[name]
    download.write(tmp_path / "unpacked/data", image=lambda path: encoded(picture(zlib.crc32(path.encode()))))
    archive = shutil.make_archive(str(tmp_path / "download"), "zip", tmp_path / "unpacked")
    shardwright.build(archive, tmp_path / "out", workers=1, formats="webdataset")
    for split in ("train", "test"):
        loader = shardwright.open(tmp_path / "out/download", split)
        built = {sample["id"].rpartition("/")[2]: loader.classes[sample["label"]] for sample in loader}
        expected = [(Path(path), label) for path, (own, label) in download.truth.items() if own == split]
        assert {Path(key).stem: label for key, label in built.items()} == {
            path.stem: label for path, label in expected
        }
