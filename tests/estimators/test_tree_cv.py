"""Cross-validated pruning, against plain refits and rpart."""

import inspect

import numpy as np
import pytest
from sklearn import config_context, metrics
from sklearn.base import clone, is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from gputree import (
    DecisionTreeClassifier,
    DecisionTreeClassifierCV,
    DecisionTreeRegressor,
    DecisionTreeRegressorCV,
)
from tests.helpers import assert_same_tree, messy_frame
from tests.rpart import load_case, model_like_rpart


def noisy(n_rows=120):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3))
    return X, 3.0 * (X[:, 0] > 0.5) + X[:, 1] + rng.normal(scale=0.5, size=n_rows)


def assert_same_fit(actual, expected):
    assert_same_tree(actual.tree_, expected.tree_)
    np.testing.assert_equal(actual.cv_results_, expected.cv_results_)


def row_losses(loss, fitted, X, y):
    """By scikit-learn's metrics where they can score single rows; averaged over the outputs."""
    y, predicted = y.reshape(len(y), -1), fitted.predict(X).reshape(len(y), -1)
    if loss == "error":
        return (y != predicted).mean(axis=1)
    if loss == "poisson":
        return np.array([metrics.mean_poisson_deviance(*pair) / 2 for pair in zip(y, predicted, strict=True)])
    if not is_classifier(fitted):
        return getattr(metrics, f"mean_{loss}")(y.T, predicted.T, multioutput="raw_values")
    shares, classes = fitted.predict_proba(X), fitted.classes_
    losses = []
    for own, labels, p in zip(
        y.T, *((classes, shares) if y.shape[1] > 1 else ([classes], [shares])), strict=True
    ):
        truth = own[:, None] == labels
        losses.append(((p - truth) ** 2).sum(axis=1) if loss == "brier" else -np.log(p[truth].clip(2.0**-52)))
    return np.mean(losses, axis=0)


@pytest.mark.parametrize(("n_outputs", "weighted"), [(1, False), (1, True), (2, True)])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressorCV(min_samples_leaf=0.07, missing="surrogate"),
        DecisionTreeRegressorCV(criterion="absolute_error", cv=TimeSeriesSplit(2)),
        DecisionTreeRegressorCV(criterion="poisson", max_features=2, random_state=3),
        DecisionTreeClassifierCV(class_weight="balanced"),
        DecisionTreeClassifierCV(scoring="log_loss", criterion="entropy"),
        DecisionTreeClassifierCV(scoring="error", splitter="random", random_state=0),
    ],
    ids=["squared", "absolute", "poisson", "brier", "log_loss", "error"],
)
def test_results_equal_a_plain_refit_at_every_alpha(model, n_outputs, weighted):
    frame, y = messy_frame(n_rows=90)
    y = np.column_stack([abs(y), y * y])
    y = (y.astype(int) % [3, 2] if is_classifier(model) else y)[:, :n_outputs].squeeze()
    given = np.random.default_rng(0).random(90) * (np.arange(90) % 9 > 0) if weighted else np.ones(90)
    cv = KFold(3, shuffle=True, random_state=0) if model.cv == 5 else model.cv
    model = clone(model).set_params(cv=cv, max_depth=3).fit(frame, y, given)
    plain = clone(model.prune(0))
    assert plain.ccp_alpha == model.ccp_alpha_
    assert_same_tree(plain.fit(frame, y, given).tree_, model.tree_)

    weights = given
    if getattr(model, "class_weight", None):
        weights = given * compute_sample_weight("balanced", y)
        plain.set_params(class_weight=None)
    loss, results = getattr(model, "scoring", model.criterion), model.cv_results_
    assert list(results) == ["ccp_alpha", "n_leaves", "mean_loss", "std_error"]
    np.testing.assert_array_equal(
        results["n_leaves"], model.cost_complexity_pruning_path(frame, y, given).n_leaves
    )
    for alpha, n_leaves, mean, error in zip(*results.values(), strict=True):
        assert plain.set_params(ccp_alpha=alpha).fit(frame, y, weights).get_n_leaves() == n_leaves
        losses, w = np.hstack(
            [
                [
                    row_losses(
                        loss,
                        plain.fit(frame.iloc[train], y[train], weights[train]),
                        frame.iloc[test],
                        y[test],
                    ),
                    weights[test],
                ]
                for train, test in cv.split(frame)
            ]
        )
        assert mean == pytest.approx(np.average(losses, weights=w), rel=1e-9)
        assert error == pytest.approx(np.linalg.norm(w * (losses - mean)) / w.sum(), rel=1e-9)


