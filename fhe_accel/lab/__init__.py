"""Tools for experiments."""
