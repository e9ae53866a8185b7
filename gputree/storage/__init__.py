"""The stored form of a model, in files and in pickles. docs/saving.md is its specification.

What a release has stored must open in every later one: a change to what is written needs a new
``VERSION``, and the reader keeps the old ones.
"""

from gputree.storage.names import public_class


def new_model(name: str) -> object:
    """An empty estimator, for a pickle to fill in. Pickles name this function, so it may never move."""
    return object.__new__(public_class(name))
