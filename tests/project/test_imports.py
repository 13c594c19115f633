import ast
import graphlib

import pytest
from support import ROOT, class_folders, cli, run_python

HEAVY = ("apache_beam", "tensorflow", "tensorflow_datasets", "torch")
# A layer may import those that it names here, and all that those may import.
BELOW = {
    "errors": [],
    "limits": [],
    "text": [],
    "common": [],
    "geometry": ["errors", "limits", "text", "common"],
    "storage": ["errors", "limits", "text", "common"],
    "images": ["geometry", "storage"],
    "features": ["images"],
    "dataset": ["features"],
    "outputs": ["dataset"],
    "recipe": ["outputs"],
    "sources": ["recipe"],
    "steps": ["recipe"],
    "result": ["dataset"],
    "job": ["sources", "result"],
    "transforms": ["job", "steps"],
    "runners": ["job"],
    "pipelines": ["transforms", "runners"],
    "reader": ["outputs"],
    "inspect": ["reader"],
    "exports": ["inspect"],
    "cli": ["pipelines", "exports"],
}


def allowed_in(layer):
    return {layer}.union(*map(allowed_in, BELOW[layer]))


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("shardwright."))


def test_imports_run_one_way():
    package = ROOT / "shardwright"
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            assert set(imported_layers(path)) <= allowed_in(layer), path


def test_no_modules_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in ROOT.glob("shardwright/**/*.py")
    }
    imports = {}
    for module, path in paths.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        names = {
            name
            for node in nodes
            for one in node.names
            for name in (node.module, f"{node.module}.{one.name}")
        }
        imports[module] = names & paths.keys()
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(paths)


def imported_parts_of_sources(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith("shardwright.sources."):
                    yield name.split(".")[2]


def test_nothing_imports_a_kind_of_source_not_even_another_kind():
    for path in (ROOT / "shardwright").rglob("*.py"):
        assert "kinds" not in imported_parts_of_sources(path), path


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("files", {"files", "request"}),
        ("parse", {"parse", "files"}),
        ("fields", {"fields", "parse", "files", "request"}),
    ],
)
def test_listing_and_parsing_know_nothing_of_kinds(folder, allowed):
    paths = (ROOT / "shardwright/sources" / folder).glob("*.py")
    assert {part for path in paths for part in imported_parts_of_sources(path)} == allowed


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Built with a TensorFlow and a PyTorch on the path that leave a mark if any process loads them."""
    root = tmp_path_factory.mktemp("imports")
    for name in ("tensorflow", "torch"):
        (root / f"{name}.py").write_text(f"open({str(root / 'loaded')!r}, 'w'); raise ImportError")
    cli("build", class_folders(root / "pets"), root / "out", env={"PYTHONPATH": str(root)})
    return root / "out/pets"


def test_a_build_loads_neither_tensorflow_nor_pytorch(dataset):
    assert not (dataset.parent.parent / "loaded").exists()


def test_help_reading_and_inspecting_load_nothing_heavy(dataset, tmp_path):
    code = """
import contextlib, json, sys
import shardwright as sw
from shardwright.cli.main import main
dataset, page = sys.argv[1:]
for call in (["--help"], ["build", "--help"]):
    with contextlib.suppress(SystemExit):
        main(call)
for call in (["info"], ["show"], ["verify", "--deep"], ["report", "-o", page], ["diff", dataset]):
    assert main([*call, dataset]) == 0
assert len(list(sw.open(dataset, split="train").shuffle().resize((8, 8)).batch(4).prefetch(1))) == 5
print(json.dumps(list(sys.modules)))
"""
    assert not set(HEAVY) & set(run_python(code, dataset, tmp_path / "page.html"))


def test_the_exported_names_are_the_promised_ones():
    code = """
import json, shardwright as a, shardwright.pipelines as b, shardwright.transforms as c
print(json.dumps([" ".join(name for name in m.__all__ if getattr(m, name)) for m in (a, b, c)]))
"""
    assert run_python(code) == [
        "DataError Item Loader Reject ShardwrightError Step StorageError UsageError "
        "build concat from_arrays from_folder mix open step",
        "new_pipeline open_job publish_job",
        "AssignLabels AssignSplits MapImages MapSamples PlanShards PrepareImages Sample ScanSource "
        "WriteDataset WriteShards arrays_of pixels_of with_arrays",
    ]
