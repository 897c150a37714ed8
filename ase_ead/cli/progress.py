"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int, str], None]]:
    """Yield a function of (done, total, note). Without a terminal it prints a line at each twentieth."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True, markup=False, highlight=False)
    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), note_column
    with Progress(
        *columns, console=console, disable=not console.is_terminal, speed_estimate_period=3600
    ) as bar:
        task = bar.add_task(title, total=None, note="")

        def update(done: int, total: int, note: str) -> None:
            bar.update(task, completed=done, total=total, note=note)
            if not console.is_terminal and done % max(1, total // 20) == 0:
                console.print(f"{title}: {done}/{total} {note}")

        yield update
