"""Files and messages with right checksums and wrong content get our own errors, quickly."""

import copy
import random
import time
import warnings
from contextlib import contextmanager, suppress

import pytest
from stored_support import CONTAINERS, FOLDER, opened, sealed, secret_key, unsealed

import fhe_accel as fa
from fhe_accel.protocols import psi
from fhe_accel.schemes import bfv

pytestmark = pytest.mark.large

TINY_PSI = bfv.Parameters(
    degree=64, plain_modulus=65537, modulus_bits=[30] * 4, allow_insecure=True
)
NUMBERS = [-1, 0, 1, 2, 3, 31, 63, 64, 65, 1 << 16, 1 << 20, 1 << 31, 1 << 40, 1 << 64, 10**400]
ODDITIES = [None, True, "", "x", 0.5, -1.0, 1e308, [], [0], [[]], [1] * 70, [1 << 62] * 2, {}]


def variants(value):
    yield from ODDITIES
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from [*NUMBERS, value - 1, value + 1, 2 * value]
    elif isinstance(value, list) and value:
        yield from [value[1:], value + value, value * 3000]
        yield from ([changed, *value[1:]] for changed in variants(value[0]))
        yield from ([*value[:-1], changed] for changed in variants(value[-1]))


def forgeries(content):
    """Every field in turn is dropped or changed, and so is every section."""
    header, payload = unsealed(content)
    for name, value in header["fields"].items():
        others = {key: entry for key, entry in header["fields"].items() if key != name}
        for fields in [others, *(others | {name: changed} for changed in variants(value))]:
            yield f"{name}={fields.get(name)!r:.60}", sealed(header | {"fields": fields}, payload)
    start = 0
    for place, (name, size) in enumerate(header["sections"][:6]):
        for section in [
            b"",
            bytes(size),
            b"\xff" * size,
            random.Random(0).randbytes(size),
            bytes(size + 1),
        ]:
            changed = copy.deepcopy(header)
            changed["sections"][place][1] = len(section)
            yield (
                f"{name}={section[:4]!r}",
                sealed(changed, payload[:start] + section + payload[start + size :]),
            )
        start += size


@contextmanager
def noted(faults, what):
    started = time.process_time()
    try:
        with suppress(fa.Error), warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        faults.append(f"{what}: {error!r:.200}")
    if time.process_time() - started > 5:
        faults.append(f"{what}: too slow")


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_forged_file(name, tmp_path):
    faults = []
    for what, content in forgeries((FOLDER / name).read_bytes()):
        (tmp_path / name).write_bytes(content)
        with noted(faults, what):
            item = opened(name, tmp_path / name)
            repr(item)
            if hasattr(item, "shape"):
                secret_key(name.split(".")[0]).decrypt(item)
            elif hasattr(item, "encrypt"):
                item.encrypt(1)
    assert faults == []


@pytest.mark.parametrize(
    "forged", range(6), ids=["offer", "request", "response", "keys", "query", "reply"]
)
def test_a_forged_psi_message(forged):
    parameters = psi.choose_parameters(40, 2, preset=TINY_PSI, allow_insecure=True)
    sender, faults = psi.Sender([b"%d" % i for i in range(40)], parameters, seed=1), []

    def run(carry):
        receiver = psi.Receiver([b"7", b"x"], carry(0, sender.offer()), seed=1, allow_insecure=True)
        response = carry(2, sender.respond(carry(1, receiver.request())))
        sender.accept_keys(carry(3, receiver.keys()))
        for query in receiver.queries(response):
            receiver.read(carry(5, sender.reply(carry(4, query))))
        return list(receiver.labels())

    honest = {}
    assert run(lambda step, message: honest.update({step: message}) or message) == [b"7"]
    for what, content in forgeries(honest[forged]):
        with noted(faults, what):
            run(lambda step, message, content=content: content if step == forged else message)
    assert faults == []
