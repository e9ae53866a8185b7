"""Sources of candidates, one a file. Each searches one set of columns, and knows no objective's formula."""

from collections.abc import Sequence

from gputree.engine.columns import CategoricalColumns, CodedColumns, ColumnSet
from gputree.engine.level import Root
from gputree.engine.settings import Settings
from gputree.engine.sources.base import SortedColumns, Source
from gputree.engine.sources.bins import BinSource
from gputree.engine.sources.categories import CategorySource
from gputree.engine.sources.presorted import Presorted
from gputree.engine.sources.random import RandomSource
from gputree.engine.sources.resorted import Resorted
from gputree.engine.sources.scan import ScanSource
from gputree.engine.table import Table


def open_sources(table: Table, roots: Sequence[Root], settings: Settings) -> list[Source]:
    """One source for each of the table's sets of columns."""

    def source(columns: ColumnSet) -> Source:
        ordered: SortedColumns = Resorted(columns)
        if isinstance(columns, CodedColumns):
            # Histograms serve the first levels, and the columns are sorted only once those stop paying.
            kind = CategorySource if isinstance(columns, CategoricalColumns) else BinSource
            return kind(
                table, Presorted(table.backend, columns, None) if columns.stays_sorted else ordered, settings
            )
        if columns.stays_sorted:
            ordered = Presorted(table.backend, columns, roots)
        return (RandomSource if settings.random_cuts else ScanSource)(table, ordered, settings)

    return list(map(source, table.column_sets))
