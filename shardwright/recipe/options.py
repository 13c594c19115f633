"""A build's options. One field declares each: its flag, keyword, key in a recipe and place in a manifest."""

# ruff: noqa: RUF009
# `option` gives a `dataclasses.field`.

from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from shardwright.dataset import layout
from shardwright.images.recipe import Filter, PixelRange
from shardwright.outputs import all_outputs
from shardwright.recipe import steps as recipe_steps
from shardwright.recipe import values
from shardwright.recipe.declare import Group, Kept, Names, option, options_of
from shardwright.recipe.earlier import VersionName, path_or_version_name
from shardwright.recipe.steps import PackedStep

NEXT_VERSION = "next"

NO_MASKS = "none"
"""As `--masks`: build without masks."""

DEFAULT_OVERLAP = 0.2
DEFAULT_MIN_VISIBLE = 0.3
DEFAULT_SHARD_SIZE = 256 * 10**6


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """Those that a kind of source sees, as a `sources.Request`."""

    labels: tuple[str, ...] | None = option(
        None,
        Group.COMMON,
        "[SPLIT=]FILE",
        "a label table, a list of images or a COCO file; may be repeated",
        values.label_files,
        "a file's path, a list of them, or a dict of them by split",
        repeats=True,
        names=Names.LABEL_FILES,
        kept=Kept.ORIGIN,
    )
    classes: str | None = option(
        None,
        Group.READING,
        "FILE",
        "class names in order, one a line",
        values.path,
        "a file's path, or a list of its lines",
        names=Names.LINES,
        kept=Kept.ORIGIN,
    )
    id_field: str | None = option(
        None,
        Group.READING,
        "F",
        "the field that holds a sample's id; also shard/key for tars, file/row for Parquet",
        values.field_name,
        "a field's name",
        kept=Kept.ORIGIN,
    )
    image_field: str | None = option(
        None,
        Group.READING,
        "F",
        "the field that holds the image or its path",
        values.field_name,
        "a field's name",
        kept=Kept.ORIGIN,
    )
    label_field: str | None = option(
        None,
        Group.READING,
        "F",
        "the field that holds the label, columns of 0/1 as a,b,c, or none",
        values.field_name,
        "a field's name",
        kept=Kept.ORIGIN,
    )
    split_field: str | None = option(
        None,
        Group.SPLITS,
        "F",
        "the field of a label table that holds the split",
        values.field_name,
        "a field's name",
        kept=Kept.ORIGIN,
    )
    companion: tuple[str, ...] = option(
        (),
        Group.READING,
        "END",
        "an image such as mask.png that travels with its sample; may be repeated",
        values.companions,
        "the end of the files' names, such as mask.png",
        repeats=True,
        kept=Kept.ORIGIN,
    )
    pair: tuple[values.PairPlace, ...] = option(
        (),
        Group.READING,
        "NAME=WHERE",
        "a further image of each sample, from a folder, a column or an ending; may be repeated",
        values.pairs,
        "NAME=WHERE with each name once, such as depth=depth or depth=.depth.png",
        repeats=True,
        names=Names.PAIRS,
        as_json=dict,
        kept=Kept.ORIGIN,
    )
    kind: str | None = option(
        None,
        Group.READING,
        "NAME",
        "what SOURCE is, such as folders, table, coco, yolo, voc, dota, kitti, visdrone or masks; "
        "default: detect it",
        str.lower,
        "the name of a kind of source, such as folders or table",
        kept=Kept.ORIGIN,
    )
    columns: tuple[str, ...] = option(
        (),
        Group.READING,
        "LIST",
        "names for a table with no header, such as image,label,_ (_ skips one)",
        values.field_names,
        "a name for each column, and _ for one to skip: image,label,_",
        kept=Kept.ORIGIN,
    )
    label_pattern: str | None = option(
        None,
        Group.READING,
        "REGEX",
        "the label is the first group, searched for in the image's path",
        values.pattern_with_a_group,
        "a regular expression with the label in brackets: '([a-z]+)_[0-9]+'",
        kept=Kept.ORIGIN,
    )
    multi_label: bool = option(
        False,
        Group.READING,
        "",
        "several labels an image: from a list, columns of 0/1, or repeated rows",
        kept=Kept.ORIGIN,
    )
    label_separator: str | None = option(
        None,
        Group.READING,
        "SEP",
        "several labels an image, in one field with this between them",
        values.separator,
        "the text between two labels, such as '|' or ' '",
        kept=Kept.ORIGIN,
    )
    literal_labels: bool = option(
        False,
        Group.READING,
        "",
        "each label is a class, though it looks like a measurement or like tags",
        kept=Kept.ORIGIN,
    )
    target_field: tuple[str, ...] = option(
        (),
        Group.READING,
        "LIST",
        "the fields that hold numbers to predict, such as age or x,y",
        values.field_names,
        "the names of fields, with commas between",
        kept=Kept.ORIGIN,
    )
    objects_field: str | None = option(
        None,
        Group.SPATIAL,
        "F",
        "the field that holds boxes, or a box's four columns as a,b,c,d",
        partial(values.matching, "[^,]+|[^,]+(,[^,]+){3}"),
        "a field's name, or four with commas",
        kept=Kept.ORIGIN,
    )
    box_format: str | None = option(
        None,
        Group.SPATIAL,
        "FORMAT",
        "xyxy, xywh, cxcywh, rel_xyxy, rel_xywh, rel_cxcywh or rel_yxyx",
        partial(values.matching, "(rel_)?(xyxy|xywh|cxcywh)|rel_yxyx"),
        "xyxy, xywh or cxcywh; one of those after rel_ for fractions of the image; or rel_yxyx",
        kept=Kept.ORIGIN,
    )
    masks: str | None = option(
        None,
        Group.SPATIAL,
        "DIR",
        "the folder of class masks, or none; default: find it beside the images",
        values.path,
        "a folder, or none",
        names=Names.FOLDER,
        kept=Kept.ORIGIN,
    )
    mask_classes: str | None = option(
        None,
        Group.SPATIAL,
        "FILE",
        "lines of `VALUE name` or `#RRGGBB name`, in the classes' order",
        values.path,
        "a file's path, or a list of its lines",
        names=Names.LINES,
        kept=Kept.ORIGIN,
    )
    pixel_range: PixelRange | None = option(
        None,
        Group.IMAGES,
        "LOW,HIGH",
        "black and white in images of more than 8 bits; default: by their depth",
        values.pixel_range,
        "the values of black and white, the lower first: 0,4095 or -1,1",
        kept=Kept.RECIPE,
    )
    keep_field: tuple[str, ...] = option(
        (),
        Group.SPATIAL,
        "F",
        "store a field of coordinates as it is, though the image changes",
        lambda value: tuple(sorted(set(values.field_names(value)))),
        "the names of fields",
        repeats=True,
        kept=Kept.RECIPE,
    )
    strip_metadata: bool = option(
        True,
        Group.IMAGES,
        "",
        "take GPS and other personal tags out of every image; default: do",
        kept=Kept.RECIPE,
    )
    encoding: str = option(
        "utf-8",
        Group.READING,
        "NAME",
        "of text files with no byte-order mark; default: UTF-8",
        values.text_encoding,
        "the name of an encoding, such as windows-1252, windows-1251 or shift_jis",
        kept=Kept.ORIGIN,
    )
    ignore: tuple[str, ...] = option(
        (),
        Group.READING,
        "GLOB",
        "leave these files of SOURCE out of account; may be repeated",
        values.globs,
        "a pattern for paths in SOURCE, such as 'labels/*.txt'",
        repeats=True,
        kept=Kept.ORIGIN,
    )
    unannotated: str | None = option(
        None,
        Group.SPATIAL,
        "HOW",
        "skip or background: what an image with no annotation file or mask is",
        partial(values.matching, "skip|background"),
        "skip or background",
        kept=Kept.ORIGIN,
    )


