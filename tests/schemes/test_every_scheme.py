"""The five schemes have one shape."""

import pickle
import stat

import pytest
from scheme_support import SMALL

import fhe_accel as fa


@pytest.fixture(params=SMALL, ids=lambda scheme: scheme.__name__.split(".")[-1], scope="module")
def scheme(request):
    return request.param


@pytest.fixture(scope="module")
def keys(scheme):
    with fa.use_backend("native"):
        return scheme.keygen(SMALL[scheme], seed=1, allow_insecure=True)


def test_parameters_report_on_themselves_without_keys(scheme):
    for name, parameters in scheme.PRESETS.items():
        if not name.startswith(("paper-", "n65536")):
            assert parameters.security.is_secure
            assert parameters.security.source
            assert parameters.depth >= 0
            assert parameters.failure_log2 < -30
            assert parameters.key_sizes.public > 0


@pytest.mark.large
def test_both_keys_encrypt_and_only_one_decrypts(keys):
    assert not hasattr(keys.public, "decrypt")
    assert keys.secret.public is keys.public
    for key in (keys.public, keys.secret):
        assert keys.secret.decrypt(key.encrypt([[1], [0]])).astype(float).round().tolist() == [
            [1],
            [0],
        ]
        assert isinstance(keys.secret.decrypt(key.encrypt(1)), int | float)


@pytest.mark.large
def test_storage_is_the_same(scheme, keys, tmp_path):
    for name, item in [
        ("secret", keys.secret),
        ("public", keys.public),
        ("x", keys.public.encrypt(1)),
    ]:
        item.save(tmp_path / name)
    assert stat.S_IMODE((tmp_path / "secret").stat().st_mode) == 0o600
    secret = scheme.SecretKey.load(tmp_path / "secret", allow_insecure=True)
    public = scheme.PublicKey.load(tmp_path / "public", allow_insecure=True)
    assert round(secret.decrypt(scheme.Ciphertext.load(tmp_path / "x", public))) == 1
    with pytest.raises(fa.ParameterError, match="allow_insecure"):
        scheme.PublicKey.load(tmp_path / "public")
    with pytest.raises(fa.FormatError, match=r"secret key, where a .* public key is needed"):
        scheme.PublicKey.load(tmp_path / "secret")
    with pytest.raises(fa.InputError, match="loaded under"):
        scheme.Ciphertext.load(tmp_path / "x", "public")
    other = scheme.keygen(SMALL[scheme], seed=2)
    with pytest.raises(fa.MismatchError, match="keys differ"):
        scheme.Ciphertext.load(tmp_path / "x", other.public)


@pytest.mark.large
def test_a_seed_repeats_everything_and_a_copy_does_not(scheme):
    first, second = (scheme.keygen(SMALL[scheme], seed=5) for _ in "ab")
    copy = pickle.loads(pickle.dumps(first.public))
    x, y, z = (key.encrypt(1).to_bytes() for key in (first.public, second.public, copy))
    assert x == y != z


def test_another_schemes_parameters_are_named(scheme):
    other = next(parameters for owner, parameters in SMALL.items() if owner is not scheme)
    with pytest.raises(fa.ParameterError, match=r"Expected \w+.Parameters, such as"):
        scheme.keygen(other)
