"""The stored form of a model, in files and in pickles. docs/saving.md is its specification.

What a release has stored must open in every later one: a change to what is written needs a new
``VERSION``, and the reader keeps the old ones.
"""

from gputree.storage.state import new_model

__all__ = ["new_model"]
