"""Exports."""


class Exports:
    pass
