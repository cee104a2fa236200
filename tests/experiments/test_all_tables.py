"""What holds for the five papers together."""

import re
from collections import Counter

import pytest

from fhe_accel import lab
from fhe_accel.lab.reproduction import places, views
from fhe_accel.lab.reproduction.cells import PAPERS, tables_of

#: Every table of results. The papers' others hold notation, parameters or instruction sets.
RESULTS = {
    "trident": "I IV V VI VII VIII IX X XI XII",
    "fhew": "2 3 4 5",
    "poseidon": "I II III IV V VI VII VIII IX X XI XII",
    "shaper": "2 3 4 5 6 7",
    "nvme_tfhe": "8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23",
}
TABLES = [table for paper in PAPERS for table in tables_of(paper)]


def test_all_48_result_tables_come_first_and_in_order():
    assert sum(len(names.split()) for names in RESULTS.values()) == 48
    assert tuple(RESULTS) == PAPERS
    for paper, listed in RESULTS.items():
        names, count = [table.name for table in tables_of(paper)], len(listed.split())
        assert " ".join(names[:count]) == listed
        assert all(re.fullmatch(r"Fig\d+|[a-z]+", name) for name in names[count:])


def test_each_cell_is_quoted_or_computed_once_and_at_most_a_fifth_wait_for_full():
    for table in TABLES:
        computed = Counter(place for x in table.experiments for place in x.places)
        assert computed == Counter(set(places(table.printed))), table.title
    waiting = sum(len(x.places) for table in TABLES for x in table.experiments if x.full)
    assert 5 * waiting <= sum(len(places(table.printed)) for table in TABLES)


@pytest.mark.full
def test_a_plain_run_gives_a_cause_for_every_cell_that_is_a_tenth_off():
    cells = lab.reproduce()
    off = []
    for cell in cells:
        assert (cell.ours is None) == (cell.source in ("quoted", "not_run")), cell
        if isinstance(cell.ours, str) or isinstance(cell.printed, str):
            off += [cell] * (cell.ours not in (None, cell.printed) and cell.printed is not None)
        elif None not in (cell.ours, cell.printed):
            off += [cell] * (abs(cell.ours - cell.printed) > abs(cell.printed) / 10)
    assert {cell.paper for cell in off} == set(PAPERS)
    assert [cell for cell in off if len(cell.note.split()) < 8] == []
    *_, tables, counts = views.as_text(cells, "table").splitlines()
    assert tables.startswith("Tables: 48.")
    assert tables.endswith(f"its cause: {len(off)}.")
    found = {source: int(count) for count, source in re.findall(r"(\d+) (\w+)[,.]", counts)}
    assert found == Counter(cell.source for cell in cells)
