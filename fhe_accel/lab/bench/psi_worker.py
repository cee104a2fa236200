"""One side of the PSI benchmark: `python psi_worker.py SIDE SENDER_SIZE RECEIVER_SIZE`.

SIDE is `apsi` or one of our backends. It prepares a sender, and then runs one whole query for each
line of input. APSI's wheel needs Python 3.10,
so this file runs there too, and imports only what its side needs.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

Query = Callable[[], tuple[list[str], int]]

#: Microsoft's 1M-1024-cmp.
APSI_PARAMETERS = {
    "table_params": {"hash_func_count": 3, "table_size": 2046, "max_items_per_bin": 101},
    "item_params": {"felts_per_item": 6},
    "query_params": {
        "ps_low_degree": 0,
        "query_powers": [1, 3, 4, 5, 8, 14, 20, 26, 32, 38, 44, 47, 48, 49, 51, 52],
    },
    "seal_params": {
        "plain_modulus": 40961,
        "poly_modulus_degree": 4096,
        "coeff_modulus_bits": [40, 32, 32],
    },
}


def prepare_ours(backend: str, sender_items: list[str], receiver_items: list[str]) -> Query:
    import fhe_accel
    from fhe_accel.protocols import psi
    from fhe_accel.protocols.psi import local

    with fhe_accel.use_backend(backend, threads=1):
        parameters = psi.choose_parameters(len(sender_items), len(receiver_items))
        sender = psi.Sender((item.encode() for item in sender_items), parameters)

    def query() -> tuple[list[str], int]:
        with fhe_accel.use_backend(backend, threads=1):
            run = local.query(sender, [item.encode() for item in receiver_items])
        return [item.decode() for item in run.common], run.bytes_to_sender + run.bytes_to_receiver

    return query


def prepare_apsi(sender_items: list[str], receiver_items: list[str]) -> Query:
    import apsi
    import apsi.utils

    apsi.utils.set_thread_count(1)
    server = apsi.UnlabeledServer()
    server.init_db(json.dumps(APSI_PARAMETERS))
    server.add_items(sender_items)

    def query() -> tuple[list[str], int]:
        client = apsi.UnlabeledClient(json.dumps(APSI_PARAMETERS))
        request = client.oprf_request(receiver_items)
        response = server.handle_oprf_request(request)
        message = client.build_query(response)
        reply = server.handle_query(message)
        return client.extract_result(reply), sum(map(len, (request, response, message, reply)))

    return query


def main(side: str, sender_size: int, receiver_size: int) -> None:
    shared = receiver_size // 2
    sender_items = [f"item {i}" for i in range(sender_size)]
    receiver_items = [f"item {sender_size - shared + i}" for i in range(receiver_size)]
    started = time.perf_counter()
    prepare = prepare_apsi if side == "apsi" else partial(prepare_ours, side)
    query = prepare(sender_items, receiver_items)
    print(json.dumps({"seconds": time.perf_counter() - started}), flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        found, traffic = query()
        seconds = time.perf_counter() - started
        right = found == receiver_items[:shared]
        print(
            json.dumps({"seconds": seconds, "bytes": traffic, "right": right}),
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
