"""Keeps a fit on one thread, as it is in a study's workers."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads sum in another order, and a notebook's fit would then drift from a study's."""
    with threadpool_limits(1):
        yield
