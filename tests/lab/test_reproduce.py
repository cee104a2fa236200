import json

import pytest

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.lab.reproduction import Experiment, Printed, Table, Value
from fhe_accel.lab.reproduction.cells import cells_of


def cells(value, printed=100, full=False, long=False, places=(("r", "c"),)):
    experiment = Experiment(lambda: {("r", "c"): value}, places, full=long)
    paper = [Printed("r", "c", printed), Printed("r", "theirs", 5, quoted=True)]
    return list(
        cells_of("fhew", Table(name="1", title="", printed=paper, experiments=[experiment]), full)
    )


def test_each_cell_has_a_source_and_long_ones_wait_for_full():
    value = Value(105, "simulated", clock_mhz=125, seed=3)
    assert [(cell.ours, cell.source) for cell in cells(value)] == [
        (105, "simulated"),
        (None, "quoted"),
    ]
    waiting = cells(value, long=True)[0]
    assert (waiting.ours, waiting.source, waiting.command) == (
        None,
        "not_run",
        "fhe-accel reproduce fhew 1 --full",
    )
    ran = cells(value, long=True, full=True)[0]
    assert (ran.ours, ran.clock_mhz, ran.seed) == (105, 125, 3)


def test_a_mismatch_or_a_fit_needs_its_note():
    assert cells(Value(111, "modelled", "cause"))[0].is_off
    for value, printed in (
        (Value(111, "modelled"), 100),
        (Value(100, "fitted"), 100),
        (Value(1, "measured"), 0),
    ):
        with pytest.raises(fa.Error, match="needs a note"):
            cells(value, printed)
    with pytest.raises(fa.Error, match="did not compute the cells"):
        cells(Value(100, "measured"), places=[("r", "other")])


def test_a_real_table_in_every_form(cli, tmp_path):
    found = json.loads(cli("reproduce", "poseidon", "xii", "--json").out)
    assert set(found[0]) >= {
        "paper",
        "table",
        "row",
        "column",
        "unit",
        "printed",
        "ours",
        "source",
        "note",
    }
    (dsp,) = (
        cell for cell in found if (cell["row"], cell["column"]) == ("ModMult DSP", "Poseidon")
    )
    assert (dsp["printed"], dsp["ours"], dsp["source"]) == (
        9,
        lab.synth("modmul", route=False).dsp,
        "measured",
    )
    assert (
        "18 cells: 12 quoted, 3 measured, 3 not_run"
        in cli("reproduce", "poseidon", "XII", "--figures", tmp_path).out
    )
    assert (tmp_path / "poseidon-XII.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "| ModMult DSP | Poseidon | DSP | 9 |"
        in cli("reproduce", "poseidon", "XII", "--format", "markdown").out
    )
    assert (
        "ModMult DSP & Poseidon & DSP & 9 &"
        in cli("reproduce", "poseidon", "XII", "--format", "latex").out
    )
    assert "poseidon.resources.multiplier" in cli("reproduce", "poseidon", "XII", "--explain").out
    assert cli("reproduce", "neptune").code == cli("reproduce", "poseidon", "XCIX").code == 2


def test_cells_print_draw_and_slice_as_tables():
    from matplotlib import pyplot

    found = lab.reproduce("shaper", "2")
    assert repr(found).endswith("each with its cause: 0.\n16 cells: 16 measured.")
    assert found.as_frame().set_index(["row", "column"]).ours["Windows", "w=4"] == 384
    assert [axes.get_xlabel() for axes in found.plot()] == ["", "Mibit"]
    (axes,) = found[:3].plot()
    assert [bar.get_width() for bar in axes.patches] == [1536, 768, 512] * 2
    pyplot.close("all")
    page = lab.Cells(cells(Value(200, "measured", "a <b> note")))._repr_html_()
    assert "<td>200</td>" in page
    assert "<li>a &lt;b&gt; note</li>" in page
    with pytest.raises(fa.InputError, match="nothing to plot"):
        lab.reproduce("trident", "XI").plot()
