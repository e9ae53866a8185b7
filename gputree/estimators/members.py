"""The trees of a forest or a boosted model, as fitted estimators of their own."""

from collections.abc import Sequence

from gputree.estimators.tree import SingleTree
from gputree.model.fitted import FitRecord, recorded
from gputree.model.tree import Tree
from gputree.training.problem import Problem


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
