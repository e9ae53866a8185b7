"""help() on each public name stands alone, its example runs, and docs/api.md lists what there is."""

import dataclasses
import doctest
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree

import gputree
from gputree.storage.state import ESTIMATORS

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")


def described(thing, heading):
    """Each name under the heading that has a description, with the rest of its first line."""
    section = re.search(rf"^{heading}\n-+\n(.*?)(?=^\w+\n---|\Z)", inspect.getdoc(thing), re.M | re.S)
    return dict(re.findall(r"^(\w+) : (.*)\n {4}\S", section[1], re.M)) if section else {}


def assert_lists_its_parameters(thing):
    parameters = dict(inspect.signature(thing).parameters)
    parameters.pop("self", None)
    listed = described(thing, "Parameters")
    assert list(listed) == list(parameters), thing
    for name, parameter in parameters.items():
        if parameter.default is not parameter.empty:
            assert listed[name].replace('"', "'").endswith(f", default={parameter.default!r}"), (thing, name)


def methods(cls):
    """The public methods that gputree defines, and not scikit-learn."""
    found = dict(inspect.getmembers(cls, inspect.isfunction))
    return {
        name: each for name, each in found.items() if name[0] != "_" and each.__module__.startswith("gputree")
    }


@pytest.mark.parametrize("name", sorted(set(gputree.__all__) - {"DeviceError"}))
def test_help_describes_every_parameter_with_its_default(name):
    thing = getattr(gputree, name)
    for each in [thing, *(methods(thing).values() if name in ESTIMATORS else ())]:
        assert_lists_its_parameters(each)


@pytest.mark.filterwarnings("ignore:.*out of bag")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_help_describes_exactly_the_attributes_that_a_fit_can_set(name):
    model = getattr(gputree, name)(random_state=0)
    options = {
        "n_estimators": 3,
        "max_iter": 3,
        "cv": 2,
        "bootstrap": True,
        "oob_score": True,
        "subsample": 0.5,
        "n_iter_no_change": 2,
    }
    model.set_params(**{key: options[key] for key in options.keys() & model.get_params()})
    model.fit(pd.DataFrame({"x": np.arange(40.0)}), np.arange(40) // 20)
    assert set(described(type(model), "Attributes")) == {
        key for key in dir(model) if key[0] != "_" and key[-1] == "_"
    }


@pytest.mark.parametrize("name", gputree.__all__)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(gputree, name)), {}, name, None, 0)
    assert any(name in step.source for step in example.examples)
    failed, _ = doctest.DocTestRunner(verbose=False).run(example)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert not failed


@pytest.mark.parametrize(
    ("ours", "theirs"), [(gputree.tree, sklearn.tree), (gputree.ensemble, sklearn.ensemble)]
)
def test_names_lie_where_scikit_learn_keeps_them(ours, theirs):
    assert set(gputree.__all__) & set(theirs.__all__) <= set(ours.__all__)
    assert all(getattr(ours, name) is getattr(gputree, name) for name in ours.__all__)


def test_a_constructor_is_an_ordinary_one():
    assert gputree.ExtraTreesRegressor(7).n_estimators == 7
    with pytest.raises(TypeError, match="positional"):
        gputree.DecisionTreeRegressor("poisson")
    with pytest.raises(TypeError, match=r"DecisionTreeRegressorCV.*'ccp_alpha'"):
        gputree.DecisionTreeRegressorCV(ccp_alpha=0.1)
    assert not any(map(dataclasses.is_dataclass, ESTIMATORS.values()))  # or Dask would copy only their fields


def summary(thing):
    return re.split(r"(?<=\.)\s", inspect.getdoc(thing))[0].replace("``", "`")


def name_rows():
    homes = {
        name: module.__name__
        for module in (gputree, gputree.tree, gputree.ensemble)
        for name in module.__all__
    }
    return [
        f"| `{name}` | `{homes[name]}` | {summary(getattr(gputree, name))} |"
        for name in sorted(homes, key=homes.get)
    ]


def method_rows():
    rows = []
    for method in sorted(
        {name for cls in ESTIMATORS.values() for name in methods(cls)} - {"get_metadata_routing"}
    ):
        cells = []
        for family in ("DecisionTree", "RandomForest", "GradientBoosting"):
            has = tuple(hasattr(ESTIMATORS[family + task], method) for task in ("Classifier", "Regressor"))
            cells.append({(True, True): "yes", (True, False): "classifier", (False, False): ""}[has])
        rows.append(f"| `{method}` | {' | '.join(cells)} |")
    return rows


def test_the_page_lists_every_name_and_method():
    assert re.findall(r"^\| `.*", PAGE, re.M) == name_rows() + method_rows()
