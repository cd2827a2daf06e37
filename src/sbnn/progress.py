"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes the name of a stage and the share of it that is done."""
    if not shown:
        yield lambda stage, share: None
        return
    console, stages = Console(stderr=True), set()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar:
        task = bar.add_task("", total=1)

        def report(stage: str, share: float) -> None:
            bar.update(task, description=stage, completed=min(share, 0.999))
            # A log file gets one line a stage.
            if not console.is_terminal and stage not in stages:
                stages.add(stage)
                console.print(stage, markup=False, highlight=False)

        yield report
