"""The NTT and BFV against Microsoft SEAL, on the same primes and the same secret."""

import struct

import numpy as np
import pytest
import tenseal.sealapi as seal
import tenseal.sealapi.util
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel.schemes import bfv

SMALL = bfv.Parameters(degree=64, modulus_bits=[30] * 4, allow_insecure=True)


@pytest.mark.parametrize(
    ("degree", "bits"), [(8, 60), (64, 30), pytest.param(8192, 30, marks=pytest.mark.large)]
)
def test_ntt_is_seals(backend, degree, bits):
    ring = fa.Ring(degree, fa.ntt_primes(degree, [bits]))
    x = ring.random(seed=1)
    tables = tenseal.sealapi.util.NTTTables(degree.bit_length() - 1, seal.Modulus(ring.moduli[0]))
    assert ring.ntt(x)[0].tolist() == tenseal.sealapi.util.ntt_negacyclic_harvey(
        x[0].tolist(), tables
    )


class Seal:
    def __init__(self, parameters, folder):
        self.parameters, self.path = parameters, folder / "ciphertext"
        theirs = seal.EncryptionParameters(seal.SCHEME_TYPE.BFV)
        theirs.set_poly_modulus_degree(parameters.degree)
        theirs.set_coeff_modulus([seal.Modulus(q) for q in parameters._lattice.extended])
        theirs.set_plain_modulus(parameters.plain_modulus)
        self.context = seal.SEALContext(theirs, True, seal.SEC_LEVEL_TYPE.NONE)
        self.generator = seal.KeyGenerator(self.context)
        self.secret = self.generator.secret_key()
        self.encoder = seal.BatchEncoder(self.context)
        self.decryptor = seal.Decryptor(self.context, self.secret)

    def secret_coefficients(self):
        ring, words = (
            fa.Ring(self.parameters.degree, self.parameters.moduli[:1]),
            self.secret.data(),
        )
        return ring.to_integers(ring.intt([[words[i] for i in range(ring.degree)]]))

    def encrypt(self, values):
        plaintext, ciphertext = seal.Plaintext(), seal.Ciphertext()
        self.encoder.encode(values.tolist(), plaintext)
        seal.Encryptor(self.context, self.secret).encrypt_symmetric(plaintext, ciphertext)
        return ciphertext

    def decrypt(self, ciphertext):
        self.decryptor.decrypt(ciphertext, plaintext := seal.Plaintext())
        return self.encoder.decode_uint64(plaintext)

    def export(self, ciphertext):
        shape = ciphertext.size(), ciphertext.coeff_modulus_size(), self.parameters.degree
        return np.array([ciphertext[i] for i in range(np.prod(shape))], np.uint64).reshape(shape)

    def adopt(self, ours):
        """Write SEAL's uncompressed format, under a header that SEAL itself wrote."""
        self.encrypt(np.zeros(1, int)).save(str(self.path))
        prefix = self.path.read_bytes()[:5]

        def framed(body):
            return prefix + struct.pack("<BHQ", 0, 0, 16 + len(body)) + body

        level = self.context.first_context_data()
        for _ in range(len(self.parameters.moduli) - ours.limbs):
            level = level.next_context_data()
        words = ours.coefficients().astype("<u8")
        shape = len(words), self.parameters.degree, ours.limbs
        fields = struct.pack("<4Q?3QdQ", *level.parms_id(), False, *shape, 1.0, 1)
        self.path.write_bytes(
            framed(fields + framed(struct.pack("<Q", words.size) + words.tobytes()))
        )
        (ciphertext := seal.Ciphertext()).load(self.context, str(self.path))
        return ciphertext


@pytest.mark.parametrize(
    "parameters",
    [SMALL, pytest.param(bfv.PRESETS["n8192"], marks=pytest.mark.large)],
    ids=["small", "n8192"],
)
def test_each_side_decrypts_the_others_ciphertexts(backend, parameters, tmp_path):
    peer, t = Seal(parameters, tmp_path), parameters.plain_modulus
    keys = bfv.keygen(parameters, seed=1, secret=peer.secret_coefficients(), rotations=[1])
    a, b = np.random.default_rng(1).integers(0, t, (2, parameters.degree))
    theirs, ours = peer.encrypt(a), keys.public.encrypt(b)
    adopted = keys.public.adopt(peer.export(theirs))
    assert_array_equal(keys.secret.decrypt(adopted), a)

    seal.Evaluator(peer.context).multiply(theirs, peer.adopt(ours), product := seal.Ciphertext())
    assert_array_equal(keys.secret.decrypt(keys.public.adopt(peer.export(product))), a * b % t)

    for result, expected in [
        (ours, b),
        (keys.secret.encrypt(b), b),
        (ours * adopted, a * b % t),
        (ours.switch_modulus(2), b),
        (ours.rotate(1), np.roll(b.reshape(2, -1), -1, 1).ravel()),
    ]:
        assert_array_equal(peer.decrypt(peer.adopt(result)), expected)
        assert keys.secret.noise_budget(result) == peer.decryptor.invariant_noise_budget(
            peer.adopt(result)
        )
