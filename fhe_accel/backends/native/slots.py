from .engine import Engine


class Slots(Engine):
    """Kernels that only CKKS uses."""
