"""Doing several things at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import torch
from threadpoolctl import threadpool_limits

from sparsesurg.speed.cores import cores

MOST = 8  # workers; more would wait for Python's lock


def keep_to_cores() -> None:
    """Hold each library's threads to `cores`: left alone, they count the whole machine's."""
    if cores() < (os.cpu_count() or 1):
        torch.set_num_threads(min(torch.get_num_threads(), cores()))
        cv2.setNumThreads(cores())
        threadpool_limits(cores(), "blas")


def workers() -> int:
    """How many items `thread_map` works on at once."""
    return min(torch.get_num_threads(), MOST)


def thread_map[A, B](work: Callable[[A], B], items: Iterable[A], count: int = 0) -> Iterator[B]:
    """`map`, in `count` threads that share out torch's cores and run a little ahead.

    Small tensors keep two cores busy far better this way than by splitting each operation.
    `work` must not draw from a random generator that anything else is using.
    """
    threads, count = torch.get_num_threads(), count or workers()
    pool = ThreadPoolExecutor(count, "work", torch.set_num_threads, (max(1, threads // count),))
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
