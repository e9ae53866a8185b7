"""The trees of a forest or a boosted model, as fitted estimators of their own."""

from collections.abc import Iterator, Sequence
from typing import Any

from gputree.estimators.tree import SingleTree
from gputree.model.fitted import FitRecord, recorded
from gputree.model.tree import Tree
from gputree.training.problem import Problem


class HasMembers:
    """Makes a model a sequence of its ``estimators_``: a forest's trees, or a boosted model's rounds."""

    estimators_: Any

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        """An unfitted model has no length, and ``model or default`` must still work."""
        return True

    def __getitem__(self, index: int | slice | tuple) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator:
        return iter(self.estimators_)


def make_members(
    template: SingleTree, problem: Problem, device: str, trees: list[Tree], seeds: Sequence, loss: str
) -> list[SingleTree]:
    """A copy of the unfitted ``template`` for each tree, with its seed as ``random_state``.

    Pictures name the trees' impurity after ``loss``. There may be thousands of members, so they share all
    that they can, and no constructor is called.
    """
    used = template._parameters() | {"criterion": loss}
    del used["random_state"]
    shared = vars(template) | template._described(problem)
    shared.update(_fit_record=FitRecord(problem.schema, recorded(used)), device_=device)
    members = []
    for tree, seed in zip(trees, seeds, strict=True):
        members.append(member := object.__new__(type(template)))
        member.__dict__.update(shared, tree_=tree, random_state=seed)
    return members
