"""How a tree is to grow, in plain numbers."""

from dataclasses import dataclass

from gputree.backends.tuning import Tuning

Interactions = int | tuple[tuple[int, ...], ...] | None
"""The most features on a path from the root, or sets of features of which one must hold the path's."""


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters of the same names, with every share of rows or features made a count."""

    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    """None stands for all features."""
    random_cuts: bool = False
    monotonic: tuple[int, ...] | None = None
    """-1, 0 or 1 for each feature; None if all are 0."""
    interactions: Interactions = None
    missing: str = "learn"
    max_surrogates: int = 5
    regularize_categories: bool = True
    max_bins: int | None = None
    fits_every_row: bool = False
    """Whether a split that the category guard puts down to luck is better than none."""

    @property
    def tries_every_cut(self) -> bool:
        """Whether a node tries every cut of the columns that it looks at, and for its split alone."""
        return not self.random_cuts and self.missing == "learn"

    def most_nodes(self, n_rows: int) -> int:
        """A bound on the nodes of one level of one tree."""
        by_depth = 2 ** min(self.max_depth or 31, 31)
        return max(min(n_rows // self.min_samples_leaf, by_depth, self.max_leaf_nodes or n_rows), 1)

    def n_rules(self, n_features: int) -> int:
        """How many rules a node may have: its split and the surrogates."""
        return 1 if self.missing == "learn" else 1 + min(self.max_surrogates, n_features - 1)

    def keeps_columns_sorted(self, n_features: int, tuning: Tuning) -> bool:
        """Whether partitioning all columns at each level beats sorting those that a node asks for."""
        if self.max_bins:
            return False
        if self.missing != "learn":  # surrogates scan every column
            return True
        return not self.random_cuts and tuning.resort_cost * (self.max_features or n_features) >= n_features
