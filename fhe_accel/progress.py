"""Long work announces its steps here, and whoever runs it decides how they are shown."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from threading import Event

from .errors import Error

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def context_until(abandoned: Event) -> Context:
    """This context, for another thread, whose next `checkpoint` raises once the event is set.

    Ctrl-C reaches only the main thread, which would otherwise wait for the others' whole tasks.
    """
    context = copy_context()
    context.run(_abandoned.set, abandoned)
    return context


def checkpoint() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise Error("This task was abandoned.")


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce `total` units of work. Call the context's value with each amount done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda _: None)


def slices(description: str, count: int, size: int) -> Iterator[slice]:
    """Slices that cover `count` items, announced as one task."""
    with task(description, count) as advance:
        for start in range(0, count, size):
            yield slice(start, start + size)
            advance(min(size, count - start))


@contextmanager
def bars(enabled: bool = True) -> Iterator[None]:
    """Draw the block's tasks on standard error: as bars on a terminal, or else as lines."""
    if not enabled:
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    drawing = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )

    @contextmanager
    def show(description: str, total: int | None) -> Iterator[Advance]:
        bar = drawing.add_task(description, total=total)
        reported = 0.0

        def advance(amount: int) -> None:
            nonlocal reported
            drawing.advance(bar, amount)
            state = next(state for state in drawing.tasks if state.id == bar)
            if not live and (state.elapsed or 0) > reported + 5:
                reported = state.elapsed or 0
                console.out(f"{description}: {state.percentage:.0f}%", highlight=False)

        if not live and total is None:
            console.out(description, highlight=False)
        try:
            yield advance
        finally:
            drawing.remove_task(bar)

    token = _display.set(show)
    try:
        with drawing if live else nullcontext():
            yield
    finally:
        _display.reset(token)
