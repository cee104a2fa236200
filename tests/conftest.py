import os
import signal
from collections import namedtuple

import pytest
from hypothesis import settings
from support import SIMULATORS, require

from fhe_accel.backends.rtl.cache import cache_folder
from fhe_accel.cli import main

pytest_plugins = ["pytester"]

# Suites that tests start have another home folder, and should still share the builds.
os.environ["FHE_ACCEL_CACHE"] = str(cache_folder())

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None)
settings.load_profile("quick")

Outcome = namedtuple("Outcome", "code out err")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A docstring can hold no marker, and these three use their scheme's real presets."""
    for item in items:
        if item.name in [f"fhe_accel.schemes.{name}" for name in ("ckks", "fhew", "tfhe")]:
            item.add_marker(pytest.mark.large)


@pytest.fixture(scope="session", params=SIMULATORS)
def simulator(request):
    return require(request.param)


@pytest.fixture
def cli(capfd):
    """Run fhe-accel in this process. An error that would show a traceback fails the test."""

    def run(*arguments):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            with pytest.raises(SystemExit) as stop:
                main([str(argument) for argument in arguments])
        finally:
            signal.signal(signal.SIGTERM, handler)
        return Outcome(stop.value.code, *capfd.readouterr())

    return run
