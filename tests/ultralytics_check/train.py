"""Trains a model from its YAML for one step, in Ultralytics' own environment. Usage: MODEL DATA

It prints what Ultralytics made of each split, and the step's losses.
"""

import json
import os
import shutil
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": os.getcwd()}

import matplotlib
from ultralytics import YOLO, settings
from ultralytics.utils import USER_CONFIG_DIR

settings.update(sync=False)
for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # It would download them.
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), USER_CONFIG_DIR / font)


def contents(dataset):
    """By each image's name, its class or its objects' classes and boxes. Corrupt ones are left out."""
    if hasattr(dataset, "samples"):
        return {Path(path).name: label for path, label, *_ in dataset.samples}
    return {
        Path(one["im_file"]).name: {"labels": one["cls"].ravel().tolist(), "xywh": one["bboxes"].tolist()}
        for one in dataset.labels
    }


model = YOLO(sys.argv[1])
model.train(
    data=sys.argv[2],
    epochs=1,
    batch=32,
    nbs=32,
    imgsz=128,
    device="cpu",
    workers=0,
    pretrained=False,
    amp=False,
    plots=False,
    project=os.getcwd(),
)
trainer = model.trainer
losses = trainer.label_loss_items(trainer.tloss)
result = {
    "train": contents(trainer.train_loader.dataset),
    "val": contents(trainer.test_loader.dataset),
    "names": list(trainer.data["names"].values()),
    "losses": {name: float(loss) for name, loss in losses.items()},
    "steps": trainer.ema.updates,
}
print(f"\n{json.dumps(result)}")
