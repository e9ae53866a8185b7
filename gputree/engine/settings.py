"""How a tree is to grow, in plain numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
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
    missing: str = "learn"
    max_surrogates: int = 5
    regularize_categories: bool = True
    max_bins: int | None = None

    @property
    def scans_every_column(self) -> bool:
        """Whether each node tries every cut of every column, for its split alone."""
        return self.max_features is None and not self.random_cuts and self.missing == "learn"

    def n_ranks(self, n_features: int) -> int:
        """How many rules a node may have: its split and the surrogates."""
        return 1 if self.missing == "learn" else 1 + min(self.max_surrogates, n_features - 1)
