"""Exact CART decision trees on the GPU, and the very same trees from NumPy."""

from importlib import import_module
from typing import Any

_MODULES = {
    "backends.devices": "DeviceError",
    "versions": "show_versions",
    "estimators.tree": "DecisionTreeClassifier DecisionTreeRegressor",
    "estimators.tree_cv": "DecisionTreeClassifierCV DecisionTreeRegressorCV",
    "estimators.forest": "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor",
    "estimators.boosting": "GradientBoostingClassifier GradientBoostingRegressor",
    "estimators.persistence": "load",
    "reading": "export_text export_graphviz plot_tree plot_pruning",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"gputree.{module}"), name)
    raise AttributeError(name)
