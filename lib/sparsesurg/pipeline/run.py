"""One execution of a notebook: its checked settings, its study, and its record."""

import os
import platform
import resource
import shutil
import sys
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.features.out_of_body import notice
from sparsesurg.pipeline.outputs import FORMAT, claim, conclude, finished_record, lock, write_record
from sparsesurg.pipeline.params import settings_in
from sparsesurg.pipeline.settings import GIVEN, Settings
from sparsesurg.pipeline.staging import stage
from sparsesurg.study.check import checked_study
from sparsesurg.study.remarks import remarks
from sparsesurg.study.sampling import timeline_rate
from sparsesurg.study.state import state_folder, study_name

LIBRARIES = ("sparsesurg", "torch", "torchvision", "timm", "transformers", "av", "numpy")


class Run:
    """Checks the notebook's parameters, reads the study, and keeps OUT and its run.json."""

    def __init__(self, notebook: str, namespace: Mapping[str, Any]) -> None:
        self.notebook, self.settings = notebook, Settings(notebook, namespace)
        self._started = self._lapped = time.perf_counter()
        self.steps: dict[str, float] = {}
        self.study, self.inventory = checked_study(self.settings.study)
        self.remarks = remarks(self.study)
        for remark in self.remarks:
            print(remark)
        self.name = study_name(self.study)
        if self.study.root == Path(defaults.STUDY).resolve() and GIVEN not in os.environ:
            self._size_for_the_phantom()
        kind = "synthetic study" if self.study.procedure.startswith("synthetic") else "study"
        self.data = f"the {kind} '{self.name}'"
        self.device: Any = "cpu"
        self.destination = claim(notebook, self.settings.used())  # OUT
        self._lock = lock(self.destination)
        self._published: dict[str, Any] = {}  # its record, as it stands in OUT
        self._finished: dict[str, Any] = {}  # the record to republish, until it is out of date
        self._staging: Path | None = stage(self.destination)

    @property
    def out(self) -> Path:
        """Where to write. It reaches OUT when the run is recorded, which may happen again."""
        if self._staging is None:
            self._lock = lock(self.destination)
            if self._published and finished_record(self.destination) != self._published:
                self._lock.release(force=True)
                raise InputError(
                    f"Another run has since written to {self.destination}. Run all the cells again."
                )
            self._staging = stage(self.destination, resume=bool(self._published))
        return self._staging

    @property
    def state(self) -> Path:
        """The folder of people's decisions about this study."""
        return state_folder(self.study, self.settings.state)

    def timeline_rate(self) -> float:
        """`sample_rate`, estimated from the study if it is `auto`."""
        rate = self.settings.sample_rate
        return self.settings.resolve(
            "sample_rate", timeline_rate(self.study) if rate == "auto" else rate
        )

    def lap(self, step: str) -> None:
        """Count the time since the last lap towards this step."""
        now = time.perf_counter()
        self.steps[step] = round(self.steps.get(step, 0) + now - self._lapped, 3)
        self._lapped = now

    def record(self, status: str, note: str = "") -> None:
        """End the run as `finished`, `skipped` or `waiting`. Only the first replaces results."""
        if (withheld := notice(self.study)) and withheld not in self.remarks:
            self.remarks.append(withheld)
            print(withheld)
        self._end(self._record(status, note))

    def republish(self) -> None:
        """Bring what was written since into OUT, if this run has already finished."""
        if self._finished:
            self._end(self._finished)

    def _end(self, record: dict[str, Any]) -> None:
        staging, earlier = self.out, finished_record(self.destination)
        self._finished = record if record["status"] == "finished" else {}
        try:
            if self._finished or not earlier:
                conclude(self.destination, record)
                self._published = finished_record(self.destination)
            elif record["status"] == "waiting":
                write_record(self.destination, record | {"earlier": earlier})
            else:
                kept = f"{self.destination} keeps its finished run, unchanged."
                raise InputError(f"{record['note']} {kept}")
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            self._staging = None
            self._lock.release(force=True)

    def _size_for_the_phantom(self) -> None:
        """In JupyterLab, as in `make`."""
        params = defaults.compendium() / "params.yaml"
        sizes = settings_in(params, self.notebook, self.name) if params.is_file() else {}
        general = settings_in(params, self.notebook) if sizes else {}
        taken = self.settings.fall_back_on(sizes)
        if special := [f"{k}={v}" for k, v in taken.items() if v != general.get(k)]:
            print(f"For the phantom, params.yaml replaces these defaults: {', '.join(special)}.")

    def _record(self, status: str, note: str) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "notebook": self.notebook,
            "status": status,
            "note": note,
            "remarks": self.remarks,
            "data": self.data,
            "settings": self.settings.used(),
            "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
            "device": str(self.device),
            "seconds": round(time.perf_counter() - self._started, 3),
            "steps": self.steps,
            "peak_memory_mb": round(_peak_bytes() / 2**20),
        }


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
