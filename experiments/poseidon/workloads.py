"""Dry runs of the four benchmarks at N=65536, each on secure parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.backends.tracing import Call, DryRun, Trace
from fhe_accel.protocols.workloads import Helr, Lstm, ResNet, ResNetWeights
from fhe_accel.schemes import ckks

from .platform import DEGREE

_Prepared = tuple[Callable[[], object], ckks.Ciphertext]


def _regression() -> _Prepared:
    """HELR's own size: batches of 1,024 images of 14 by 14 pixels."""
    helr = Helr(ckks.PRESETS["paper-bootstrap"], samples=1024, features=196)
    keys = ckks.keygen(helr.parameters, rotations=helr.rotations)
    blocks = helr.encrypt(keys.public, np.zeros((1024, 196)), np.zeros(1024))
    return partial(helr.train, blocks), blocks[0] * 1j


def _recurrence() -> _Prepared:
    parameters = ckks.Parameters(degree=DEGREE, levels=3, bootstrapping=True)
    lstm = Lstm.random(parameters)
    x = ckks.keygen(parameters, rotations=lstm.rotations).public.encrypt(np.zeros(lstm.size))
    return partial(lstm.run, [x] * 50), x


def _resnet() -> _Prepared:
    resnet = ResNet(ckks.PRESETS["n65536-bootstrap"], ResNetWeights.random())
    keys = ckks.keygen(resnet.parameters, rotations=resnet.rotations)
    x = resnet.encrypt(keys.public, np.zeros((3, 32, 32)))
    return partial(resnet.run, x), x


def _bootstrap() -> _Prepared:
    x = ckks.keygen(ckks.PRESETS["paper-bootstrap"]).public.encrypt(1j).rescale(0)
    return x.bootstrap, x


@dataclass(frozen=True)
class Benchmark:
    prepare: Callable[[], _Prepared]
    description: str
    #: The paper reports the mean of so many iterations.
    iterations: int = 1


BENCHMARKS = {
    "LR": Benchmark(
        _regression, "the mean of 10 iterations on 1,024 x 196 values, with 2 bootstraps", 10
    ),
    "LSTM": Benchmark(_recurrence, "50 steps at 3 levels, each with a bootstrap"),
    "ResNet-20": Benchmark(_resnet, "19 bootstraps, and ReLUs of degree 255"),
    "Packed Bootstrapping": Benchmark(_bootstrap, "32,768 complex slots, raised to 55 limbs"),
}


def _online(work: Callable[[], object]) -> Trace:
    """Plain operands are taken to be encoded beforehand and to lie in HBM."""
    return Trace([call for call in lab.dry_run(work).calls if call.kernel != "embed"])


@cache
def traces(name: str) -> tuple[Trace, Trace]:
    """The benchmark without key generation and encryption, and one of its bootstraps."""
    with fa.use_backend(DryRun()):
        work, x = BENCHMARKS[name].prepare()
        spent = x.rescale(0)
    return _online(work), _online(spent.bootstrap)


OPERATIONS = "HAdd", "PMult", "CMult", "Keyswitch", "Rotation", "Rescale"
_OPERATION_OF = {
    **dict.fromkeys(("add", "subtract"), "HAdd"),
    **dict.fromkeys(("multiply", "scale", "inner_product"), "PMult"),
    **dict.fromkeys(("ntt_key_switch", "mod_up"), "Keyswitch"),
    **dict.fromkeys(("rotate", "permute"), "Rotation"),
    # ModRaise's transforms and conversion change the modulus too.
    **dict.fromkeys(("rescale", "ntt", "intt", "convert_exact"), "Rescale"),
}


def basic_operations(trace: Trace) -> list[tuple[str, list[Call]]]:
    """The calls in the paper's terms.

    A CMult runs from its tensor product to its key switch. A hoisted Rotation is a product with the
    key and a permutation, and the ModUp that several of them share counts as a Keyswitch.
    """
    groups: list[tuple[str, list[Call]]] = []
    multiplying = False
    for call in trace.calls:
        if multiplying:
            groups[-1][1].append(call)
        elif call.kernel == "tensor":
            groups.append(("CMult", [call]))
        elif call.kernel == "permute":
            groups[-1] = "Rotation", [*groups[-1][1], call]
        else:
            groups.append((_OPERATION_OF[call.kernel], [call]))
        multiplying = call.kernel == "tensor" or (multiplying and call.kernel != "ntt_key_switch")
    return groups
