"""Networks of two-way switches, which move a row's words between its lanes.

Two layers make a four-way multiplexer, which is one LUT a bit. Synthesis finds that only if a
register follows: it trades area for depth in a longer run of layers.
"""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Module, Mux, Value

from .pipeline import register, wire


def exchanged(words: Sequence[Value], swaps: Mapping[int, Value]) -> list[Value]:
    """Word w of the result is word w ^ x, where bit k of x is `swaps[k]`.

    A swap of several bits has one for each lane, and repeats along the row.
    """

    def chosen(lane: int, place: int, bits: Sequence[int]) -> Value:
        if not bits:
            return words[place]
        bit, *rest = bits
        is_swapped = swaps[bit][lane % len(swaps[bit])]
        return Mux(is_swapped, chosen(lane, place ^ 1 << bit, rest), chosen(lane, place, rest))

    # Neighbours take the bits in opposite orders. Otherwise they would share their inner
    # multiplexers, and synthesis would give each of those a LUT.
    orders, mask = (list(swaps), list(swaps)[::-1]), sum(1 << bit for bit in swaps)
    return [chosen(n, n, orders[(n & mask).bit_count() % 2]) for n in range(len(words))]


def skewed(m: Module, name: str, words: Sequence[Value], skew: Value) -> list[Value]:
    """Word w of the result is word w ^ `skew`, in the same cycle."""
    for low in range(0, len(skew), 2):
        swaps = dict(enumerate(skew[low : low + 2], low))
        words = [wire(m, f"{name}{low}_{n}", x) for n, x in enumerate(exchanged(words, swaps))]
    return list(words)


def registered(m: Module, name: str, words: Sequence[Value]) -> list[Value]:
    """The words, a cycle later."""
    return [register(m, f"{name}_{lane}", word) for lane, word in enumerate(words)]


def mirrored(words: Sequence[Value], mirrors: Value) -> list[Value]:
    """The words, in bit-reversed order if `mirrors` is set."""
    bits = len(words).bit_length() - 1
    return [Mux(mirrors, words[int(f"{n:0{bits}b}"[::-1], 2)], x) for n, x in enumerate(words)]


def routing_latency(lanes: int) -> int:
    """The cycles that `routed` takes."""
    return 2 + (lanes.bit_length() - 1) // 2


def routed(
    m: Module, words: Sequence[Value], swaps: Sequence[Value], mirrors: Value
) -> list[Value]:
    """Moves word j to the lane whose bit s is that of j, flipped by bit j mod 2^s of `swaps[s]`.

    Every skew is such a map, and so is j g + k for an odd g. The layers go from the top bit down,
    so each switch is set by the low bits of its own place. Last, the row is `mirrored`.
    """
    words = registered(m, "entered", words)
    for stage, bit in enumerate(range(len(swaps) - 1, 0, -2), 1):
        upper, lower = swaps[bit], swaps[bit - 1]
        half = len(lower)
        # A word meets the upper layer's switch before the lower one's has moved it.
        met = Cat(Mux(lower[n % half], upper[n ^ half], upper[n]) for n in range(2 * half))
        own = {
            k: register(m, f"swaps{k}", x, cycles=stage)
            for k, x in enumerate((lower, met), bit - 1)
        }
        words = registered(m, f"layer{bit}", exchanged(words, own))
    if len(swaps) % 2:
        last = register(m, "swaps0", swaps[0], cycles=len(swaps) // 2 + 1)
        words = skewed(m, "layer", words, last)
    return registered(m, "routed", mirrored(words, mirrors))
