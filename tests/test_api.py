"""docs/api.md is the list of what is public."""

import importlib
import re
import subprocess
import sys

import pytest
import typer
from support import ROOT

from fhe_accel.cli import app


def rows(section):
    text = (ROOT / "docs/api.md").read_text().split(f"## {section}\n")[1].split("\n## ")[0]
    cells = (line.split("|")[1:3] for line in text.splitlines() if line.startswith("| `"))
    return [[re.findall(r"`(.+?)`", cell) for cell in pair] for pair in cells]


MODULES = {module: names for [module], names in rows("Python")}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_exports_what_is_listed(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(MODULES[name])
    assert [item for item in MODULES[name] if not hasattr(module, item)] == []


def test_the_commands_are_those_listed():
    def commands(group):
        for name, command in group.commands.items():
            inner = commands(command) if hasattr(command, "commands") else [""]
            yield from (f"{name} {rest}".strip() for rest in inner)

    listed = [command for names, _ in rows("Commands") for command in names]
    assert sorted(listed) == sorted(commands(typer.main.get_command(app)))


def test_the_manual_imports_only_public_names():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.py")]
    imports = {
        f"{module}.{name.strip()}"
        for page in pages
        for module, names in re.findall(r"^from (fhe_accel\S*) import (.+)", page.read_text(), re.M)
        for name in names.split(",")
    }
    public = {*MODULES, *(f"{module}.{name}" for module in MODULES for name in MODULES[module])}
    assert imports
    assert imports - public == set()


def test_the_package_and_its_help_load_nothing_heavy():
    program = "import sys, fhe_accel.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"amaranth", "numba", "pandas", "pyarrow", "matplotlib", "scipy"}.isdisjoint(loaded)
