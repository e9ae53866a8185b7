import inspect
import io
import re
import shutil
import subprocess
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as sklearn_tree

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, plot_tree
from tests.helpers import messy_frame
from tests.storage.support import saved_and_loaded
from tests.storage.write_version_1 import FOLDER

NAMES = ['say "hi"', "back\\N\\", "<b>&amp;</b>", r"$\oops_$", "größe {a|b}"]


def named_model(name):
    return DecisionTreeClassifier().fit(pd.DataFrame({name: [-1, 2]}), [name, "other"])


def svg_lines(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def assert_tidy(ax):
    """No two boxes or labels overlap as rendered, and all lie inside the axes."""
    ax.figure.canvas.draw()
    assert all(text.get_visible() for text in ax.texts)
    extents = [(text.get_bbox_patch() or text).get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(extents, 2))
    assert all(ax.bbox.contains(*corner) for extent in extents for corner in extent.corners())


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_scikit_learns_parameters_are_all_there(name):
    ours, theirs = (
        list(inspect.signature(getattr(module, name)).parameters) for module in (gputree, sklearn_tree)
    )
    theirs = [name for name in theirs if name != "fill_colors"]  # newer than 1.9, the reference
    assert ours[: len(theirs)] == theirs


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("name", NAMES)
def test_graphviz_shows_names_as_they_are(name):
    dot = export_graphviz(named_model(name), filled=True, rounded=True, leaves_parallel=True, rotate=True)
    lines = svg_lines(
        subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True).stdout
    )
    assert {f"{name} <= 0.5", f"class = {name}"} <= set(lines)


@pytest.mark.parametrize("name", NAMES)
def test_matplotlib_shows_names_as_they_are(pyplot, name):
    plot_tree(named_model(name))
    with pyplot.rc_context({"svg.fonttype": "none"}):
        pyplot.savefig(svg := io.BytesIO(), format="svg")
    assert {f"{name} <= 0.5", f"class = {name}"} <= set(svg_lines(svg.getvalue()))


def test_graphviz_writes_to_paths_and_files(tmp_path):
    model = named_model('é"&\\')
    assert export_graphviz(model, tmp_path / "tree.dot") is None
    export_graphviz(model, file := io.StringIO())
    assert (tmp_path / "tree.dot").read_text("utf-8") == file.getvalue() == export_graphviz(model)
    assert r'0 [label="é\"&amp;\\ <= 0.5\n' in file.getvalue()
    assert '0 -> 1 [label=" yes "]' in file.getvalue()


def test_what_a_box_says(pyplot):
    X = pd.DataFrame({"a": [0, 1, 2, 3] * 2, "b": [9, 8, 7, 1] * 2})
    model = DecisionTreeClassifier(missing="surrogate").fit(X, list("xxxy" * 2))
    root, left, right = plot_tree(model, filled=True)
    assert root.get_text().splitlines()[:3] in (
        ["a <= 2.5", "if missing: b > 4", "if b is missing too: yes"],
        ["b <= 4", "if missing: a > 2.5", "if a is missing too: no"],
    )
    assert root.get_text().splitlines()[3:] == ["gini = 0.375", "samples = 8", "value = [6, 2]", "class = x"]
    assert left.xy[0] < root.xy[0] < right.xy[0]
    assert left.get_bbox_patch().get_facecolor() != right.get_bbox_patch().get_facecolor()
    root, *_ = plot_tree(model, label="none", impurity=False, node_ids=True, proportion=True)
    assert root.get_text().startswith("#0\n")
    assert root.get_text().splitlines()[4:] == ["100.0%", "[0.75, 0.25]", "x"]


def split_of(model, pyplot):
    """The root's question and the labels of its two edges, which both kinds of picture must agree on."""
    boxes = plot_tree(model, max_depth=1)
    labels = [text.get_text() for text in pyplot.gca().texts[:2]]
    dot = export_graphviz(model, max_depth=1)
    assert [
        each.strip().replace(" \\n ", "\n") for each in re.findall(r'-> \d+ \[label="(.*)"', dot)
    ] == labels
    assert boxes[0].get_text().replace("\n", "\\n") in dot
    return boxes[0].get_text().partition("\nsquared_error")[0], *labels


def ordered(values, categories):
    return pd.Categorical(values, categories, ordered=True)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["no", "yes", "yes"], ("x", "= 'no'", "= 'yes'")),
        (["no", "yes", None], ("x", "= 'no'", "= 'yes'\nor missing")),
        (["m", "f", "f"], ("x", "= 'm'", "= 'f'")),
        (["No", "Yes", "Maybe"], ("x", "= 'No'", "in {'Maybe', 'Yes'}")),
        (ordered(["no", "yes", "yes"], ["no", "yes"]), ("x", "= 'no'", "= 'yes'")),
        (ordered(["no", "some", "yes"], ["no", "some", "yes"]), ("x", "= 'no'", "in {'some', 'yes'}")),
        ([False, True, True], ("x", "= False", "= True")),
        ([False, True, None], ("x", "= False", "= True\nor missing")),
        ([0, 1, 1], ("x <= 0.5", "= 0", "= 1")),
        ([0, 1, 2], ("x <= 0.5", "yes", "no")),
        ([0, 2, None], ("x <= 1\nif missing: no", "yes", "no")),
        ([1, None, None], ("x", "is not missing", "is missing")),
        (["a", None, None], ("x", "= 'a'", "is missing or unlisted")),
        (["a", "b", "c"], ("x in {'a'},\nnot {'b', 'c'}", "yes", "no")),
    ],
)
def test_a_split_reads_at_a_glance(pyplot, values, expected):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), [0, 1, 1])
    assert split_of(model, pyplot) == expected


