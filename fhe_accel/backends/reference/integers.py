from ...kernels import Backend


class Integers(Backend):
    """Wide integers and secret shares."""
