"""Protocols between parties, built on the schemes."""
