"""Text files: their encoding, lines and separators."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from functools import partial

from ..errors import InputError
from .grid import Grid, Row
from .limits import check_size

SEPARATORS = ",;\t|"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook. Save it as plain .xlsx or CSV",
    rb"%PDF-": "a PDF document, not a table",
    rb"\x1f\x8b": "compressed with gzip. Unpack it first",
    rb"BZh\d(1AY&SY|\x17rE8P)": "compressed with bzip2. Unpack it first",
    rb"\xfd7zXZ\x00": "compressed with xz. Unpack it first",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    rb"7z\xbc\xaf\x27\x1c": "a 7z archive. Unpack it first",
}
#: What Windows-1252 all but never gives by chance: accents and punctuation, or two letters in a
#: row.
_UTF8_TEXT = re.compile("[\u00a0-\u017f\u2010-\u20ac]|[^\x00-\x7f\ufffd]{2}")
#: Whole words beyond ASCII, as in Cyrillic, Greek or East Asian code pages.
_OTHER_SCRIPT = re.compile(rb"([\x80-\xff])(?!\1)[\x80-\xff]{4}")
_END = "\x00"  # No decoded file holds this, so it marks the end for the quote check.


def refuse_other_formats(start: bytes, name: str) -> None:
    """Ten bytes tell them."""
    for mark, kind in _OTHER_FORMATS.items():
        if re.match(mark, start):
            raise InputError(f"{name} is {kind}.")


def marked_encoding(content: bytes) -> str | None:
    return next((codec for mark, codec in _MARKS if content.startswith(mark)), None)


def decode(content: bytes, name: str, encoding: str | None, notes: list[str]) -> str:
    """Unicode is recognised. Anything else is `encoding`, or Windows-1252 if it looks like it."""
    chosen = marked_encoding(content)
    if chosen is None and b"\x00" in content:
        chosen = "utf-16-le" if content[1::2].count(0) > content[::2].count(0) else "utf-16-be"
    try:
        text = content.decode(chosen or "utf-8")
    except UnicodeDecodeError as error:
        if chosen and not marked_encoding(content):
            raise InputError(f"{name} holds NUL bytes, so it is no text file.") from None
        if chosen:
            raise InputError(
                f"{name} is not valid {chosen.upper()} text, at byte {error.start}."
            ) from None
        text = _decode_legacy(content, name, encoding, error.start, notes)
    unmarked_wide = chosen in ("utf-16-le", "utf-16-be")
    if _END in text or (
        unmarked_wide and max(content[::2].count(0), content[1::2].count(0)) * 20 < len(text)
    ):
        raise InputError(f"{name} holds NUL bytes, so it is no text file.")
    if (
        unmarked_wide
        and len(text) > 1
        and not re.search("[\x01-\x7f].*[\x01-\x7f]", text, re.DOTALL)
    ):
        raise InputError(f"{name} holds NUL bytes, so it is no text file.")
    check_size(name, rows=text.count("\n") + text.count("\r") - text.count("\r\n") - 1)
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _decode_legacy(
    content: bytes, name: str, encoding: str | None, at: int, notes: list[str]
) -> str:
    line = len(re.findall(rb"\r\n?|\n", content[:at])) + 1
    problem = f"{name} is not UTF-8 (line {line}), and"
    remedy = "Save it as UTF-8, or name its encoding with --encoding."
    if encoding is None:
        if _UTF8_TEXT.search(content.decode(errors="replace")):
            raise InputError(f"{problem} yet parts of it are: its encoding is ambiguous. {remedy}")
        if _OTHER_SCRIPT.search(content):
            raise InputError(f"{problem} it does not look like Windows-1252. {remedy}")
        notes.append(f"{name} is not UTF-8, so it was read as Windows-1252 (see --encoding).")
    try:
        return content.decode(encoding or "cp1252")
    except UnicodeError:
        raise InputError(
            f"{problem} it is not {encoding or 'Windows-1252'} either. {remedy}"
        ) from None


def lines(text: str) -> Iterator[Row]:
    """One cell a line."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        yield Row(number, [line.removesuffix("\n")])


def grids(text: str, name: str, separator: str | None) -> list[Grid]:
    """The text under each separator that it may have."""
    if declared := re.match(r'\s*?"?sep=([^\r\n])"?[,;\t| ]*(?=[\r\n]|$)', text, re.IGNORECASE):
        text, separator = text[declared.end() :], separator or declared[1]
    marks = separator or SEPARATORS
    check_size(name, cells=max(map(text.count, marks)))
    return [Grid(name, mark, partial(_rows, text, name, mark)) for mark in marks]


def _rows(text: str, name: str, separator: str, strict: bool) -> Iterator[Row]:
    spaced = f'{separator} "' in text and separator != " "
    dialect = partial(csv.reader, delimiter=separator, skipinitialspace=spaced)
    reader = dialect(itertools.chain(io.StringIO(text, newline=""), [_END]))
    line, spans_lines = 1, False
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    raise csv.Error("a quote is never closed")
                break
            spans_lines |= reader.line_num > line
            yield Row(line, cells)
            line = reader.line_num + 1
        if spans_lines and strict:
            # Two stray quotes would swallow the rows between them, so such a file must be exact.
            reader, line = dialect(io.StringIO(text, newline=""), strict=True), 1
            for _ in reader:
                line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            cause = str(error)
            if "field limit" in cause:
                cause = f"a cell is over {csv.field_size_limit():,} characters long"
            raise InputError(f"{name}, line {line}: {cause}.") from None
