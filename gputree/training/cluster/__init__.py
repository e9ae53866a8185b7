"""Fits on a Dask cluster. Most of its modules import Dask, so import them only when there is a client.

The columns of X are dealt out to the workers, which all run the ordinary fit in step (``fit.py``). A forest
on a table in memory shares out its trees instead (``forest.py``).
"""
