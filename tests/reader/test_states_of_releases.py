"""States that each release's own code saved, with the steps that it gave next. Every release must agree."""

from pathlib import Path

import pytest
from support import run_python

SCRIPT = Path(__file__).parent / "states/states.py"


@pytest.mark.parametrize(("framework", "count"), [("torch", 34), ("tensorflow", 10)])
def test_a_state_of_any_release_resumes_with_the_same_samples_and_pixels(framework, count):
    code = f"import runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    pairs = run_python(code, "resume", framework)
    assert len(pairs) == count
    for case, steps in pairs:
        assert steps == case["next"] != [], case