@pytest.mark.parametrize("name", ["numeric_regression", "categorical_regression", "missing_regression"])
def test_results_equal_rparts(name):
    frame, y, case = load_case(name)
    parameters = model_like_rpart(case).get_params()
    del parameters["ccp_alpha"]
    rows = np.arange(len(y))
    folds = [(rows[rows % 5 != fold], rows[fold::5]) for fold in range(5)]
    if name == "numeric_regression":
        frame = -frame  # a held-out value lies on a threshold, and rpart sends it right
    results = DecisionTreeRegressorCV(cv=folds, **parameters).fit(frame, y).cv_results_
    table = case["cptable_5fold"][::-1]
    np.testing.assert_array_equal(results["n_leaves"], [row["nsplit"] + 1 for row in table])
    np.testing.assert_allclose(results["mean_loss"] / y.var(), [row["xerror"] for row in table], rtol=1e-9)
    np.testing.assert_allclose(results["std_error"] / y.var(), [row["xstd"] for row in table], rtol=1e-9)


def test_selection():
    X, y = noisy(600)
    y += 5 * X[:, 2]
    least, simple = (DecisionTreeRegressorCV(selection=rule).fit(X, y) for rule in ("min", "1se"))
    alphas, n_leaves, mean, error = least.cv_results_.values()
    best = mean.argmin()
    assert least.ccp_alpha_ == alphas[best]
    assert simple.get_n_leaves() == n_leaves[mean <= mean[best] + error[best]].min() < least.get_n_leaves()


def test_a_tie_goes_to_the_smaller_tree():
    X, _ = noisy()
    X[:, 0] = X[:, 0].round()
    y = (X[:, 0] > 0) ^ (np.arange(len(X)) % 20 == 0)  # too few flips to change any leaf's class
    model = DecisionTreeClassifierCV(scoring="error", min_samples_leaf=10).fit(X, y)
    _, n_leaves, mean, _ = model.cv_results_.values()
    assert (mean == mean.min()).sum() > 1
    assert model.get_n_leaves() == n_leaves[mean == mean.min()].min() == 2


@pytest.mark.parametrize("scale", [1e-90, 0.3, 1e90])
def test_the_units_of_y_and_the_weights_do_not_matter(scale):
    X, y = noisy()
    weights, model = 0.5 + X[:, 2], DecisionTreeRegressorCV(min_samples_leaf=8)
    expected = clone(model).fit(X, y, weights).cv_results_
    for key, values in model.fit(X, y * scale, weights * scale).cv_results_.items():
        np.testing.assert_allclose(values / (1 if key == "n_leaves" else scale**2), expected[key], rtol=1e-9)


def test_sorted_data_does_not_mislead():
    x = np.linspace(0, 1, 500)
    model = DecisionTreeRegressorCV().fit(x[:, None], np.floor(9.99 * x))
    assert model.get_n_leaves() == 10
    assert model.cv_results_["mean_loss"].min() < 0.03


def test_rows_of_no_weight_are_as_if_absent():
    X, y = noisy()
    kept = np.arange(len(y)) % 3 > 0
    assert_same_fit(
        DecisionTreeRegressorCV().fit(X, y, kept), DecisionTreeRegressorCV().fit(X[kept], y[kept])
    )


def test_a_splitter_gets_the_groups():
    X, y = noisy()
    groups = np.arange(len(y)) % 7
    expected = DecisionTreeRegressorCV(cv=GroupKFold(3).split(X, y, groups)).fit(X, y)
    assert_same_fit(DecisionTreeRegressorCV(cv=GroupKFold(3)).fit(X, y, groups=groups), expected)


@config_context(enable_metadata_routing=True)
def test_routing_gives_groups_to_whichever_splitter_asks():
    X, y = noisy()
    groups = np.arange(len(y)) % 7

    def assert_routed(model, name="groups"):
        routed = make_pipeline(clone(model)).fit(X, y, **{name: groups})[-1]
        assert_same_fit(routed, model.fit(X, y, groups=groups))

    assert_routed(DecisionTreeRegressorCV(cv=GroupKFold(3)))
    assert_routed(DecisionTreeRegressorCV(cv=GroupKFold(3).set_split_request(groups="site")), "site")
    assert_routed(DecisionTreeRegressorCV(cv=3).set_fit_request(groups=True))
    for inner in (GroupKFold(2), KFold(2)):
        outer = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
        assert cross_validate(DecisionTreeRegressorCV(cv=inner), X, y, **outer)["test_score"].min() > 0.5
    with pytest.raises(UnsetMetadataPassedError, match="set_fit_request"):
        assert_routed(DecisionTreeRegressorCV(cv=3))


