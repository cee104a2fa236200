# amaranth: UnusedElaboratable=no
"""The accelerator behind one input stream, which is how the simulation harness drives it."""

from amaranth import Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from .common import Sizes
from .engine import Engine
from .sequencer import INSTRUCTION, Opcode


class FhewTop(wiring.Component):
    """Wang et al.'s FHEW accelerator. The defaults are the paper's.

    It has `inverses` iterative INTT modules and room for `accumulators` ciphertexts. Its NTT is
    pipelined, or if `symmetric` is log2(`degree`) iterative modules. An external product takes
    2 `digits` N/4 cycles, as long as the INTT modules and a key beat a cycle keep up.

    A beat of `i` is an opcode (`Opcode`) above four words. DATA is four coefficients of an RLWE
    ciphertext in NTT form, body first. An instruction has its operand in the lowest bits. A beat of
    memory is four coefficients of a key row's body and four of its mask, in 32 or 64 bits each.

    | Settings | Meaning |
    |---|---|
    | `modulus`, `shift`, `reciprocal` | As for `modmul`. The modulus is an NTT prime |
    | `log_degree` | log2(N), for N from `min_degree` to `degree` |
    | `operation` | An `Operation` |
    | `digits`, `digit_bits`, `skipped_bits`, `offset` | The gadget |
    | `amplitude` | Each coefficient of a new accumulator's body, before it is rotated |
    | `stride` | 1/k mod 2N for the substitution X -> X^k, and otherwise 1 |
    | `accumulators`, `places`, `radix`, `scale` | The loop (`Sequencer`) |
    | `key_beats`, `key_step`, `key_spacing` | The size of a key, and where the next ones are |
    """

    def __init__(
        self,
        *,
        width: int = 54,
        degree: int = 2048,
        min_degree: int = 0,
        inverses: int = 4,
        accumulators: int = 12,
        symmetric: int = 0,
    ) -> None:
        # Zero stands for half the degree, so that a smaller degree is valid by itself.
        self.sizes = sizes = Sizes(width, degree, min_degree or max(16, degree // 2))
        self.engine = Engine(sizes, inverses, accumulators, symmetric)
        self.patience = 8 * sizes.levels * degree
        words = max(sizes.beat.size, INSTRUCTION["operand"].width)
        super().__init__(
            {
                **{name: In(field.shape) for name, field in sizes.settings},
                "i": In(stream.Signature(data.StructLayout({"words": words, "opcode": 3}))),
                "o": Out(stream.Signature(sizes.beat)),
                "memory": self.engine.signature.members["memory"],
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.engine = engine = self.engine
        m.d.comb += [engine.settings[n].eq(getattr(self, n)) for n, _ in self.sizes.settings]
        wiring.connect(m, wiring.flipped(self.memory), engine.memory)
        wiring.connect(m, engine.o, wiring.flipped(self.o))
        beat, is_data = self.i.payload, self.i.payload.opcode == Opcode.DATA
        m.d.comb += [
            engine.i.payload.eq(beat.words),
            engine.i.valid.eq(self.i.valid & is_data),
            engine.instructions.payload.operand.eq(beat.words),
            engine.instructions.payload.opcode.eq(beat.opcode),
            engine.instructions.valid.eq(self.i.valid & ~is_data),
            self.i.ready.eq(Mux(is_data, engine.i.ready, engine.instructions.ready)),
        ]
        return m
