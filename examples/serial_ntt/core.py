"""Declares the Verilog in rtl/ to fhe_accel. On the command line it is `core.py:NTT`."""

from fhe_accel.lab import VerilogCore


def twiddles(modulus: int, degree: int, root: int, inverse: bool) -> list[int]:
    """The table that the core loads. fhe_accel puts it into Montgomery form."""
    base, bits = pow(root, -1 if inverse else 1, modulus), degree.bit_length() - 1
    return [pow(base, int(f"{index:0{bits}b}"[::-1], 2), modulus) for index in range(degree)]


NTT = VerilogCore(
    role="ntt",
    sources=["rtl/serial_ntt.v", "rtl/mont_mul.v", "rtl/add_sub.v", "rtl/ram.v"],
    top="serial_ntt",
    parameters={"degree": 64, "width": 32},
    verilog_parameters={"LOGN": lambda degree: degree.bit_length() - 1, "W": lambda width: width},
    ports={
        "clk": "clock",
        "rst": "~reset_n",
        "modulus": "q",
        "inverse": "backward",
        "twiddles_payload": "table_data",
        "twiddles_valid": "table_write",
        "twiddles_ready": None,
        "i_payload": "in_data",
        "i_valid": "in_valid",
        "i_ready": "in_ready",
        "o_payload": "out_data",
        "o_valid": "out_valid",
        "o_ready": "out_ready",
    },
    constants={"qneg": lambda modulus, width: -pow(modulus, -1, 2**width) % 2**width},
    value_order="natural",
    form="montgomery",
    twiddles=twiddles,
    scales_inverse=False,
)
