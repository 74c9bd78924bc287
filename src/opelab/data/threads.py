"""Independent pieces of array work, side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

from threadpoolctl import ThreadpoolController

FEWEST_ROWS = 8000  # with fewer, the work is mostly the interpreter's, which threads cannot share


def side_by_side[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> list[Result]:
    """`work` on each item, on the threads that BLAS would otherwise take: its products here are
    too small to split. So a sweep's workers, which hold BLAS to one thread, start none."""
    n_threads = _blas_threads() if n_rows >= FEWEST_ROWS else 1
    if n_threads == 1 or len(items := list(items)) == 1:
        return list(map(work, items))
    with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        # The context holds numpy's handling of floating-point errors.
        tasks = [pool.submit(copy_context().run, work, item) for item in items]
        try:
            return [task.result() for task in tasks]
        finally:
            pool.shutdown(cancel_futures=True)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _blas_threads() -> int:
    return min((library["num_threads"] for library in _blas().info()), default=1)
