"""A progress bar that shows only on a terminal or in a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from urban_bayes.interrupts import interruptible, stop_if_interrupted


def wanted(progress: bool | None) -> bool:
    """Say whether to show a bar. By default that depends on who is watching."""
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter if progress is None else progress


@contextmanager
def progress_bar(title: str, progress: bool | None = None) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that hears how much is done and how much is planned, and that stops after a Ctrl-C."""
    columns = (
        escape(title).replace("{", "{{").replace("}", "}}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not wanted(progress))
    task = bar.add_task(title, total=None)

    def report(done: int, planned: int) -> None:
        stop_if_interrupted()
        bar.update(task, completed=done, total=planned)

    with interruptible(), bar:
        yield report
