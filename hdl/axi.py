"""AXI4-Stream for a core's streams, and AXI4-Lite for its settings."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, ClockDomain, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .bus import ERROR, Isolator, pins
from .pipeline import select, wire
from .ports import Ports

CONTROL, PACKET_BEATS, BEATS_OUT, STATUS, FIRST_SETTING = 0x00, 0x04, 0x08, 0x0C, 0x10
_MASTER = "m{}_axi_"
_ADDRESS_BITS = 12
_OKAY, _SLVERR = 0, 2


def setting_addresses(ports: Ports) -> dict[str, int]:
    """Each setting's byte address. A wide one takes several 32-bit words, lowest first."""
    addresses, address = {}, FIRST_SETTING
    for name, width in ports.settings.items():
        addresses[name] = address
        address += 4 * -(-width // 32)
    return addresses


class AxiWrapper(wiring.Component):
    """Wraps the module named `core`. `tdata` is the payload, padded with zeros to whole bytes.

    | Address | Register |
    |---|---|
    | 0x00 | Bit 0 resets the core, once its memory has finished what it was asked, and holds it |
    | 0x04 | `m_axis_o_tlast` marks every so many beats; 0 marks each |
    | 0x08 | The beats sent since reset; read-only |
    | 0x0C | Bits 0 to 3 are `memory_error`, and bit 4 says that a reset is under way; read-only |
    | 0x10 on | The settings |

    Any other address answers SLVERR. The ports to external memory are `m_axi`, or if there are
    several `m0_axi` and so on. A reset withdraws any result that is on offer.
    """

    def __init__(self, core: str, ports: Ports) -> None:
        self.core, self.ports = core, ports
        members = {"aclk": In(1), "aresetn": In(1)}
        inward = {"awaddr": _ADDRESS_BITS, "awvalid": 1, "wdata": 32, "wstrb": 4, "wvalid": 1}
        inward |= {"bready": 1, "araddr": _ADDRESS_BITS, "arvalid": 1, "rready": 1}
        outward = {"awready": 1, "wready": 1, "bresp": 2, "bvalid": 1, "arready": 1}
        outward |= {"rdata": 32, "rresp": 2, "rvalid": 1}
        members |= {f"s_axil_{name}": In(width) for name, width in inward.items()}
        members |= {f"s_axil_{name}": Out(width) for name, width in outward.items()}
        for name, width in {**ports.inputs, "o": ports.output}.items():
            along, back = (Out, In) if name == "o" else (In, Out)
            for part, member in (
                ("tdata", along(-(-width // 8) * 8)),
                ("tvalid", along(1)),
                ("tready", back(1)),
            ):
                members[self._port(name, part)] = member
        flows = {"input": In, "output": Out}
        members |= {name: flows[way](bits) for name, (way, bits) in ports.bus(_MASTER).items()}
        super().__init__({**members, "m_axis_o_tlast": Out(1)})

    @staticmethod
    def _port(stream: str, part: str) -> str:
        return f"{'m' if stream == 'o' else 's'}_axis_{stream}_{part}"

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.d.comb += [domain.clk.eq(self.aclk), domain.rst.eq(~self.aresetn)]
        core = self.ports.instantiate(m, self.core, self.aclk)
        held, packet, sent, position = Signal(), Signal(32), Signal(32), Signal(32)
        closed, status = self._isolate(m, core, held)
        for name in (*self.ports.inputs, "o"):
            data, valid, ready = (
                getattr(self, self._port(name, part)) for part in ("tdata", "tvalid", "tready")
            )
            if name == "o":
                m.d.comb += [data.eq(core["o_payload"]), core["o_ready"].eq(ready)]
                m.d.comb += valid.eq(core["o_valid"] & ~closed)
            else:
                m.d.comb += [core[f"{name}_payload"].eq(data), core[f"{name}_valid"].eq(valid)]
                m.d.comb += ready.eq(core[f"{name}_ready"] & ~closed)

        m.d.comb += self.m_axis_o_tlast.eq(position + 1 >= packet)
        with m.If(held):
            m.d.sync += [sent.eq(0), position.eq(0)]
        with m.Elif(self.m_axis_o_tvalid & self.m_axis_o_tready):
            m.d.sync += [sent.eq(sent + 1), position.eq(Mux(self.m_axis_o_tlast, 0, position + 1))]

        writable = {CONTROL: held, PACKET_BEATS: packet}
        for name, address in setting_addresses(self.ports).items():
            setting = core[name]
            writable |= {
                address + low // 8: setting[low : low + 32] for low in range(0, len(setting), 32)
            }
        self._writes(m, writable)
        self._reads(m, {**writable, BEATS_OUT: sent, STATUS: status})
        return m

    def _isolate(self, m: Module, core: Mapping[str, Value], held: Value) -> tuple[Value, Value]:
        """Connect the core's memory and reset. Gives whether it is cut off, and the status word."""
        resetting, resets, quiet = Signal(), Signal(), []
        for inside, outside in zip(self.ports.masters(), self.ports.masters(_MASTER), strict=True):
            m.submodules[f"{inside}isolator"] = isolator = Isolator(self.ports.memory)
            m.d.comb += [isolator.closed.eq(resetting), isolator.forgets.eq(resets)]
            quiet.append(isolator.quiet)
            for name, (way, _) in pins(self.ports.memory).items():
                for inner, outer in (
                    (core[inside + name], getattr(isolator.core, name)),
                    (getattr(isolator.memory, name), getattr(self, outside + name)),
                ):
                    m.d.comb += inner.eq(outer) if way == "input" else outer.eq(inner)
        # However soon the host lets go, the reset happens, and only when every port is quiet.
        m.d.comb += resets.eq(resetting & Cat(quiet).all())
        m.d.sync += resetting.eq(held | resetting & ~resets)
        m.d.comb += core["rst"].eq(resets | ~self.aresetn)
        closed = wire(m, "closed", held | resetting | ~self.aresetn)
        return closed, Cat(core.get("memory_error", Const(0, ERROR.size)), resetting)

    def _writes(self, m: Module, registers: dict[int, Any]) -> None:
        # Ready is registered, since AXI allows no path from an input straight to an output.
        ready = Signal(name="write_ready")
        m.d.sync += ready.eq(
            self.s_axil_awvalid & self.s_axil_wvalid & ~self.s_axil_bvalid & ~ready
        )
        m.d.comb += [self.s_axil_awready.eq(ready), self.s_axil_wready.eq(ready)]
        mask = Cat(strobe.replicate(8) for strobe in self.s_axil_wstrb)
        with m.If(ready):
            m.d.sync += [self.s_axil_bvalid.eq(1), self.s_axil_bresp.eq(_SLVERR)]
            for address, word in registers.items():
                with m.If(self.s_axil_awaddr[2:] == address // 4):
                    m.d.sync += word.eq(word & ~mask | self.s_axil_wdata & mask)
                    m.d.sync += self.s_axil_bresp.eq(_OKAY)
        with m.Elif(self.s_axil_bready):
            m.d.sync += self.s_axil_bvalid.eq(0)

    def _reads(self, m: Module, registers: dict[int, Any]) -> None:
        number, count = self.s_axil_araddr[2:], max(registers) // 4 + 1
        is_known = wire(m, "is_known", number.matches(*(address // 4 for address in registers)))
        words = [Value.cast(registers.get(4 * n, 0)) for n in range(count)]
        word = select(m, "register", number[: (count - 1).bit_length()], words)
        m.d.comb += self.s_axil_arready.eq(~self.s_axil_rvalid)
        with m.If(self.s_axil_arvalid & self.s_axil_arready):
            m.d.sync += [
                self.s_axil_rvalid.eq(1),
                self.s_axil_rresp.eq(Mux(is_known, _OKAY, _SLVERR)),
                self.s_axil_rdata.eq(Mux(is_known, word, 0)),
            ]
        with m.Elif(self.s_axil_rready):
            m.d.sync += self.s_axil_rvalid.eq(0)
