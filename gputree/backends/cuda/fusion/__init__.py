"""Runs a function over arrays as a few kernels: see ``backends/fused.py``.

The function is called once on stand-ins (``arrays``, ``numbers``, ``passes``), which note how each element of
each result is computed (``values``). That is written out as CUDA (``source``), and later calls only launch
it (``plan``).
"""
