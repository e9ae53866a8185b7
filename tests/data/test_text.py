"""Text columns: measurements and dates are refused, codes are categories, and ids are pointed out."""

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.data import learn_schema
from gputree.storage.state import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(1, 5000, 300)
TIMES = pd.Timestamp("2019-01-01") + pd.to_timedelta(AMOUNTS.round(2) * 50_000, unit="s")
MARKERS = ["?", "-", "<500", "pending", "not measured"]
LETTERS = ["".join(pair) for pair in RNG.choice(list("ABCDEFGH"), (300, 2))]


def spelled(pattern):
    return [pattern.format(x=x, n=int(x), letters=pair) for x, pair in zip(AMOUNTS, LETTERS, strict=True)]


NUMBERS = [
    "{x:,.2f}",
    "{n:,}",
    "${x:.2f}",
    "${n}",
    "€ {n}",
    "{n} €",
    "USD {x:.2f}",
    "R$ {n}",
    "{n}%",
    "{x:.1f} %",
]
NUMBERS += ["{n} kg", "{n}m2", "{x:.1f}{letters}", "({x:,.2f})", "-{n}", "{x:.3e}", " {x:.1f} ", "<{n}"]
DATES = ["%F", "%F %T", "%FT%TZ", "%FT%T.%f+01:00", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y-%m", "%H:%M"]
DATES += ["%b %d, %Y", "%d %B %Y", "%d-%b-%y", "%a, %d %b %Y %T GMT", "%I:%M%p", "%m/%d/%Y %I:%M %p"]
MEASUREMENTS = {pattern: spelled(pattern) for pattern in NUMBERS}
MEASUREMENTS |= {pattern: TIMES.strftime(pattern).tolist() for pattern in DATES}
MEASUREMENTS["decimal comma"] = [x.translate({44: ".", 46: ","}) for x in spelled("{x:,.2f}")]
MEASUREMENTS["spaced thousands"] = [x.replace(",", "\u202f") for x in spelled("{x:,.1f}")]
MEASUREMENTS["counts and markers"] = spelled("{n}") + MARKERS
MEASUREMENTS["salaries and a marker"] = [*spelled("5{n:04}"), "?"]
MEASUREMENTS["a small table"] = spelled("${x:.2f}")[:20]
MEASUREMENTS["few values and markers"] = [f"{n}.5" for n in range(8)] * 9 + MARKERS

PATTERNS = [
    "{n:05}",
    "9{n:04}",
    "9{n:04}-1234",
    "A{n}-x",
    "{n:04} {letters}",
    "{n}{letters}",
    "store {n}",
    "#{n}",
]
PATTERNS += ["SKU-{n}", "E{x:.1f}", "{letters}1 {n}A", "10.0.{n}.1", "555-{n:04}", "{n} {letters} Street"]
CODES = {pattern: spelled(pattern) for pattern in PATTERNS}
CODES["few"] = ["0", "1", "2", "3+"]
CODES["bands"] = ["<18", "18-25", "26-40", "65+", "$5.99", "2024-01-31"]
CODES["tickets"] = spelled("{n}") + spelled("PC {n}")[:80]


@pytest.mark.parametrize("markers", [[], MARKERS], ids=["clean", "dirty"])
@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurements_are_refused_with_an_example_and_the_cure(name, markers):
    texts = MEASUREMENTS[name] + markers
    X = pd.DataFrame({"x": texts})
    with pytest.raises(ValueError, match=r"Column 'x' of X .* such as .* categorical_features") as error:
        learn_schema(X)
    assert any(repr(text.strip()) in str(error.value) for text in texts)
    for _, schema in (learn_schema(X, ["x"]), learn_schema(X.astype("category"))):
        assert schema.n_categories == len(set(texts))


@pytest.mark.parametrize("markers", [[], ["unknown"]], ids=["clean", "dirty"])
@pytest.mark.parametrize("name", CODES)
def test_codes_are_categories(name, markers):
    texts = CODES[name] * 5 + markers
    assert learn_schema(pd.DataFrame({"x": texts}))[1].n_categories == len(set(texts))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_ids_are_named_in_one_warning(name):
    rows = np.arange(120)
    X = pd.DataFrame({"id": [f"r{n}" for n in rows], "shop": [f"s{n % 40}" for n in rows]})
    model = getattr(gputree, name)(max_depth=1)
    model.set_params(**{"n_estimators": 2} if "n_estimators" in model.get_params() else {})
    with pytest.warns(UserWarning, match=r"unused: 'id' \(120 distinct in 120 rows.* 'note'") as caught:
        model.fit(X.assign(note=X["id"].where(rows % 2 == 0)), rows % 2)
    assert [("shop" in str(each.message), each.filename) for each in caught] == [(False, __file__)]
    model.set_params(regularize_categories=False).fit(X, rows % 2)
