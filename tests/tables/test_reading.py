import csv
import datetime
import io
import zipfile
from decimal import Decimal

import pyarrow as pa
import pytest
from table_support import delimited, parquet, workbook

import fhe_accel as fa
from fhe_accel.tables import limits
from fhe_accel.tables.output import render
from fhe_accel.tables.pair import read_pair
from fhe_accel.tables.source import ReadOptions

ROWS = [["note", "Key"], ["a, b; c", "007"], ["two\nlines", "NA"], ["", "Zoë"], ['say "hi"', "7"]]
KEYS = ["007", "NA", "Zoë", "7"]


@pytest.fixture
def read(tmp_path):
    def keys(content, name="t.csv", columns=("key",), other=("o.txt", "item"), **options):
        paths = tmp_path / name, tmp_path / other[0]
        paths[0].write_bytes(content.encode() if isinstance(content, str) else content)
        paths[1].write_text(other[1])
        table, _ = read_pair(paths, (columns, columns), ReadOptions(**options), [])
        return [key.decode() for key in table.keys(False) if key]

    return keys


CLEAN = delimited(ROWS)
VARIANTS = {
    "clean.csv": CLEAN,
    **{f"separator {ord(mark)}.csv": delimited(ROWS, delimiter=mark) for mark in ";\t|"},
    "tabs.tsv": delimited(ROWS, delimiter="\t"),
    "export.txt": delimited(ROWS, delimiter="\t").encode("utf-16"),
    "no suffix": CLEAN,
    **{
        f"{codec}.csv": CLEAN.encode(codec)
        for codec in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    },
    "crlf.csv": delimited(ROWS, lineterminator="\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "quoted.csv": delimited(ROWS, quoting=csv.QUOTE_ALL),
    "spaced.csv": delimited(ROWS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "sep line.csv": "sep=~\r\n" + delimited(ROWS, delimiter="~"),
    "title.csv": "Report, 2024; final\n\n" + CLEAN,
    "padded title.csv": "Key,\n,\n" + CLEAN,
    "empty rows.csv": "\n" + CLEAN.replace("NA\n", "NA\n\n,\n") + "\n\n",
    "no last newline.csv": CLEAN.rstrip(),
    "upper header.csv": CLEAN.replace("note,Key", " NOTE , KEY "),
    "padded keys.csv": CLEAN.replace("007", " 007\u00a0").replace("ë", "e\u0308"),
    "empty columns.csv": delimited([["", *row, "", ""] for row in ROWS]),
    "book.xlsx": workbook(ROWS),
    "titled.xlsx": workbook(
        [], [["Title"], [], *([None, *row] for row in ROWS)], [["other"], ["x"]]
    ),
    "book named.csv": workbook(ROWS),
    "table.parquet": parquet(note=list("abcde"), Key=[*KEYS, None]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_gives_the_clean_keys(read, name):
    assert read(VARIANTS[name], name) == KEYS


@pytest.mark.parametrize("name", ["list.txt", "words"])
def test_a_list_has_one_item_a_line(read, name):
    content = 'key\r\n a,b \n\n"c\rd\x0ce\n'.encode("utf-16")
    assert read(content, name, columns=()) == ["key", "a,b", '"c', "d\x0ce"]


@pytest.mark.parametrize(
    "content", ["", "\ufeff\n \n", "key\n", "sep=;\n", ",,\n", workbook([]), parquet(key=[])]
)
def test_an_empty_file_is_an_empty_set(read, content):
    assert read(content) == []


def test_one_column_may_hold_any_separator(read):
    assert read("key\nLee, Ann\nb\n") == read('key\n"Lee, Ann"\nb\n') == ["Lee, Ann", "b"]
    assert read("key\na;b\nc|d\n", columns=()) == ["a;b", "c|d"]


def test_typed_cells_read_as_a_spreadsheet_shows_them(read):
    def pad(sheet):
        sheet["A2"].number_format = "000"

    cells = [["key"], [7], [8.0], [1.5], [datetime.datetime(2024, 1, 2)], [123456789012345]]
    assert read(workbook(cells, edit=pad)) == ["007", "8", "1.5", "2024-01-02", "123456789012345"]
    assert read(parquet(key=[2**63 - 1, None])) == [str(2**63 - 1)]
    assert read(parquet(key=[3.0, float("nan")])) == ["3"]


def test_the_key_is_inferred_only_when_it_is_plain(read):
    assert read(CLEAN, columns=(), other=("o.csv", "KEY;x\n1;2\n")) == KEYS
    assert read("id\n1\n", columns=(), other=("o.csv", "number\n1\n")) == ["1"]
    assert read("Our list\n\nid\n1\n", columns=(), other=("o.csv", "id\n1\n")) == ["1"]
    with pytest.raises(fa.InputError, match=r"--column.*'note', 'Key'"):
        read(CLEAN, columns=(), other=("o.csv", CLEAN))
    with pytest.raises(fa.InputError, match=r"'ann' in row 1 may be a header.*--no-header"):
        read("ann\nbob\n", columns=(), other=("o.txt", "cy\nann\n"))


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_strings_in_each_encoding(read, encoding):
    assert read(parquet({"use_dictionary": False, "column_encoding": encoding}, key=KEYS)) == KEYS


def test_options_settle_ambiguities(read):
    assert read("ann,1\nbob,2\n", columns=["2"], header=False) == ["1", "2"]
    assert read("key\nЯщфицы\n".encode("cp1251"), encoding="cp1251") == ["Ящфицы"]
    assert read(workbook(ROWS, [["key"], ["x"]]), "b.xlsx", sheet="s1") == ["x"]
    assert read("a,key,b;key\n1,2,3;4\n", separator=";") == ["4"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name;mail\nann;a\n", "no column 'key'. Its columns are: 'name', 'mail'"),
        ("a,b\n1,2\nkey,3\n4,5\n", "no column 'key'"),
        ("key,key\n1,2\n", "2 columns named"),
        ("a,key,b;key\n1,2,3;4\n", "separator could be"),
        ("name,key\nLee, Ann,7\n", "line 2: 3 cells"),
        ('key,b\n"1,2\n3,4\n', "line 2: a quote is never closed"),
        ('key,b\n1,"x\n2,y\n3,"z\n', "line 2"),
        ("key\n" + "x" * 200_000, "line 2: a cell is over"),
        (b"key\ncaf\xc3\xa9\ncaf\xe9\n", "line 3.*ambiguous"),
        ("key\nЯщфицы\n".encode("cp1251"), "--encoding"),
        ("key\nabc".encode("utf-16")[:-1], "not valid UTF-16"),
        (bytes(range(256)) * 4, "NUL bytes"),
        (b"key\nab\x00c\n", "NUL bytes"),
        (b"key,note\nab\x00c,hello\n1\n", "NUL bytes"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (workbook(ROWS)[:-50], "not a readable xlsx"),
        (workbook(ROWS).replace(b"sheet1.xml", b"sheet9.xml"), "sheet 'S0' is missing"),
        (b"PAR1 nonsense PAR1", "not a readable Parquet"),
        (workbook(ROWS, ROWS), "sheet could be 'S0' or 'S1'"),
        (workbook([["key"], [1234567890123456789]]), "row 2.*too large to keep"),
        (workbook([["key"], ["=1+1"]]), "no saved value"),
        (workbook([["key"], ["#N/A"]]), "spreadsheet error"),
        (parquet(key=[[1]]), "is a list"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_ambiguous_or_damaged_files_name_their_cause(read, content, cause):
    with pytest.raises(fa.InputError, match=cause):
        read(content)


def test_oversized_files_are_refused(read, monkeypatch):
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", bytes(100_000))
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    for content in ("x" * 50_001, bomb.getvalue(), "key\n" * 20, parquet(key=[1] * 11)):
        with pytest.raises(fa.InputError, match="too large"):
            read(content)


def test_formulas_are_disarmed_and_numbers_are_not():
    cells = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =x", "\t=x", "-5", "+1.5e3", "a=b", "x\r=y"]
    expected = [f"'{cell}" for cell in cells[:6]] + cells[6:]
    assert list(csv.reader(io.StringIO(render([cells]), newline=""))) == [expected]
    assert list(csv.reader(io.StringIO(render([cells], escape=False), newline=""))) == [cells]


@pytest.mark.parametrize(
    ("content", "name", "keys"),
    [
        ("Sorted by,key,\n\nname,city,key\nAda,2,9\n", "t.csv", ["9"]),
        ("Customers, March\nkey,name\n1,Ada\n", "t.csv", ["1"]),
        (",key,kind\n0,a,key\n1,b,x\n", "t.csv", ["a", "b"]),
        ("key\n1;\n2;\n", "t.csv", ["1", "2"]),
        ("key\n„Fuß“\n—————\n".encode("cp1252"), "t.csv", ["„Fuß“", "—————"]),
        (
            parquet(key=[Decimal("8.00"), Decimal("100.00"), Decimal("0.50")]),
            "t",
            ["8", "100", "0.5"],
        ),
        (parquet(key=pa.array([0.1, None], pa.float32())), "t", ["0.1"]),
    ],
    ids=range(7),
)
def test_files_that_invite_a_misreading(read, content, name, keys):
    assert read(content, name) == keys


@pytest.mark.parametrize(
    ("content", "name", "options", "cause"),
    [
        ("Customer\tname\n1\tAda\n", "t.txt", {}, "Its columns are: 'Customer', 'name'"),
        ("key\n1\tAda\n2\tBob\n", "t.csv", {}, "line 2: 2 cells"),
        ("Channel,key,\nkey,name,city\na,Ada,Oslo\n", "t.csv", {}, "row 1 or row 2"),
        ("1;2,50\n2;3,75\n", "t.csv", {"columns": ["1"], "header": False}, "separator could be"),
        (
            "a@x.org,1\n",
            "t.csv",
            {"columns": (), "other": ("o.csv", "a@x.org,2\n")},
            "looks like data",
        ),
        (
            "A B\nC D\n",
            "t.csv",
            {"columns": (), "other": ("o.csv", "E F\nA B\nC D\n")},
            "may be a header",
        ),
        (workbook(ROWS), "t.xlsx", {"sheet": "New"}, "Neither file has a sheet"),
    ],
    ids=range(7),
)
def test_what_cannot_be_told_is_refused(read, content, name, options, cause):
    with pytest.raises(fa.InputError, match=cause):
        read(content, name, **options)


def test_suffixes_and_formats_settle_what_they_can(read):
    assert read("1\tLee, Ann\n2\tDoe, Jo\n", "t.tsv", ["1"], header=False) == ["1", "2"]
    assert read("7\tAda\n8\tBob\n", "t.txt", ["1"], header=False) == ["7", "8"]
    assert read("Ours\nid\n1\n", columns=(), other=("o.csv", "Theirs\nid\n1\n")) == ["1"]

    def pad(sheet):
        sheet["A2"].number_format, sheet["A3"].number_format = "000000;@", "00000\\-0000"

    assert read(workbook([["key"], [21345], [21345678]], edit=pad)) == ["021345", "02134-5678"]
