"""Random label files of known truth. Each is read as that truth, or gets a command that gives it."""

import random
import shutil
from typing import NamedTuple

import pytest
from downloads import truth_of
from hypothesis import given, settings
from hypothesis import strategies as st
from support import put, suggested_commands

from shardwright.errors import ShardwrightError

CLASSES = [("cat", "dog"), ("bus", "car", "train"), ("0", "1", "2"), ("Café", "n01"), ("mask", "no_mask")]
SPLITS = [("train", "test"), ("train", "val", "test"), ("train", "valid")]
IMAGE_NAMES = ["{}", "{:06d}", "IMG_{:04d}", "a{}f"]
LIST_NAMES = ["{}.txt", "{}.csv", "{}_list.txt", "meta/{}.txt", "splits/{}01.txt", "labels/pets_{}.tsv"]
HEADINGS = ["file_name", "image_id", "Image", "path", "img"]
WAYS = [
    "bare lists",
    "lists with labels",
    "lists with the label first",
    "a table a split",
    "one-hot tables",
    "a table with splits",
    "a table and bare lists",
    "a table and a partition",
    "joined by id",
]


class Image(NamedTuple):
    number: int
    path: str
    written: str  # As the label files name it.
    split: str
    label: str


def make_images(rng, way):
    name = rng.choice(IMAGE_NAMES)
    extension = rng.choice([".jpg", ".JPEG", ".png"])
    top = rng.choice(["images/", "data/img/", "JPEGImages/"])
    folder = "{label}/" if way == "bare lists" else rng.choice(["", "{label}/", "{split}/", "part_{half}/"])
    classes = rng.choice(CLASSES)
    has_extension = way in ("joined by id", "lists with the label first") or rng.random() < 0.6
    written_folders = rng.randrange(3)
    numbers = iter(rng.sample(range(10, 99), 40))
    for split in rng.choice(SPLITS):
        for label in classes:
            for half in (1, 2):
                number = next(numbers)
                inner = folder.format(label=label, split=split, half=half)
                stem = name.format(number)
                written = ["", inner, top + inner][written_folders] + stem + extension * has_extension
                yield Image(number, top + inner + stem + extension, written, split, label)


def make_files(rng, way, images):
    """The rows of each label file, by its path."""
    heading = rng.choice(HEADINGS)
    classes = list(dict.fromkeys(image.label for image in images))
    list_name = rng.choice(LIST_NAMES)

    def one_a_split(header, row):
        splits = dict.fromkeys(image.split for image in images)
        return {
            list_name.format(split): [*header, *(row(image) for image in images if image.split == split)]
            for split in splits
        }

    def one_table(header, row):
        return [*header, *map(row, images)]

    def with_label(image):
        return [image.written, image.label]

    table_name = rng.choice(["labels.csv", "data.csv", "ground_truth.txt", "meta/annotations.tsv"])
    labels = {table_name: one_table([[heading, "label"]], with_label)}
    match way:
        case "bare lists":
            return one_a_split([], lambda image: [image.written])
        case "lists with labels":
            return one_a_split([], with_label)
        case "lists with the label first":
            return one_a_split([], lambda image: [image.label, image.written])
        case "a table a split":
            return one_a_split([[heading, "label"]], with_label)
        case "one-hot tables":
            return one_a_split(
                [[heading, *classes]],
                lambda image: [image.written, *(str(int(name == image.label)) for name in classes)],
            )
        case "a table with splits":
            header = [[heading, "label", "split"]]
            return {table_name: one_table(header, lambda image: [*with_label(image), image.split])}
        case "a table and bare lists":
            return labels | one_a_split([], lambda image: [image.written])
        case "a table and a partition":
            return labels | {"partition.txt": one_table([], lambda image: [image.written, image.split])}
    return {
        "images.txt": one_table([], lambda image: [str(image.number + 100), image.written]),
        "image_labels.txt": one_table([], lambda image: [str(image.number + 100), image.label]),
        "split.txt": one_table([], lambda image: [str(image.number + 100), image.split]),
    }


def make_tree(rng, place):
    way = rng.choice(WAYS)
    images = list(make_images(rng, way))
    if rng.random() < 0.5:
        rng.shuffle(images)
    source = place / "download"
    root = source.joinpath(*rng.choices(["archive", "pets-1.0", "data"], k=rng.choice([0, 0, 1, 2])))
    for image in images:
        put(root / image.path, image.path.encode())
    separator = rng.choice([",", ";", "\t", " "])
    line_end = rng.choice(["\n", "\r\n", "\n\n"])
    encoding = rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32"])
    title = rng.choice(["", "", f"Exported by the lab{line_end}"])
    case = rng.choice([str, str, str.upper, str.title])
    for path, rows in make_files(rng, way, images).items():
        text = title + "".join(separator.join(row) + line_end for row in rows)
        put(root / case(path), text.encode(encoding))
    if packing := rng.choice([None, None, None, "zip", "gztar"]):
        source = shutil.make_archive(place / "packed", packing, source)
    return source, way, {image.path: (image.split, image.label) for image in images}


@pytest.mark.parametrize("seed", range(250))
def test_label_files_give_their_truth_or_a_command_that_does(scan, scan_suggested, tmp_path, seed):
    source, way, truth = make_tree(random.Random(seed), tmp_path)
    try:
        found = scan(source)
    except ShardwrightError as error:
        assert truth in map(truth_of, scan_suggested(error)), (way, error)
        return
    if "may give the splits" in found.said():  # Beside `labels.csv`, further files are only offered.
        [found] = scan_suggested(found.said())
    assert truth_of(found) == truth, (way, found.said())


PIECES = st.sampled_from(
    [
        *("a/1.jpg", "2.jpg", "a/1", "2", "1", "0", "-1", "0.5", "cat", "a", "train", "test", "é", "²", "_"),
        *(
            "image",
            "label",
            "id",
            "split",
            "image_id",
            "../",
            "/",
            "\\",
            "#",
            '"',
            "'",
            "{",
            "[",
            ":",
            "}",
            "]",
        ),
        *(",", ";", "\t", "|", " ", " ", "\n", "\n", "\n", "\r", "\0", "\ufeff", "\xa0", "\x0c"),
    ]
)
TEXTS = st.lists(PIECES, max_size=24).map("".join)
FILE_NAMES = (
    "train.txt",
    "test.csv",
    "images.txt",
    "image_labels.txt",
    "split.txt",
    "classes.txt",
    "labels.json",
)
FLAGS = [
    {},
    {"columns": ("image", "label")},
    {"columns": ("_", "image", "split")},
    {"multi_label": True},
    {"label_field": "a"},
    {"label_separator": " ", "multi_label": True},
    {"target_field": ("label",)},
]


@pytest.fixture(scope="module")
def three_images(tmp_path_factory):
    root = tmp_path_factory.mktemp("fuzz")
    for path in ("a/1.jpg", "b/2.jpg", "b/3.jpg"):
        put(root / path, path)
    return root


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(FILE_NAMES), TEXTS, min_size=1), st.sampled_from(FLAGS), st.booleans())
def test_any_text_gives_images_of_the_source_or_one_of_our_errors(
    scan, three_images, files, flags, is_flagged
):
    for name in FILE_NAMES:
        (three_images / name).unlink(missing_ok=True)
    for name, text in files.items():
        put(three_images / name, text.encode())
    try:
        found = scan(three_images, labels=tuple(files) if is_flagged else None, **flags)
    except ShardwrightError as error:
        assert all(command[0] == "build" for command in suggested_commands(error))
        return
    assert set(found.images) <= {b"a/1.jpg", b"b/2.jpg", b"b/3.jpg"}
