from ...kernels import Backend


class Slots(Backend):
    """Kernels that only CKKS uses."""
