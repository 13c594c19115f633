"""What the tests of steps share."""

import functools
import os

import shardwright as sw


def built(source, out, *steps, **options):
    """The manifest, and each split's samples by their ids."""
    manifest = sw.build(source, out, name="made", steps=steps, **options)
    return manifest, {split: samples_of(out / "made", split) for split in manifest["splits"]}


def samples_of(dataset, split="train", **options):
    return {sample["id"]: sample for sample in sw.open(dataset, split=split, **options)}


def write_line(path, text):
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{text}\n".encode())
    os.close(descriptor)


def note_id(path, item):
    write_line(path, item.id)
    return item


def noting_ids(path):
    """A step that changes nothing, and writes down what it is given."""
    return sw.step(functools.partial(note_id, str(path)))


def take_lines(path):
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return sorted(lines)


@sw.step
def halves(item):
    middle = item.width // 2
    return [item.crop((0, 0, middle, item.height)), item.crop((middle, 0, item.width, item.height))]


@sw.step
def each_object(item):
    for box, name in zip(item.objects["boxes"], item.objects["names"]):
        yield item.crop(box).replace(label=name)
