"""How much memory a fit takes beyond X and the tree."""

from gputree.backends.base import Backend
from gputree.engine.frontier import keeps_columns_sorted
from gputree.engine.settings import Settings

_ROW_BYTES = 128
_OUTPUT_BYTES = 64


def tree_bytes(backend: Backend, n_rows: int, n_columns: int, n_outputs: int, settings: Settings) -> int:
    """What each tree of a frontier takes."""
    if keeps_columns_sorted(backend.tuning.resort_cost, n_columns, settings):
        cell_bytes = 10.0 if backend.tuning.partitions_in_place else 18
    else:
        cell_bytes = 12 * (settings.max_features or n_columns) / n_columns
    return int(n_rows * (n_columns * cell_bytes + _ROW_BYTES + n_outputs * _OUTPUT_BYTES))


def fit_bytes(
    backend: Backend, n_rows: int, n_columns: int, n_outputs: int, settings: Settings, reused: bool
) -> int:
    """What a table and one tree take."""
    shared_bytes = 8 * reused if keeps_columns_sorted(backend.tuning.resort_cost, n_columns, settings) else 8
    shared_bytes += backend.tuning.copy_bytes
    return n_rows * n_columns * shared_bytes + tree_bytes(backend, n_rows, n_columns, n_outputs, settings)
