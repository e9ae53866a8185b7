"""Imports point down the layers, never in a circle, and each class has a name of its own."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"gputree"},
    {"tree", "ensemble", "versions"},
    {"estimators"},
    {"export", "reading", "storage"},
    {"training"},
    {"engine"},
    {"backends"},
    {"model"},
    {"data"},
    {"caching", "docstrings", "memory", "portable_math", "typing"},
]
"""From the top down. docs/architecture.md says what each is for."""
HEIGHT = {part: -index for index, layer in enumerate(LAYERS) for part in layer}

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in (ROOT / "gputree").rglob("*.py")
}


def part_of(module):
    return module.split(".")[:2][-1]


def imported_by(module):
    """The package's modules that this one imports anywhere, inside functions too."""
    found = set()
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in SOURCES else node.module for name in names}
    return found & SOURCES.keys()


IMPORTS = {module: imported_by(module) for module in SOURCES}
EDGES = [(module, other) for module, others in IMPORTS.items() for other in others]


def test_imports_point_down():
    assert set(map(part_of, SOURCES)) == HEIGHT.keys()
    assert [
        (module, other) for module, other in EDGES if HEIGHT[part_of(module)] < HEIGHT[part_of(other)]
    ] == []


def test_there_is_no_cycle_among_modules_or_among_packages():
    TopologicalSorter(IMPORTS).prepare()
    packages = TopologicalSorter()
    for module, other in EDGES:
        if part_of(module) != part_of(other):
            packages.add(part_of(module), part_of(other))
    packages.prepare()


@pytest.mark.parametrize("part", ["export", "reading", "storage"])
def test_what_reads_a_model_does_not_know_how_it_was_grown(part):
    used = {part_of(other) for module, other in EDGES if part_of(module) == part}
    assert "model" in used
    assert not used & {"engine", "training"}


def test_what_reads_a_model_touches_no_private_attribute_of_another_object():
    touched = [
        f"{module}: {ast.unparse(node)}"
        for module, source in SOURCES.items()
        if part_of(module) in ("export", "reading", "storage")
        for node in ast.walk(source)
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) != "self"
    ]
    # The exception is the state of the scikit-learn estimators that an export builds.
    assert [each for each in touched if not each.startswith("gputree.export.to_sklearn: estimator.")] == []


def test_no_two_classes_share_a_name():
    nodes = (node for source in SOURCES.values() for node in ast.walk(source))
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
