"""Poseidon's CKKS workloads (Section V-A). Each works on ciphertexts, beside a plaintext twin.

The fourth, packed bootstrapping, is `Ciphertext.bootstrap` itself.
"""

from .helr import Helr
from .lstm import Lstm
from .network import ResNetWeights
from .resnet import ResNet

__all__ = ["Helr", "Lstm", "ResNet", "ResNetWeights"]
