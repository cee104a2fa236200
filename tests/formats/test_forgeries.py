"""Files with right checksums and wrong content get our own errors, quickly."""

import pytest
from forgery_support import forgeries, noted
from stored_support import CONTAINERS, FOLDER, opened, secret_key


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_forged_file(name, tmp_path):
    faults = []
    for what, content in forgeries((FOLDER / name).read_bytes()):
        (tmp_path / name).write_bytes(content)
        with noted(faults, what):
            item = opened(name, tmp_path / name)
            repr(item)
            if hasattr(item, "shape"):
                secret_key(name.split(".")[0]).decrypt(item)
            elif hasattr(item, "encrypt"):
                item.encrypt(1)
    assert faults == []
