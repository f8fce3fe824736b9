"""Doing several things at once, on a machine where other programs may be running too."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import local

import cv2
import torch
from threadpoolctl import threadpool_limits

from sparsesurg.speed.cores import cores

MOST = 8  # workers; more would wait for Python's lock
_thread = local()  # a worker has its share of the `cores` here


def keep_to_cores() -> None:
    """Hold each library's threads to one fewer than `cores`, unless OMP_NUM_THREADS counts them.

    The threads of one operation wait for each other, so all would stall if one lost its core to
    another program. The count doesn't follow the load, since it decides how sums are rounded.
    """
    most = cores() if os.environ.get("OMP_NUM_THREADS") else max(1, cores() - 1)
    torch.set_num_threads(min(torch.get_num_threads(), most))
    cv2.setNumThreads(most)
    threadpool_limits(most, "blas")


def workers() -> int:
    """How many items `thread_map` works on at once."""
    return min(_share(), MOST)


def thread_map[A, B](work: Callable[[A], B], items: Iterable[A], count: int = 0) -> Iterator[B]:
    """`map`, in `count` threads that share out all the cores and run a little ahead.

    Small tensors keep two cores busy far better this way than by splitting each operation.
    `work` must not draw from a random generator that anything else is using.
    """
    threads, count = torch.get_num_threads(), count or workers()
    pool = ThreadPoolExecutor(count, "work", _begin, (max(1, _share() // count), threads))
    waiting = deque[Future[B]]()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > count + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _share() -> int:
    return getattr(_thread, "cores", cores())


def _begin(share: int, most_threads: int) -> None:
    _thread.cores = share
    torch.set_num_threads(min(share, most_threads))
