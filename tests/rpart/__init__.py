"""Reference trees fitted by R's rpart. README.md has the format and the data's credit."""

import gzip
import json
from pathlib import Path

import gputree

FOLDER = Path(__file__).parent
CASES = sorted(path.name.removesuffix(".csv.gz") for path in FOLDER.glob("*.csv.gz"))


def load_case(name):
    """The features as a frame, the target, and rpart's settings and answers."""
    import pandas as pd

    case = json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    table = pd.read_csv(FOLDER / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    return table[case["features"]], table[case["target"]].to_numpy(), case


def holdout_frame(case):
    import pandas as pd

    return pd.DataFrame(case["holdout"]["rows"], columns=case["features"])


def model_like_rpart(case, **parameters):
    """An unfitted tree with the settings that rpart had."""
    kind = gputree.DecisionTreeRegressor if case["task"] == "regression" else gputree.DecisionTreeClassifier
    shared = {
        name: case[name] for name in ("criterion", "max_depth", "min_samples_leaf", "min_samples_split")
    }
    return kind(regularize_categories=False, missing="surrogate", **shared | parameters)
