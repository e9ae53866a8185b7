"""Puts rows into SQLite, DuckDB or PostgreSQL, and compares what a model's SQL makes of them."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from tests.export.cases import assert_same_values, by_output, leaves_of

_POSTGRESQL_TYPES = {"b": "boolean", "i": "bigint", "f": "float8", "M": "timestamp", "m": "interval"}


def connect(engine):
    """A database that runs inside this process."""
    return closing(
        sqlite3.connect(":memory:") if engine == "sqlite" else duckdb.connect(config={"threads": 1})
    )


def dialect_of(database):
    if isinstance(database, sqlite3.Connection):
        return "sqlite"
    return "duckdb" if isinstance(database, duckdb.DuckDBPyConnection) else "postgresql"


def load(database, X, **types):
    """Make the table t. ``types`` chooses PostgreSQL's type for some of its columns."""
    frame = pd.DataFrame(X).add_prefix("x") if isinstance(X, np.ndarray) else X
    frame = frame.assign(position=np.arange(len(frame)))
    if dialect_of(database) == "sqlite":
        frame.to_sql("t", database, index=False)
    elif dialect_of(database) == "duckdb":
        # The oldest DuckDB that CI runs knows only the dtypes of pandas 2.
        older = {"str": object, "timedelta64[us]": "timedelta64[ns]"}
        dtypes = {name: older.get(dtype.name, dtype) for name, dtype in frame.dtypes.items()}
        database.from_df(frame.astype(dtypes)).create("t")
    else:
        columns = [
            f"""\"{name.replace('"', '""')}" {types.get(name) or _postgresql_type(dtype)}"""
            for name, dtype in frame.dtypes.items()
        ]
        database.execute(f"CREATE TABLE t ({', '.join(columns)})")
        with database.cursor().copy("COPY t FROM STDIN") as copy:
            for row in frame.astype(object).where(frame.notna(), None).to_numpy().tolist():
                copy.write_row(row)


def _postgresql_type(dtype):
    """As pandas chooses it."""
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "timestamptz"
    return "real" if dtype == np.float32 else _POSTGRESQL_TYPES.get(dtype.kind, "text")


def select(database, expressions):
    listed = expressions if isinstance(expressions, str) else ", ".join(expressions)
    return np.array(database.execute(f"SELECT {listed} FROM t ORDER BY position").fetchall())


def dialects(database):
    """Those whose SQL the database runs."""
    own = dialect_of(database)
    return [own] if own == "postgresql" else [own, None]


def assert_agrees(database, model, X, *, has_times=False):
    """Leaves, predictions and probabilities, in each dialect. Times need the database's own."""
    for dialect in dialects(database)[: 1 if has_times else None]:
        _assert_agrees(database, model, X, dialect=dialect)


def _assert_agrees(database, model, X, **options):
    np.testing.assert_array_equal(select(database, model.to_sql("leaf", **options)), leaves_of(model, X))
    predicted, expected = select(database, model.to_sql(**options)), model.predict(X).reshape(len(X), -1)
    if not is_classifier(model):
        assert predicted.dtype == float
        assert_same_values(model, predicted, expected)
        return
    assert predicted.tolist() == expected.tolist()
    expressions = by_output(model, model.to_sql("probability", **options))
    for own, shares in zip(expressions, by_output(model, model.predict_proba(X)), strict=True):
        assert_same_values(model, select(database, own), shares)
