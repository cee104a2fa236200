from .engine import Engine


class Gates(Engine):
    """Gadget products and blind rotation."""
