import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

DOCS = Path(__file__).parents[1] / "docs"
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def run_page(name):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / name).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    plt.close("all")
    return names


def test_the_worked_example_runs_and_makes_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page("example.md")["fit"].converged
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in (DOCS / "example").iterdir()}


def test_the_page_on_time_runs_and_makes_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page("time.md")["fit"].converged
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in (DOCS / "time").iterdir()}


def test_the_extension_runs():
    assert float(run_page("extending.md")["fit"].posterior["survey_noise"].mean()) == pytest.approx(0.5, abs=0.1)
