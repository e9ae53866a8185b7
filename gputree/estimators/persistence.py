"""Saving."""


class Persistent:
    pass
