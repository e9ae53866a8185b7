"""The ``explain`` method of single trees."""

from typing import Any

from gputree.reading.explanation import Explanation, explain


class Explains:
    def explain(self, row: Any) -> Explanation:
        """Follow one row from the root to its leaf.

        Parameters
        ----------
        row : 1-D array, list, dict, pandas Series, or a frame or array of one row
            On the host or a GPU. Names are matched as in ``predict``.

        Returns
        -------
        Explanation
            Each rule, the row's value, whether the split, a surrogate or the default decided, and the
            prediction. Print it, or read its ``steps``.
        """
        return explain(self, row)
