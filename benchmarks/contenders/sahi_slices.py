"""SAHI's `slice_coco`, into JPEGs. Usage: COCO_FOLDER OUT SIDE OVERLAP MIN_VISIBLE"""

import json
import sys

from sahi.slicing import slice_coco

source, out, side, overlap, min_visible = sys.argv[1:]
sliced, _ = slice_coco(
    f"{source}/annotations/instances_train2017.json",
    f"{source}/images/train2017",
    "tiles",
    output_dir=out,
    slice_height=int(side),
    slice_width=int(side),
    overlap_height_ratio=float(overlap),
    overlap_width_ratio=float(overlap),
    min_area_ratio=float(min_visible),
    out_ext=".jpg",
)
print(json.dumps([len(sliced["images"]), len(sliced["annotations"])]))
