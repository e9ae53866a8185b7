"""Where pickles of a bare ``tree_`` from format version 1 look for its class."""

from gputree.model.tree import Tree

__all__ = ["Tree"]
