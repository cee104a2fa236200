"""Checks on cores' parameters."""


class RuleError(ValueError):
    """A core's parameter breaks one of its rules."""


def in_range(name: str, value: int, low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high:
        raise RuleError(f"{name} must be an integer from {low} to {high}, not {value!r}.")
    return value


def power_of_two(name: str, value: int, low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high or value & (value - 1):
        raise RuleError(f"{name} must be a power of two from {low} to {high}, not {value!r}.")
    return value


def flag(name: str, value: int) -> bool:
    if type(value) not in (bool, int) or value not in (0, 1):
        raise RuleError(f"{name} must be 0 or 1, not {value!r}.")
    return bool(value)
