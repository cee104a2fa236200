# amaranth: UnusedElaboratable=no
"""Fit, standard cells and bitstreams."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest
from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from support import data_file

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.backends.rtl.elaboration import to_rtlil
from fhe_accel.backends.technology import technology_of
from fhe_accel.hdl.pipeline import UNINITIALISED, register
from fhe_accel.lab import synthesis
from fhe_accel.lab.synthesis import counting, fpga, hierarchy, routing

OSU = Path("/usr/share/qflow/tech/osu018/osu018_stdcells.lib")
ULTRASCALE = counting.FAMILIES["ultrascale+"]
TINY = 'lut = 8\nff = 100\ndsp = 1\nbram = 1\nsource = "made up"\n'


@pytest.fixture
def osu():
    if not (shutil.which("sta") and OSU.exists()) and not os.environ.get("CI"):
        pytest.skip("This needs Debian's opensta and qflow-tech-osu018.")
    return OSU


def test_a_device_says_what_fits_and_shows_the_sum(cli, tmp_path):
    area = json.loads(cli("synth", "modadd", "-p", "width=15", "--device", "U280", "--json").out)
    assert (area["device"], area["fits"], area["ecp5_mhz"]) == ("u280", True, None)
    assert area["use"]["lut"] == area["lut"] / 1_303_680
    assert area["use"]["carry"] == area["carry"] / 162_960 > 0
    (tmp_path / "tiny.toml").write_text(TINY + "uram = 1")
    tight = lab.synth("modadd", width=15, device=tmp_path / "tiny.toml")
    assert (tight.fits, tight.use["lut"]) == (False, area["lut"] / 8)
    assert f"does not fit tiny, as it needs {area['lut']} LUT of 8" in repr(tight)


@pytest.mark.parametrize(
    ("option", "name", "content", "message"),
    [
        ("--device", "u55", None, "There is no device 'u55'. Choose from u280"),
        ("--device", "d.toml", b"lut = ", "not TOML"),
        ("--device", "d.toml", b"lut = 4", "The field ff is missing"),
        ("--device", "d.toml", TINY.encode() + b"luts = 4", "no field luts"),
        ("--device", "d.toml", TINY.encode() + b"uram = true", "uram must be"),
        ("--device", "d.toml", TINY.encode() + b"family = 'ice40'", "ultrascale+ or ecp5"),
        ("--liberty", "c.lib", None, "c.lib"),
        ("--liberty", "c.lib", b"module m; endmodule", "not a Liberty file"),
        ("--liberty", "c.lib", b"/* a */ library (x) { cell (y) {", "not a whole Liberty"),
        ("--liberty", "c.lib", b"library (x) { }", "no flip-flop"),
        ("--liberty", "c.gz", gzip.compress(b"library (x) { }", mtime=0)[:-9], "damaged gzip"),
        ("--operands", "constant", None, "needs a Liberty file"),
        ("--pins", "p.lpf", b"", "both a pin file and a file to write"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, option, name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    outcome = cli("synth", "modadd", option, tmp_path / name if "." in name else name)
    assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True), outcome.err


def test_a_missing_opensta_names_its_package(cli, tmp_path, monkeypatch):
    (tmp_path / "c.lib").write_text("library (x) { cell (d) { ff (a, b) { } } }")
    monkeypatch.setenv("PATH", "")
    assert "apt install opensta" in cli("synth", "modadd", "--liberty", tmp_path / "c.lib").err
    assert "apt install opensta" in cli("doctor").out


def test_two_links_of_a_chain_are_one_carry8():
    def chain(first, links):
        return [
            {
                "type": "CARRY4",
                "connections": {"CI": [n - 1 if n > first else "0"], "CO": [n]},
                "port_directions": {"CI": "input", "CO": "output"},
            }
            for n in range(first, first + links)
        ]

    assert counting.count(chain(10, 3) + chain(20, 1) + chain(30, 4), ULTRASCALE)["carry"] == 5


class Lanes(wiring.Component):
    """Lanes that are modules, the last of them another circuit, and then banks that are not."""

    def __init__(self):
        ports = {"x": wiring.In(5 * 128), "choice": wiring.In(1), "address": wiring.In(12)}
        super().__init__(ports | {"y": wiring.Out(5 * 128)})

    def elaborate(self, platform):
        m = Module()
        for number in range(5):
            m.submodules[f"lane{number}"] = lane = Module()
            word = Signal(128, name=f"word{number}")
            m.d.comb += word.eq(self.x.word_select(number, 128))
            turned = Mux(self.choice, word.rotate_left(1 + number // 4), word)
            m.submodules[f"bank{number}"] = bank = Memory(
                shape=128, depth=4096, init=[], attrs={UNINITIALISED: 1}
            )
            write, read = bank.write_port(), bank.read_port()
            m.d.comb += write.data.eq(register(lane, f"turned{number}", turned))
            m.d.comb += [write.en.eq(self.choice), write.addr.eq(self.address)]
            m.d.comb += [read.addr.eq(self.x), read.en.eq(~self.choice)]
            result = register(m, f"out{number}", read.data ^ word)
            m.d.comb += self.y.word_select(number, 128).eq(result)
        return m


def test_only_modules_that_are_the_same_circuit_are_shared():
    parts = hierarchy.parts_of(to_rtlil("top", Lanes()), "top")
    assert [(part.top, len(part.copies)) for part in parts] == [("top", 1), ("top.lane0", 4)]
    assert (parts[0].rtlil.count("blackbox"), "module \\top.lane4" in parts[0].rtlil) == (4, True)


@pytest.mark.full
def test_counts_by_pieces_follow_from_the_design(monkeypatch):
    monkeypatch.setattr(fpga, "_LARGEST_PART", 0)
    family = ULTRASCALE._replace(command=f"{ULTRASCALE.command} -uram")
    figures = fpga.resources(to_rtlil("top", Lanes()), "top", family, flat=False)
    assert (figures["ff"], figures["uram"], figures["bram"]) == (2 * 5 * 128, 2 * 5, 0)
    assert 2 * 5 * 128 <= figures["lut"] <= 2 * 5 * 128 + 20


@pytest.mark.full
def test_an_ultraram_with_two_shared_ports_maps_below_a_sliced_parent(monkeypatch):
    monkeypatch.setattr(fpga, "_LARGEST_PART", 10_000)
    sizes = {"lanes": 2, "degree": 8192, "fusion": 1, "scratchpad_limbs": 4}
    chip = synthesis.Breakdown(lab.core("poseidon", **sizes), "u280")
    # Four banks of 4,096 rows of 64 bits, where a block has 4,096 of 72.
    assert chip.unit("column0")["uram"] == chip.whole()["uram"] == 4
    with pytest.raises(fa.InputError, match="No piece"):
        chip.unit("column1")


@pytest.mark.full
def test_pieces_add_up_to_nearly_the_flat_design(monkeypatch):
    monkeypatch.setattr(fpga, "_LARGEST_PART", 0)
    sizes = {"degree": 256, "width": 16, "fusion": 1, "blocks": 4}
    whole, pieces = (lab.synth("ntt_fused", sizes, flat=x, route=False) for x in (True, False))
    assert (pieces.dsp, pieces.bram) == (whole.dsp, whole.bram)
    assert (pieces.lut, pieces.ff) == pytest.approx((whole.lut, whole.ff), rel=0.15)


def test_energy_falls_when_the_operands_hold_still(cli, osu):
    command = "synth", "modadd", "-p", "width=15", "--liberty", osu, "--device", "u280", "--json"
    moving, still = (json.loads(cli(*command, "--operands", x).out) for x in ("random", "constant"))
    assert (moving["area_um2"], moving["path_ns"]) == (still["area_um2"], still["path_ns"])
    assert 0 < still["energy_pj"] < moving["energy_pj"] / 2
    assert "before layout" in moving["note"]


@pytest.mark.full
def test_an_outside_cores_cells_are_counted_without_its_adapter(osu, tmp_path):
    (tmp_path / "t.v").write_text(
        """module t #(parameter W = 4) (input clock, input [W-1:0] a, b, output reg [W-1:0] z);
             always @(posedge clock) z <= a + b;
           endmodule"""
    )
    ports = {"clk": "clock", "i_payload": ["a", "b"], "o_payload": "z", "subtract": None}
    core = lab.VerilogCore(
        role="modadd",
        sources=[tmp_path / "t.v"],
        top="t",
        fixed={"width": 2},
        verilog_parameters={"W": 2},
        moduli=[4],
        latency=1,
        ports=ports,
    )
    area = lab.synth(core, liberty=osu)
    # That library's flip-flop takes 96 square microns, and no gate here over 56.
    assert 2 * 96 < area.area_um2 < 2 * 96 + 5 * 56
    assert (0.1 < area.path_ns < 1, area.energy_pj > 0) == (True, True)


@pytest.mark.full
def test_the_shipped_sky130_is_what_synthesis_gives(osu):
    made, shipped = lab.characterise(data_file("sky130hd_tt.lib.gz")), technology_of("sky130")
    for name, cost in shipped.units.items():
        figures = made.units[name].energy_pj, made.units[name].area_um2
        assert figures == pytest.approx((cost.energy_pj, cost.area_um2), rel=0.1), name
    # An independent run of Yosys gave this area for a multiplier of the same kind.
    assert made.units["modmul"].area_um2 == pytest.approx(132_000, rel=0.15)


@pytest.mark.full
def test_sweep_draws_time_against_area_and_energy_for_cores(cli, osu, tmp_path):
    options = "--liberty", osu, "--device", "ecp5-85f", "--plot", tmp_path / "p.svg", "--json"
    small, large = json.loads(cli("sweep", "modadd", "-p", "width=4,12", *options).out)
    for name in ("area_um2", "energy_pj", "time_ns", "use"):
        assert 0 < small[name] < large[name]
    assert (small["fits"], "--device ecp5-85f" in small["command"]) == (True, True)
    assert (tmp_path / "p.svg").read_text().count('<g id="axes_') == 2


@pytest.mark.full
def test_a_design_whose_names_trip_yosys_is_counted_and_routed():
    area = lab.synth("auto", device="ecp5-85f", route=True)
    # Its 128 rows of 256 bits take eight blocks of 36 bits.
    assert (area.bram, area.ecp5_mhz >= 80) == (8, True)


@pytest.mark.full
def test_poseidons_two_port_scratchpad_maps_to_an_ecp5s_block_ram():
    sizes = {"degree": 1024, "lanes": 2, "fusion": 1}
    few, many = (
        lab.synth("poseidon", sizes, scratchpad_limbs=n, device="ecp5-85f", route=False)
        for n in (8, 16)
    )
    # Eight more limbs of 1,024 words are 256 Kbit, in blocks of 1,024 words of 16 bits.
    assert (many.fits, many.bram - few.bram) == (True, 16)


def netlist_of_multipliers(path, modules):
    cell = {"type": "MULT18X18D", "attributes": {}, "connections": {}, "port_directions": {}}
    cells = {f"{x}.m{n}": cell for x, count in modules.items() for n in range(count)}
    cells |= {f"lut{n}": cell | {"type": "LUT4"} for n in range(5000)}
    path.write_text(json.dumps({"modules": {"top": {"cells": cells}}}))
    return path


@pytest.mark.parametrize("counts", [[14] * 8, [156], [40, 40, 40, 36]])
def test_a_floorplan_gives_each_multiplier_a_site_beside_its_modules_others(tmp_path, counts):
    modules = {f"core.unit{n}": count for n, count in enumerate(counts)}
    path = netlist_of_multipliers(tmp_path / "netlist.json", modules)
    assert routing._planned(path, "top") == ["--placer", "static"]
    cells = json.loads(path.read_text())["modules"]["top"]["cells"]
    sites = {x: cell["attributes"]["BEL"] for x, cell in cells.items() if ".m" in x}
    assert len(set(sites.values())) == sum(counts)
    own = [site.split("/") for x, site in sites.items() if x.startswith("core.unit0.")]
    if counts[0] <= 52:
        columns = [int(x[1:]) for x, _, _ in own]
        # Four multipliers take nine columns.
        assert len({y for _, y, _ in own}) == 1
        assert max(columns) - min(columns) <= 9 * counts[0] / 4 + 2


def test_a_design_too_large_to_route_is_refused_with_the_sum(tmp_path):
    path = netlist_of_multipliers(tmp_path / "netlist.json", {"core": 157})
    with pytest.raises(fa.ToolError, match="does not fit ecp5-85f, as it needs 157 DSP of 156"):
        routing._planned(path, "top")


@pytest.mark.full
def test_the_default_ntt_routes_at_80_mhz():
    assert lab.synth("ntt", route=True).ecp5_mhz >= 80


@pytest.mark.full
def test_pins_give_a_bitstream(tmp_path):
    sites = [
        "G2",
        "B2",
        "C2",
        "C1",
        "D2",
        "D1",
        "E2",
        "E1",
        "H3",
        "D6",
        "R1",
        "T1",
        "R18",
        "V1",
        "U1",
        "H16",
        "E8",
        "D8",
        "D7",
    ]
    ports = lab.core("modadd", width=2)._circuit().ports.flat()
    names = [x + f"[{n}]" * (bits > 1) for x, (_, bits) in ports.items() for n in range(bits)]
    lines = [f'LOCATE COMP "{x}" SITE "{site}";\n' for x, site in zip(names, sites, strict=False)]
    pins, bitstream = tmp_path / "pins.lpf", tmp_path / "modadd.bit"
    pins.write_text("".join(lines[1:]))
    with pytest.raises(fa.InputError, match="'clk' is unconstrained"):
        lab.synth("modadd", width=2, pins=pins, bitstream=bitstream)
    pins.write_text("".join(lines))
    assert lab.synth("modadd", width=2, pins=pins, bitstream=bitstream).ecp5_mhz > 80
    assert b"LFE5U-85F" in bitstream.read_bytes()[:100]
