"""Steps as people write them: an edit changes the fingerprint, and a new process or folder does not."""

import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
from support import ROOT, put, run_python

import shardwright as sw
from shardwright.steps.packing import pack, ready

HEAD = """
import dataclasses, enum, functools, logging, pathlib, re, typing
import numpy as np
import shardwright as sw
"""
# In each, "<old|new>" is the edit. A name that ends in .py is a helper's file.
CASES = {
    "regex": "JUNK = re.compile('<a|b>')\nstep = lambda item: JUNK.match(item.id)",
    "regex_flags": "match = re.compile('a', <0|re.I>).match\nstep = lambda item: match(item.id)",
    "dict_view": "KEEP = {'<a|b>': 1}.keys()\nstep = lambda item: item.label in KEEP",
    "set": "KEEP = {'a', 'b', 'c', '<d|e>'}\nstep = lambda item: item.label in KEEP",
    "path": "FILE = pathlib.Path('<a|b>.txt')\nstep = lambda item: FILE",
    "masked": "M = np.ma.array([1, 2], mask=[<0|1>, 0], fill_value=1)\nstep = lambda item: M",
    "record": "R = np.zeros(1, [('<a|b>', 'u1')])\nstep = lambda item: R",
    "name": "def <a|b>(): ...\nALL = [<a|b>]\nstep = lambda item: ALL[0].__name__",
    "class_name": "class <A|B>: ...\nALL = [<A|B>]\nstep = lambda item: ALL[0].__name__",
    "logger": "log = logging.getLogger(__name__)\nstep = lambda item: log.info('<a|b>')",
    "seeded": "from random import choice, seed\nstep = lambda item: seed(item.id) or choice('<ab|cd>')",
    "numpy_seeded": "from numpy.random import rand, seed\nstep = lambda item: seed(<1|2>) or rand()",
    "environment": "from os import environ\nstep = lambda item: environ.get('<A|B>')",
    "enum": """
class Kind(enum.Enum):
    A = <1|2>
    B = 3
step = lambda item: Kind.A.value
""",
    "dataclass": """
@dataclasses.dataclass(frozen=True)
class Limits(sw.Step):
    low: int = 1
    names: list = dataclasses.field(default_factory=lambda: ['<a|b>'])
    def process(self, items): ...
step = Limits()
""",
    "named_tuple": """
class Limits(typing.NamedTuple):
    low: int = <1|2>
step = lambda item: Limits().low
""",
    "pydantic": """
import pydantic
class Limits(pydantic.BaseModel):
    low: int = <1|2>
step = lambda item: Limits().low
""",
    "albumentations": """
import albumentations as A
change = A.Compose([A.CLAHE(clip_limit=(<2|3>, 4), p=1)])
step = lambda item: change(image=item.image)
""",
    "decorator_class": """
class Scaled:
    def __init__(self, function, factor):
        functools.update_wrapper(self, function)
        self.factor = factor
    def __get__(self, instance, owner): ...
    def __call__(self, item): return self.factor
step = Scaled(lambda item: item, <1|2>)
""",
    "wraps_a_library": """
@functools.wraps(np.rot90)
def turn(pixels): return pixels + <1|2>
step = lambda item: turn(item.image)
""",
    "metaclass": """
class Meta(type):
    low = <1|2>
class Limits(metaclass=Meta): ...
step = lambda item: Limits.low
""",
    "module_as_attribute": """
import one
class step(sw.Step):
    settings = one
    def process(self, items): return self.settings.LOW
""",
    "one.py": "LOW = <1|2>",
    "module_as_argument": "import two\nlow = lambda c: c.LOW\nstep = lambda item: low(two)",
    "two.py": "LOW = <1|2>",
    "package": "import tools.limits\nstep = lambda item: tools.limits.LOW",
    "tools/__init__.py": "",
    "tools/limits.py": "LOW = <1|2>",
    "late_twice": "def step(item):\n  import late\n  return late.LOW",
    "late.py": "from later import LOW",
    "later.py": "LOW = <1|2>",
    "late_relative": "from pack.code import step",
    "pack/__init__.py": "",
    "pack/code.py": "def step(item):\n  from .limits import LOW\n  return LOW",
    "pack/limits.py": "LOW = <1|2>",
    "late_library": "def step(item):\n  import installed",
    "../site/installed.py": "",
    "../site/installed-1.dist-info/METADATA": "Name: installed\nVersion: <1|2>",
    "../site/installed-1.dist-info/top_level.txt": "installed",
    "deep_helpers": "f0 = lambda: <1|2>\n"
    + "".join(f"g{n} = lambda: f{n}()\nf{n + 1} = lambda: f{n}() + g{n}()\n" for n in range(30))
    + "step = lambda item: f30()",
}
NAMES = [name for name in CASES if "." not in name]
PRINT = """
import json, site, sys
folders = site.getsitepackages()
site.getsitepackages = lambda: [*folders, "../site"]
sys.path.append(__import__("os").path.abspath("../site"))
from shardwright.steps.packing import pack, ready
def fingerprint(name):
    try:
        packed = pack(f"{name}.py:step")
        ready(packed)
        return packed.fingerprint
    except Exception as error:
        return repr(error)
print(json.dumps({name: fingerprint(name) for name in sys.argv[1:]}))
"""


