"""What a step is shown, and what is stored of what it gives."""

import json

import numpy as np
import pytest
from annotated_sources import coco, masks
from painted import as_stored, png, rejects_of, stored_samples
from PIL import Image
from stepping import built, each_object, halves, samples_of, take_lines, write_line
from support import class_folders, encoded, picture, put

import shardwright as sw
from shardwright.images import convert, jpeg
from shardwright.images.prepare import SourceImage
from shardwright.images.recipe import Recipe

WITH_ALL = {"fields": ["meta", "to_source"]}


def turned_jpeg(seed, size, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(picture(seed, size), exif=exif)


@pytest.mark.parametrize("resize", [None, 100, 24, (40, 30)])
def test_an_item_whose_pixels_were_only_read_is_stored_as_with_no_steps(tmp_path, resize):
    for orientation in range(1, 9):
        put(tmp_path / f"raw/a/{orientation}.jpg", turned_jpeg(orientation, (200, 150), orientation))
    put(tmp_path / "raw/b/gray.jpg", encoded(picture(0, (200, 150)).convert("L")))
    put(tmp_path / "raw/b/clear.png", encoded(picture(1, (200, 150)).convert("RGBA"), "PNG"))
    put(tmp_path / "raw/b/other.webp", encoded(picture(2, (200, 150)), "WEBP"))
    plain = sw.build(tmp_path / "raw", tmp_path / "plain", name="made", resize=resize)
    stepped, _ = built(
        tmp_path / "raw", tmp_path / "out", lambda item: item.image.any() and item, resize=resize
    )
    assert stepped["checksums_sha256"] and stepped["shards"] == plain["shards"]


def test_an_image_is_decoded_once_and_not_for_its_size(monkeypatch):
    calls = []
    for module in (jpeg, convert):
        monkeypatch.setattr(
            module, "decode", lambda *given, real=module.decode: calls.append(1) or real(*given)
        )
    image = SourceImage(turned_jpeg(0, (200, 150), 6), Recipe(resize=100))
    assert (image.upright_wh(), calls) == ((150, 200), [])
    pixels = image.upright_pixels()
    assert pixels.shape == (200, 150, 3) and image.upright_pixels() is pixels
    assert image.prepared().size == (100, 133) and image.prepared_from(pixels[:50]).size == (150, 50)
    assert len(calls) == 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_crops_of_crops_have_the_sources_pixels_boxes_and_way_back(tmp_path, orientation):
    random = np.random.default_rng(orientation)
    upright = random.integers(0, 100, (60, 90, 3), np.uint8)
    upright[20:35, 30:70] = 255
    put(tmp_path / "raw/train/a.png", png(np.asarray(as_stored(upright, orientation)), orientation))
    polygon = [30, 20, 70, 20, 70, 35, 30, 35]
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 90, "height": 60}],
        "categories": [{"id": 3, "name": "white"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 3, "bbox": [30, 20, 40, 15], "segmentation": [polygon]}
        ],
    }
    put(tmp_path / "raw/train/_annotations.coco.json", json.dumps(document))
    corners = random.integers(0, 15, (6, 2)).tolist()

    def cut(item):
        for left, top in corners:
            part = item.crop((10, 5, 80, 55)).crop((left, top, left + 40, top + 30))
            assert np.array_equal(part.objects["masks"][0], part.image[..., 0] == 255)
            yield part.replace(meta={"box": str(part.objects["boxes"][0].tolist()), "at": f"{left} {top}"})

    built(tmp_path / "raw", tmp_path / "out", cut, annotations_on="upright")
    samples = samples_of(tmp_path / "out/made", fields=["meta", "to_source", "masks"])
    assert len(samples) == len(corners)
    for sample in samples.values():
        left, top = np.add(list(map(int, sample["meta"]["at"].split())), (10, 5))
        assert np.array_equal(sample["image"], upright[top : top + 30, left : left + 40])
        assert sample["to_source"].tolist() == [[1, 0, left], [0, 1, top]]
        assert np.array_equal(sample["objects"]["masks"][0], sample["image"][..., 0] == 255)
        expected = [30 - left, 20 - top, min(70 - left, 40), min(35 - top, 30)]
        assert sample["objects"]["boxes"].tolist() == [expected] == [json.loads(sample["meta"]["box"])]


