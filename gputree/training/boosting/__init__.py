"""The losses and the round loop of gradient boosting, written once for NumPy and CuPy arrays."""
