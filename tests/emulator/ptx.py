"""Reads the text of a PTX module: a kernel's parameters, variables and statements."""

import re
from typing import NamedTuple

_VARIABLE = re.compile(r"\.(param|shared|local) (?:\.align \d+ )?\.[bsuf](\d+)\s+([\w$]+)(?:\[(\d*)\])?")
_STATEMENT = re.compile(r"(?:@(\S+)\s+)?(\S+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{.*?\}|\[.*?\]|[^,\s]+")


class Statement(NamedTuple):
    """``@guard opcode operands;``. A label has the opcode "label"."""

    line: int
    guard: str | None
    opcode: str
    operands: list[str]


class Entry:
    """One kernel. Its variables map names to sizes in bytes, and dynamic shared memory has size 0."""

    def __init__(self, module, name):
        self.module, self.name = module, name
        found = re.search(rf"\.entry {re.escape(name)}\((.*?)\)[^{{]*\{{(.*?)^\}}$", module, re.DOTALL | re.M)
        self._body, self._first_line = found[2], module.count("\n", 0, found.start(2))
        self.parameters = _variables("param", found[1])
        self.local = _variables("local", self._body)
        used = self._body
        self.shared = {each: size for each, size in _variables("shared", module).items() if each in used}

    def statements(self):
        text = re.sub(r"//.*|\.loc\s.*|\.pragma.*", "", self._body)
        text = re.sub(r"^([\w$]+):", r"label \1;", text, flags=re.M)
        line = self._first_line
        for part in text.split(";"):
            line += part.count("\n")
            part = part.lstrip("{} \t\n")  # braces only limit the scope of names in inline assembly
            if part and not part.startswith("."):
                guard, opcode, operands = _STATEMENT.match(part).groups()
                yield Statement(line, guard, opcode, _OPERAND.findall(operands))

    def describe(self, line, source):
        """The statement on a line of the module, and the line of the CUDA ``source`` that it came from."""
        lines = self.module.splitlines()[: line + 1]
        origins = re.findall(r"\.loc\s+1 (\d+)", "\n".join(lines))
        origin = (
            f"\n  line {origins[-1]}: {source.splitlines()[int(origins[-1]) - 1].strip()}" if origins else ""
        )
        return f"\n  {' '.join(lines[-1].split())}{origin}"


def _variables(space, text):
    return {
        found[3]: int(found[2]) // 8 * (1 if found[4] is None else int(found[4] or 0))
        for found in _VARIABLE.finditer(text)
        if found[1] == space
    }
