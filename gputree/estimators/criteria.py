"""The parameters by which a tree or a forest judges splits, and the objective that they stand for."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from sklearn.utils._param_validation import StrOptions

from gputree.data.arrays import device_of
from gputree.engine import Settings
from gputree.engine.objectives import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA, Objective
from gputree.estimators.declaring import parameter_group
from gputree.training.problem import Problem


@parameter_group
class CriterionParameters:
    """What the classifying and the regression criteria share.

    Parameters
    ----------
    monotonic_cst : array-like of shape (n_features,), dict or None
        1 where the prediction may only rise with a feature, -1 where it may only fall, 0 where it is free. A
        dict is keyed by column name. For one output and, in a classifier, the second of two classes.
    """

    monotonic_cst: dict | Iterable | None = None

    _parameter_constraints: ClassVar[dict] = {"monotonic_cst": ["array-like", dict, None]}

    @abstractmethod
    def _criterion(self, problem: Problem, settings: Settings) -> Objective: ...


@parameter_group
class ClassificationParameters(CriterionParameters):
    """How a tree judges a division of classes.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}
        The impurity. The last two both mean entropy, in bits.
    class_weight : dict, list of dict, "balanced" or None
        A weight for each label, with a dict for each output; it multiplies ``sample_weight``. "balanced"
        is inversely proportional to the number of rows in each class.
    """

    criterion: str = "gini"
    class_weight: dict | list | str | None = None

    _parameter_constraints: ClassVar = {
        "criterion": [StrOptions(set(CLASSIFICATION_CRITERIA))],
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def _criterion(self, problem: Problem, settings: Settings) -> Objective:
        n_classes = [len(classes) for classes in problem.classes or ()]
        if settings.monotonic and (len(n_classes) > 1 or n_classes[0] > 2):
            raise ValueError(
                "monotonic_cst is not supported with multiclass classification or multiple outputs."
            )
        return CLASSIFICATION_CRITERIA[self.criterion](n_classes, monotonic=bool(settings.monotonic))


@parameter_group
class RegressionParameters(CriterionParameters):
    """How a tree judges a division of numbers.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "gamma"}
        The loss. A leaf predicts its median under "absolute_error", and its mean otherwise. "poisson" is
        half the Poisson deviance, and needs targets of 0 or more. "gamma" is half the Gamma deviance, and
        needs positive targets.
    """

    criterion: str = "squared_error"

    _parameter_constraints: ClassVar = {"criterion": [StrOptions(set(REGRESSION_CRITERIA))]}

    def _criterion(self, problem: Problem, settings: Settings) -> Objective:
        if settings.monotonic and len(problem.targets) > 1:
            raise ValueError("monotonic_cst is not supported with multiple outputs.")
        objective = REGRESSION_CRITERIA[self.criterion]()
        with device_of(problem.targets):
            objective.check_targets(problem.weighted_targets)
        return objective
