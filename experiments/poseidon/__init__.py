"""Poseidon, a CKKS accelerator built from five shared operators."""

from . import resources

TABLES = [resources.TABLE_XII]
