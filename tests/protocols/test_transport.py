import socket
import struct
import threading
import time
from contextlib import contextmanager

import pytest

import fhe_accel as fa
from fhe_accel.container import Writer
from fhe_accel.protocols.dialogue import Link, Transcript, Turn, run_both, swap
from fhe_accel.protocols.transport import Address, Listener, connect


def message(size):
    return Writer("test").put_bytes("content", bytes(size)).to_bytes()


@contextmanager
def raw_peer(**options):
    """Our end, and a bare socket at the other."""
    with Listener() as listener, socket.create_connection(listener.address) as peer:
        ours = listener.accept(**options)
        try:
            yield ours, peer
        finally:
            ours.close(wait=0)


def test_both_sides_can_send_more_than_the_sockets_hold_before_reading():
    large = message(20 << 20)
    with Listener() as listener, connect(listener.address) as first, listener.accept() as second:
        assert listener.address.host == "127.0.0.1"
        for side in (first, second):
            side.send(large)
            side.send(message(0))
        assert [side.receive() for side in (first, second) * 2] == [large] * 2 + [message(0)] * 2
        assert first.bytes_sent == second.bytes_received == len(large) + len(message(0))


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"", "closed the connection"),
        (struct.pack("<Q", 100) + b"FHEACCEL..", "closed the connection"),
        (struct.pack("<Q", 2**63), "the limit is 1,000"),
        (struct.pack("<Q", 1001), "announced a message of 1,001"),
        (struct.pack("<Q", 20) + bytes(20), "not in fhe_accel's format"),
    ],
)
def test_a_wrong_or_vanished_peer_gives_a_clear_error(sent, cause):
    with raw_peer(limit=1000) as (ours, peer):
        peer.sendall(sent)
        peer.close()
        with pytest.raises(fa.ProtocolError, match=cause):
            ours.receive()


def test_neither_silence_nor_a_trickle_outlasts_the_time_out():
    with raw_peer(timeout=0.2) as (ours, peer):
        with pytest.raises(fa.ProtocolError, match=r"no message for 0\.2 s"):
            ours.receive()
        peer.sendall(struct.pack("<Q", 10**6) + b"FHEACCEL")
        stop = threading.Event()

        def trickle():
            while not stop.wait(0.05):
                peer.sendall(b".")

        (thread := threading.Thread(target=trickle)).start()
        try:
            with pytest.raises(fa.ProtocolError, match="no message"):
                ours.receive()
        finally:
            stop.set()
            thread.join()


def test_a_peer_that_never_reads_fails_the_sender():
    with raw_peer(timeout=0.2) as (ours, _):
        with pytest.raises(fa.ProtocolError, match="stopped taking messages"), ours:
            ours.send(message(40 << 20))


def test_nobody_there():
    with Listener() as listener:
        with pytest.raises(fa.ProtocolError, match="Nobody connected"):
            listener.accept(timeout=0.05)
        with pytest.raises(fa.InputError, match="Cannot listen"):
            Listener(listener.address)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        started = time.monotonic()
        with pytest.raises(fa.ProtocolError, match=r"Cannot connect to 127\.0\.0\.1"):
            connect(Address(*unused.getsockname()), patience=0.2)
        assert time.monotonic() - started >= 0.2


def test_addresses():
    texts = ["7", ":7", "example.org:7", "[::1]:7"]
    assert [str(Address.parse(text)) for text in texts] == ["127.0.0.1:7"] * 2 + texts[2:]
    for text in ("", "host", "70000", "::1:7"):
        with pytest.raises(fa.InputError, match="HOST:PORT"):
            Address.parse(text)


def test_two_parties_that_both_wait_are_an_error():
    def party():
        yield from swap(b"hello")
        yield None

    with pytest.raises(fa.ProtocolError, match="never send"):
        run_both(party(), party())


def test_the_link_model_overlaps_computing_with_sending():
    """Three messages that take 1 s to make and 2 s to send, and an answer that takes 1 s."""
    turns = [
        *[Turn(0, 1, 10**6)] * 3,
        *[Turn(1, 0, None, True)] * 3,
        Turn(1, 1, 0),
        Turn(0, 0, None, True),
    ]
    link = Link(mbps=4, latency_ms=250)
    assert link.seconds(Transcript(turns)) == 1 + 3 * 2 + 0.25 + 1 + 0.25
    assert link.seconds(Transcript(turns), overlap=False) == 3 * (1 + 2) + 0.25 + 1 + 0.25
