"""The one cocotb test, run inside the simulator. It serves transactions until its socket closes."""

import os
import socket
from typing import Any

import cocotb
from cocotb.triggers import Timer


@cocotb.test()
async def serve(dut: Any) -> None:
    await Timer(20, "ns")
    with socket.socket(fileno=int(os.environ["FHE_ACCEL_BRIDGE_FD"])) as channel:
        level = 0
        while channel.recv(1):
            level ^= 1
            dut.request.value = level
            # This wait is bounded, because the bench ends any transaction that stops moving.
            await dut.answer.value_change
            channel.sendall(b"!")
