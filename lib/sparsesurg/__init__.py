"""Understand surgical video from few labels. Importing this loads nothing heavy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sparsesurg.inference.model import Model
    from sparsesurg.study.folder import Study

# An OpenMP thread spins for milliseconds as it waits for another. If that one has lost its core to
# another program, every small operation takes as long. These count only before torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # some microseconds


def load(out: str | Path, device: str = "auto", encoder: str = "") -> Model:
    """The model in a run's OUT. `encoder` says where a local encoder is, if it has moved."""
    from sparsesurg.inference.loading import load_model

    return load_model(Path(out).expanduser(), device, encoder)


def open_study(folder: str | Path) -> Study:
    """A study's videos and labels, once every file has been checked."""
    from sparsesurg.study.check import checked_study

    return checked_study(folder)[0]
