"""The passes over all cells, once in CUDA and once in NumPy, and the data that they work on."""