def test_surrogates_of_a_yes_no_split_name_its_categories(pyplot):
    X = pd.DataFrame({"x": ["no"] * 3 + ["yes"] * 2, "dry": [True, True, False, False, False]})
    model = DecisionTreeRegressor(missing="surrogate").fit(X, [0, 0, 0, 1, 1])
    assert split_of(model, pyplot)[0] == "x\nif missing: 'no' when dry = True\nif dry is missing too: 'no'"


def test_only_columns_that_had_gaps_speak_of_them(tmp_path):
    X, y = messy_frame()
    model = gputree.RandomForestRegressor(1, max_depth=6, random_state=0).fit(X, y)
    dot = export_graphviz(model[0])
    assert "felled <= " in dot and "weight <= " in dot
    assert set(re.findall(r'"(\w+) <= [^\\]*\\nif missing', dot)) == {"size", "grade", "felled"}
    assert export_graphviz(saved_and_loaded(model, tmp_path)[0]) == dot


def test_a_model_stored_without_that_record_speaks_of_them_everywhere():
    dot = export_graphviz(gputree.load(FOLDER / "tree_cv.gputree"))
    assert re.search(r'"weight <= [^\\]*\\nif missing', dot)


def test_categories_on_edges_stay_text_and_keep_their_room(pyplot):
    names = [r'$\oops_$ "&lt;"', "a very long category " * 4]
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": names * 2, "z": [2, 2, 5, 5]}), [0, 1, 7, 9])
    plot_tree(model)
    assert_tidy(pyplot.gca())
    assert f"= {names[0]!r}" in [text.get_text() for text in pyplot.gca().texts]
    assert r"""[label=" = '$\\\\oops_$ \"&amp;lt;\"' "]""" in export_graphviz(model)


def test_a_list_of_a_few_long_categories_is_whole():
    towns = [f"Somewhere_over_the_hill_{i}" for i in range(6)]
    dot = export_graphviz(DecisionTreeRegressor().fit(pd.DataFrame({"town": towns}), np.arange(6) % 2))
    assert all(town in dot for town in towns)


def test_long_lists_of_categories_are_abbreviated():
    X = pd.DataFrame({"town": [f"t{i:03}" for i in range(200)] * 2})
    model = DecisionTreeClassifier(regularize_categories=False).fit(X, np.arange(400) % 2)
    assert export_graphviz(model).replace("\\n", " ").count("... 97 more}") == 2


@pytest.mark.parametrize("figsize", [None, (3, 2), (12, 2), (3, 9)])
@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_boxes_never_overlap(pyplot, figsize, missing):
    X, y = messy_frame()
    X = X.rename(columns={"size": "W" * 50, "wood": "a long name with spaces " * 3})
    model = DecisionTreeRegressor(max_leaf_nodes=12, missing=missing).fit(X, y)
    ax = pyplot.subplots(figsize=figsize)[1] if figsize else None
    boxes = plot_tree(model, ax=ax, max_depth=None, fontsize=20, filled=True, rounded=True)
    assert len(boxes) == model.tree_.node_count or pyplot.gca().texts[-1].get_text().startswith(
        "Cut at depth"
    )
    assert len(boxes) >= (3 if figsize else model.tree_.node_count)
    assert_tidy(pyplot.gca())


def test_text_follows_a_resize(pyplot):
    boxes = plot_tree(DecisionTreeRegressor(max_depth=3).fit(*messy_frame()))
    assert_tidy(pyplot.gca())
    assert boxes[0].get_fontsize() > 9
    pyplot.gcf().set_size_inches(4, 3)
    assert_tidy(pyplot.gca())


def test_by_default_the_text_is_legible(pyplot):
    boxes = plot_tree(DecisionTreeRegressor().fit(*messy_frame()), ax=pyplot.subplots()[1])
    assert_tidy(pyplot.gca())
    assert len(boxes) >= 7
    assert boxes[0].get_fontsize() > 3.5


def test_pictures_say_where_they_stop(pyplot, chain):
    boxes = plot_tree(chain)
    assert boxes[-1].get_text().endswith("... 2,988 more nodes")
    assert pyplot.gca().texts[-1].get_text() == "Cut at depth 6 of 1500: 13 of 3,001 nodes shown"
    assert "Cut at depth 10 of 1500" in export_graphviz(chain)
    assert export_graphviz(chain, max_depth=None).count("->") == 3000
    assert len(plot_tree(chain, max_depth=None, ax=pyplot.subplots()[1])) > 13
    assert_tidy(pyplot.gca())
    assert pyplot.gca().texts[-1].get_fontsize() > 5


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), DecisionTreeRegressor()])
@pytest.mark.parametrize("y", [[1] * 12, list(range(12)), [[i % 2, i % 3] for i in range(12)]])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_one_leaf_many_classes_and_several_outputs(pyplot, model, y):
    model.fit(np.arange(12)[:, None], y)
    assert len(plot_tree(model, filled=True, max_depth=None)) == model.tree_.node_count
    assert_tidy(pyplot.gca())
