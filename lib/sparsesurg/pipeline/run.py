"""One execution of a notebook: its checked settings, its study, and its record."""

import json
import platform
import resource
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sparsesurg import defaults
from sparsesurg.files import atomic
from sparsesurg.pipeline.outputs import RECORD, claim, publish, stage
from sparsesurg.pipeline.settings import checked, declared
from sparsesurg.study.check import checked_study

FORMAT = 1  # of run.json
LIBRARIES = ("sparsesurg", "torch", "torchvision", "timm", "transformers", "av", "numpy")


class Run:
    """Checks the notebook's parameters in place, reads the study, and keeps run.json."""

    def __init__(self, notebook: str, namespace: dict[str, Any]) -> None:
        self.notebook = notebook
        self.settings = checked(notebook, {name: namespace[name] for name in declared(notebook)})
        namespace.update(self.settings)
        self._started = self._lapped = time.perf_counter()
        self.steps: dict[str, float] = {}
        self.study, self.inventory = checked_study(self.settings["study"])
        embedded = self.study.root == Path(defaults.STUDY).resolve()
        self.name = "phantom" if embedded else self.study.root.name
        synthetic = self.study.procedure.startswith("synthetic")
        self.data = f"the {'synthetic ' * synthetic}study '{self.name}'"
        self.device: Any = "cpu"
        self.destination = claim(notebook, self.settings)
        self.out = stage(self.destination)  # where to write; OUT itself once the run is recorded

    def lap(self, step: str) -> None:
        """Count the time since the last lap towards this step."""
        now = time.perf_counter()
        self.steps[step] = round(self.steps.get(step, 0) + now - self._lapped, 3)
        self._lapped = now

    def record(self, status: str, note: str = "") -> None:
        """End the run as `finished` or `skipped`: move its results into OUT, with run.json."""
        if self.out != self.destination:
            self._write_record("unfinished", "")
            publish(self.notebook, self.destination)
            self.out = self.destination
        self._write_record(status, note)

    def _write_record(self, status: str, note: str) -> None:
        record = {
            "format": FORMAT,
            "notebook": self.notebook,
            "status": status,
            "note": note,
            "data": self.data,
            "settings": self.settings,
            "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
            "device": str(self.device),
            "seconds": round(time.perf_counter() - self._started, 3),
            "steps": self.steps,
            "peak_memory_mb": round(_peak_bytes() / 2**20),
        }
        with atomic(self.destination / RECORD) as partial:
            partial.write_text(json.dumps(record, indent=2) + "\n")


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
