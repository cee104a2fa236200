"""A plain cocotb bench on the core's own ports. `python bench.py` runs it on Icarus."""

import sys
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb_tools.runner import get_results, get_runner
from core import NTT

import fhe_accel as fa
from fhe_accel.testing.cocotb import Scoreboard, StreamSink, StreamSource

RING = fa.Ring(64, fa.ntt_primes(64, [30]))


@cocotb.test()
async def transforms_match_the_reference(dut: Any) -> None:
    Clock(dut.clock, 10, "ns").start()
    table = StreamSource(dut.clock, dut.table_data, dut.table_write)
    source = StreamSource(dut.clock, dut.in_data, dut.in_valid, dut.in_ready, stalls=0.3)
    sink = StreamSink(dut.clock, dut.out_data, dut.out_valid, dut.out_ready, stalls=0.3)
    scoreboard = Scoreboard(NTT, degree=RING.degree)
    dut.reset_n.value = 0
    await ClockCycles(dut.clock, 2)
    dut.reset_n.value = 1

    for kernel in ("ntt", "intt"):
        stimulus = scoreboard.expect(kernel, RING.moduli[0], RING.random(2, seed=1))
        dut.q.value, dut.qneg.value = stimulus.settings["modulus"], stimulus.settings["qneg"]
        dut.backward.value = stimulus.settings["inverse"]
        await table.send(stimulus.inputs["twiddles"])
        cocotb.start_soon(source.send(stimulus.inputs["i"]))
        scoreboard.check(await sink.receive(stimulus.outputs))
    scoreboard.finish()


if __name__ == "__main__":
    runner, build = get_runner("icarus"), Path(__file__).with_name("sim_build")
    runner.build(
        sources=NTT.sources,
        hdl_toplevel=NTT.top,
        build_dir=build,
        timescale=("1ns", "1ns"),
        always=True,
    )
    tests, failures = get_results(runner.test(test_module="bench", hdl_toplevel=NTT.top))
    sys.exit(1 if failures or not tests else 0)  # cocotb itself may exit with 0 after a failure.
