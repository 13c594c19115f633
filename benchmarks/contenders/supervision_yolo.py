"""supervision's conversion of COCO to YOLO, with the images. Usage: COCO_FOLDER OUT"""

import sys

from supervision import DetectionDataset

source, out = sys.argv[1:]
dataset = DetectionDataset.from_coco(
    f"{source}/images/train2017", f"{source}/annotations/instances_train2017.json"
)
dataset.as_yolo(f"{out}/images/train", f"{out}/labels/train", f"{out}/data.yaml")
