import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fhe_accel as fa
from fhe_accel.accelerators.shaper import Shaper
from fhe_accel.accelerators.shaper.driver import arrange
from fhe_accel.accelerators.shaper.lowering import table_task
from fhe_accel.kernels.wide import from_words
from fhe_accel.schemes import paillier

SHAPER = Shaper(width=256)
SIZES = SHAPER._circuit().component.sizes


def test_shares_pass_through_paillier_without_leaving_the_chip():
    """Dec(Enc(x) k + Enc(x) + r), where r comes from the generator, with all of Table 1."""
    keys = paillier.keygen(paillier.Parameters(bits=256, allow_insecure=True), seed=1)
    table = table_task(SIZES, keys.secret._rows).inputs()
    source = f"""
        host table {len(table) // 4}
        host key 64
        host numbers 4
        host result 2
        device table_copy {len(table) // 4}
        device key_copy 64
        device numbers_copy 4
        device result_copy 2
        scratch sk 64
        scratch xk 4
        scratch r 2
        scratch a 24
        scratch m 2
        scratch c 48
        scratch scaled 48
        scratch sum 48
        scratch masked 48
        DM.ld {len(table) // 4}, table_copy, table
        AHE.init {len(table) // 4}, table_copy
        DM.ld 64, key_copy, key
        SPM.ld 64, sk, key_copy
        DM.ld 4, numbers_copy, numbers
        SPM.ld 4, xk, numbers_copy
        CSR.seed 0x2a
        SS.gen 6, r
        SS.gen 96, a
        AHE.enc 6, xk:shares, a:shares, sk, c, bits=64
        AHE.pcmul 6, xk+2:shares, c, scaled, bits=8
        AHE.ccadd 6, scaled, c, sum
        AHE.pcadd 6, r:shares, sum, masked
        Int.add 8, xk, xk, m
        AHE.dec 6, masked, sk, m:shares, bits=128
        Int.mul 5, m, xk+2, m  # The sixth word stays as it is.
        SPM.st 2, m, result_copy
        DM.st 2, result_copy, result
    """
    x, k = np.uint64([2**64 - 1, 0, 5, 6, 7, 2**63, 9, 10]), np.uint64([255, 3, 0, 1, 2, 77, 0, 0])
    inputs = {"table": table, "key": arrange(SIZES, from_words(keys.secret._rows))}
    outcome = SHAPER.run(source, inputs | {"numbers": np.concatenate([x, k])})
    r = np.frombuffer(hashlib.shake_256((42).to_bytes(32, "little")).digest(64), "<u8")
    expected = x * k + x + r
    expected[:5] *= k[:5]
    expected[6:] = 2 * x[6:]
    assert outcome.buffers["result"].tolist() == expected.tolist()


def test_independent_instructions_share_a_bundle_and_overlap():
    head = "device d 64\n" + "".join(f"scratch {name} 64\n" for name in "abcefg")
    lines = ["SS.gen 200, a", "Int.mul 256, b, b, c", "SPM.ld 64, e, d", "AHE.mm 5, f, f, f, g"]
    source = head + "\n".join(["CSR.seed 1", *lines, "Int.add 4, a, c, b"])
    slots = [sorted(bundle) for bundle in SHAPER._schedule(source).bundles]
    assert slots == [["control", "integer", "move"], ["ahe", "control"], ["share"], ["integer"]]
    pair = "Int.mul 256, b, b, c", "SPM.st 64, e, d"
    alone = [SHAPER.run(head + line, {}).cycles for line in pair]
    assert SHAPER.run(head + "\n".join(pair), {}).cycles == max(alone)
    assert "42" not in SHAPER.assemble("CSR.seed 42")


STEPS = st.tuples(
    st.sampled_from(["Int.add", "Int.mul", "SS.gen", "copy"]), *[st.integers(0, 2)] * 3
)


@given(st.lists(STEPS, min_size=8, max_size=14))
def test_a_schedule_means_what_the_program_does_in_order(steps):
    """Each result takes a new buffer of 150 rows, so that the scratchpad's 704 must be reused."""
    rows, words = 150, 600
    values = list(np.arange(3 * words, dtype=np.uint64).reshape(3, words))
    stream = iter(
        np.frombuffer(hashlib.shake_256(bytes(32)).digest(8 * words * 14), "<u8").reshape(-1, words)
    )
    names, start = ["v0", "v1", "v2"], np.concatenate(values)
    lines = ["host h 450", "device d 450", "CSR.seed 0", "DM.ld 450, d, h"]
    for i, name in enumerate(names):
        lines += [f"scratch {name} {rows}", f"SPM.ld {rows}, {name}, d+{i * rows}"]
    for number, (mnemonic, x, y, out) in enumerate(steps):
        lines.append(f"scratch t{number} {rows}")
        if mnemonic == "copy":
            lines += [f"SPM.st {rows}, {names[x]}, d", f"SPM.ld {rows}, t{number}, d"]
            values[out] = values[x]
        elif mnemonic == "SS.gen":
            lines.append(f"SS.gen {words}, t{number}")
            values[out] = next(stream)
        else:
            lines.append(f"{mnemonic} {words}, {names[x]}, {names[y]}, t{number}")
            values[out] = (np.add if mnemonic == "Int.add" else np.multiply)(values[x], values[y])
        names[out] = f"t{number}"
    lines += [f"SPM.st {rows}, {name}, d+{i * rows}" for i, name in enumerate(names)]
    outcome = SHAPER.run("\n".join([*lines, "DM.st 450, d, h"]), {"h": start})
    assert outcome.buffers["h"].tolist() == np.concatenate(values).tolist()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("AHE.div 1, a, a, b", "Line 5: There is no instruction AHE.div"),
        ("Int.add 4, a, z, b", "'z' is no declared buffer"),
        ("Int.add 4, a, d, b", "takes a number, a scratch buffer"),
        ("Int.add four", "Expected"),
        ("Int.add 4, a, a, b, bits=3", "no option bits"),
        ("Int.add 4, a:shares, a, b", "cannot take a:shares"),
        ("AHE.pcmul 1, a, a, b", "needs bits="),
        ("AHE.pcmul 1, a:shares, a, b, bits=65", "limit, 64"),
        ("AHE.ccadd 2, a, a, b", "needs 16 of a, whose size is 8"),
        ("AHE.ccadd 1, a, b, a", "buffer of its own"),
        ("Int.add 1, a, a, huge", "no room for huge"),
        ("SS.gen 1, a", "needs a CSR.seed"),
        ("scratch a 1", "declared twice"),
    ],
)
def test_a_faulty_program_is_refused(line, cause):
    with pytest.raises(fa.InputError, match=cause):
        SHAPER.assemble(f"scratch a 8\nscratch b 8\nscratch huge 9999\ndevice d 8\n{line}")
