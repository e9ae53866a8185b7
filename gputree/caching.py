"""Keeps what a dataclass has cached out of its pickles and copies."""

from dataclasses import dataclass, fields


@dataclass(frozen=True, eq=False)
class PicklesFieldsOnly:
    """A cache can be worked out again, and may hold device arrays."""

    def __getstate__(self) -> dict[str, object]:
        return {item.name: getattr(self, item.name) for item in fields(self)}
