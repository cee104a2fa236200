"""OpenFHE's STD128 in a Python of its own. It answers each line of JSON with one.

Keys and ciphertexts cross through OpenFHE's JSON files, whose phase is b - <a, s>.
"""

import importlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


class Peer:
    def __init__(self, folder: str) -> None:
        self.api = api = importlib.import_module("openfhe")
        self.path = Path(folder, "object.json")
        self.context = api.BinFHEContext()
        self.context.GenerateBinFHEContext(api.STD128, api.GINX)
        self.secret = self.context.KeyGen()
        self.context.BTKeyGen(self.secret)

    def _dumped(self, value: Any) -> tuple[Any, Any]:
        """The whole document, and the value's own fields in it."""
        self.api.SerializeToFile(str(self.path), value, self.api.JSON)
        document = json.loads(self.path.read_text())
        return document, document["value0"]["ptr_wrapper"]["data"]

    def _loaded(self, words: list[int]) -> Any:
        document, fields = self._dumped(self.context.Encrypt(self.secret, 0))
        fields["b"]["v"], fields["a"]["v"] = words[0], words[1:]
        self.path.write_text(json.dumps(document))
        return self.api.DeserializeLWECiphertext(str(self.path), self.api.JSON)[0]

    def describe(self) -> dict[str, Any]:
        lwe = self._dumped_context()["lweparams"]["ptr_wrapper"]["data"]
        vector = self._dumped(self.secret)[1]["s"]
        return {
            "dimension": lwe["n"],
            "degree": lwe["N"],
            "moduli": [lwe[name]["v"] for name in ("q", "qKS", "Q")],
            "secret": [(word + 1) % vector["m"]["v"] - 1 for word in vector["v"]],
        }

    def _dumped_context(self) -> Any:
        self.api.SerializeToFile(str(self.path), self.context, self.api.JSON)
        return json.loads(self.path.read_text())["value0"]["params"]["ptr_wrapper"]["data"]

    def decrypt(self, words: list[int]) -> int:
        return int(self.context.Decrypt(self.secret, self._loaded(words)))

    def nand(self, *operands: Any) -> dict[str, Any]:
        """Of two bits, which it encrypts, or of two ciphertexts."""
        x, y = (
            self._loaded(value)
            if isinstance(value, list)
            else self.context.Encrypt(self.secret, value)
            for value in operands
        )
        started = time.process_time()
        result = self.context.EvalBinGate(self.api.NAND, x, y)
        seconds = time.process_time() - started
        fields = self._dumped(result)[1]
        return {"seconds": seconds, "words": [fields["b"]["v"], *fields["a"]["v"]]}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        peer = Peer(folder)
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            print(json.dumps(getattr(peer, method)(*arguments)), flush=True)


if __name__ == "__main__":
    main()
