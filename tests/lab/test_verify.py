import pytest
from support import require

import fhe_accel as fa
from fhe_accel import hdl, lab

# A behavioural multiplier of latency 3, with modmul's ports at 32 bits.
MINE = """
module mine(input clk, rst, input [31:0] modulus, reciprocal, input [4:0] shift,
            input [63:0] i_payload, input i_valid, output i_ready,
            output [31:0] o_payload, output o_valid, input o_ready);
  reg [2:0] valid;
  reg [63:0] product;
  reg [31:0] first, second;
  assign i_ready = o_ready | ~o_valid;
  assign o_valid = valid[2];
  assign o_payload = second;
  always @(posedge clk) begin
    if (i_ready) begin
      valid <= {valid[1:0], i_valid};
      product <= i_payload[31:0] * i_payload[63:32];
      first <= modulus == 0 ? product : product % modulus;
      second <= first;
    end
    if (rst) valid <= 0;
  end
endmodule
"""

SYSTEM_VERILOG = """
package words;
  typedef struct packed { logic [31:0] b, a; } pair_t;
endpackage
module modadd import words::*; (input logic clk, rst, subtract, input logic [31:0] modulus,
    input pair_t i_payload, input logic i_valid, output logic i_ready,
    output logic [31:0] o_payload, output logic o_valid, input logic o_ready);
  logic [32:0] q, total;
  always_comb begin
    q = modulus == 0 ? 33'h100000000 : modulus;
    total = i_payload.a + (subtract ? q - i_payload.b : i_payload.b);
    o_payload = 32'(total >= q ? total - q : total);
  end
  assign {o_valid, i_ready} = {i_valid, o_ready};
endmodule
"""


@pytest.fixture
def verify(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, name="my file.v", core="modmul"):
        (tmp_path / name).write_text(text)
        return cli("verify", core, "--verilog", name, "--examples", 60, *options)

    return run


def test_a_users_verilog_passes_whatever_its_latency(verify, simulator):
    outcome = verify(MINE, "--backend", simulator)
    assert (outcome.code, "latency 3" in outcome.out) == (0, True)


def test_system_verilog_with_no_latency_at_all(verify):
    outcome = verify(SYSTEM_VERILOG, name="MINE.SV", core="modadd")
    assert (outcome.code, "latency 0" in outcome.out) == (0, True)


@pytest.mark.parametrize(
    ("right", "wrong", "evidence"),
    [
        (
            "second <= first;",
            "second <= first | 4;",
            ["a = [0]", "b = [0]", "gave 4, and the reference 0"],
        ),
        ("if (rst) valid <= 0;", "if (rst) valid[2] <= 0;", ["cut short by a reset"]),
        ("if (i_ready) begin", "begin", ["  with ", "withdrew a result"]),
        ("o_valid = valid[2]", "o_valid = 0", ["hung"]),
        ("i_ready = o_ready | ~o_valid", "i_ready = o_ready", ["must not wait for o_ready"]),
    ],
    ids=["value", "reset", "back-pressure", "hang", "waiting"],
)
def test_a_fault_exits_with_1_and_a_shrunk_counterexample(verify, right, wrong, evidence):
    outcome = verify(MINE.replace(right, wrong))
    assert outcome.code == 1
    for text in evidence:
        assert text in outcome.out


