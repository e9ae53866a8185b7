"""However the CPU divides the work, a row gets the same bits. Memory stays bounded, and progress shows."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from gputree.backends.cpu import shapley
from gputree.backends.cpu.shapley import batch, sides
from gputree.estimators import attributing
from tests.export.cases import case, model_named, numbers, with_gaps
from tests.helpers import messy_frame


@pytest.fixture
def used(monkeypatch):
    """Counts the calls of the shortcuts that many rows take."""
    counts = Counter()

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: counts.update([name]) or function(*given))

    count(shapley.ShapleySums, "_add_kinds")
    count(batch.Tables, "terms")
    count(batch.Tables, "worths")
    count(sides.RowSides, "_split_by_split")
    return counts


@pytest.mark.parametrize(
    ("name", "shortcuts"),
    [
        ("boosting", {"terms", "_split_by_split"}),
        ("forest", {"_add_kinds", "_split_by_split"}),
        ("two labels", {"_add_kinds"}),
        ("surrogates", {"_add_kinds"}),
        ("regressor", {"worths"}),
    ],
)
def test_a_row_gets_the_same_bits_alone_and_among_many(name, shortcuts, used, monkeypatch):
    model, _ = case(name, "frame")
    X = with_gaps(messy_frame(1, 4200)[0])
    monkeypatch.setattr(model, "n_jobs", 3)
    values = model.shap_values(X)
    assert used.keys() >= shortcuts
    used.clear()
    for rows in slice(0, 1), slice(5, None, 3000), slice(7, None, 280):
        np.testing.assert_array_equal(model.shap_values(X[rows]), values[rows], strict=True)
    assert not used


def test_rows_are_told_apart_by_more_splits_than_one_key_holds(used):
    model, X = case("regressor", "numbers")
    assert model.get_n_leaves() > 128
    rows = np.random.default_rng(0).integers(0, 200, 9000)
    np.testing.assert_array_equal(model.shap_values(X[rows]), model.shap_values(X[:200])[rows])
    assert used["_add_kinds"] == 1


@pytest.mark.parametrize("n_rows", [4, 100, 9000])
@pytest.mark.parametrize("depth", [1, 4])
def test_splits_that_change_no_prediction_give_zeros(depth, n_rows):
    X = np.arange(32)[:, None] >> np.arange(5) & 1
    model = model_named("DecisionTreeClassifier", max_depth=depth).fit(X, X.sum(axis=1) % 2)
    assert model.get_n_leaves() == 2**depth
    assert not model.shap_values(np.resize(X, (n_rows, 5))).any()


@pytest.mark.parametrize("n_rows", [100, 5000])
def test_float32_rows_take_the_sides_that_predict_gives_them(n_rows):
    model = model_named("DecisionTreeRegressor").fit([[0.0], [0.2]], [0, 1])
    X = np.resize(np.float32([0.1, np.nextafter(np.float32(0.1), 0)]), (n_rows, 1))
    assert model.shap_values(X)[:2, 0].tolist() == [0.5, -0.5]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_small_blocks_and_batches_change_nothing(n_jobs, monkeypatch):
    model, X = case("many votes", None)
    X = np.asfortranarray(X)
    expected = model.shap_values(X)
    monkeypatch.setattr(model, "n_jobs", n_jobs)
    monkeypatch.setattr(attributing, "_BLOCK_ROWS", 16)
    monkeypatch.setattr(shapley, "_BLOCK_STEPS", 64)
    monkeypatch.setattr(shapley, "_LEAST_BATCH_NODES", 32)
    np.testing.assert_array_equal(model.shap_values(X), expected)


def test_memory_beside_the_result_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(attributing, "_BLOCK_ROWS", 5000)
    model, X = case("boosting", "numbers")

    def extra_bytes(n_rows):
        rows = np.resize(X, (n_rows, 3))
        tracemalloc.start()
        try:
            return -model.shap_values(rows).nbytes + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    model.shap_values(X)
    assert extra_bytes(100_000) < 1.2 * extra_bytes(10_000) < 2**24


def test_a_result_that_cannot_fit_is_refused_with_its_size():
    X = sparse.eye_array(4, 10**5, format="csr")
    model = model_named("DecisionTreeRegressor").fit(X, [0, 1, 2, 3])
    with pytest.raises(MemoryError, match=r"SHAP values, of shape \(4000000, 100000, 1\), needs 2"):
        model.shap_values(sparse.csr_array((4 * 10**6, 10**5)))


def test_verbose_counts_the_rows_while_one_block_is_worked_on(capsys, monkeypatch):
    from tqdm.auto import tqdm

    X, y = numbers()
    model = model_named("RandomForestRegressor", n_estimators=2, random_state=0).fit(X, y)
    model.shap_values(X)
    assert not capsys.readouterr().err

    steps, update = [], tqdm.update
    monkeypatch.setattr(tqdm, "update", lambda bar, step: steps.append(step) or update(bar, step))
    monkeypatch.setattr(shapley, "_BLOCK_STEPS", 64)
    model.set_params(verbose=1).shap_values(X)
    assert "Explaining: 100%" in capsys.readouterr().err
    assert sum(steps) == 200 and min(steps) >= 0 and max(steps) < 100
    model.explain(X[0])
    assert not capsys.readouterr().err
