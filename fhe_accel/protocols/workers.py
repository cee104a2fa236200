"""Runs independent tasks in order, on local threads or on a Dask cluster."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from .. import progress
from ..backends.native import MAX_THREADS, cpu_count
from ..errors import Error, InputError, ToolError
from ..numbers import integer

T = TypeVar("T")

#: Each task's kernels use every core themselves, so more tasks at once would only take memory.
_MOST_TASKS = 4
_MOST_AHEAD = 64


def dask_client(scheduler: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise ToolError('--scheduler needs Dask. Run: pip install "dask[distributed]"') from None
    try:
        return distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None


class Workers:
    """`ahead` is the tasks that one `map` keeps under way. Dask repeats those of a lost worker."""

    def __init__(self, threads: int | None = None, scheduler: str | None = None) -> None:
        count = cpu_count() if threads is None else integer("threads", threads, 1, MAX_THREADS)
        self.ahead = min(count, _MOST_TASKS)
        self._pool, self._closed = ThreadPoolExecutor(self.ahead), threading.Event()
        self._client = None if scheduler is None else dask_client(scheduler)
        if self._client:
            self.ahead = min(_MOST_AHEAD, max(2, sum(self._client.nthreads().values())))

    @property
    def is_local(self) -> bool:
        return self._client is None

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if self._client is None:
            return self._pool.submit(progress.context_until(self._closed).run, function, *arguments)
        # Dask would search plain arguments for its own keys, and show them in its logs.
        return self._client.submit(_Task(function, arguments), pure=False)

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except (Exception, CancelledError) as error:
            if self._client is None or isinstance(error, Error):
                raise
            raise Error(f"The Dask cluster failed: {type(error).__name__}: {error}") from error

    def map(self, function: Callable[..., T], tasks: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        pending: deque[Any] = deque()
        try:
            for arguments in tasks:
                pending.append(self._submit(function, arguments))
                if len(pending) == self.ahead:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())
        finally:
            for future in pending:
                future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
        if self._client:
            self._client.close()


class _Task:
    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self) -> Any:
        return self._function(*self._arguments)

    def __repr__(self) -> str:
        """Dask shows this, so it holds none of the task's data."""
        return self._function.__name__