@pytest.mark.parametrize(
    ("backend_name", "option", "file"),
    [("rtl", [], "failure.vcd"), ("rtl:icarus", ["w.vcd"], "w.vcd")],
)
def test_waves_show_the_failing_case(verify, tmp_path, backend_name, option, file):
    verify(
        MINE.replace("<= first;", "<= first | 4;"),
        "--waves",
        *option,
        "--backend",
        require(backend_name),
    )
    waves = (tmp_path / file).read_text()
    code = next(
        line.split()[3] for line in waves.splitlines() if "$var" in line and "o_payload" in line
    )
    values = [
        line.split()[0]
        for line in waves.splitlines()
        if line.startswith("b") and line.split()[1] == code
    ]
    assert 4 in [int(value[1:], 2) for value in values if "x" not in value]


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("endmodule", "", "does not compile"),
        ("assign o_valid = valid[2];", "assign o_valid = ~(o_valid & valid[2]);", "loop"),
        ("always @(posedge clk)", "wire gated = clk & ~rst; always @(posedge gated)", "gated"),
        ("endmodule", "endmodule module modmul(input a); endmodule", "mine or modmul"),
        ("o_payload", "result", "no port o_payload"),
        ("[63:0] i_payload", "[64:0] i_payload", "i_payload has 65 bits, and must have 64"),
        ("clk, rst,", "clk, rst, enable,", "nothing drives its input enable"),
        ("output i_ready,", "output i_ready, busy,", "has no port busy"),
    ],
)
def test_a_file_that_does_not_fit_exits_with_2(verify, right, wrong, cause):
    outcome = verify(MINE.replace(right, wrong))
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["verify", "ntt", "-p", "degree=100"], "degree must be a power of two"),
        (["verify", "ntt", "-p", "degree=8", "-p", "butterflies=8"], "from 1 to 4, not 8"),
        (["emit", "modmul", "-p", "width=65", "-o", "x"], "from 2 to 64, not 65"),
        (["synth", "modmul", "-p", "width=wide"], "must be an integer"),
        (["synth", "modmul", "-p", "depth=3"], "parameters are: width, lanes"),
        (["synth", "modmul", "-p", "width"], "NAME=VALUE"),
        (["verify", "fft"], "Choose from modadd"),
        (["verify", "modmul", "--backend", "native"], "needs an RTL backend"),
        (["verify", "modmul", "--verilog", "none.v"], "No such file"),
        (["cores", "none.py:X"], "no file none.py"),
        (["cores", "mine.py"], "mine.py:NAME"),
        (["cores", "mine.py:Y"], "defines no Y. It has: X"),
        (["cores", "mine.py:X"], "not a int"),
        (["cores", "broken.py:X"], "broken.py, line 2: ZeroDivisionError"),
    ],
)
def test_bad_input_names_its_rule(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("X = 3")
    (tmp_path / "broken.py").write_text("\nX = 1 / 0")
    outcome = cli(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def test_a_redefined_class_is_rebuilt(monkeypatch):
    monkeypatch.setattr("fhe_accel.backends.rtl.catalogue.CATALOGUE", {})
    for offset, passes in ((0, True), (1, False)):

        class Mine(hdl.ModAdd):
            def lane(self, m, a, b, offset=offset):
                return super().lane(m, a, b) + offset

        lab.register_core("mine", Mine)
        assert lab.verify("mine", width=8, examples=10).passed is passes


def test_the_outermost_module_is_tested_and_its_headers_are_watched(verify, tmp_path):
    outer = MINE[: MINE.index("reg [2:0]")].replace("mine", "outer")
    text = f"""`include "{tmp_path}/elsewhere/flip.h"
        {MINE.replace("mine(", "modmul #(parameter UNUSED = 0) (")} {outer}
        wire [31:0] inner;
        modmul#(1) core(clk, rst, modulus, reciprocal, shift, i_payload, i_valid, i_ready,
                        inner, o_valid, o_ready);
        assign o_payload = inner ^ `FLIP;
        endmodule
        module tb; outer dut(); initial $finish; endmodule"""
    (tmp_path / "elsewhere").mkdir()
    for flip, verdict in ((0, "PASS outer"), (1, "FAIL outer")):
        (tmp_path / "elsewhere/flip.h").write_text(f"`define FLIP {flip}\n")
        assert verify(text).out.startswith(verdict)


def test_a_core_with_no_reset_or_a_slip_in_its_declaration(tmp_path):
    (tmp_path / "m.v").write_text(
        MINE.replace("mine", "modmul")
        .replace("reg [2:0] valid;", "reg [2:0] valid = 0;")
        .replace("clk, rst,", "clk,")
        .replace("if (rst) valid <= 0;", "")
    )

    def declare(shift, **options):
        constants = {"shift": shift, "reciprocal": 0}
        sizes = {"fixed": {"width": 32}, "ports": {"rst": None}, "constants": constants}
        return lab.VerilogCore(
            role="modmul", sources=[tmp_path / "m.v"], top="modmul", **sizes, **options
        )

    assert lab.verify(declare(0), examples=30)
    with pytest.raises(fa.InputError, match=r"formula for shift.*ZeroDivisionError"):
        lab.verify(declare(lambda modulus: modulus // 0))
    ring = fa.Ring(8, [17, 97])
    with (
        pytest.warns(UserWarning, match="modulus 97"),
        fa.use_backend("rtl", cores={"modmul": declare(0, moduli=[17])}) as run,
    ):
        ring.multiply_pointwise(ring.random(), ring.random())
    assert set(run.report().units) == {"own modmul", "modmul"}
