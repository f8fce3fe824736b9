"""Timing our code beside a baseline, and keeping the results as rows of scores.csv."""

import ctypes
import gc
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
import torch
from torch.utils.benchmark import Timer

from sparsesurg.pipeline.scoreboard import COLUMNS
from sparsesurg.speed.cores import cores
from sparsesurg.speed.gpu import EAGER

ENOUGH = 1.0  # seconds for which quick work is repeated


def eager() -> Any:
    """A context of plain PyTorch in float32."""
    return patch.dict(os.environ, {EAGER: "1"})


@dataclass
class Race:
    """`variant` names the baseline that a row compares with."""

    device: torch.device
    rows: list[tuple[str, str, str, str, float]] = field(default_factory=list)
    faults: dict[str, str] = field(default_factory=dict)  # by task

    def time(self, task: str, method: str, work: Callable[[], Any]) -> Any:
        """Record the work's median time when warm, and its memory. Gives its result."""
        outputs: dict[str, Any] = {}
        names = {"outputs": outputs, "work": work}
        threads = torch.get_num_threads() if method == "ours" else cores()  # a peer spares none
        timer = Timer("outputs['last'] = work()", globals=names, num_threads=threads)
        with self._memory() as peak:
            seconds = timer.blocked_autorange(min_run_time=ENOUGH).median
        self.note(task, method, seconds=seconds, peak_memory_mb=peak[0] / 2**20)
        return outputs["last"]

    def once(self, task: str, method: str, work: Callable[[], Any]) -> Any:
        """Likewise for a single, cold run on the CPU."""
        with self._memory() as peak:
            start, result = time.perf_counter(), work()
            seconds = time.perf_counter() - start
        self.note(task, method, seconds=seconds, peak_memory_mb=peak[0] / 2**20)
        return result

    @contextmanager
    def attempt(self, task: str) -> Iterator[None]:
        """A fault is kept for the verdicts, so that it costs no other task its figures."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.faults[task] = f"{type(error).__name__}: {error}"

    def note(self, task: str, method: str, variant: str = "", **values: float) -> None:
        """Record any other figures. One that is not a number must not pass for a small one."""
        self.rows += [
            (task, method, variant, name, np.nan_to_num(float(x), nan=np.inf))
            for name, x in values.items()
        ]

    def seconds(self, task: str, method: str) -> float:
        """A recorded time."""
        return next(row[4] for row in self.rows if row[:4] == (task, method, "", "seconds"))

    def judge(self, task: str, baseline: str, target: float, *apart: float) -> None:
        """Record the ratio of two timed methods; then their outputs' gap, and the gap allowed."""
        ratio = self.seconds(task, baseline) / self.seconds(task, "ours")
        gaps = dict(zip(("gap", "allowed"), apart, strict=False))
        self.note(task, "ours", baseline, speedup=ratio, target=target, **gaps)

    def verdicts(self) -> list[str]:
        """A line for each target that is missed, each output that disagrees, and each fault."""
        raced, waited, gaps = (self.wide(name).itertuples() for name in ("speedup", "limit", "gap"))
        lines = [f"MISSED: {r.task}, beside {r.variant}" for r in raced if r.speedup < r.target]
        lines += [f"MISSED: {r.task}" for r in waited if r.seconds > r.limit]
        lines += [
            f"DISAGREES: {r.task} lies {r.gap:.2g} from {r.variant}, where {r.allowed:g} is allowed"
            for r in gaps
            if r.gap > r.allowed
        ]
        lines += [f"FAILED: {task}, with {fault}" for task, fault in self.faults.items()]
        return lines or ["Every target is met, and all the outputs that were compared agree."]

    def table(self) -> pd.DataFrame:
        """Every row."""
        table = pd.DataFrame(self.rows, columns=["task", "method", "variant", "metric", "value"])
        return table.assign(seed=0).reindex(columns=COLUMNS)

    def wide(self, having: str) -> pd.DataFrame:
        """A column for each figure, of the rows that have this one."""
        index = ["task", "method", "variant"]
        wide = self.table().pivot_table("value", index, "metric", sort=False)
        kept = wide.dropna(subset=having).dropna(axis=1, how="all") if having in wide else wide[:0]
        return kept.rename_axis(columns=None).reset_index()

    @contextmanager
    def _memory(self) -> Iterator[list[int]]:
        """A GPU's own count; elsewhere the growth of this process and its children, sampled."""
        gc.collect()
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # or glibc reuses what earlier work freed
        peak, done, process = [0], threading.Event(), psutil.Process()
        if self.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self.device)
            before = torch.cuda.memory_allocated(self.device)
            yield peak
            peak[0] = torch.cuda.max_memory_allocated(self.device) - before
            return

        def held() -> int:
            children = 0
            with suppress(psutil.NoSuchProcess):
                children = sum(c.memory_info().rss for c in process.children(recursive=True))
            return process.memory_info().rss + children

        def watch(before: int) -> None:
            while not done.wait(0.1):
                peak[0] = max(peak[0], held() - before)

        threading.Thread(target=watch, args=[held()], daemon=True).start()
        try:
            yield peak
        finally:
            done.set()
