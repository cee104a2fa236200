"""Cryptographic schemes, each written once on the kernels."""
