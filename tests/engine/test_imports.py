"""The engine's parts can be read, and changed, one at a time."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import gputree

PACKAGE = Path(gputree.__file__).parent
IMPORTS = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): re.findall(
        r"^ *from gputree\.([\w.]+) import", path.read_text(), re.MULTILINE
    )
    for folder in ("engine", "backends")
    for path in (PACKAGE / folder).rglob("*.py")
}


def imported_by(package):
    return {other for name, others in IMPORTS.items() if name.startswith(package) for other in others}


def test_there_is_no_import_cycle():
    # A package is imported only as the way to a module in it.
    graph = {
        name: [other for other in others if not f"{name}.".startswith(f"{other}.")]
        for name, others in IMPORTS.items()
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("backends.routing") < order.index("backends.base") < order.index("engine.grow")


def test_objectives_and_sources_meet_only_in_the_scorers():
    for one, other in [("engine.objectives", "engine.sources"), ("engine.sources", "engine.objectives")]:
        assert "engine.scorers.base" in imported_by(one)
        assert not any(name.startswith(other) for name in imported_by(one))


def test_the_engine_knows_no_particular_device():
    assert not [name for name in imported_by("engine") if re.match(r"backends\.(cpu|cuda|devices)", name)]
