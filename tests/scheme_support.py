"""Small parameters for each scheme. None is secure."""

import fhew_support
import tfhe_support
from support import TINY

from fhe_accel.schemes import bfv, ckks, fhew, paillier, tfhe

SMALL = {
    bfv: TINY,
    ckks: ckks.Parameters(degree=32, levels=1, allow_insecure=True),
    fhew: fhew_support.tiny(),
    tfhe: tfhe_support.tiny(bits=2, degree=64, dimension=2),
    paillier: paillier.Parameters(bits=256, allow_insecure=True),
}
