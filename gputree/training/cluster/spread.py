"""What stands in for X on the client, while its columns lie on the workers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from gputree.backends.base import Result
from gputree.data import Schema
from gputree.training.jobs import Job, Report
from gputree.typing import Integers


class Spreader(Protocol):
    """The cluster that holds a table."""

    def encode(self, X: Any, beside: list, schema: Schema, handle_unknown: str, owner: str) -> SpreadTable:
        """Load another Dask collection, in the codes of ``schema``."""

    def recode(self, schema: Schema, owner: str) -> SpreadTable:
        """Replace the only table by the same rows in the codes of another schema."""

    def run(self, job: Job[Result], n_trees: int, report: Report) -> tuple[str, Result]:
        """Do the job on all the workers, each with its own ``Shard`` in place of every table."""


@dataclass(frozen=True, eq=False)
class SpreadTable:
    """An encoded X.

    Attributes
    ----------
    n_missing : (features,), how many values each column lacks.
    beside : what came with X, such as y and the weights, gathered on the client.
    """

    cluster: Spreader
    schema: Schema
    n_rows: int
    n_missing: Integers
    beside: list

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.schema.n_features

    def __len__(self) -> int:
        return self.n_rows
