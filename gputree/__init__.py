"""Exact CART decision trees on the GPU, and the very same trees from NumPy."""

from gputree.backends.devices import DeviceError
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "DeviceError"]
