"""Cuts the long functions of a CXXRTL model into short ones.

Yosys writes a whole design as one function, and a compiler's time grows faster than its length.
"""

import re
from collections import Counter

_LINES = 120
_OPEN, _CLOSE = "[&]() __attribute__((noinline)) {\n", "}();\n"
_EVAL = re.compile(r"(?ms)^(bool \w+::eval\(.*?\n)(.*?)(^\treturn converged;)")
_RESET = re.compile(r"(?ms)^(void \w+::reset\(\) \{\n)(.*?)(^\})")
_COMMIT = re.compile(r"(?ms)^(\t\tbool changed = false;\n)(.*?)(^\t\treturn changed;)")
#: A memory's initial content stays with the copy that follows it.
_STATEMENT = re.compile(r"(?s).*?;\n(?!\s*std::copy)")
_LOCAL = re.compile(r"(?m)^\tvalue<\d+> (\w+);\n")


def _pieces(statements: list[str]) -> list[str]:
    pieces, lines = [""], 0
    for statement in statements:
        if lines >= _LINES:
            pieces.append("")
            lines = 0
        pieces[-1] += statement
        lines += statement.count("\n")
    return pieces


def _wrapped(pieces: list[str]) -> str:
    return "".join(_OPEN + piece + _CLOSE for piece in pieces)


def split_functions(model: str) -> str:
    """The same model, for a flat design that settles in one pass."""
    members: list[str] = []

    def evaluation(function: re.Match[str]) -> str:
        declared = {found[1]: found[0] for found in _LOCAL.finditer(function[2])}
        # Each cell's statements follow a comment that names it. What comes before the first stays.
        head, *cells = re.split(
            r"(?m)^(?=\t// (?:cells?|memory|connection)\b)", _LOCAL.sub("", function[2])
        )
        pieces = _pieces(cells)
        names = [dict.fromkeys(n for n in re.findall(r"\w+", p) if n in declared) for p in pieces]
        uses = Counter(name for used in names for name in used)
        members.extend(declared[name] for name, count in uses.items() if count > 1)
        own = ["".join(declared[name] for name in used if uses[name] == 1) for used in names]
        return function[1] + head + _wrapped(list(map(str.__add__, own, pieces))) + function[3]

    def by_lines(function: re.Match[str]) -> str:
        # One pass needs no word of what changed, so a register is simply copied.
        body = re.sub(
            r"if \((p_\w+|i_\w+)\.commit\(observer\)\) changed = true;",
            r"\1.curr = \1.next;",
            function[2],
        )
        return function[1] + _wrapped(_pieces(_STATEMENT.findall(body))) + function[3]

    model = _RESET.sub(by_lines, _COMMIT.sub(by_lines, _EVAL.sub(evaluation, model)))
    return model.replace("}; // struct ", "".join(members) + "}; // struct ", 1)
