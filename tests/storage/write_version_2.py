"""Wrote the files in version_2/, with ``python -m tests.storage.write_version_2``.

Once a release has written format 2, never run it again: the old files are the test.
"""

from pathlib import Path

import numpy as np

import gputree
from tests.helpers import messy_frame
from tests.storage import write_version_1

FOLDER = Path(__file__).with_name("version_2")


def models():
    """Those of version 1, and some that use what version 2 added."""
    X, y = messy_frame(0, 300)
    X = X.astype({"weight": np.float32})
    common = {"random_state": 0, "device": "cpu"}
    binned = gputree.HistGradientBoostingRegressor(
        loss="tweedie", max_iter=3, max_leaf_nodes=4, monotonic_cst={"size": 1}, **common
    )
    extra = gputree.ExtraTreeClassifier(max_depth=3, **common)
    return write_version_1.models() | {
        "binned.gputree": binned.fit(X, abs(y)).set_params(learning_rate=0.5),
        "extra_tree.pickle": extra.fit(X, y > 4),
    }


if __name__ == "__main__":
    FOLDER.mkdir()
    write_version_1.write(FOLDER, models())
