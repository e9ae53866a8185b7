"""Where pickles of a bare ``tree_`` from format version 1 look for the class of its rules."""

from gputree.model.rules import Rules

__all__ = ["Rules"]
