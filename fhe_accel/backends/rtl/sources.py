"""An outside core's Verilog files, and what Yosys makes of them."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ... import files
from ...errors import InputError, ToolError
from ...hdl.adapter import Pin
from . import tools
from .cache import cached

FOLDER = "sources"
_MAX_BYTES = 1 << 28
_COMPILED = (".v", ".sv")


def _text(path: Path) -> str:
    content = files.read_bytes(path, limit=_MAX_BYTES)
    codec = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return re.sub(r"\r\n?", "\n", content.decode(codec, errors="replace"))


def _without_comments(code: str) -> str:
    return re.sub(r"//.*?$|/\*.*?\*/", "", code, flags=re.DOTALL | re.MULTILINE)


def _with_absolute_files(text: str, found: dict[str, str]) -> str:
    """Copy in each file that the text names by an absolute path, so that the cache sees it."""

    def copy(match: re.Match[str]) -> str:
        if not os.path.isfile(match[1]):  # noqa: PTH113 - This one is false for any unusable path.
            return match[0]
        name = f"absolute_{hashlib.sha256(match[1].encode()).hexdigest()[:12]}.inc"
        if (place := f"{FOLDER}/{name}") not in found:
            found[place] = ""  # Ends a cycle of includes.
            found[place] = _with_absolute_files(_text(Path(match[1])), found)
        return f'"{name}"'

    return re.sub(r'"(/[^"\n]+)"', copy, text)


@dataclass(frozen=True)
class Sources:
    """(path, text) pairs, with paths below `FOLDER`.

    Files that are not compiled are headers or data.
    """

    files: tuple[tuple[str, str], ...]

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "Sources":
        paths = [path.resolve() for path in paths]
        if not any(path.suffix.lower() in _COMPILED for path in paths):
            raise InputError(
                f"A core needs a .v or .sv file, and got {', '.join(map(str, paths)) or 'none'}."
            )
        root = Path(os.path.commonpath([path.parent for path in paths]))
        found: dict[str, str] = {}
        for path in paths:
            # These names go into Yosys scripts and makefiles, so they must be plain words.
            name = re.sub(r"[^\w./-]", "_", path.relative_to(root).as_posix(), flags=re.ASCII)
            name = re.sub(r"(?i)\.s?v$", lambda suffix: suffix[0].lower(), name)
            found[f"{FOLDER}/{name}"] = _with_absolute_files(_text(path), found)
        return cls(tuple(found.items()))

    @property
    def compiled(self) -> list[str]:
        return [name for name, _ in self.files if name.endswith(_COMPILED)]

    @property
    def include_flags(self) -> list[str]:
        return sorted({f"-I{Path(name).parent}" for name, _ in self.files})

    @property
    def texts(self) -> list[str]:
        return [part for file in self.files for part in file]

    def tops(self) -> list[str]:
        """The modules that have ports, and that no such module instantiates."""
        code = _without_comments("\n".join(text for _, text in self.files))
        pattern = r"\bmodule\s+(?:automatic\s+)?([A-Za-z_]\w*)(.*?)\bendmodule\b"
        bodies = {
            name: body
            for name, body in re.findall(pattern, code, re.DOTALL)
            if re.search(r"\b(input|output)\b", body) and not re.match(r"\s*(\(\s*\))?\s*;", body)
        }
        return [
            name
            for name in bodies
            if not any(
                re.search(rf"\b{name}\b\s*(#|\S+\s*[(\[])", body) for body in bodies.values()
            )
        ]

    def write(self, folder: Path) -> None:
        """Data files also go where `$readmemh` looks for a path relative to the tool's folder."""
        for name, text in self.files:
            places = (
                {name}
                if name.endswith(_COMPILED)
                else {name, name.removeprefix(f"{FOLDER}/"), Path(name).name}
            )
            for place in places:
                (folder / place).parent.mkdir(parents=True, exist_ok=True)
                (folder / place).write_text(text)

    def elaborate(self, top: str, parameters: Mapping[str, int]) -> tuple[str, dict[str, Pin]]:
        """The flat RTLIL of module `top` at these parameters, and its ports."""
        paths = " ".join([*self.include_flags, *self.compiled])
        settings = [
            (name, f"{max(32, value.bit_length())}'d{value}") for name, value in parameters.items()
        ]
        builtin = [
            f"read_verilog -sv -defer {paths}",
            f"hierarchy -check -top {top} " + " ".join(f"-chparam {n} {v}" for n, v in settings),
        ]
        slang = [
            "read_slang --single-unit --ignore-timing --ignore-assertions --timescale 1ns/1ns "
            f"--top {top} {paths} " + " ".join(f"-G {n}={v}" for n, v in settings)
        ]
        # Yosys's own parser knows only a part of SystemVerilog, and slang is the stricter on
        # Verilog.
        readers = (
            [slang, builtin]
            if any(name.endswith(".sv") for name in self.compiled)
            else [builtin, slang]
        )
        finish = [
            "proc",
            "flatten",
            "hierarchy -auto-top",
            f"rename -top {top}",
            "delete t:$print t:$check",
            "opt_clean",
        ]
        finish += [
            "tee -q -o check.log check",
            "write_rtlil top.il",
            "blackbox *",
            "write_json ports.json",
        ]

        def build(folder: Path) -> None:
            self.write(folder)
            faults = []
            for reader in readers:
                try:
                    tools.run_yosys([*reader, *finish], folder)
                    return
                except ToolError as error:
                    faults.append(
                        [line for line in str(error).splitlines() if re.search("(?i)error", line)]
                        or [str(error)]
                    )
            raise InputError(
                f"The Verilog of {top} does not compile:\n"
                + "\n".join(faults[0][:8]).replace(f"{FOLDER}/", "")
            )

        inputs = [*self.texts, *builtin, *slang, *finish, tools.yosys().version]
        folder = cached("outside", inputs, build, f"Reading {top}")
        if "found logic loop" in (log := (folder / "check.log").read_text()):
            wires = ", ".join(
                dict.fromkeys(re.findall(r"wire \\(\S+)", log.partition("logic loop")[2]))
            )
            raise InputError(
                f"{top} has a combinational loop, which no simulator can settle: {wires}."
            )
        ports = json.loads((folder / "ports.json").read_text())["modules"][top]["ports"]
        pins = {
            name: Pin(name, port["direction"], len(port["bits"])) for name, port in ports.items()
        }
        return (folder / "top.il").read_text(), pins
