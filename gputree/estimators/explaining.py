"""Explaining."""


class Explains:
    pass
