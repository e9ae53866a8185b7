"""Fits on a Dask cluster. Only ``spread.py`` can be imported without Dask.

The columns of X are dealt out to the workers, which all run the ordinary fit in step (``fit.py``). A forest
on a table in memory shares out its trees instead (``forest.py``).
"""
