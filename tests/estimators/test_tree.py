"""A single tree as its user meets it: tables, bad input, failed fits and progress."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.engine.level import Level
from tests.helpers import assert_same_tree, messy_frame
from tests.strategies import make_case, tree_for

KINDS = [DecisionTreeClassifier, DecisionTreeRegressor]
X, Y = np.arange(12.0).reshape(6, 2), np.array([0, 1, 0, 1, 1, 0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("criterion", ["best", None]),
        ("splitter", ["worst"]),
        ("max_depth", [0, 2.5, "3"]),
        ("min_samples_split", [1, 1.5, 0.0]),
        ("min_samples_leaf", [0, 1.0]),
        ("min_weight_fraction_leaf", [-0.1, 0.6, np.nan]),
        ("max_features", [0, 1.5, "auto"]),
        ("max_leaf_nodes", [1]),
        ("min_impurity_decrease", [-1, np.nan]),
        ("ccp_alpha", [-1]),
        ("random_state", [-1, "seed"]),
        ("monotonic_cst", [[1], [2, 0], ["up", "down"], {"absent": 1}]),
        ("categorical_features", [[5], ["absent"], [True], "all"]),
        ("regularize_categories", ["yes"]),
        ("missing", ["drop"]),
        ("max_surrogates", [-1]),
        ("max_bins", [1, 2**16]),
        ("device", ["tpu", "cuda:x", 0]),
        ("n_jobs", [0, 1.5]),
    ],
)
def test_a_bad_parameter_is_named(kind, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            kind(**{name: value}).fit(X, Y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("X", [X[:, 0], X[:, :0], X[:, :, None], np.where(X == 3, np.inf, X), X + 1j, None]),
        ("y", [Y[:5], np.where(Y, np.nan, 0), np.where(Y, np.inf, 0), Y.reshape(6, 1, 1), None]),
        ("sample_weight", [Y[:5], -Y, 0 * Y, np.where(Y, np.nan, 1), np.where(Y, np.inf, 1), X]),
    ],
)
def test_bad_input_is_named(kind, name, values):
    for value in values:
        with pytest.raises(ValueError, match=rf"\b{name}\b"):
            kind().fit(**{"X": X, "y": Y, name: value})


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (DecisionTreeRegressor(criterion="poisson"), Y - 1, "y are negative"),
        (DecisionTreeRegressor(criterion="poisson"), Y * 0, "sum of y"),
        (DecisionTreeRegressor(monotonic_cst=[1, 0]), X, "monotonic_cst"),
        (DecisionTreeRegressor(monotonic_cst=[1, 0], categorical_features=[0]), Y, "monotonic_cst"),
        (DecisionTreeClassifier(monotonic_cst=[1, 0]), np.arange(6) % 3, "monotonic_cst"),
        (DecisionTreeClassifier(class_weight={0: -1, 1: 1}), Y, "class_weight"),
        (DecisionTreeClassifier(class_weight={0: 0, 1: 0}), Y, "class_weight"),
    ],
)
def test_options_that_the_target_rules_out(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_use_before_fit_and_wrong_tables_after_it(kind):
    for method in ("predict", "apply", "decision_path"):
        with pytest.raises(NotFittedError):
            getattr(kind(), method)(X)
    for ask in (kind().get_depth, kind().get_n_leaves, lambda: kind().feature_importances_):
        with pytest.raises(NotFittedError):
            ask()
    with pytest.raises(ValueError, match=r"\bX\b"):
        kind().fit(X[:0], Y[:0])
    for table in (X[:, :1], X[0], np.where(X == 3, -np.inf, X)):
        with pytest.raises(ValueError, match=r"\bX\b"):
            kind().fit(X, Y).predict(table)


@pytest.mark.parametrize("name", ["max_depth", "min_samples_split", "min_samples_leaf", "max_leaf_nodes"])
def test_huge_limits_mean_what_they_say(name, device):
    model = DecisionTreeRegressor(device=device, **{name: 10**18}).fit(X, np.arange(6.0))
    assert model.get_n_leaves() == (6 if name.startswith("max") else 1)


@pytest.mark.parametrize("seed", range(12))
def test_inputs_are_never_changed(seed, device):
    case = make_case(seed, 40, max_depth=2)
    arrays = [array for array in (case.X, case.y, case.weights) if array is not None]
    before = [array.tobytes() for array in arrays]
    if device == "cuda":
        import cupy

        arrays = [cupy.asarray(array) for array in arrays]
    tree_for(**case.parameters, device=device).fit(*arrays).predict(arrays[0])
    assert [(array if device == "cpu" else array.get()).tobytes() for array in arrays] == before


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix])
def test_sparse_input_gives_the_dense_tree(form):
    rng = np.random.default_rng(0)
    dense, y = rng.normal(size=(80, 5)) * (rng.random((80, 5)) < 0.3), rng.integers(0, 3, 80)
    dense[::9, 1] = np.nan
    model, expected = DecisionTreeClassifier().fit(form(dense), y), DecisionTreeClassifier().fit(dense, y)
    assert_same_tree(model.tree_, expected.tree_)
    assert_array_equal(model.predict(form(dense)), expected.predict(dense))


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_fit_changes_nothing(error, device, monkeypatch):
    fitted, fresh = (DecisionTreeClassifier(device=device) for _ in range(2))
    before = dict(vars(fitted.fit(X, Y)))

    def interrupt(*arguments):
        raise error

    monkeypatch.setattr(Level, "children", interrupt)
    for model in (fitted, fresh):
        with pytest.raises(error):
            model.fit(pd.DataFrame({"other": ["a", "b", "c"]}), ["x", "y", "z"])
    assert vars(fitted).keys() == before.keys()
    assert all(getattr(fitted, name) is value for name, value in before.items())
    assert_array_equal(fitted.predict(X), Y)
    assert vars(fresh) == vars(clone(fresh))


def test_a_refit_forgets_the_old_model_unless_it_fails():
    model = DecisionTreeClassifier().fit(pd.DataFrame(X, columns=["a", "b"]), Y)
    with pytest.raises(ValueError, match=r"\by\b"):
        model.fit(X[:, :1], Y[:3])
    assert_array_equal(model.predict(pd.DataFrame(X, columns=["a", "b"])), Y)
    assert_array_equal(model.fit(X[:, :1], 5 - Y).predict(X[:, :1]), 5 - Y)
    assert not hasattr(model, "feature_names_in_")


def test_only_verbose_shows_a_bar(capsys):
    DecisionTreeClassifier().fit(X, Y)
    assert capsys.readouterr() == ("", "")
    DecisionTreeClassifier(verbose=True).fit(X, Y)
    assert "100%" in capsys.readouterr().err


def test_without_a_seed_only_sampling_is_random():
    table = np.random.default_rng(0).normal(size=(30, 1)).repeat(8, axis=1)

    def n_different(**parameters):
        models = (DecisionTreeRegressor(**parameters).fit(table, table[:, 0]) for _ in range(3))
        return len({model.tree_.feature.tobytes() for model in models})

    assert n_different() == n_different(max_features=2, random_state=1) == 1
    assert n_different(max_features=2) == 3


def test_ties_do_not_favour_the_first_column():
    rng = np.random.default_rng(0)
    tree = (
        DecisionTreeRegressor().fit(rng.normal(size=(600, 1)).repeat(4, axis=1), rng.normal(size=600)).tree_
    )
    assert np.bincount(tree.feature[tree.feature >= 0], minlength=4).min() > 110


@pytest.mark.parametrize("missing", ["learn", "surrogate", "both"])
def test_every_frame_library_gives_one_tree(missing, device):
    frame, y = messy_frame()
    model = DecisionTreeRegressor(max_depth=4, missing=missing, device=device).fit(frame, y)
    assert model.score(frame, y) > 0.6
    assert_array_equal(model.feature_names_in_, frame.columns)
    assert_array_equal(model.decision_path(frame).sum(axis=0).A1, model.tree_.n_node_samples)
    arrow = pa.Table.from_pandas(frame)
    polars = pl.from_pandas(frame).with_columns(pl.col("grade").cast(pl.Enum(["low", "middle", "high"])))
    for other in (arrow, polars):
        assert_same_tree(clone(model).fit(other, y).tree_, model.tree_)
    for other in (arrow, polars, frame[frame.columns[::-1]]):
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(other), model.predict(frame))


@pytest.mark.parametrize("missing", ["learn", "surrogate", "both"])
def test_unseen_levels_and_empty_columns_are_missing(missing):
    frame, y = messy_frame()
    model = DecisionTreeRegressor(max_depth=5, missing=missing).fit(frame, y)
    blank = model.predict(frame.assign(wood=frame["wood"].where(frame.index < 0)))
    assert (blank != model.predict(frame)).any()
    for filler in ("teak", None, np.nan, pd.NA, pd.NaT):
        assert_array_equal(model.predict(frame.assign(wood=filler)), blank)
    with pytest.raises(ValueError, match="weight"):
        model.predict(frame.assign(weight="heavy"))


def test_ordered_categories_split_in_their_order(device):
    sizes, y = ["small", "medium", "large"], [0, 1, 0]
    for ordered, n_leaves in ((True, 3), (False, 2)):
        frame = pd.DataFrame({"size": pd.Categorical(sizes, sizes, ordered=ordered)})
        assert DecisionTreeClassifier(device=device).fit(frame, y).get_n_leaves() == n_leaves


@pytest.mark.parametrize("marked", [["shop"], [1], [False, True]])
def test_numbers_can_be_marked_as_categories(marked):
    frame = pd.DataFrame({"constant": 0.0, "shop": [10, 20, 30, 40]})
    model = DecisionTreeClassifier(max_depth=1, categorical_features=marked).fit(frame, [0, 1, 0, 1])
    assert_array_equal(model.predict(frame), [0, 1, 0, 1])


def test_surrogates_stand_in_for_a_column_that_was_complete_in_training(device):
    frame, _ = messy_frame()
    frame = frame[["size", "weight"]].dropna()
    y, blanked = frame["size"] > 0, frame.assign(size=np.nan)
    learn, both = (DecisionTreeClassifier(missing=m, device=device).fit(frame, y) for m in ("learn", "both"))
    assert learn.score(blanked, y) < 0.6
    assert both.score(blanked, y) > 0.85


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("noise", ["row id", "10,000 levels"])
def test_many_levels_of_noise_never_take_the_root(noise, n_classes, criterion):
    rng, n_rows = np.random.default_rng(0), 20_000
    signal = rng.normal(size=n_rows)
    codes = rng.permutation(n_rows) if noise == "row id" else rng.integers(0, 10_000, n_rows)
    y = np.digitize(0.5 * signal + rng.normal(size=n_rows), [0.0] if n_classes == 2 else [-0.7, 0, 0.7])
    model = tree_for(criterion, max_depth=1, categorical_features=[0])
    assert model.fit(np.c_[codes, signal], y).tree_.feature[0] == 1
    assert model.set_params(regularize_categories=False).fit(np.c_[codes, signal], y).tree_.feature[0] == 0


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_many_levels_cost_little_as_noise_and_still_count_as_signal(missing):
    rng, n_rows = np.random.default_rng(0), 30_000
    number, shop, noise = (
        rng.normal(size=n_rows),
        rng.integers(0, 100, n_rows),
        rng.integers(0, 10_000, n_rows),
    )
    y = number + rng.normal(size=100)[shop] + rng.normal(size=n_rows) > 0

    def accuracy(*categories):
        table = np.c_[number, *categories]
        marked = list(range(1, table.shape[1]))
        model = DecisionTreeClassifier(max_depth=8, categorical_features=marked, missing=missing)
        return model.fit(table[:20_000], y[:20_000]).score(table[20_000:], y[20_000:])

    assert accuracy(shop, noise, np.arange(n_rows)) > accuracy(shop) - 0.01 > accuracy() + 0.05
