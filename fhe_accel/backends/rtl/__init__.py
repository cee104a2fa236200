"""Amaranth cores as a backend: designs, simulators, the build cache and drivers."""
