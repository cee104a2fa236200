import pytest
from nvme_support import WAYS

from fhe_accel.protocols.nvme import BlobStore


@pytest.fixture(params=WAYS)
def path(request, tmp_path):
    """A small empty drive, in each way of carrying metadata."""
    BlobStore.format(tmp_path / "drive", 1 << 21, metadata=request.param)
    return tmp_path / "drive"
