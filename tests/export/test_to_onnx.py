import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from tests.export.cases import (
    CASES,
    KNOWN_AND_UNKNOWN,
    RESPELLED,
    assert_same_values,
    by_output,
    case,
    leaves_of,
    model_named,
    on_thresholds,
    one_leaf_each,
)


def feed(column, declared, missing):
    if declared == "tensor(string)":
        return column.to_numpy(object, na_value=missing)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        whole, part = divmod(column, pd.Timedelta(1, "us"))
        column = whole + part / pd.Timedelta(1, "us")
    dtype = {"tensor(double)": "float64", "tensor(float)": "float32", "tensor(int64)": "int64"}[declared]
    return column.astype(dtype).to_numpy()


def run(proto, X):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    is_frame = isinstance(X, pd.DataFrame)
    missing = session.get_modelmeta().custom_metadata_map["missing_text"]
    inputs = {
        each.name: feed(X[each.name], each.type, missing) if is_frame else X for each in session.get_inputs()
    }
    return session.run(None, inputs)


def assert_agrees(model, X, **options):
    *results, leaves = run(model.to_onnx(**options), X)
    np.testing.assert_array_equal(leaves, leaves_of(model, X), strict=True)
    if not is_classifier(model):
        assert_same_values(model, *results, model.predict(X))
        return
    assert np.transpose(results[::2]).tolist() == model.predict(X).reshape(len(X), -1).tolist()
    for actual, expected in zip(results[1::2], by_output(model, model.predict_proba(X)), strict=True):
        assert_same_values(model, actual, expected)


@pytest.mark.parametrize(("name", "table"), CASES)
def test_onnxruntime_agrees(name, table):
    assert_agrees(*case(name, table))


@pytest.mark.parametrize("name", ["regressor", "surrogates", "boosting"])
def test_float32_input(name):
    model, X = case(name, "numbers")
    assert_agrees(model, on_thresholds(model, X, np.float32), dtype="float32")
    model, frame = case(name, "frame")
    assert_agrees(model, frame.astype({"size": "float32", "weight": "float32"}), dtype=np.float32)


def test_dates_with_a_zone_and_durations():
    steps = pd.to_timedelta(np.arange(40) * 500, "ns")
    for column in (steps, pd.Timestamp("2024-03-01", tz="Asia/Kolkata") + steps):
        frame = pd.DataFrame({"when": column})
        assert_agrees(model_named("DecisionTreeRegressor").fit(frame, np.arange(40)), frame)


@pytest.mark.parametrize(
    "labels", [[3, -1], [2.0, 5.0], np.array([1, 7], np.uint8), np.array([4, 9], object)]
)
def test_labels_keep_their_values(labels):
    X = np.array([[0.0], [1.0]])
    assert_agrees(model_named("DecisionTreeClassifier").fit(X, labels), X)


def test_names():
    model, _ = case("classifier", "frame")
    proto = model.to_onnx(feature_names=[*"abcde", "leaves"])
    assert [each.name for each in proto.graph.input] == [*"abcde", "leaves"]
    assert [each.name for each in proto.graph.output] == ["prediction", "probabilities", "leaves_"]


def test_refusals():
    model, _ = case("classifier", "frame")
    for options, reason in [
        ({"dtype": "int32"}, "float32 or float64"),
        ({"feature_names": "abcdef"}, "6 distinct strings"),
        ({"feature_names": [*"abcde", ""]}, "empty name"),
    ]:
        with pytest.raises(ValueError, match=reason):
            model.to_onnx(**options)
    mixed = model_named("DecisionTreeRegressor", categorical_features=[0], regularize_categories=False)
    with pytest.raises(NotFittedError):
        mixed.to_onnx()
    with pytest.raises(ValueError, match="'x0': it mixes text with numbers"):
        mixed.fit(np.array([[1], ["1"]], object), [0, 1]).to_onnx()


@pytest.mark.parametrize("column", [np.arange(1000.0), [f"{'long name ' * 20}{j % 50}" for j in range(1000)]])
def test_the_size_guard_counts_what_the_file_holds(column, monkeypatch):
    model = model_named("DecisionTreeRegressor", regularize_categories=False)
    size = model.fit(pd.DataFrame({"a": column}), np.arange(1000)).to_onnx().ByteSize()
    monkeypatch.setattr("gputree.export.onnx_graph._MAX_BYTES", 1.05 * size)
    assert model.to_onnx().ByteSize() == size
    monkeypatch.setattr("gputree.export.onnx_graph._MAX_BYTES", size - 3000)  # less the operators
    with pytest.raises(ValueError, match="2 GiB"):
        model.to_onnx()


def test_lone_leaves_among_trees_with_splits():
    X = np.arange(5.0)[:, None]
    forest = model_named("RandomForestRegressor", n_estimators=30, random_state=0).fit(X, [1, 0, 0, 0, 2])
    assert {tree.get_n_leaves() for tree in forest.estimators_} == {1, 2, 3}
    assert_agrees(forest, X)


@pytest.mark.parametrize("y", [[9, 0, 1], [0, 1, 9]])
def test_roots_with_one_leaf_and_one_split(y):
    X = np.arange(3.0)[:, None]
    assert_agrees(model_named("GradientBoostingRegressor", n_estimators=4).fit(X, y), X)


def test_boosting_on_iris():
    X, y = load_iris(return_X_y=True)
    assert_agrees(model_named("GradientBoostingClassifier", n_estimators=5).fit(X, y), X)


@pytest.mark.parametrize("dtype", [bytes, object])
def test_byte_labels_are_their_text(dtype):
    X = np.array([[0.0], [1.0]])
    model = model_named("DecisionTreeClassifier").fit(X, np.array([b"oak", "ébène".encode()], dtype))
    assert run(model.to_onnx(), X)[0].tolist() == ["oak", "ébène"]


@pytest.mark.parametrize(("fitted", "given"), RESPELLED.values(), ids=RESPELLED)
def test_categories_match_as_in_predict(fitted, given):
    assert_agrees(one_leaf_each(fitted), pd.DataFrame({"kind": given}))


@pytest.mark.parametrize("handle_unknown", ["missing", "error"])
def test_missing_text_is_no_category(handle_unknown):
    kinds = ["", "None", "nan", "<missing>", " <MISSING>_", None]
    model = one_leaf_each(kinds, handle_unknown=handle_unknown)
    assert_agrees(model, pd.DataFrame({"kind": kinds}))


@pytest.mark.parametrize(("known", "unknown"), KNOWN_AND_UNKNOWN)
@pytest.mark.parametrize("options", [{}, {"min_samples_split": 99}], ids=["split", "unused"])
def test_handle_unknown_error_stops_the_run(known, unknown, options):
    model = one_leaf_each(known, **options).set_params(handle_unknown="error")
    assert_agrees(model, pd.DataFrame({"kind": known}))
    with pytest.raises(Exception, match="Column 'kind' holds a category not seen in fit"):
        run(model.to_onnx(), pd.DataFrame({"kind": [known[0], unknown]}))


def test_scores_too_close_for_probabilities_still_decide_the_label():
    X = np.array([[0.0], [1.0]])
    model = model_named("GradientBoostingClassifier", n_estimators=1, learning_rate=1e-20).fit(X, [0, 1])
    labels, probabilities, _ = run(model.to_onnx(), X)
    assert (probabilities == 0.5).all()
    assert labels.tolist() == model.predict(X).tolist() == [0, 1]
