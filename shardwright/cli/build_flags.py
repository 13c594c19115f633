"""The flags of `shardwright build`, in the groups that `--help` shows. `options.py` parses their values."""

import argparse
import re

from shardwright.dataset.layout import DEFAULT_FORMATS
from shardwright.outputs import all_outputs

_REPEATABLE = ("--companion", "--ignore", "--keep-field", "--labels", "--rename")

# Each is the flag, a placeholder for its value, and its help. A flag with no placeholder takes no value.
_FLAGS = {
    "the common flags": (
        ("--name", "NAME", "default: SOURCE's own name, made valid for TFDS"),
        ("--resize", "N|WxH", "shorter side at most N, never enlarged; or exactly W x H; default: keep it"),
        ("--splits", "SHARES", "divide train, with copies in one split, such as train=0.8,val=0.2"),
        ("--labels", "[SPLIT=]FILE", "a label table, a list of images or a COCO file; may be repeated"),
        ("--max-errors", "N|P%", "how many bad samples may be set aside; default: 1%%"),
        ("--dry-run", "", "say what was found, with no image decoded and nothing written"),
    ),
    "versions and files": (
        ("--version", "X.Y.Z", "or next; only a new X moves class indexes or splits; default: 1.0.0"),
        ("--like", "DATASET", "take that version's recipe, fixes, class order and splits"),
        ("--overwrite", "", "replace this version, once the new one is complete"),
        ("--formats", "LIST", f"any of {', '.join(all_outputs())}; default: {','.join(DEFAULT_FORMATS)}"),
        ("--shard-size", "SIZE", "the most that a shard holds; default: 256MB"),
        ("--samples-per-shard", "N", "the most samples that a shard holds"),
        ("--seed", "N", "sets the order of samples; default: 0"),
    ),
    "images": (
        ("--fit", "HOW", "for WxH: crop, pad or stretch; default: crop, or pad with boxes or masks"),
        ("--filter", "NAME", "lanczos (default), bicubic or bilinear; the last two are faster"),
        ("--format", "FORMAT", "auto (default: png if most images are lossless, else jpeg), jpeg or png"),
        ("--quality", "N", "of JPEGs that are encoded anew; default: 90"),
        (
            "--pixel-range",
            "LOW,HIGH",
            "black and white in images of more than 8 bits; default: by their depth",
        ),
        ("--first-frame", "", "take the first page of a TIFF stack, which is otherwise a bad sample"),
        ("--strip-metadata", "", "take GPS and other personal tags out of every image; default: do"),
    ),
    "reading SOURCE and its labels": (
        (
            "--kind",
            "NAME",
            "what SOURCE is, such as folders, table, coco, yolo, voc or masks; default: detect it",
        ),
        ("--encoding", "NAME", "of text files with no byte-order mark; default: UTF-8"),
        ("--ignore", "GLOB", "leave these files of SOURCE out of account; may be repeated"),
        ("--classes", "FILE", "class names in order, one a line"),
        (
            "--id-field",
            "F",
            "the field that holds a sample's id; also shard/key for tars, file/row for Parquet",
        ),
        ("--image-field", "F", "the field that holds the image or its path"),
        ("--label-field", "F", "the field that holds the label, columns of 0/1 as a,b,c, or none"),
        ("--columns", "LIST", "names for a table with no header, such as image,label,_ (_ skips one)"),
        ("--label-pattern", "REGEX", "the label is the first group, searched for in the image's path"),
        ("--multi-label", "", "several labels an image: from a list, columns of 0/1, or repeated rows"),
        ("--label-separator", "SEP", "several labels an image, in one field with this between them"),
        ("--literal-labels", "", "each label is a class, though it looks like a measurement or like tags"),
        ("--target-field", "LIST", "the fields that hold numbers to predict, such as age or x,y"),
        ("--companion", "END", "an image such as mask.png that travels with its sample; may be repeated"),
    ),
    "boxes and masks": (
        ("--masks", "DIR", "the folder of class masks, or none; default: find it beside the images"),
        ("--unannotated", "HOW", "skip or background: what an image with no annotation file or mask is"),
        ("--mask-classes", "FILE", "lines of `VALUE name` or `#RRGGBB name`, in the classes' order"),
        ("--objects-field", "F", "the field that holds boxes, or a box's four columns as a,b,c,d"),
        ("--box-format", "FORMAT", "xyxy, xywh, cxcywh, rel_xyxy, rel_xywh, rel_cxcywh or rel_yxyx"),
        ("--keep-field", "F", "store a field of coordinates as it is, though the image changes"),
        (
            "--annotations-on",
            "FRAME",
            "upright or stored: what boxes and masks were drawn on, if EXIF turns it",
        ),
    ),
    "splits": (
        ("--split-field", "F", "the field of a label table that holds the split"),
        ("--group-by", "FIELD", "keep samples that share this field in one split"),
        ("--stratify", "", "exact shares in each class"),
    ),
    "fixes, which leave the raw data alone": (
        ("--exclude", "FILE", "ids to leave out, one a line, as ID or SPLIT<tab>ID"),
        ("--rename", "OLD=NEW", "rename a class, or merge it into another; may be repeated"),
        ("--only-classes", "LIST", "leave out all other classes"),
    ),
    "running": (
        ("--workers", "N", "default: every core"),
        ("--image-memory", "SIZE", "what a machine's workers share to decode in; default: half its memory"),
        ("--no-cache", "", "neither use nor keep prepared images"),
        ("--cache-limit", "SIZE", "prune the cache to this size after the build; default: no limit"),
        ("--json", "", "print one JSON object"),
        (
            "--runner",
            "NAME",
            "DirectRunner (default), DaskRunner, FlinkRunner, DataflowRunner or PortableRunner",
        ),
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE [SOURCE ...] OUT [options] [Beam's pipeline options]"
    # Before Python 3.14, argparse takes the value in `--pixel-range -1,1` for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="+",
        help="images, a label table or a dataset; a path or a URL. Several are joined.",
    )
    parser.add_argument("out", metavar="OUT", help="a folder, s3:// or gs://; the result is OUT/NAME/VERSION")
    for title, flags in _FLAGS.items():
        group = parser.add_argument_group(title)
        for flag, placeholder, about in flags:
            if placeholder:
                action = "append" if flag in _REPEATABLE else "store"
                group.add_argument(flag, action=action, metavar=placeholder, help=about)
            elif flag == "--strip-metadata":
                group.add_argument(flag, action=argparse.BooleanOptionalAction, help=about)
            else:
                group.add_argument(flag, action="store_true", default=None, help=about)
