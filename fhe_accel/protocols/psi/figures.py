"""What every PSI protocol reports of a run."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Figures:
    """See docs/psi.md. Items are distinct, and times are measured."""

    matches: int
    matching_rows: int
    sender_items: int
    sender_duplicates: int
    sender_skipped: int
    receiver_items: int
    receiver_duplicates: int
    receiver_skipped: int
    bytes_to_sender: int
    bytes_to_receiver: int
    offline_seconds: float
    online_seconds: float
    false_positive_log2: float
    error_log2: float
    transcript_sha256: str


def counts(party: str, keys: Sequence[bytes], distinct: int) -> dict[str, int]:
    """The three figures of one party's rows. An empty key is skipped."""
    skipped = keys.count(b"")
    figures = {"items": distinct, "duplicates": len(keys) - skipped - distinct, "skipped": skipped}
    return {f"{party}_{name}": count for name, count in figures.items()}
