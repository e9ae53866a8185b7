import ast
import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

import gputree
from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.helpers import messy_frame
from tests.storage.support import saved_and_loaded
from tests.storage.write_version_1 import FOLDER, read_rows


class Reader:
    """Selects rows by a rule's words alone, as docs/reading.md explains them. It never sees the tree."""

    def __init__(self, rows, training):
        self.size, self.values, self.missing, self.unseen, self.parse = len(rows), {}, {}, {}, {}
        for name, column in rows.items():
            fitted, self.missing[name] = training[name], column.isna().to_numpy()
            self.unseen[name], self.parse[name] = np.zeros(len(rows), dtype=bool), ast.literal_eval
            if fitted.dtype.kind in "mM":
                self.parse[name] = pd.Timestamp if fitted.dtype.kind == "M" else pd.Timedelta
            elif getattr(fitted.dtype, "ordered", False):
                order = list(fitted.cat.categories)
                self.parse[name] = lambda text, order=order: order.index(ast.literal_eval(text))
                column = column.astype(object).map({each: place for place, each in enumerate(order)})
                self.unseen[name] = column.isna().to_numpy() & ~self.missing[name]
            elif isinstance(fitted.dropna().iloc[0], str):
                self.unseen[name] = ~column.isin(fitted.dropna()).to_numpy() & ~self.missing[name]
            else:
                column = column.astype(float)
            self.values[name] = column
        self.condition, self.comparison = cache(self.condition), cache(self.comparison)

    def select(self, rule):
        return np.all([self.condition(each) for each in rule.split(" and ") if each != "all rows"], axis=0)

    def gaps(self, name, words):
        return self.missing[name] | (self.unseen[name] & words.endswith(("unseen", "unlisted")))

    def condition(self, text):
        main, *brackets = text.replace("]", "").split(" [if ")
        main, words = re.fullmatch(r"\(?(.*?)(?:(?<! is missing) or (missing.*?))?\)?", main).groups()
        name, passes, decided = self.comparison(main)
        if not brackets:
            return passes | self.gaps(name, words) if words else passes
        stands_in = ~decided if "unlisted" in text else self.gaps(name, brackets[0].split(":")[0])
        for bracket in brackets:
            *surrogates, default = bracket.split(": ", 1)[1].split("; else ")
            answer = np.full(self.size, default == "yes")
            for _, says, knows in map(self.comparison, reversed(surrogates)):
                answer = np.where(knows, says, answer)
            stands_in = stands_in & answer
        return (passes & decided) | stands_in

    def comparison(self, text):
        """The column's name, the rows that pass, and the rows that the words decide."""
        low, name, sign, rest = re.fullmatch(r"(?:(.*) < )?(\w+) (<=|>|=|in|not in|is) (.*)", text).groups()
        values, parse, known = self.values[name], self.parse[name], ~self.gaps(name, "unseen")
        if sign == "is":
            is_negated = rest.startswith(("not", "neither"))
            return name, self.gaps(name, rest) != is_negated, known
        if sign.endswith("in"):
            first, *second = (values.isin(parse(each)).to_numpy() for each in rest.split(", not "))
            passes = first if sign == "in" else ~first & ~self.missing[name]
            return name, passes, first | second[0] if second else known
        passes = {"<=": values.le, ">": values.gt, "=": values.eq}[sign](parse(rest))
        return name, (passes & values.gt(parse(low)) if low else passes).to_numpy(), known


def wide_frame(seed, n_rows):
    """Every kind of column. Gaps move the target, so that some splits ask only whether a value is missing."""
    X, y = messy_frame(seed, n_rows)
    rng = np.random.default_rng(seed + 100)
    town, agreed, flag = (rng.integers(0, count, n_rows) for count in (12, 2, 2))
    X["town"] = [f"t{each}" for each in town]
    X["agreed"] = pd.Series(np.array(["no", "yes"], dtype=object)[agreed]).mask(rng.random(n_rows) < 0.1)
    X["dry"] = X["dry"].astype("boolean").mask(rng.random(n_rows) < 0.1)
    X["flag"], X["wait"] = flag.astype(float), pd.to_timedelta(rng.integers(0, 99, n_rows), "h")
    gaps = X[["size", "wood", "grade", "agreed", "dry"]].isna().to_numpy() @ rng.normal(0, 6, 5)
    return X, y + gaps + town % 4 + 2 * agreed + flag + X["wait"].dt.days.to_numpy()


def hard_rows(seed, X, tree):
    """New rows with gaps in every column, unseen categories, and values on the thresholds."""
    rows, rng = wide_frame(seed + 1, 1500)[0], np.random.default_rng(seed)
    for name in ("size", "weight", "flag"):
        thresholds = tree.threshold[(tree.feature == X.columns.get_loc(name)) & (tree.threshold < np.inf)]
        rows.loc[:299, name] = rng.choice([*thresholds, *np.nextafter(thresholds, np.inf), 2.0], 300)
    for name in ("wood", "grade", "town", "agreed"):
        rows[name] = rows[name].astype(object).mask(rng.random(len(rows)) < 0.1, "new")
    return rows.mask(rng.random(rows.shape) < 0.15)


def assert_rules_select_their_rows(model, rows, training):
    table, leaves, reader = model.leaf_table(), model.apply(rows), Reader(rows, training)
    assert len(table["leaf"]) == model.get_n_leaves()
    for leaf, rule in zip(table["leaf"], table["rule"], strict=True):
        assert np.array_equal(reader.select(rule), leaves == leaf), rule
    return table["rule"]


