"""Each scheme and protocol at its smallest, on each simulator.

A program checks its answer against plain arithmetic, and returns bytes that must be `native`'s.
"""

import operator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from fhew_support import TINY_RING
from numpy.testing import assert_allclose
from scheme_support import SMALL
from support import SIMULATORS, require

import fhe_accel as fa
from fhe_accel.protocols import nvme, ppml, psi
from fhe_accel.protocols.psi import service
from fhe_accel.protocols.workloads import Helr, Lstm, ResNet, ResNetWeights
from fhe_accel.schemes import bfv, ckks, fhew, oprf, paillier, sharing, tfhe

pytestmark = pytest.mark.filterwarnings("ignore:Trident does not", "ignore:The curve")


def scheme_program(scheme, function, x, y):
    def program():
        keys = scheme.keygen(SMALL[scheme], seed=1)
        result = function(keys.public.encrypt(x), keys.secret.encrypt(y))
        assert keys.secret.decrypt(result) == pytest.approx(function(x, y), abs=1e-4)
        return result.to_bytes()

    return program


def tfhe_lookup():
    keys = tfhe.keygen(SMALL[tfhe], seed=1)
    result = keys.secret.encrypt(2).lookup(lambda x: 3 - x)
    assert keys.secret.decrypt(result) == 1
    return result.to_bytes()


def shares():
    first, second = (sharing.multiply(share, 3) for share in sharing.share([1, 2, 3], seed=1))
    assert sharing.reveal(first, second).tolist() == [3, 6, 9]
    return first.tobytes()


def binary_oprf():
    suite, inputs, blinds = oprf.SUITES["b163"], [b"item"], [12345]
    with fa.use_backend("reference"):
        blinded = suite.blind(inputs, blinds)
    answer = suite.blind_evaluate(77, blinded)
    with fa.use_backend("reference"):
        assert (suite.finalize(inputs, blinds, answer) == suite.evaluate(77, inputs)).all()
    return answer.tobytes()


def intersection(protocol):
    def program():
        ring = bfv.Parameters(degree=64, modulus_bits=[30] * 5, allow_insecure=True)
        options = {"preset": ring, "protocol": protocol, "allow_insecure": True, "seed": 1}
        result = psi.intersect([1, 2, 3], [3, 4], **options)
        assert result.matches == [3]
        return result.report.transcript_sha256

    return program


def lookup_intersection():
    options = {"preset": TINY_RING, "item_bits": 2, "allow_insecure": True, "seed": 1}
    result = psi.intersect([1, 2], [2, 3], protocol="lut", **options)
    assert result.positions == [0]
    return result.report.transcript_sha256


def served_intersection():
    """Its randomness cannot be seeded, so only the answer is compared."""
    with TemporaryDirectory() as folder:
        (source := Path(folder, "ids.txt")).write_text("a\nb\nc\n")
        database = service.prepare(source, Path(folder, "db"), query_size=2, preset="n4096")
        with service.Server(database.folder) as server, service.Client(server.address) as client:
            assert client.intersect(["d", "b"]).positions == [1]


def training():
    """Nor can this one's."""
    data = [[1.0], [-1.0]], [[0.5], [2.0]]
    settings = ppml.Settings(encryption=SMALL[paillier], epochs=1)
    models = ppml.train(*data, [1, 0], settings=settings).models
    clear = ppml.train_in_the_clear(*data, [1, 0], settings=settings)
    assert_allclose(ppml.predict(models, *data), ppml.predict(clear, *data), atol=1e-3)


def helr():
    parameters = ckks.Parameters(degree=16, levels=4, allow_insecure=True)
    workload, data = Helr(parameters, samples=2, features=1, iterations=1), ([[1], [-1]], [1, 0])
    keys = ckks.keygen(parameters, seed=1, rotations=workload.rotations)
    model = workload.train(workload.encrypt(keys.public, *data))
    assert_allclose(workload.decrypt(keys.secret, model), workload.plain(*data), atol=1e-4)
    return model.to_bytes()


def lstm():
    parameters = ckks.Parameters(degree=16, levels=6, allow_insecure=True)
    workload, inputs = Lstm.random(parameters, size=2), [[0.5, -1]]
    keys = ckks.keygen(parameters, seed=1, rotations=workload.rotations)
    [state] = workload.run(map(keys.public.encrypt, inputs))
    assert_allclose([keys.secret.decrypt(state)], workload.plain(inputs), atol=1e-4)
    return state.to_bytes()


def resnet():
    parameters = ckks.Parameters(degree=128, levels=5, bootstrapping=True, allow_insecure=True)
    workload = ResNet(parameters, ResNetWeights.random(channels=2, blocks=1), side=4, bound=8)
    keys = ckks.keygen(parameters, seed=1, rotations=workload.rotations)
    image = np.random.default_rng(2).normal(size=(3, 4, 4))
    logits = workload.run(workload.encrypt(keys.public, image))
    assert_allclose(keys.secret.decrypt(logits), workload.plain(image, exact=False), atol=1e-3)
    return logits.to_bytes()


def drive_program():
    keys = tfhe.keygen(SMALL[tfhe], seed=1)
    with TemporaryDirectory() as folder, nvme.Drive.format(Path(folder, "d"), 1 << 24) as drive:
        drive.store_keys(keys.public)
        drive.store("x", keys.secret.encrypt(2))
        drive.run(lambda x: x.lookup(lambda x: 3 - x), "x", into="y")
        result = drive.load("y")
    assert keys.secret.decrypt(result) == 1
    return result.to_bytes()


#: Each has its accelerator, if the general cores would leave it all to the host.
PROGRAMS = {
    "bfv": (scheme_program(bfv, lambda x, y: x * y + 5, 3, 4), None),
    "ckks": (scheme_program(ckks, lambda x, y: x * y + 5, 0.5, -1.5), None),
    "fhew": (scheme_program(fhew, operator.xor, 1, 0), None),
    "tfhe": (tfhe_lookup, None),
    "paillier": (scheme_program(paillier, lambda x, y: x * 2 + y, 3, -4), "shaper"),
    "sharing": (shares, "shaper"),
    "oprf": (binary_oprf, "trident"),
    **{f"psi-{name}": (intersection(name), None) for name in ("apsi", "ori", "mt", "trident")},
    "psi-lut": (lookup_intersection, None),
    "psi-service": (served_intersection, None),
    "ppml": (training, "shaper"),
    "helr": (helr, None),
    "lstm": (lstm, None),
    "resnet": (resnet, None),
    "nvme": (drive_program, None),
}
#: These take minutes, for their cycles on Icarus or for Trident's build on Verilator.
SLOW = {
    "rtl": {"resnet"},
    "rtl:verilator": {"resnet", "oprf"},
    "rtl:icarus": {"paillier", "oprf", "psi-lut", "psi-mt", "psi-service", "ppml", "helr", "lstm"},
}
#: Its seven bootstraps are 32 million cycles, which would take Icarus hours.
OUT_OF_REACH = "resnet", "rtl:icarus"


@pytest.mark.parametrize(
    ("name", "simulator"),
    [
        pytest.param(name, simulator, marks=[pytest.mark.full] * (name in SLOW[simulator]))
        for name in PROGRAMS
        for simulator in SIMULATORS
        if (name, simulator) != OUT_OF_REACH
    ],
)
def test_it_gives_the_same_bytes(name, simulator):
    program, accelerator = PROGRAMS[name]
    with fa.use_backend("native"):
        expected = program()
    with fa.use_backend(require(simulator), accelerator=accelerator) as run:
        assert program() == expected
    assert run.cycles > 0
