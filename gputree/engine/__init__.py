"""The level loop, written once for NumPy and CuPy arrays."""

from gputree.engine.grow import grow
from gputree.engine.level import Root
from gputree.engine.settings import Settings
from gputree.engine.table import Table

__all__ = ["Root", "Settings", "Table", "grow"]
