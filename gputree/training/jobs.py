"""The part of a fit that runs on a device, in this process or on a cluster."""

from collections.abc import Callable

from gputree.backends.base import Backend, Result

Report = Callable[[int], object]
"""Called with how many units of the work are done."""
Job = Callable[[Backend, Report], Result]
"""Fits on a device, and returns host objects. For a cluster it is pickled, with all that it refers to."""