def test_crops_of_objects_are_numbered_labelled_and_resized(tmp_path):
    raw = tmp_path / "raw"
    coco(raw)
    _, plain = built(raw, tmp_path / "plain")
    manifest, crops = built(raw, tmp_path / "out", each_object, resize=(16, 16), fit="stretch")
    names = sw.open(tmp_path / "plain/made", split="train").classes
    for split, samples in plain.items():
        expected = {
            f"{sample_id}#{number}": names[label]
            for sample_id, sample in samples.items()
            for number, label in enumerate(sample["objects"]["labels"])
        }
        classes = sw.open(tmp_path / "out/made", split=split).classes
        assert expected and {key: classes[crop["label"]] for key, crop in crops[split].items()} == expected
        assert all([0, 0, 16, 16] in crop["objects"]["boxes"].tolist() for crop in crops[split].values())
    assert [step["name"] for step in manifest["recipe"]["steps"]] == ["each_object"]


def test_a_class_mask_is_shown_with_its_names_and_follows_a_crop(tmp_path):
    masks(tmp_path / "raw")
    _, plain = built(tmp_path / "raw", tmp_path / "plain")

    def describe(item):
        mask = item.segmentation
        return item.replace(meta={"names": " ".join(mask.names), "total": mask.sum()})

    built(tmp_path / "raw", tmp_path / "out", halves, describe)
    classes = sw.open(tmp_path / "plain/made", split="train").classes
    for sample_id, sample in samples_of(tmp_path / "out/made", **WITH_ALL).items():
        whole, _, half = sample_id.rpartition("#")
        expected = np.hsplit(plain["train"][whole]["segmentation"], 2)[int(half)]
        assert np.array_equal(sample["segmentation"], expected)
        assert sample["meta"]["total"] == expected.sum()
        assert list(classes)[: len(sample["meta"]["names"].split())] == sample["meta"]["names"].split()


def test_replaced_pixels_labels_and_meta_are_stored(tmp_path):
    class_folders(tmp_path / "raw", 2, extension="png")
    memory = np.empty((40, 48, 3), np.uint8)

    def invert(item):
        np.subtract(255, item.image, out=memory)
        meta = {"mean": item.image.mean(dtype=np.float32), "nothing": float("nan")}
        return item.replace(image=memory, label=item.label.upper(), meta=meta)

    built(tmp_path / "raw", tmp_path / "out", invert)
    assert list(sw.open(tmp_path / "out/made", split="train").classes) == ["CAT", "DOG"]
    for sample_id, sample in samples_of(tmp_path / "out/made", **WITH_ALL).items():
        original = np.asarray(Image.open(tmp_path / "raw" / sample_id))
        assert np.array_equal(sample["image"], 255 - original)
        assert sample["meta"] == {"mean": pytest.approx(original.mean()), "nothing": None}


def test_an_image_of_another_size_leads_back_to_the_source_or_is_refused(tmp_path):
    def halve(item):
        return item.replace(image=item.image[::2, ::2])

    built(class_folders(tmp_path / "raw", 1), tmp_path / "out", halve)
    for sample in samples_of(tmp_path / "out/made", fields=["to_source"]).values():
        assert sample["image"].shape == (20, 24, 3) and sample["to_source"].tolist() == [[2, 0, 0], [0, 2, 0]]
    coco(tmp_path / "coco")
    with pytest.raises(sw.DataError, match=r"step halve failed on .*would leave its objects behind"):
        built(tmp_path / "coco", tmp_path / "other", halve)


def write_into_image(item):
    item.image[0] = 0
    return item


def write_into_boxes(item):
    item.objects["boxes"][:] = 0
    return item


def set_label(item):
    item.label = "cat"
    return item


def leave(item):
    raise SystemExit(3)


