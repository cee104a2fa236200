"""Other people's cores: the example project copied out of the checkout, and other conventions."""

import json
import runpy
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest
from numpy.testing import assert_array_equal
from support import ROOT, require

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.testing import schoolbook

PSI = "psi", "local", ROOT / "examples/blocklist.csv", ROOT / "examples/applicants.csv", "--seed", 1


@pytest.fixture(params=["whole", "broken"])
def works(request, tmp_path, monkeypatch):
    """Enters a copy of the project. The broken one has one wrong bit."""
    shutil.copytree(ROOT / "examples/serial_ntt", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    if request.param == "broken":
        path = tmp_path / "project/rtl/serial_ntt.v"
        path.write_text(
            path.read_text().replace("out_data  = word;", "out_data  = word ^ (count == 5);")
        )
    return request.param == "whole"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_verify(cli, works):
    outcome = cli("verify", "core.py:NTT", "--examples", 30)
    assert outcome.code == (0 if works else 1)
    assert works or "zeros of shape [1, 64]\nAt index [0, " in outcome.out


def test_a_whole_psi(cli, works):
    outcome = cli(*PSI, "--backend", "rtl", "--core", "ntt=core.py:NTT", "--check")
    if works:
        assert outcome[:2] == (0, cli(*PSI).out)
        assert "serial_ntt" in outcome.err
    else:
        assert outcome[:2] == (1, "")
        assert "in kernel intt" in outcome.err
        assert "at index [0, 0, 0, 5]" in outcome.err


def test_a_sweep_beside_ours(cli, works):
    outcome = cli(
        "sweep",
        "ntt",
        "core.py:NTT",
        "-p",
        "degree=64",
        "-p",
        "butterflies=2",
        "--no-synth",
        "--json",
    )
    ours, theirs = json.loads(outcome.out)
    assert (ours["correct"], theirs["core"], theirs["correct"]) == (True, "serial_ntt", works)
    assert theirs["cycles"] == 6 * 32 * 7 + 3 * 64 if works else "At index" in theirs["error"]


def test_its_pytest_suite(works):
    outcome = python("-m", "pytest", "test_ring.py", "--core", "ntt=core.py:NTT", "--lockstep")
    assert outcome.returncode == (0 if works else 1)
    assert "2 of 2 tests reached RTL" in outcome.stdout
    assert ("serial_ntt ran in 2 tests" if works else "at index [0, 40]") in outcome.stdout


def test_its_cocotb_bench(works, monkeypatch):
    require("rtl:icarus")
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    outcome = python("bench.py")
    assert outcome.returncode == (0 if works else 1)
    assert ("PASS=1" if works else "at index [0, 0, 40]") in outcome.stdout


def test_its_cocotb_bench_fails_if_no_test_ran(tmp_path, monkeypatch):
    project = shutil.copytree(ROOT / "examples/serial_ntt", tmp_path / "project")
    (results := tmp_path / "results.xml").write_text("<testsuites/>")
    runner = Mock(**{"test.return_value": results})
    monkeypatch.setattr("cocotb_tools.runner.get_runner", lambda name: runner)
    monkeypatch.setitem(sys.modules, "core", Mock())
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(project / "bench.py"), run_name="__main__")
    assert (stopped.value.code, runner.test.call_count) == (1, 1)


def test_its_own_files_run_on_every_simulator_and_it_can_be_emitted(simulator, tmp_path):
    core = f"{ROOT}/examples/serial_ntt/core.py:NTT"
    assert lab.verify(core, degree=8, backend=simulator, examples=10)
    verilog, *_ = lab.emit(core, degree=8, output=tmp_path)
    assert "module serial_ntt(" in verilog.read_text()


