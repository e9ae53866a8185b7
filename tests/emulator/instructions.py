"""What each PTX instruction does, as C. Every register is a 64-bit word; kernel.h has the helpers.

To teach the emulator an instruction, add it to one of the tables, from NVIDIA's PTX manual.
"""

import re

# In these tables {a} to {d} are the operands, read as the instruction's type. {A} to {D} are their raw words.
_ANY_TYPE = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "neg": "-{a}",
    "selp": "{C} ? {a} : {b}",
}
_INTEGER = _ANY_TYPE | {
    "mul.lo": "{A} * {B}",
    "mad.lo": "{A} * {B} + {C}",
    "mul.hi": "(u128){a} * {b} >> {bits}",
    "mul.wide": "(u64){a} * {b}",
    "mad.wide": "(u64){a} * {b} + {C}",
    "div": "is_minus_one({b}, {line}) ? -{A} : {a} / {b}",
    "rem": "is_minus_one({b}, {line}) ? 0 : {a} % {b}",
    "abs": "{a} < 0 ? -{A} : {A}",
    "min": "{a} < {b} ? {a} : {b}",
    "max": "{a} > {b} ? {a} : {b}",
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "not": "{bits} == 1 ? !{a} : ~{a}",
    "shl": "shift_fits({B}, {bits}, {line}) ? {A} << (u32){B} : 0",
    "shr": "shift_fits({B}, {bits}, {line}) ? {a} >> (u32){B} : -({a} < 0)",
    "shf.l.wrap": "((u64){b} << 32 | {a}) << ({C} & 31) >> 32",
    "shf.r.wrap": "((u64){b} << 32 | {a}) >> ({C} & 31)",
    "popc": "__builtin_popcountll({a})",
    "clz": "{bits} - bit_length({a})",
    "bfind": "bit_length({a}) - 1",
    "bfind.shiftamt": "{a} ? {bits} - bit_length({a}) : -1",
    "brev": "reverse_bits({a}, {bits})",
    "bfi": "insert_bits({A}, {B}, {C}, {D})",
    "prmt": "permute_bytes((u64){b} << 32 | {a}, {c})",
    "vote.ballot": "emu_warp(BALLOT, {B}, {A}, 0, {line})",
    "vote.any": "emu_warp(BALLOT, {B}, {A}, 0, {line}) != 0",
    "vote.all": "emu_warp(BALLOT, {B}, !{A}, 0, {line}) == 0",
    "match.any": "emu_warp(MATCH, {B}, {a}, 0, {line})",
}
_REAL = _ANY_TYPE | {
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "div.approx": "{a} * (1 / {b})",
    "rcp": "1 / {a}",
    "rcp.approx": "1 / {a}",
    "fma": "{bits} == 32 ? __builtin_fmaf({a}, {b}, {c}) : __builtin_fma({a}, {b}, {c})",
    "sqrt": "__builtin_sqrt({a})",
    "abs": "__builtin_fabs({a})",
    "copysign": "__builtin_copysign({b}, {a})",
    "min": "real_min({a}, {b})",
    "max": "-real_min(-{a}, -{b})",
}
# The assembler expands a division or a root into about nine operations.
_FLOAT64_COSTS = dict.fromkeys(("add", "sub", "mul", "fma", "min", "max", "setp"), 1) | dict.fromkeys(
    ("div", "rcp", "sqrt"), 9
)
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS = {
    "nan": "{a} != {a} || {b} != {b}",
    "num": "{a} == {a} && {b} == {b}",
    **{name: f"{{a}} == {{a}} && {{b}} == {{b}} && {{a}} {sign} {{b}}" for name, sign in _RELATIONS.items()},
    **{
        f"{name}u": f"{{a}} != {{a}} || {{b}} != {{b}} || {{a}} {sign} {{b}}"
        for name, sign in _RELATIONS.items()
    },
}
_ATOMICS = {name: _INTEGER[name] for name in ("add", "min", "max", "and", "or", "xor")} | {
    "exch": "{b}",
    "cas": "{a} == {b} ? {c} : {a}",
}
_ROUNDINGS = {"": "", "rni": "__builtin_rint", "rzi": "__builtin_trunc"} | {
    "rmi": "__builtin_floor",
    "rpi": "__builtin_ceil",
}
# There is no fence: nothing here could tell that one is missing, so kernels must need none.
_CONTROL = {
    "bra": "goto {0};",
    "ret": "goto end;",
    "trap": "emu_undefined(TRAP, {line});",
    "bar": "emu_barrier({line});",
    "barrier": "emu_barrier({line});",
    "bar.warp": "emu_warp(SYNC, {A}, 0, 0, {line});",
    "nanosleep": "emu_sleep({line});",
}
_SPACES = {"": "GENERIC", "global": "GLOBAL", "shared": "SHARED", "local": "LOCAL"}
_SPECIAL_REGISTERS = {"%tid.x": "self.thread", "%ctaid.x": "self.block", "%laneid": "(self.thread % 32)"} | {
    "%ntid.x": "self.n_threads",
    "%nctaid.x": "self.n_blocks",
    "WARP_SZ": "32",
}
_TYPE = re.compile(r"[bsu](8|16|32|64)|f(16|32|64)|pred")
# Rounding to nearest is C's own rule, and the others are hints or, like ftz, handled for all instructions.
_NEUTRAL_MODIFIERS = {"rn", "ftz", "uni", "sync", "volatile", "nc", "v2", "v4"}


