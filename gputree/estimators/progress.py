"""The progress bar that ``verbose`` shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    verbose: object, total: int, unit: str, job: str = "Fitting"
) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with how many units are done."""
    if not verbose:
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit, desc=job, miniters=0) as bar:
        yield lambda done: bar.update(done - bar.n)
