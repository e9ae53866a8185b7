"""All the checks that need a GPU: ``python -m benchmarks.gpu``."""
