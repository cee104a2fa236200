from .engine import Engine


class Integers(Engine):
    """Wide integers and secret shares."""
