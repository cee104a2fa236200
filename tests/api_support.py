"""The public interface as text. `python tests/api_support.py` rewrites tests/api/signatures.txt.

After a release that file only grows: a line may gain an optional argument, and none may go.
"""

import ast
import enum
import functools
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import typer

from fhe_accel.cli import app
from fhe_accel.kernels import Backend

ROOT = Path(__file__).parent.parent
SIGNATURES = ROOT / "tests/api/signatures.txt"
#: Functions make these, so their constructors are not public.
RESULTS = re.compile(
    r"\.?(Keys?|Ciphertext|Packed|Program|Database|Run|Report|Result|Plan|Training|Cell|Area"
    r"|Verdict|Trace)$|\.Core$"
)
OPERATORS = re.compile(
    "__(call|getitem|len|iter|bool|enter|neg|invert|abs|[lg][te]"
    "|r?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift))__"
)


def rows(section):
    """The names in the first two columns of a table of docs/api.md."""
    text = (ROOT / "docs/api.md").read_text().split(f"## {section}\n")[1].split("\n## ")[0]
    cells = (line.split("|")[1:3] for line in text.splitlines() if line.startswith("| `"))
    return [[re.findall(r"`(.+?)`", cell) for cell in pair] for pair in cells]


MODULES = {module: names for [module], names in rows("Python")}


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def arguments(function):
    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, int | float | str | None):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    listed = inspect.signature(function).parameters.values()
    kept = [plain(p) for p in listed if p.name != "self" and not p.name.startswith("_")]
    return str(inspect.Signature(kept)).replace("Ellipsis", "...")


def attributes(owner):
    """Those that its own constructor sets."""
    code = getattr(vars(owner).get("__init__"), "__code__", None)
    if code is None or not Path(code.co_filename).exists():
        return []
    nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code))))
    stores = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    return [node.attr for node in stores if getattr(node.value, "id", "") == "self"]


def members(owner):
    """What a class and our own bases define, less the names that begin with one underscore."""
    if Backend in owner.__mro__[1:]:
        return  # Its methods are the kernels'.
    ours = [base for base in owner.__mro__ if base.__module__.startswith("fhe_accel")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    for name in sorted(names.union(*map(attributes, ours))):
        if not name.startswith("_") or OPERATORS.fullmatch(name):
            value = inspect.getattr_static(owner, name, None)
            is_method = inspect.isfunction(value) or isinstance(value, classmethod | staticmethod)
            is_method |= isinstance(value, functools.partialmethod)
            yield name + (arguments(getattr(owner, name)) if is_method and name[0] != "_" else "")


def describe(name, value):
    if isinstance(value, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
    elif inspect.isclass(value) and issubclass(value, BaseException):
        yield f"{name} < {', '.join(base.__name__ for base in value.__bases__)}"
    elif inspect.isclass(value):
        yield name if RESULTS.search(name) else name + arguments(value)
        yield from (f"{name}.{member}" for member in members(value))
    elif name.endswith(("PRESETS", "SUITES", "ACCELERATORS")):
        yield from (f"{name}[{key}]" for key in value)
    else:
        yield name + (arguments(value) if inspect.isfunction(inspect.unwrap(value)) else "")


def interface():
    for module, names in MODULES.items():
        for name in sorted(names):
            value = getattr(importlib.import_module(module), name)
            yield from describe(f"{module}.{name}".removeprefix("fhe_accel."), value)
    for name, command in commands():
        options = ("|".join(option.opts + option.secondary_opts) for option in command.params)
        yield " ".join(["fhe-accel", name, *options])


if __name__ == "__main__":
    SIGNATURES.write_text("".join(line + "\n" for line in interface()))
