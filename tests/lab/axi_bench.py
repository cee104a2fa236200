"""Drives an emitted AXI wrapper with cocotbext-axi, from the emitted sheet and vectors alone."""

import json
import os
import random
import re
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext import axi


def pauses(seed):
    generator = random.Random(seed)
    while True:
        yield generator.random() < 0.3


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def vectors_pass_over_axi(dut):
    stem = os.environ["EMITTED"]
    cases = json.loads(Path(f"{stem}_vectors.json").read_text())
    addresses = {
        name: int(address, 16)
        for address, name in re.findall(r"\| (0x\w+) \| `(\w+)` \|", Path(f"{stem}.md").read_text())
    }
    Clock(dut.aclk, 10, "ns").start()
    timing = dut.aclk, dut.aresetn, False
    dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 3)
    control = axi.AxiLiteMaster(axi.AxiLiteBus.from_prefix(dut, "s_axil"), *timing)
    sources = {
        name: axi.AxiStreamSource(
            axi.AxiStreamBus.from_prefix(dut, f"s_axis_{name}"), *timing, byte_lanes=1
        )
        for name in cases[0]["inputs"]
    }
    sink = axi.AxiStreamSink(axi.AxiStreamBus.from_prefix(dut, "m_axis_o"), *timing, byte_lanes=1)
    for seed, port in enumerate(
        [
            sink,
            *sources.values(),
            control.write_if.w_channel,
            control.write_if.b_channel,
            control.read_if.r_channel,
        ]
    ):
        port.set_pause_generator(pauses(seed))
    await ClockCycles(dut.aclk, 3)
    dut.aresetn.value = 1

    for case in cases:
        for name, value in case["settings"].items():
            content = value.to_bytes(8 if name in ("modulus", "reciprocal") else 1, "little")
            assert (await control.write(addresses[name], content)).resp == axi.AxiResp.OKAY
            assert (await control.read(addresses[name], len(content))).data == content
        await control.write_dword(0x04, len(case["expected"]))
        for name, beats in case["inputs"].items():
            await sources[name].send([int(beat, 16) for beat in beats])
            await sources[name].wait()
        assert list((await sink.recv()).tdata) == [int(beat, 16) for beat in case["expected"]]

    assert await control.read_dword(0x08) == sum(len(case["expected"]) for case in cases)
    await control.write_dword(0x00, 1)
    assert await control.read_dword(0x08) == 0
    assert (
        (await control.read(0x100, 4)).resp
        == (await control.write(0x08, b"\1")).resp
        == axi.AxiResp.SLVERR
    )
