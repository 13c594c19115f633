"""Fine-tune Hugging Face's DETR, and score its boxes with pycocotools.

pip install transformers timm scipy pycocotools
shardwright build coco out
python examples/train_detr.py out/coco --size 480 --steps 1000
"""

import argparse
import itertools
import json

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_convert
from torchvision.transforms.v2.functional import normalize
from transformers import DetrForObjectDetection

import shardwright as sw

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pixel_values(images):
    return normalize(torch.stack(images), MEAN, STD)


def detr_labels(target, size):
    """DETR counts classes from 0, and takes a box as its centre and sides, in fractions of the image."""
    is_single = ~target["iscrowd"]
    boxes = box_convert(target["boxes"][is_single], "xyxy", "cxcywh") / size
    return {"class_labels": target["labels"][is_single] - 1, "boxes": boxes}


def annotations_of(target):
    boxes = box_convert(target["boxes"], "xyxy", "xywh").tolist()
    rows = zip(boxes, target["labels"].tolist(), target["area"].tolist(), target["iscrowd"].tolist())
    return [
        {"image_id": target["image_id"], "bbox": box, "category_id": label, "area": area, "iscrowd": iscrowd}
        for box, label, area, iscrowd in rows
    ]


def detections_of(logits, boxes, image_id, size):
    scores, classes = logits.softmax(-1)[:, :-1].max(-1)  # The last class is "no object".
    rows = zip(box_convert(boxes * size, "cxcywh", "xywh").tolist(), classes.tolist(), scores.tolist())
    return [
        {"image_id": image_id, "bbox": box, "category_id": index + 1, "score": score}
        for box, index, score in rows
    ]


@torch.no_grad()
def evaluate(model, batches, size):
    """In the pixels delivered, which also decide whether pycocotools calls an object small or large."""
    model.eval()
    images, annotations, detections = [], [], []
    for pixels, targets in batches:
        output = model(pixel_values=pixel_values(pixels))
        for target, logits, boxes in zip(targets, output.logits, output.pred_boxes):
            images.append({"id": target["image_id"]})
            annotations += annotations_of(target)
            detections += detections_of(logits, boxes, target["image_id"], size)

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": images,
        # pycocotools misses an annotation whose id is 0.
        "annotations": [{"id": number, **one} for number, one in enumerate(annotations, 1)],
        "categories": [{"id": index + 1} for index in range(model.config.num_labels)],
    }
    truth.createIndex()
    scores = COCOeval(truth, truth.loadRes(detections), "bbox")
    scores.evaluate()
    scores.accumulate()
    scores.summarize()
    return {"images": len(truth.imgs), "objects": len(truth.anns), "map": scores.stats[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="OUT/NAME, with `objects`, and the splits train and val")
    parser.add_argument("--model", default="facebook/detr-resnet-50")
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--size", type=int, default=480, help="the side of the padded images")
    parser.add_argument("--batch", type=int, default=2)
    options = parser.parse_args()

    shape = (options.size, options.size)
    train = sw.open(options.dataset, "train").shuffle(seed=0).repeat().resize(shape).flip()
    val = sw.open(options.dataset, "val").resize(shape)

    torch.manual_seed(0)
    model = DetrForObjectDetection.from_pretrained(
        options.model, id2label=dict(enumerate(train.classes)), ignore_mismatched_sizes=True
    ).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    batches = train.batch(options.batch).to_torch(as_supervised=True)
    for step, (images, targets) in enumerate(itertools.islice(batches, options.steps)):
        labels = [detr_labels(target, options.size) for target in targets]
        loss = model(pixel_values=pixel_values(images), labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")
    scores = evaluate(model, val.batch(options.batch).to_torch(as_supervised=True), options.size)
    print(json.dumps({"loss": loss.item(), **scores}))


if __name__ == "__main__":
    main()
