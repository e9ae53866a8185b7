import ast
import operator
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree
from sklearn.exceptions import NotFittedError

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor, export_text
from tests.helpers import messy_frame

GRADES = ["low", "middle", "high"]
PARSERS = {"felled": pd.Timestamp, "grade": lambda text: GRADES.index(text.strip("'"))}


def holds(condition, row):
    """What a reader makes of one printed condition: true, false, or None if the value is missing."""
    name, sign, bound = condition.split(" ", 2)
    if sign == "is":
        return pd.isna(row[name]) == (bound == "missing")
    if pd.isna(row[name]):
        return None
    if sign == "in":
        return row[name] in ast.literal_eval(bound)
    parse = PARSERS.get(name, float)
    return {"<=": operator.le, ">": operator.gt}[sign](parse(row[name]), parse(bound))


def conditions(branch):
    """A branch's conditions in the order that they are tried, and its answer if none decides."""
    if match := re.fullmatch(r"(.*) \[if missing(?: or unlisted)?: (.*); else (yes|no)\]", branch):
        return [match[1], *match[2].split("; else ")], match[3] == "yes"
    return [branch.partition(" or missing")[0]], " or missing" in branch


def follow(lines, row):
    while len(lines) > 1:
        second = next(i for i, line in enumerate(lines) if i and line.startswith("|---"))
        (lefts, default), (rights, other) = conditions(lines[0][5:]), conditions(lines[second][5:])
        answers = [(bool(holds(a, row)), bool(holds(b, row))) for a, b in zip(lefts, rights, strict=True)]
        left, right = next(filter(any, answers), (default, other))
        assert left != right
        lines = [line[4:] for line in (lines[1:second] if left else lines[second + 1 :])]
    return float(lines[0].removeprefix("|--- value: [").removesuffix("]"))


@pytest.mark.parametrize("options", [{}, {"missing": "surrogate"}, {"splitter": "random", "random_state": 0}])
def test_following_the_text_gives_the_prediction(options):
    X, y = messy_frame()
    model = DecisionTreeRegressor(min_samples_leaf=3, **options).fit(X, y)
    lines = export_text(model, max_depth=None, decimals=12).splitlines()
    new, _ = messy_frame(1, 300)
    new.loc[::7, "wood"], new.loc[::5, "weight"] = "oak", np.nan
    for column, name in enumerate(["size", "weight"]):
        on_threshold = model.tree_.threshold[
            (model.tree_.feature == column) & (model.tree_.threshold < np.inf)
        ]
        new.loc[100 : 99 + len(on_threshold), name] = on_threshold
    read = [follow(lines, row) for row in new.to_dict("records")]
    np.testing.assert_allclose(read, model.predict(new), atol=1e-11)


def test_a_split_on_missing_values():
    model = DecisionTreeClassifier().fit([[1.0], [2.0], [np.nan]], ["a", "a", "b"])
    assert export_text(model, feature_names=["x"], show_weights=True, spacing=1, decimals=0) == (
        "|- x is not missing\n| |- weights: [2, 0] class: a\n|- x is missing\n| |- weights: [0, 1] class: b\n"
    )


def test_float32_thresholds_are_short_only_on_request():
    model = DecisionTreeClassifier().fit(np.float32([[0.6], [1.0]]), [0, 1])
    assert "feature_0 > 0.800000011920929" in export_text(model)
    assert "feature_0 > 0.80000002" in export_text(model, float32=True)


def test_several_outputs():
    model = DecisionTreeClassifier().fit([[0], [1], [2]], [["a", "x"], ["b", "y"], ["b", "z"]])
    assert "weights: [0.00, 1.00], [0.00, 0.00, 1.00] class: b, z" in export_text(model, show_weights=True)
    assert "class: B, Z" in export_text(model, class_names=[["A", "B"], ["X", "Y", "Z"]])
    assert "value: [1.00, 2.00]" in export_text(DecisionTreeRegressor().fit([[0]], [[1, 2]]))


def test_every_category_is_listed_and_names_keep_to_their_line():
    words = [f"a, 'b'\n{i}" for i in range(200)]
    X = pd.DataFrame({"two\nlines": words * 2})
    model = DecisionTreeClassifier(regularize_categories=False).fit(X, np.arange(400) % 2)
    lines = export_text(model).splitlines()
    assert len(lines) == 4
    assert lines[0].startswith(r"|--- 'two\nlines' in {")
    assert set().union(*(ast.literal_eval(re.search("{.*}", line)[0]) for line in lines[::2])) == set(words)


def test_truncation_is_as_in_scikit_learn():
    X, y = np.arange(8.0)[:, None], 4.0 ** np.arange(8)
    ours = export_text(DecisionTreeRegressor().fit(X, y), max_depth=1)
    theirs = sklearn_tree.export_text(sklearn_tree.DecisionTreeRegressor().fit(X, y), max_depth=1)
    assert ours.replace(" or missing", "") == theirs.replace(">  ", "> ").replace(".50", ".5")


def test_a_deep_tree(chain):
    lines = export_text(chain, max_depth=None).splitlines()
    assert len(lines) == 3 * 1500 + 1
    assert lines[-1] == "|   " * 1500 + "|--- value: [1500.00]"


@pytest.mark.parametrize(
    ("name", "member"),
    [("RandomForestClassifier", 0), ("GradientBoostingClassifier", (0, 0))],
)
def test_an_ensemble_says_what_to_pass(name, member):
    model = getattr(gputree, name)(n_estimators=2, random_state=0).fit(
        np.arange(40)[:, None], np.arange(40) // 20
    )
    with pytest.raises(TypeError, match=re.escape(f"model.estimators_[{str(member).strip('()')}]")):
        export_text(model)
    assert "feature_0 <= " in export_text(model.estimators_[member])
    assert "x[0] <= " in gputree.export_graphviz(model.estimators_[member], filled=True)


def test_bad_arguments():
    with pytest.raises(NotFittedError):
        export_text(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="gputree decision tree, but got sklearn"):
        export_text(sklearn_tree.DecisionTreeClassifier().fit([[0]], [0]))
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    for name, value in {"feature_names": ["a", "b"], "class_names": ["a"], "max_depth": -1}.items():
        with pytest.raises(ValueError, match=name):
            export_text(model, **{name: value})