class Instruction:
    """One statement. ``symbols`` maps variables to C, and gains the registers that the statement names."""

    def __init__(self, statement, symbols):
        self.line, self.guard, self.opcode, self.operands = statement
        self.symbols, words = symbols, self.opcode.split(".")
        # C has no untyped bits, and they behave as unsigned integers.
        self.types = [word.replace("b", "u") for word in words if _TYPE.fullmatch(word)] or ["u64"]
        self.type, self.flushes = self.types[-1], "ftz" in words
        self.bits = 1 if self.type == "pred" else int(self.type[1:])
        self.name = ".".join(w for w in words if w not in _NEUTRAL_MODIFIERS and not _TYPE.fullmatch(w))

    def to_c(self):
        if self.name == "label":
            return f"{self.operands[0]}:;"
        family, _, variant = self.name.partition(".")
        try:
            code = getattr(self, f"_{family}", self._from_table)(variant)
        except KeyError as error:
            raise NotImplementedError(
                f"The emulator does not know {error}, in the PTX {self.opcode} {', '.join(self.operands)}"
            ) from None
        if cost := self._float64_cost(family):
            code = f"n_float64 += {cost}; {code}"
        return f"++n_instructions; {f'if ({self.word(self.guard)}) ' if self.guard else ''}{{ {code} }}"

    def _float64_cost(self, family):
        """A conversion between a float and any 64-bit type is as slow as float64 arithmetic."""
        if family == "cvt":
            return int(any(own[0] == "f" for own in self.types) and any("64" in own for own in self.types))
        return _FLOAT64_COSTS.get(family, 0) if self.type == "f64" else 0

    def word(self, operand):
        if operand.startswith("!"):
            return f"!{self.word(operand[1:])}"
        if re.fullmatch(r"0[dDfF][0-9A-Fa-f]{8,}", operand):  # the bits of a float
            return f"0x{operand[2:]}ull"
        if re.match(r"-?\d", operand):
            return f"{int(operand.rstrip('U'), 0) % 2**64}ull"
        return _SPECIAL_REGISTERS.get(operand) or self.symbols[operand]

    def read(self, word, kind):
        if kind[0] != "f":
            return f"({kind}){word}"
        return f"flush({kind}_from({word}))" if self.flushes and kind == "f32" else f"{kind}_from({word})"

    def write(self, word, value, kind):
        if kind[0] != "f":
            return f"{word} = ({kind})({value});"
        return f"{word} = {kind}_word({f'flush({value})' if self.flushes and kind == 'f32' else value});"

    def fill(self, template, words):
        raw = dict(zip("ABCD", words, strict=False))
        typed = {letter.lower(): self.read(word, self.type) for letter, word in raw.items()}
        return template.format(*self.operands, **raw, **typed, bits=self.bits, line=self.line)

    def compute(self, template, kind):
        result, *inputs = map(self.word, self.operands)
        return self.write(result, self.fill(template, inputs), kind)

    def _from_table(self, _):
        if self.name in _CONTROL:
            return self.fill(_CONTROL[self.name], [] if self.name == "bra" else map(self.word, self.operands))
        template = (_REAL if self.type[0] == "f" else _INTEGER)[self.name]
        return self.compute(template, "u64" if self.name.endswith(".wide") else self.type)

    def _setp(self, comparison):
        return self.compute(_COMPARISONS[comparison], "pred")

    def _cvt(self, rounding):
        value, target = f"{_ROUNDINGS[rounding]}({{a}})", self.types[0]
        if self.type[0] == "f" and target[0] != "f":
            value = f"saturate({value}, {target[1:]}, {int(target[0] == 's')})"
        return self.compute(value, target)

    def _cvta(self, space):
        """Only shared memory has addresses of its own."""
        offset = {"global": "", "local": "", "shared": "+ SHARED_WINDOW"}[space.removeprefix("to.")]
        return self.compute(f"{{A}} {offset.replace('+', '-') if 'to.' in space else offset}", "u64")

    def _vector(self, operand):
        return [self.word(each.strip()) for each in operand.strip("{}").split(",")]

    def _mov(self, _):
        """Copies bits. Either side may be a vector of parts, lowest first."""
        targets, sources = map(self._vector, self.operands)
        if len(targets) == len(sources):
            return f"{targets[0]} = {'(pred)' * (self.type == 'pred')}{sources[0]};"
        width = self.bits // max(len(targets), len(sources))
        whole = " | ".join(f"(u64)(u{width}){part} << {width * i}" for i, part in enumerate(sources))
        parts = (f"{part} = whole >> {width * i};" for i, part in enumerate(targets))
        return f"u64 whole = {whole if len(sources) > 1 else sources[0]}; {' '.join(parts)}"

    def _memory(self, space, operand, access, count=1):
        """Declares ``memory``: the checked place of ``count`` words, which keep a signed type's sign."""
        base, _, offset = operand.strip("[]").partition("+")
        address = f"{self.word(base)} + {offset or 0}"
        if space != "param":
            address = (
                f"emu_access({_SPACES[space]}, {access}, {address}, {count * self.bits // 8}, {self.line})"
            )
        return f"{self.type.replace('f', 'u')}* memory = (void*)({address});"

    def _ld(self, space):
        targets = self._vector(self.operands[0])
        loads = (f"{target} = memory[{i}];" for i, target in enumerate(targets))
        return self._memory(space, self.operands[1], "READ", len(targets)) + " ".join(loads)

    def _st(self, space):
        sources = self._vector(self.operands[1])
        stores = (f"memory[{i}] = {source};" for i, source in enumerate(sources))
        return self._memory(space, self.operands[0], "WRITE", len(sources)) + " ".join(stores)

    def _atom(self, variant):
        (space, _, operation), (result, address, *inputs) = variant.rpartition("."), self.operands
        new = self.fill(_ATOMICS[operation], ["old", *map(self.word, inputs)])
        update = f"u64 old = *memory; {self.write('*memory', new, self.type)} {self.word(result)} = old;"
        return self._memory(space, address, "ATOMIC") + update

    def _shfl(self, mode):
        """The result may be ``value|predicate``, which says whether the source lane was in range."""
        result, _, in_range = self.operands[0].partition("|")
        value, lane, limits, mask = map(self.word, self.operands[1:])
        mode = {"up": "UP", "down": "DOWN", "bfly": "BUTTERFLY", "idx": "INDEX"}[mode]
        return (
            f"int source = source_lane({mode}, self.thread % 32, {lane}, {limits});"
            f"{self.word(result)} = emu_warp(SHUFFLE, {mask}, {value}, source, {self.line});"
            + (f"{self.word(in_range)} = source >= 0;" if in_range else "")
        )
