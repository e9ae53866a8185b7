"""Takes the arrays and numbers out of nested tuples, lists and objects, and puts others in their places."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from gputree.backends.segments import Segments

LEAF, SEEN, CONSTANT, SEQUENCE, OBJECT = range(5)
_SEGMENTS_MEMBERS = ("sizes", "n_rows", "starts", "ends", "node_of", "count", "length")
UNUSABLE = object()
"""Takes the place of anything else, such as a host array or a lock."""


def _slice(bounds: list[Any]) -> slice:
    return slice(*bounds)


class Flattener:
    """``form_of`` gives all that there is to a value but its ``leaves``, which it collects.

    ``kinds`` maps each type of leaf to a function that tells what matters of one. ``objects`` are those met
    so far. One that is met again is only referred to, so whatever was one object stays one.
    """

    def __init__(self, kinds: dict[type, Callable[[Any], Hashable]], objects: list[Any]) -> None:
        self.kinds, self.objects = kinds, objects
        self.leaves: list[Any] = []
        self._places = {id(each): place for place, each in enumerate(objects)}

    def form_of(self, value: Any) -> Any:
        if value is None:
            return None
        kind = type(value)
        if (describe := self.kinds.get(kind)) is not None:
            self.leaves.append(value)
            return LEAF, describe(value)
        if isinstance(value, tuple | list):
            return SEQUENCE, kind, tuple(map(self.form_of, value))
        if kind is slice:
            return SEQUENCE, _slice, (self.form_of(value.start), self.form_of(value.stop))
        if (place := self._places.get(id(value))) is not None:
            return SEEN, place
        if isinstance(value, bool | str | int) or callable(value):
            return CONSTANT, value
        if not hasattr(value, "__dict__"):
            return CONSTANT, UNUSABLE
        if isinstance(value, Segments):
            kind, members = Segments, {name: getattr(value, name) for name in _SEGMENTS_MEMBERS}
        else:
            members = vars(value)
        self._places[id(value)] = len(self.objects)
        self.objects.append(value)
        return OBJECT, kind, tuple(members), tuple(map(self.form_of, members.values()))


def rebuilt(form: Any, leaves: Iterator[Any], objects: list[Any], segments: Callable[[], Segments]) -> Any:
    """A value of this form with these leaves. ``segments`` makes segments that have no arrays yet."""
    if form is None:
        return None
    tag, content = form[:2]
    if tag == LEAF:
        return next(leaves)
    if tag == SEQUENCE:
        parts = [rebuilt(part, leaves, objects, segments) for part in form[2]]
        return getattr(content, "_make", content)(parts)
    if tag == OBJECT:
        objects.append(made := segments() if content is Segments else object.__new__(content))
        members = [rebuilt(part, leaves, objects, segments) for part in form[3]]
        vars(made).update(zip(form[2], members, strict=True))
        return made
    return objects[content] if tag == SEEN else content