def test_a_substitution_that_never_ran_raises(tmp_path):
    ring, small = fa.Ring(64, [257]), lab.core("ntt", degree=8, butterflies=1)
    with pytest.raises(fa.Error, match="never ran: no kernel needed a ntt core"):
        with fa.use_backend("rtl", cores={"ntt": small}):
            ring.add(ring.random(), ring.random())
    with (
        pytest.warns(UserWarning, match="built-in ntt"),
        pytest.raises(fa.Error, match="has degree 8, and the call has 64"),
    ):
        with fa.use_backend("rtl", cores={"ntt": small}):
            ring.ntt(ring.random())
    with pytest.raises(fa.InputError, match="cannot stand in for ntt"):
        fa.use_backend("rtl", cores={"ntt": "modmul"}).__enter__()
    (tmp_path / "test_idle.py").write_text(
        "def test_nothing(backend):\n    assert backend == 'rtl'"
    )
    outcome = python(
        "-m", "pytest", tmp_path, "--rootdir", tmp_path, "-c", "/dev/null", "--core", "ntt=ntt"
    )
    assert (outcome.returncode, "never ran" in outcome.stdout) == (1, True)


SIGNED = """
`include "modulus.vh"
module centred(input clock, input signed [12:0] x, y, input go, output reg signed [12:0] z, output
reg done); wire signed [25:0] rest = x * y % `Q; always @(posedge clock) begin z <= rest > `Q / 2 ?
rest - `Q : rest < -(`Q / 2) ? rest + `Q : rest; done <= go; end initial done = 0; endmodule
"""

# A whole transform of degree 4 a beat, by its definition, with 9 as the root modulo 17.
MATRIX = """
module matrix(input clk, rst, inverse, input [19:0] i_payload, input i_valid, output i_ready,
              output reg [19:0] o_payload, output o_valid, input o_ready);
  reg [4:0] powers[0:7];
  initial $readmemh("powers.hex", powers);
  reg [15:0] total;
  integer k, j;
  always @* for (k = 0; k < 4; k = k + 1) begin
    total = 0;
    for (j = 0; j < 4; j = j + 1)
      total = total + i_payload[5*j +: 5] * powers[(inverse ? 64 - (2*j+1)*k : (2*k+1)*j) % 8];
    o_payload[5*k +: 5] = total % 17;
  end
  assign {o_valid, i_ready} = {i_valid, o_ready};
endmodule
"""


@pytest.mark.parametrize("backend_name", ["rtl", "rtl:icarus"])
def test_fixed_moduli_signed_numbers_other_roots_and_no_back_pressure(tmp_path, backend_name):
    files = {"centred.v": SIGNED, "modulus.vh": "`define Q 17\n", "matrix.v": MATRIX}
    files["powers.hex"] = "\n".join(f"{pow(9, i, 17):x}" for i in range(8))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    multiplier = lab.VerilogCore(
        role="modmul",
        sources=[tmp_path / "centred.v", tmp_path / "modulus.vh"],
        top="centred",
        fixed={"width": 13},
        ports={
            "clk": "clock",
            "rst": None,
            "i_payload": ["x", "y"],
            "i_valid": "go",
            "i_ready": None,
            "o_payload": "z",
            "o_valid": "done",
            "o_ready": None,
        },
        moduli=[17],
        form="signed",
    )
    declaration = {
        "role": "ntt",
        "sources": [tmp_path / "matrix.v", tmp_path / "powers.hex"],
        "top": "matrix",
        "fixed": {"width": 5, "degree": 4, "lanes": 4},
        "moduli": [17],
        "value_order": "natural",
        "scales_inverse": False,
    }
    transform = lab.VerilogCore(**declaration, root=lambda q, degree: 9)
    for core in (multiplier, transform):
        verdict = lab.verify(core, backend=require(backend_name), examples=15)
        assert verdict, verdict
    assert not lab.verify(lab.VerilogCore(**declaration), examples=15)

    ring = fa.Ring(4, [17])
    a, b = ring.random(2, 5, seed=1)
    with fa.use_backend(
        backend_name, cores={"modmul": multiplier, "ntt": transform}, check=True
    ) as run:
        assert_array_equal(ring.multiply(a, b), schoolbook(a, b, [17]))
    assert set(run.report().units) == {"centred", "matrix"}