def fingerprints(folder, side, seed):
    for name, text in CASES.items():
        text = re.sub(r"<([^<>|]*)\|([^<>|]*)>", rf"\{side}", text)
        if name in NAMES:
            put(folder / f"case_{name}.py", "# A comment.\n" * seed + HEAD + text)
        else:
            put(Path(os.path.normpath(folder / name)), text + "\n# A comment." * seed * name.endswith(".py"))
    env = {"PYTHONPATH": str(ROOT), "PYTHONHASHSEED": str(seed), "NO_ALBUMENTATIONS_UPDATE": "1"}
    return run_python(PRINT, *(f"case_{name}" for name in NAMES), cwd=folder, env=env)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    sides_and_seeds = [(1, 1), (1, 2), (2, 1)]
    return [fingerprints(tmp_path_factory.mktemp("run") / "code", *pair) for pair in sides_and_seeds]


@pytest.mark.parametrize("name", NAMES)
def test_only_an_edit_changes_the_fingerprint(runs, name):
    first, elsewhere, edited = (run[f"case_{name}"] for run in runs)
    assert first == elsewhere != edited
    assert len(bytes.fromhex(first)) == len(bytes.fromhex(edited)) == 16


def test_each_file_of_steps_has_its_own_helpers_as_they_are_now(tmp_path):
    def limit_in(folder, limit):
        put(tmp_path / folder / "steps.py", "from near import LIMIT\nstep = lambda item: LIMIT")
        put(tmp_path / folder / "near.py", f"LIMIT = {limit}")
        with mock.patch("sys.path", list(sys.path)):
            return ready(pack(f"{tmp_path / folder}/steps.py:step")).process([None])

    assert [limit_in("a", 1), limit_in("b", 2), limit_in("a", 300)] == [[1], [2], [300]]


NOTEBOOK = """
import json
import shardwright as sw
from shardwright.steps.packing import pack, ready

class Limit(sw.Step):
    def process(self, items):
        return LIMIT

made = []
for LIMIT in (1, 2, 3):
    made.append(ready(pack(Limit)))
print(json.dumps([step.process([]) for step in made]))
"""


def test_a_class_that_ran_in_this_process_still_sees_a_changed_global():
    assert run_python(NOTEBOOK) == [1, 2, 3]


def test_a_helpers_own_helpers_travel_with_it(tmp_path):
    put(tmp_path / "steps.py", "import near\nstep = lambda item: near.LIMIT")
    put(tmp_path / "near.py", "from far import unused\nLIMIT = 7")
    put(tmp_path / "far.py", "def unused(): ...")
    packed = pack(f"{tmp_path}/steps.py:step")
    shutil.rmtree(tmp_path)
    with mock.patch("sys.path", list(sys.path)):
        assert ready(packed).process([None]) == [7]


def test_step_on_a_class_is_refused():
    with pytest.raises(sw.UsageError, match="@step is for functions, and Mine is a class"):
        pack(sw.step(type("Mine", (sw.Step,), {})))
