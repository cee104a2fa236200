"""Writes the two example files. The accounts are random numbers and belong to nobody."""

import csv
import random
from pathlib import Path

generator = random.Random(2024)
accounts = [f"{number:010}" for number in generator.sample(range(10**9), 1600)]
reasons = ["default", "fraud", "chargeback", "identity, disputed"]
tables = {
    "blocklist.csv": [["account", "reason"]]
    + [[account, generator.choice(reasons)] for account in accounts[:1500]],
    "applicants.csv": [["application", "account", "amount"]]
    + [
        [f"A-{number:03}", account, str(generator.randrange(500, 50_000, 50))]
        for number, account in enumerate(generator.sample(accounts[1480:], 120), 1)
    ],
}
for name, rows in tables.items():
    with Path(__file__).with_name(name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