@pytest.mark.parametrize("missing", ["learn", "surrogate", "both"])
@pytest.mark.parametrize(("seed", "splitter"), [(0, "best"), (1, "random")])
def test_each_rule_selects_exactly_its_leafs_rows(seed, splitter, missing):
    X, y = wide_frame(seed, 300)
    options = {"missing": missing, "max_surrogates": 2, "splitter": splitter, "random_state": seed}
    model = DecisionTreeRegressor(max_depth=8, **options).fit(X, y)
    rules = assert_rules_select_their_rows(model, hard_rows(seed, X, model.tree_), X)
    if missing == "learn":
        assert all(len(re.findall(rf"\b{name}\b", rule)) <= 1 for rule in rules for name in X)


def test_a_model_stored_in_format_1():
    assert_rules_select_their_rows(gputree.load(FOLDER / "tree.gputree"), read_rows(), messy_frame()[0])


GRADES = pd.CategoricalDtype(["a", "b", "c", "d"], ordered=True)


@pytest.mark.parametrize(
    ("values", "y", "rules"),
    [
        ([1, 2, 3, 3, 3], [0, 1, 5, 5, 5], ["x <= 1.5", "1.5 < x <= 2.5", "(x > 2.5 or missing)"]),
        ([1, 2, None], [0, 0, 1], ["x is not missing", "x is missing"]),
        ([False, True, None], [0, 1, 1], ["x = False", "(x = True or missing)"]),
        (["no", "yes", "yes"], [0, 1, 1], ["x = 'no'", "(x = 'yes' or missing or unseen)"]),
        (["a", "b", None], [0, 0, 1], ["x is neither missing nor unseen", "(x is missing or unseen)"]),
        (list("abcde"), [0, 0, 1, 1, 1], ["x in {'a', 'b'}", "(x not in {'a', 'b'} or missing)"]),
        (
            pd.Series(list("abcdddd"), dtype=GRADES),
            [0, 1, 1, 5, 5, 5, 5],
            ["x = 'a'", "'a' < x <= 'c'", "(x = 'd' or missing or unseen)"],
        ),
        ([7, 7], [0, 1], ["all rows"]),
    ],
)
def test_the_words(values, y, rules):
    assert DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), y).leaf_table()["rule"] == rules


@pytest.mark.parametrize("labels", [["low", "top"], [False, True], np.array(["a", "b"], dtype=object)])
def test_counts_and_predictions_are_the_models(labels):
    X, y = messy_frame(0, 100)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = DecisionTreeClassifier(max_depth=3).fit(X, np.take(labels, y > 5), weights)
    table, leaves = pd.DataFrame(model.leaf_table()).set_index("leaf"), model.apply(X)
    probabilities = [f"probability_{label}" for label in labels]
    assert list(table) == ["rule", "samples", "weight", "prediction", *probabilities]
    np.testing.assert_array_equal(table["samples"], np.bincount(leaves)[table.index])
    np.testing.assert_allclose(table["weight"], np.bincount(leaves, weights)[table.index])
    np.testing.assert_array_equal(table.loc[leaves, "prediction"], model.predict(X))
    np.testing.assert_array_equal(table.loc[leaves, probabilities], model.predict_proba(X))
    in_polars = pl.DataFrame(model.leaf_table())
    assert pl.Object not in in_polars.dtypes
    assert in_polars.to_dict(as_series=False) == table.reset_index().to_dict("list")


def test_several_outputs():
    X = [[0], [1], [2]]
    table = DecisionTreeClassifier().fit(X, [["a", "x"], ["b", "y"], ["b", "z"]]).leaf_table()
    assert (list(table["prediction_0"]), list(table["prediction_1"])) == (list("abb"), list("xyz"))
    assert [name[12:] for name in table if "probability" in name] == ["0_a", "0_b", "1_x", "1_y", "1_z"]
    assert list(table["probability_1_z"]) == [0, 0, 1]
    table = DecisionTreeRegressor().fit(X, [[1, 4], [2, 5], [3, 6]]).leaf_table()
    assert (list(table["prediction_0"]), list(table["prediction_1"])) == ([1, 2, 3], [4, 5, 6])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RandomForestClassifier", {"n_estimators": 1}),
        ("GradientBoostingClassifier", {"n_estimators": 1}),
        ("DecisionTreeClassifierCV", {"cv": 2}),
    ],
)
def test_members_and_pruned_and_stored_trees(name, options, tmp_path):
    X, y = wide_frame(0, 100)
    X["dry"] = y > np.median(y)
    model = getattr(gputree, name)(max_depth=3, max_features=None, random_state=0, **options)
    model.fit(X, np.digitize(y, np.quantile(y, [0.5, 0.8])))
    copies = model, saved_and_loaded(model, tmp_path), pickle.loads(pickle.dumps(model))
    tree, *stored = (np.ravel(getattr(each, "estimators_", [each]))[0] for each in copies)
    assert "dry = " in assert_rules_select_their_rows(tree, X, X)[0]
    table = pd.DataFrame(tree.leaf_table())
    np.testing.assert_array_equal(table.set_index("leaf").loc[tree.apply(X), "prediction"], tree.predict(X))
    assert all(table.equals(pd.DataFrame(each.leaf_table())) for each in stored)


def test_names_and_short_thresholds():
    model = DecisionTreeRegressor().fit(sparse.csr_matrix(np.float32([[0.6], [1], [1]])), [0, 1, 1])
    assert model.leaf_table()["rule"][0] == "feature_0 <= 0.800000011920929"
    assert model.leaf_table(feature_names=["a\nb"], float32=True)["rule"][0] == r"'a\nb' <= 0.80000002"
    with pytest.raises(NotFittedError):
        DecisionTreeRegressor().leaf_table()


def test_a_deep_tree(chain):
    rules = chain.leaf_table(feature_names=["x"])["rule"]
    assert rules[-2:] == ["1498.5 < x <= 1499.5", "(x > 1499.5 or missing)"]
