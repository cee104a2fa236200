"""docs/api.md is the list of what is public."""

import importlib
import re
import subprocess
import sys

import pytest
from api_support import MODULES, ROOT, SIGNATURES, commands, interface, rows


@pytest.mark.parametrize("name", MODULES)
def test_a_module_exports_what_is_listed(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(MODULES[name])
    assert [item for item in MODULES[name] if not hasattr(module, item)] == []


def test_the_commands_are_those_listed():
    listed = [command for names, _ in rows("Commands") for command in names]
    assert sorted(listed) == sorted(name for name, _ in commands())


def test_members_arguments_and_options_are_as_recorded():
    assert list(interface()) == SIGNATURES.read_text().splitlines()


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
