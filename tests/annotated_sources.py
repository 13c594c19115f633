"""A small source of each annotated kind, made with none of our code. Pictures are 64 x 48."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from support import encoded, picture, put

SPLITS = {"train": (0, 1, 2), "val": (3, 4)}


def photo(seed):
    return encoded(picture(seed, (64, 48)))


def mask(number, values=(1, 2)):
    pixels = np.zeros((48, 64), np.uint8)
    for place, value in enumerate(values):
        pixels[4 + number : 20, 8 + 24 * place : 28 + 24 * place] = value
    return encoded(Image.fromarray(pixels), "PNG")


def coco_file(file_names, **annotation):
    images = [{"id": i, "file_name": name, "width": 64, "height": 48} for i, name in enumerate(file_names)]
    annotations = [
        {"id": i + 1, "image_id": i, "category_id": 3 + i % 2, "bbox": [8 + i, 12, 32, 24], **annotation}
        for i in range(len(images))
    ]
    categories = [{"id": 3, "name": "dog"}, {"id": 4, "name": "cat"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def voc_file(name="cat", left=9):
    box = f"<bndbox><xmin>{left}</xmin><ymin>13</ymin><xmax>40</xmax><ymax>36</ymax></bndbox>"
    size = "<size><width>64</width><height>48</height></size>"
    return f"<annotation>{size}<object><name>{name}</name>{box}</object></annotation>"


def labelme_file(image_path, *shapes):
    return json.dumps({"imagePath": image_path, "imageWidth": 64, "imageHeight": 48, "shapes": shapes})


def coco(root):
    for split, numbers in SPLITS.items():
        for i in numbers:
            put(root / f"{split}2017/{i}.jpg", photo(i))
        content = coco_file([f"{i}.jpg" for i in numbers], segmentation=[[10, 12, 40, 14, 20, 36]])
        put(root / f"annotations/instances_{split}2017.json", content)


def yolo(root):
    rows = ["0 0.375 0.5 0.5 0.5", "1 0.1 0.1 0.9 0.2 0.5 0.8", "", "1 0.5 0.5 0.25 0.25\n0 0.3 0.3 0.2 0.2"]
    put(root / "data.yaml", "train: images/train\nval: images/val\nnames: [dog, cat]\n")
    for split, numbers in SPLITS.items():
        for i in numbers:
            put(root / f"images/{split}/{i}.jpg", photo(i))
            if i < len(rows):
                put(root / f"labels/{split}/{i}.txt", rows[i])


def yolo_poses(root):
    put(root / "data.yaml", "train: images\nnames: [face]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\n")
    put(root / "images/0.jpg", photo(0))
    put(root / "labels/0.txt", "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.4 1")


def voc(root):
    put(root / "classes.txt", "background\ncat\ndog")
    for split, numbers in SPLITS.items():
        put(root / f"ImageSets/Main/{split}.txt", "\n".join(map(str, numbers)))
        for i in numbers:
            put(root / f"JPEGImages/{i}.jpg", photo(i))
            put(root / f"Annotations/{i}.xml", voc_file(("cat", "dog")[i % 2], 9 + i))
            put(root / f"SegmentationClass/{i}.png", mask(i))


def labelme(root):
    for split, numbers in SPLITS.items():
        for i in numbers:
            box = {"label": "cat", "shape_type": "rectangle", "points": [[8 + i, 12], [40, 36]]}
            polygon = {"label": "dog", "shape_type": "polygon", "points": [[10, 12], [40, 14], [20, 36]]}
            put(root / f"{split}/{i}.jpg", photo(i))
            put(root / f"{split}/{i}.json", labelme_file(f"{i}.jpg", box, polygon))


def masks(root):
    for split, numbers in SPLITS.items():
        for i in numbers:
            put(root / f"images/{split}/{i}.jpg", photo(i))
            put(root / f"masks/{split}/{i}.png", mask(i, [255]))


def table_of_boxes(root):
    for i in range(2):
        put(root / f"images/{i}.jpg", photo(i))
    put(
        root / "boxes.csv",
        "image,species,x,y,w,h\n0.jpg,cat,8,12,32,24\n0.jpg,dog,1,2,3,4\n1.jpg,cat,5,5,9,9",
    )


def table_of_tags(root):
    for i in range(3):
        put(root / f"train/{i}.jpg", photo(i))
    put(root / "train.csv", "image_name,tags\n0,bee daisy\n1,daisy\n2,")


def parquet(root):
    for split, numbers in SPLITS.items():
        rows = [
            {
                "image": {"bytes": photo(i), "path": f"{i}.jpg"},
                "objects": {"bbox": [[8 + i, 12, 32, 24]], "category": [("cat", "dog")[i % 2]]},
            }
            for i in numbers
        ]
        pq.write_table(pa.Table.from_pylist(rows), put(root / f"data/{split}-00000-of-00001.parquet", b""))


MAKERS = (coco, yolo, yolo_poses, voc, labelme, masks, table_of_boxes, table_of_tags, parquet)
