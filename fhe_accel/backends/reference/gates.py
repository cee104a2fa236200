from ...kernels import Backend


class Gates(Backend):
    """Gadget products and blind rotation."""
