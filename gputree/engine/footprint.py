"""How much memory a fit takes beyond X and the tree."""

from gputree.backends.base import Backend
from gputree.engine.settings import Settings

_ROW_BYTES = 128
_OUTPUT_BYTES = 64


def tree_bytes(backend: Backend, n_rows: int, n_features: int, n_outputs: int, settings: Settings) -> int:
    """What each tree of a frontier takes."""
    if settings.keeps_columns_sorted(n_features, backend.tuning):
        cell_bytes = 10.0 if backend.tuning.partitions_in_place else 18
    else:
        cell_bytes = 12 * (settings.max_features or n_features) / n_features
    return int(n_rows * (n_features * cell_bytes + _ROW_BYTES + n_outputs * _OUTPUT_BYTES))


def fit_bytes(
    backend: Backend, n_rows: int, n_features: int, n_outputs: int, settings: Settings, reused: bool
) -> int:
    """What a table and one tree take."""
    shared_bytes = 8 * reused if settings.keeps_columns_sorted(n_features, backend.tuning) else 8
    shared_bytes += backend.tuning.copy_bytes
    return n_rows * n_features * shared_bytes + tree_bytes(backend, n_rows, n_features, n_outputs, settings)
