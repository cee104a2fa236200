"""One catalogue entry serves every command, whatever the core computes."""

import json

import pytest
from amaranth import Module, Mux, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.backends.rtl.catalogue import CATALOGUE


@pytest.fixture(autouse=True)
def _own_catalogue():
    before = dict(CATALOGUE)
    yield
    CATALOGUE.clear()
    CATALOGUE.update(before)


class Sorter(wiring.Component):
    def __init__(self, *, width=8):
        pairs = stream.Signature(data.StructLayout({"a": signed(width), "b": signed(width)}))
        super().__init__({"descending": In(1), "i": In(pairs), "o": Out(pairs)})

    def elaborate(self, platform):
        m = Module()
        a, b, result = self.i.payload.a, self.i.payload.b, self.o.payload
        swap = (a > b) ^ self.descending
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)
        with m.If(self.i.ready):
            m.d.sync += [result.a.eq(Mux(swap, b, a)), result.b.eq(Mux(swap, a, b))]
            m.d.sync += self.o.valid.eq(self.i.valid)
        return m


def sort(core, beat, descending):
    return dict(zip("ab", sorted([beat.a, beat.b], reverse=descending), strict=True))


def test_a_reference_serves_verify_and_emit(tmp_path):
    lab.register_core("sorter", Sorter, reference=sort)
    verdict = lab.verify("sorter")
    assert (verdict.passed, verdict.core, verdict.parameters) == (True, "sorter", {"width": 8})
    assert (verdict.latency, json.loads(json.dumps(verdict.as_dict()))["interval"]) == (1, 1)
    assert tmp_path / "sorter.v" in lab.emit("sorter", output=tmp_path)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda core, beat, descending: sort(core, beat, 0),
        lambda core, beat, descending: 0 if beat.a == -128 else sort(core, beat, descending),
    ],
    ids=["at one setting", "at one edge"],
)
def test_a_difference_from_the_reference_is_found(wrong):
    assert (
        "differs" in lab.verify(lab.register_core("sorter", Sorter, reference=wrong)).counterexample
    )


def test_a_slip_in_an_entry_is_bad_input():
    with pytest.raises(fa.InputError, match=r"needs a `role` .* or a `reference`"):
        lab.register_core("sorter", Sorter)
    with pytest.raises(fa.InputError, match="with no `role`"):
        lab.register_core("sorter", Sorter, role="ntt", reference=sort)
    with pytest.raises(fa.InputError, match="The `reference` raised TypeError"):
        lab.verify(lab.register_core("sorter", Sorter, reference=lambda core, beat: 0))


def test_a_registered_core_takes_the_name_that_it_is_given(tmp_path):
    lab.register_core("narrow", lab.core("modadd", width=6))
    assert lab.emit("narrow", output=tmp_path)[0] == tmp_path / "narrow.v"
    assert lab.core("modadd").name == "modadd"
    with pytest.raises(fa.InputError, match="cannot stand in for ntt"):
        lab.register_core("narrow", lab.core("modadd"), role="ntt")


def test_a_result_that_the_port_cannot_hold_is_not_cut_to_fit():
    def too_wide(core, beat, **settings):
        return {name: word + 256 for name, word in sort(core, beat, **settings).items()}

    with pytest.raises(fa.InputError, match="cannot hold"):
        lab.verify(lab.register_core("sorter", Sorter, reference=too_wide))