def test_training_rows_may_be_unsorted_and_repeated():
    X, y = noisy()
    train = np.random.default_rng(0).integers(0, 80, 80)
    results = DecisionTreeRegressorCV(cv=[(train, np.arange(120) >= 80)], max_depth=3).fit(X, y).cv_results_
    for alpha, mean in zip(results["ccp_alpha"], results["mean_loss"], strict=True):
        plain = DecisionTreeRegressor(max_depth=3, ccp_alpha=alpha).fit(X[train], y[train])
        assert mean == pytest.approx(metrics.mean_squared_error(y[80:], plain.predict(X[80:])))


def test_repeating_the_folds_does_not_shrink_the_standard_error():
    X, y = noisy()
    folds = list(ShuffleSplit(3, random_state=0).split(X))
    once, twice = (DecisionTreeRegressorCV(cv=cv).fit(X, y).cv_results_ for cv in (folds, 2 * folds))
    np.testing.assert_allclose(twice["std_error"], once["std_error"])


def test_batches_and_blocks_do_not_change_the_result(monkeypatch):
    expected = DecisionTreeRegressorCV().fit(*noisy())
    monkeypatch.setattr("gputree.backends.cpu.CpuBackend.free_memory", lambda self: 1)
    assert_same_fit(DecisionTreeRegressorCV().fit(*noisy()), expected)
    monkeypatch.setattr("gputree.training.held_out._BLOCK_ROWS", 7)
    results = DecisionTreeRegressorCV().fit(*noisy()).cv_results_
    np.testing.assert_allclose(results["mean_loss"], expected.cv_results_["mean_loss"])


@pytest.mark.parametrize(
    ("parameters", "groups", "message"),
    [
        ({"cv": 1}, None, "'cv' parameter"),
        ({"cv": "five"}, None, "cv"),
        ({"selection": "best"}, None, "'selection' parameter"),
        ({"cv": 121}, None, "n_samples=120"),
        ({}, np.arange(120) % 3, "n_groups=3"),
        ({}, np.arange(7), "groups has shape"),
        ({}, np.full(120, np.nan), "groups has missing values"),
        ({"cv": iter([])}, None, "used up"),
        ({"cv": [([], [1])]}, None, "no training row"),
        ({"cv": [([0, 120], [1])]}, None, "positions among the 120 rows"),
    ],
)
def test_bad_folds_are_refused(parameters, groups, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressorCV(**parameters).fit(*noisy(), groups=groups)


def test_verbose_counts_trees(capsys):
    DecisionTreeRegressorCV(verbose=True).fit(*noisy())
    assert "6/6" in capsys.readouterr().err


def test_a_gpu_gives_the_same_bits(cuda):
    frame, y = messy_frame(n_rows=100)
    model = DecisionTreeRegressorCV(cv=[(np.arange(90) // 2, np.arange(50, 100))] * 2, max_depth=3)
    weights = np.linspace(0, 1, 100)
    expected = clone(model).set_params(device="cpu").fit(frame, y, weights)
    assert_same_fit(model.set_params(device=cuda).fit(frame, y, weights), expected)


@pytest.mark.parametrize("cv", [3, StratifiedKFold(3)])
def test_device_arrays(cuda, cv):
    import cupy

    X, y = noisy()
    data = np.asfortranarray(X), (y > 2).astype(int), 1 + np.arange(len(y)) % 2
    model = DecisionTreeClassifierCV(cv=cv, max_depth=3, class_weight="balanced")
    expected = clone(model).set_params(device="cpu").fit(*data)
    assert_same_fit(model.fit(*map(cupy.asarray, data)), expected)
    assert model.device_.startswith("cuda")


def test_little_gpu_memory_gives_the_same_fit(emulator):
    model = DecisionTreeRegressorCV(device="cuda", max_depth=2)
    roomy = clone(model).fit(*noisy(2000))
    emulator.memory.capacity = emulator.memory.peak // 2
    assert_same_fit(model.fit(*noisy(2000)), roomy)


@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, DecisionTreeRegressor, DecisionTreeClassifierCV, DecisionTreeRegressorCV]
)
def test_every_parameter_and_attribute_is_documented(kind):
    X, y = noisy()
    model = kind().fit(X, y > 2)
    entries = [line.partition(" : ")[0] for line in inspect.getdoc(kind).splitlines() if " : " in line]
    not_held = {"feature_importances_", "is_categorical_", "feature_names_in_", "expected_value_"}
    documented = set(", ".join(entries).split(", ")) - not_held
    assert documented == {name for name in vars(model) if not name.startswith("_")}


@parametrize_with_checks([DecisionTreeClassifierCV(cv=3), DecisionTreeRegressorCV(cv=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
