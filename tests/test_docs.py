"""Every Python block in the README and the docs runs, and every link leads somewhere."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def python_blocks(name):
    return re.findall(
        r"^```python\n(.*?)^```", PAGES[name].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("name", [name for name in PAGES if python_blocks(name) and name != "devices.md"])
def test_code_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    exec(compile("\n".join(python_blocks(name)), name, "exec"), {"__name__": "docs"})


def test_gpu_code_runs(cuda):
    exec(compile("\n".join(python_blocks("devices.md")), "devices.md", "exec"), {"__name__": "docs"})


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", PAGES[name].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text(encoding="utf-8")
    assert [name for name in PAGES if name != "README.md" and f"(docs/{name})" not in readme] == []


def test_the_pricing_example_finds_the_risk_and_charges_for_it():
    example = runpy.run_path(str(ROOT / "examples/price_claims.py"))
    test, exposure = example["test"], example["exposure"]
    expected_cost = (example["risk"] * 16 * example["X"].power)[test].to_numpy()
    for premium in example["premiums"].values():
        assert np.corrcoef(premium, expected_cost)[0, 1] > 0.8
        assert premium @ exposure[test] == pytest.approx(expected_cost @ exposure[test], rel=0.15)
