"""The paper's runs, whose times and traffic are scaled up from a few real queries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from fhe_accel.accelerators.trident import Trident
from fhe_accel.lab import Memory
from fhe_accel.lab.reproduction import Value
from fhe_accel.protocols.psi import Parameters, calibration, costs
from fhe_accel.protocols.psi.presets import paper_parameters
from fhe_accel.protocols.psi.stages import STAGES

GIB = 2**30
LINK_BITS_A_SECOND = 100e6
NAMES = {"ori": "ORI-PSI", "apsi": "APSI", "mt": "MT-PSI", "trident": "Trident"}
#: The paper's steps, which are the online ones, in terms of our stages.
STEPS = {
    "OPRF & Hash": ("answering", "unblinding"),
    "PoM": ("interpolation", "shifting"),
    "HMult & HAdd": ("powers", "lifting", "evaluation"),
    "Encryption": ("encryption",),
    "Decryption": ("decryption",),
}
ONLINE = tuple(stage for stages in STEPS.values() for stage in stages)

BASELINE = (
    "Our baselines are partitioned as Trident is. The paper's return and decrypt some 30 times "
    "more ciphertexts than their bins need, for which it gives no reason."
)
TRAFFIC = "Our points take 21 bytes, not 32, a reply keeps one 30-bit limb, and queries are seeded."
CPU = "Scaled from CPU times of our native code on one thread of this machine, not the paper's."
HARDWARE = (
    "From the cycle model of our RTL, at the paper's unit counts and bandwidth. Each kernel passes "
    "through external memory. Host time, for hashing to rows and for square roots on the curve, is "
    "not counted."
)
INTERPOLATION = (
    "Trident's PoM includes interpolation, which must wait for the receiver's differences. The "
    "paper takes it as stored for every difference, which would need petabytes."
)
#: Why a step's time on the accelerator is not the paper's, beyond `INTERPOLATION` and `BASELINE`.
_CAUSES = {
    STEPS["OPRF & Hash"]: "The paper gives no clock, nor cycles for a curve multiplication. Ours "
    "takes 1,835, at a clock that we assume.",
    STEPS["HMult & HAdd"]: "The paper does not say how it splits a bin or which powers it sends, "
    "so the count of products is our own.",
    STEPS["Encryption"]: "The paper does not say how many powers it encrypts, so that count is "
    "our own.",
    STEPS["Decryption"]: "A reply keeps one 30-bit limb of the seven, so only that is decrypted. "
    "The paper gives neither its replies' count nor their modulus.",
}


@dataclass(frozen=True)
class Platform:
    """An accelerator, or with none, this machine's CPU."""

    machine: Trident | None = None
    clock_mhz: float = Trident.paper_clock_mhz
    memory: Memory = Trident.paper_memory


HOST = Platform()
FPGA = Platform(Trident.paper())
ASIC = Platform(Trident.paper(), 1000, Memory(bytes_per_cycle=1000))


@cache
def _rates(sample: Parameters, platform: Platform) -> dict[str, float]:
    if platform.machine is None:
        return calibration.cpu_rates(sample)
    hertz = platform.clock_mhz * 1e6
    cycles, _ = calibration.cycle_rates(sample, platform.machine, platform.memory)
    return {stage: rate / hertz for stage, rate in cycles.items()}


@dataclass(frozen=True)
class Run:
    protocol: str
    slices: int = 1
    paired: bool = True
    sender_bits: int = 34
    receiver_bits: int = 27

    @cached_property
    def parameters(self) -> Parameters:
        return paper_parameters(
            2**self.sender_bits,
            2**self.receiver_bits,
            slices=self.slices,
            protocol=self.protocol,
            paired=self.paired,
            allow_insecure=True,
        )

    @property
    def traffic(self) -> costs.Traffic:
        return costs.traffic(self.parameters)

    def seconds(self, platform: Platform, stages: Iterable[str] = ONLINE) -> float:
        # Slices and set sizes change how many queries there are, and hardly what a part costs.
        timed = Run(self.protocol, self.slices if self.protocol == "mt" else 1, self.paired)
        rates = _rates(calibration.sample_of(timed.parameters), platform)
        totals = calibration.scaled(self.parameters, rates)
        return sum(totals[stage] for stage in stages)

    def causes(self, platform: Platform, stages: Sequence[str] = ONLINE) -> list[str]:
        """Only those that bear on these stages."""
        notes = [HARDWARE if platform.machine else CPU]
        if platform.machine and tuple(stages) in _CAUSES:
            notes.append(_CAUSES[tuple(stages)])
        if self.protocol != "trident" and {"evaluation", "decryption"} & set(stages):
            notes.append(BASELINE)
        if self.parameters.paired and "interpolation" in stages:
            notes.append(INTERPOLATION)
        return notes

    def value(self, ours: float, *notes: str, platform: Platform = HOST) -> Value:
        return Value(
            ours,
            "modelled",
            " ".join(dict.fromkeys(notes)),
            self.parameters._shape(),
            clock_mhz=platform.clock_mhz if platform.machine else None,
            size="at most two queries, on 2,048 items a side",
            seed=0,
        )

    def time(self, platform: Platform, stages: Sequence[str] = ONLINE, *more: str) -> Value:
        notes = *self.causes(platform, stages), *more
        return self.value(self.seconds(platform, stages), *notes, platform=platform)

    def gibibytes(self, size: int, *more: str, has_replies: bool = True) -> Value:
        is_smaller = has_replies and self.protocol != "trident"
        return self.value(size / GIB, TRAFFIC, *[BASELINE] * is_smaller, *more)


def stages_of(party: str) -> list[str]:
    return [stage for stage in ONLINE if STAGES[stage] == party]