@dataclass(frozen=True, kw_only=True)
class Options(SourceOptions):
    """All the flags of `shardwright build`. docs/command-line.md says what they mean."""

    name: str = option(
        "",
        Group.COMMON,
        "NAME",
        "default: SOURCE's own name, made valid for TFDS",
        values.dataset_name,
        "lower-case letters, digits and _, starting with a letter, as TFDS requires",
    )
    version: str = option(
        "1.0.0",
        Group.VERSIONS,
        "X.Y.Z",
        "or next; only a new X moves class indexes or splits; default: 1.0.0",
        partial(values.matching, f"{layout.VERSION.pattern}|{NEXT_VERSION}"),
        "three numbers, such as 1.0.0, or next",
    )
    config: str | None = option(
        None,
        Group.VERSIONS,
        "FILE",
        "a TOML file of options, as `shardwright recipe` prints; flags override it",
        values.path,
        "a file's path",
        names=Names.AS_IT_IS,
    )
    like: str | None = option(
        None,
        Group.VERSIONS,
        "DATASET",
        "take that version's recipe, way to read SOURCE, fixes, class order and splits",
        values.path,
        "a built dataset: OUT/NAME or OUT/NAME/VERSION",
        names=Names.AS_IT_IS,
    )
    earlier_version: str | VersionName | None = option(
        None,
        Group.VERSIONS,
        "DATASET",
        "keep its class order and splits; default: the version before in OUT",
        path_or_version_name,
        "a built dataset, or its name, version and digest",
        names=Names.AS_IT_IS,
    )
    overwrite: bool = option(False, Group.VERSIONS, "", "replace this version, once the new one is complete")
    # The shorter side's limit, or (width, height).
    resize: int | tuple[int, int] | None = option(
        None,
        Group.COMMON,
        "N|WxH",
        "shorter side at most N, never enlarged; or exactly W x H; default: keep it",
        values.size,
        "the shorter side (256), or WIDTHxHEIGHT (224x160) up to 250 megapixels",
        as_json=values.size_as_json,
        kept=Kept.RECIPE,
    )
    fit: str | None = option(
        None,
        Group.IMAGES,
        "HOW",
        "for WxH: crop, pad or stretch; default: crop, or pad with boxes, masks or pairs",
        partial(values.matching, "crop|pad|stretch"),
        "crop, pad or stretch",
        kept=Kept.RECIPE,
    )
    filter: Filter = option(
        "lanczos",
        Group.IMAGES,
        "NAME",
        "lanczos (default), bicubic or bilinear; the last two are faster",
        partial(values.matching, "lanczos|bicubic|bilinear"),
        "lanczos, bicubic or bilinear",
        kept=Kept.RECIPE,
    )
    format: str = option(
        "auto",
        Group.IMAGES,
        "FORMAT",
        "auto (default: png if most images are lossless, else jpeg), jpeg or png",
        values.image_format,
        "auto, jpeg or png",
        kept=Kept.RECIPE,
    )
    quality: int = option(
        90,
        Group.IMAGES,
        "N",
        "of JPEGs that are encoded anew; default: 90",
        partial(values.whole_number, most=100),
        "a whole number from 1 to 100",
        kept=Kept.RECIPE,
    )
    first_frame: bool = option(
        False,
        Group.IMAGES,
        "",
        "take the first page of a TIFF stack, which is otherwise a bad sample",
        kept=Kept.RECIPE,
    )
    annotations_on: str | None = option(
        None,
        Group.SPATIAL,
        "FRAME",
        "upright or stored: what boxes and masks were drawn on, if EXIF turns it",
        partial(values.matching, "upright|stored"),
        "upright or stored",
        kept=Kept.RECIPE,
    )
    exclude: str | None = option(
        None,
        Group.FIXES,
        "FILE",
        "ids to leave out, one a line, as ID or SPLIT<tab>ID",
        values.path,
        "a file's path, or a list of its lines",
        names=Names.LINES,
        kept=Kept.RECIPE,
    )
    relabel: str | None = option(
        None,
        Group.FIXES,
        "FILE",
        "new labels for single samples, one a line, as SPLIT<tab>ID<tab>LABEL",
        values.path,
        "a file's path, or a list of its lines",
        names=Names.LINES,
        kept=Kept.RECIPE,
    )
    rename: tuple[tuple[str, str], ...] = option(
        (),
        Group.FIXES,
        "OLD=NEW",
        "rename a class, or merge it into another; may be repeated",
        values.renames,
        "OLD=NEW, with each old name once",
        repeats=True,
        as_json=dict,
        kept=Kept.RECIPE,
    )
    only_classes: tuple[str, ...] = option(
        (),
        Group.FIXES,
        "LIST",
        "leave out all other classes",
        values.class_names,
        "the names of classes, with commas between",
        kept=Kept.RECIPE,
    )
    splits: tuple[tuple[str, Fraction], ...] = option(
        (),
        Group.COMMON,
        "SHARES",
        "divide train, with copies in one split, such as train=0.8,val=0.2",
        values.shares,
        "different names (not 'all') with shares that add up to 1: train=0.8,val=0.2",
        as_json=values.shares_as_json,
        kept=Kept.RECIPE,
    )
    steps: tuple[PackedStep, ...] = option(
        (),
        Group.IMAGES,
        "FILE.py:NAME",
        "a step of your own, run on each image before the resize; also MODULE:NAME; may be repeated",
        recipe_steps.listed,
        "FILE.py:NAME, MODULE:NAME, or a list of steps",
        repeats=True,
        names=Names.CODE,
        as_json=recipe_steps.as_json,
        kept=Kept.RECIPE,
    )
    tile: int | None = option(
        None,
        Group.IMAGES,
        "N",
        "cut each image into squares of N pixels, before the resize",
        values.whole_number,
        "a whole number of pixels, such as 1024",
        kept=Kept.RECIPE,
    )
    overlap: float | None = option(
        None,
        Group.IMAGES,
        "SHARE",
        f"how much of a tile the next one repeats; default: {DEFAULT_OVERLAP}",
        values.part_of_one,
        "a share of a tile, such as 0.2",
        kept=Kept.RECIPE,
    )
    min_visible: float | None = option(
        None,
        Group.SPATIAL,
        "SHARE",
        f"a tile keeps an object of which this much shows; default: {DEFAULT_MIN_VISIBLE}",
        values.part_of_one,
        "a share from 0 to 1, such as 0.3",
        kept=Kept.RECIPE,
    )
    min_box: int | None = option(
        None,
        Group.SPATIAL,
        "PIXELS",
        "drop objects whose box is narrower or lower than this in the stored image",
        values.whole_number,
        "a whole number of pixels, such as 4",
        kept=Kept.RECIPE,
    )
    embed: str | None = option(
        None,
        Group.IMAGES,
        "MODEL",
        "store each image's embedding, for `report`; a Hugging Face name or a local folder",
        values.path,
        "a model's name, such as facebook/dinov2-small, or its folder",
        kept=Kept.RECIPE,
    )
    resplit: bool = option(
        False, Group.SPLITS, "", "pool the source's splits before --splits divides them", kept=Kept.RECIPE
    )
    group_pattern: str | None = option(
        None,
        Group.SPLITS,
        "REGEX",
        "like --group-by, with the first group searched for in the image's path",
        values.pattern_with_a_group,
        "a regular expression with what a group shares in brackets: '(video[0-9]+)_'",
        kept=Kept.RECIPE,
    )
    group_by: str | None = option(
        None,
        Group.SPLITS,
        "FIELD",
        "keep samples that share this field in one split",
        values.field_name,
        "a field's name",
        kept=Kept.RECIPE,
    )
    stratify: bool = option(False, Group.SPLITS, "", "exact shares in each class", kept=Kept.RECIPE)
    formats: tuple[str, ...] = option(
        layout.DEFAULT_FORMATS,
        Group.VERSIONS,
        "LIST",
        f"any of {', '.join(all_outputs())}; default: {','.join(layout.DEFAULT_FORMATS)}",
        values.formats,
        "the names of formats, with commas between",
    )
    shard_size: int | None = option(
        None,
        Group.VERSIONS,
        "SIZE",
        "the most that a shard holds; default: 256MB",
        values.byte_count,
        "a size such as 256MB or 1GiB",
        kept=Kept.RECIPE,
    )
    samples_per_shard: int | None = option(
        None,
        Group.VERSIONS,
        "N",
        "the most samples that a shard holds",
        values.whole_number,
        "a whole number, 1 or more",
        kept=Kept.RECIPE,
    )
    seed: int = option(
        0,
        Group.VERSIONS,
        "N",
        "sets the order of samples; default: 0",
        partial(values.whole_number, least=-(2**63)),
        "a whole number",
        kept=Kept.RECIPE,
    )
    # A count, or a share.
    max_errors: int | Fraction = option(
        Fraction(1, 100),
        Group.COMMON,
        "N|P%",
        "how many bad samples may be set aside; default: 1%",
        values.error_budget,
        "a count (10) or a share (1%)",
        as_json=values.error_budget_as_json,
        kept=Kept.ORIGIN,
    )
    workers: int | None = option(
        None, Group.RUNNING, "N", "default: every core", values.whole_number, "a whole number, 1 or more"
    )
    image_memory: int | None = option(
        None,
        Group.RUNNING,
        "SIZE",
        "what a machine's workers share to decode in; default: half its memory",
        values.byte_count,
        "a size such as 256MB or 1GiB",
    )
    no_cache: bool = option(False, Group.RUNNING, "", "neither use nor keep prepared images")
    cache_limit: int | None = option(
        None,
        Group.RUNNING,
        "SIZE",
        "prune the cache to this size after the build; default: no limit",
        values.byte_count,
        "a size such as 256MB or 1GiB",
    )
    runner: str | None = option(
        None,
        Group.RUNNING,
        "NAME",
        "DirectRunner (default), FnApiRunner, DaskRunner, FlinkRunner, DataflowRunner or PortableRunner",
        str.strip,
        "the name of a runner",
    )
    dry_run: bool = option(
        False, Group.COMMON, "", "say what was found, with no image decoded and nothing written"
    )

    @property
    def has_groups(self) -> bool:
        return bool(self.group_by or self.group_pattern)

    def error_budget(self, total: int) -> int:
        return self.max_errors if isinstance(self.max_errors, int) else int(self.max_errors * total)


OPTIONS = options_of(Options)
SOURCE_OPTIONS = options_of(SourceOptions)
