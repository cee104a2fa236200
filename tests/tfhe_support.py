"""Small parameters of TFHE, which every simulator handles. None is secure."""

from fhe_accel.schemes import tfhe


def tiny(**changes):
    """Four bits and a weight of five, as `4bit` has."""
    sizes = {"dimension": 4, "degree": 256, "noise_log2": -19, "digit_bits": 8, "digits": 2}
    return tfhe.Parameters(**sizes | {"switching_digits": 8} | changes, allow_insecure=True)
