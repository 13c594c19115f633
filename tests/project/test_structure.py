"""Rules that keep the code easy to read and to extend."""

import ast
import inspect
from collections import defaultdict

import pytest
from support import ROOT

import shardwright
from shardwright import pipelines
from shardwright.dataset.layout import DEFAULT_FORMATS
from shardwright.features import feature_types
from shardwright.outputs import all_outputs

PACKAGE = ROOT / "shardwright"
NODES = [
    (path.relative_to(PACKAGE).as_posix(), node)
    for path in PACKAGE.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text()))
]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, node in NODES:
        # Those that users name for themselves are reached as `shardwright.NAME`.
        if isinstance(node, ast.ClassDef) and path != "steps/base.py":
            homes[node.name].append(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


@pytest.mark.parametrize("name", all_outputs())
def test_an_output_is_named_only_in_its_own_file_and_the_defaults(name):
    naming = {path for path, node in NODES if isinstance(node, ast.Constant) and node.value == name}
    if (PACKAGE / f"sources/kinds/{name}.py").exists():  # It is then also the extension of users' files.
        naming = {path for path in naming if not path.startswith("sources/")}
    assert naming == {f"outputs/{name}.py", *(["dataset/layout.py"] if name in DEFAULT_FORMATS else [])}


# Besides these, features are named where they are defined, and by the sources that make their values.
MAY_NAME_A_FEATURE = {
    "dataset/sample.py": "a Sample has a field for the label, meta and companions",
    "dataset/schema.py": "the index holds every feature but those three among its annotations",
    "dataset/index.py": "a row has the label's number",
    "steps/chain.py": "an Item has the sample's arrays",
    "steps/item.py": "an Item has a label",
    "steps/photo.py": "an Item has objects and a class mask",
    "transforms/prepare/stepped_images.py": "it makes samples of Items",
    "transforms/library/handover.py": "a user's transform may set meta",
    "transforms/library/contents.py": "a user's transform may read and attach arrays",
    "transforms/scan/gather.py": "it makes values of a source's rows",
    "transforms/prepare/loose_coordinates.py": "it looks into meta, and offers --objects-field",
    "transforms/label/doubts.py": "it refuses flags that name a feature",
    "transforms/label/relabel.py": "--relabel changes the label",
    "transforms/write/overview.py": "--classes alone gives a dataset a label",
    "reader/adapters/names.py": "torchvision and Albumentations have types for boxes and masks",
    "reader/adapters/transforms.py": "Albumentations exchanges no keypoints",
    "reader/data/shards.py": "a table has a column for each field of meta",
    "reader/data/objects.py": "a map may put a class mask beside boxes, where it has no row for each",
    "exports/coco.py": "COCO holds objects",
    "exports/folders.py": "a folder is a label",
    "exports/objects.py": "it takes objects apart",
    "exports/yolo.py": "YOLO holds objects",
    "cli/summary.py": "it describes objects",
    "inspect/annotations.py": "it charts boxes and masks",
    "inspect/catalog.py": "it reads the index's label",
    "inspect/verify_samples.py": "it checks the index's label",
}


def test_code_asks_a_feature_and_does_not_name_one():
    built_in = [kind for kind in feature_types().values() if kind.__module__.startswith("shardwright.")]
    class_names = {kind.__name__ for kind in built_in}
    spatial_names = {kind.name for kind in built_in if kind.is_spatial}

    def names_one(path, node):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("shardwright.features"):
            return not class_names.isdisjoint(alias.name for alias in node.names)
        is_spatial_name = isinstance(node, ast.Constant) and node.value in spatial_names
        return is_spatial_name and path.startswith(("reader/", "transforms/"))

    naming = {path for path, node in NODES if names_one(path, node)}
    outside = {path for path in naming if not path.startswith(("features/", "sources/"))}
    assert outside - MAY_NAME_A_FEATURE.keys() == set()


def test_public_functions_document_their_arguments():
    verbs = [
        verb for name, verb in inspect.getmembers(shardwright.Loader, inspect.isfunction) if name[0] != "_"
    ]
    functions = [shardwright.build, shardwright.open, shardwright.from_arrays, *verbs]
    functions += [shardwright.from_folder, shardwright.concat, shardwright.mix]
    undocumented = [
        f"{function.__name__}({name})"
        for function in (*functions, pipelines.open_job, pipelines.publish_job)
        for name in inspect.signature(function).parameters
        if name != "self" and f"{name}:" not in inspect.getdoc(function)
    ]
    assert undocumented == []
