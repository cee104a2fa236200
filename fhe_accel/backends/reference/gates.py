from ..digits import Digits


class Gates(Digits):
    """Gadget products and blind rotation are composites, so their primitives are enough."""