def stop_iteration(item):
    return next(iter(()))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda item: 1 / 0, r"ZeroDivisionError: division by zero \(in <lambda>, line \d+\)"),
        (leave, "SystemExit: 3"),
        (stop_iteration, "StopIteration"),
        (write_into_image, "work on a copy"),
        (write_into_boxes, "work on a copy"),
        (set_label, "item.replace"),
        (lambda item: False, "it gave bool False"),
        (lambda item: item.image, "it gave ndarray"),
        (lambda item: [item, "more"], "it gave str"),
        (lambda item: item.replace(image=item.image / 255), "this is float64"),
        (lambda item: item.replace(image=item.image[:, ::-1].copy()), "flipped or turned image would leave"),
        (lambda item: item.replace(label=3), "a label is a class's name"),
        (lambda item: item.replace(meta={"when": {1}}), "not set"),
        (lambda item: item.crop((70, 0, 90, 10)), "holds nothing of an image of 64x48"),
    ],
)
def test_a_fault_of_a_step_fails_the_build_and_names_the_step_and_the_sample(tmp_path, function, words):
    coco(tmp_path / "raw")
    with pytest.raises(sw.DataError, match=rf"(?s)the step \w+ failed on \S+\.jpg.*{words}"):
        built(tmp_path / "raw", tmp_path / "out", function)
    assert not (tmp_path / "out/made").exists()


class Batches(sw.Step):
    batch_size = 4

    def __init__(self, log):
        self.log = str(log)

    def setup(self):
        import os

        write_line(f"{self.log}.setup", os.getpid())

    def process(self, items):
        write_line(self.log, len(items))
        try:
            means = [item.image.mean() for item in items]
        except Exception as error:
            raise RuntimeError("a step's own words") from error
        if any(item.id == "cat/0003.jpg#1" for item in items):
            raise sw.Reject("too\ndark")
        return [item.replace(meta={"mean": mean}) for item, mean in zip(items, means)]


def test_batches_are_set_up_once_and_lose_only_the_bad_samples(tmp_path):
    raw, log = class_folders(tmp_path / "raw", 20), tmp_path / "log"
    put(raw / "dog/0001.jpg", (raw / "dog/0001.jpg").read_bytes()[:-300])
    _, samples = built(raw, tmp_path / "out", halves, Batches(log), max_errors=2, workers=2)
    rejects = rejects_of(tmp_path / "out/made/1.0.0")
    assert rejects.keys() == {"cat/0003.jpg#1", "dog/0001.jpg"}
    assert rejects["cat/0003.jpg#1"] == "Batches: too dark" and "truncated" in rejects["dog/0001.jpg"]
    assert len(samples["train"]) == 77 and max(take_lines(log)) == "4"
    processes = take_lines(tmp_path / "log.setup")
    assert len(processes) == len(set(processes)) <= 2
    with pytest.raises(sw.DataError, match="--max-errors 2"):
        built(raw, tmp_path / "other", halves, Batches(log))


@pytest.mark.parametrize(
    ("process", "words"),
    [
        (lambda self, items: items[::-1], "Keep the results in the items' order"),
        (lambda self, items: items[1:], r"took \d items and gave \d results"),
        (lambda self, items: None, "gave no list"),
        (lambda self, items: [items[0]] * (1 // (len(items) == 1)), r"ZeroDivisionError.*in a batch of"),
    ],
)
def test_a_batch_must_give_a_result_for_each_item(tmp_path, process, words):
    faulty = type("Faulty", (sw.Step,), {"batch_size": 8, "process": process})
    with pytest.raises(sw.DataError, match=words):
        built(class_folders(tmp_path / "raw", 30), tmp_path / "out", faulty)


def test_a_reject_takes_back_what_a_generator_gave_before_it(tmp_path):
    def two(item):
        yield item
        if item.id == "cat/0001.jpg":
            raise sw.Reject("no second")
        yield item

    built(class_folders(tmp_path / "raw", 2, classes=["cat"]), tmp_path / "out", two, halves, max_errors=1)
    _, stored = stored_samples(tmp_path / "out/made/1.0.0")
    assert sorted(stored) == [f"cat/0000.jpg#{first}#{second}" for first in (0, 1) for second in (0, 1)]


def test_a_step_is_not_shown_boxes_on_a_guessed_frame(tmp_path):
    coco(tmp_path / "raw")
    image = next((tmp_path / "raw").rglob("*.jpg"))
    put(image, turned_jpeg(0, (64, 48), orientation=3))
    with pytest.raises(sw.UsageError, match=f"{image.name}.*--annotations-on upright or stored"):
        built(tmp_path / "raw", tmp_path / "out", each_object)
    built(tmp_path / "raw", tmp_path / "out", each_object, annotations_on="stored")
