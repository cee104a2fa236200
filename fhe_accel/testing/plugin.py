"""The pytest plugin: `pytest --backend rtl:icarus` runs a suite's kernels on that backend."""

from collections.abc import Generator
from typing import Any

import pytest

from ..errors import Error
from ..selection import RTL_BACKENDS, Run, use_backend

_RUN = pytest.StashKey[Run]()
_USAGE = "fhe_accel_usage"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fhe_accel")
    group.addoption(
        "--backend",
        action="append",
        metavar="NAME",
        help="Run every test's kernels on this backend. If it is repeated, tests that ask for the "
        "`backend` fixture run on each, and the others on the first.",
    )
    group.addoption("--lockstep", action="store_true", help="Hold every kernel to the reference.")
    parser.addini("fhe_accel_backends", "The backends to use without --backend.", type="args")


def _chosen(config: pytest.Config) -> list[str]:
    return list(config.getoption("--backend") or config.getini("fhe_accel_backends"))


def _backend_of(item: pytest.Item) -> str:
    first = next(iter(_chosen(item.config)), "native")
    given = getattr(getattr(item, "callspec", None), "params", {}).get("backend")
    return given if isinstance(given, str) and given in _chosen(item.config) else first


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "large: too slow for a simulator, so skipped on RTL backends"
    )
    for name in _chosen(config):
        try:
            with use_backend(name):
                pass
        except Error as error:
            raise pytest.UsageError(str(error)) from None
    if _chosen(config) or config.getoption("--lockstep"):
        from hypothesis import HealthCheck, settings

        # A test's first example may have to compile a core.
        relaxed = [*settings().suppress_health_check, HealthCheck.too_slow]
        settings.register_profile(
            "fhe_accel", settings(), deadline=None, suppress_health_check=relaxed
        )
        settings.load_profile("fhe_accel")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "backend" in metafunc.fixturenames and len(names := _chosen(metafunc.config)) > 1:
        metafunc.parametrize("backend", names, indirect=True)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("large") and _backend_of(item) in RTL_BACKENDS:
            item.add_marker(pytest.mark.skip(reason="too large for a simulator"))


@pytest.fixture(scope="session")
def backend(request: pytest.FixtureRequest) -> str:
    """The name of the backend that the test runs on. It is safe to use with hypothesis."""
    return str(getattr(request, "param", None) or next(iter(_chosen(request.config)), "native"))


@pytest.fixture
def backend_run(request: pytest.FixtureRequest) -> Run:
    """This test's `Run`, with its cycles so far."""
    run: Run = request.node.stash[_RUN]
    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with use_backend(_backend_of(item), check=item.config.getoption("--lockstep")) as run:
        item.stash[_RUN] = run
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if report.when == "call" and (run := item.stash[_RUN]).backend in RTL_BACKENDS:
        setattr(report, _USAGE, [run.backend, run.cycles, run.host_kernels])
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    usage = [getattr(report, _USAGE) for report in reports if hasattr(report, _USAGE)]
    for name in sorted({entry[0] for entry in usage}):
        cycles = [entry[1] for entry in usage if entry[0] == name]
        host = sorted({kernel for entry in usage if entry[0] == name for kernel in entry[2]})
        terminalreporter.write_line(
            f"{name}: {sum(map(bool, cycles))} of {len(cycles)} tests reached RTL, in "
            f"{sum(cycles):,} cycles. Kernels on the host: {', '.join(host) or 'none'}."
        )
