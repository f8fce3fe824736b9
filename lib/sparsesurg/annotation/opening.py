"""Finding what the annotate notebook's settings name."""

import shutil
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.annotation.editor import split_names
from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.pipeline.links import SUGGESTIONS
from sparsesurg.pipeline.outputs import RECORD
from sparsesurg.study.editing import stored_names
from sparsesurg.study.folder import Study, open_study
from sparsesurg.study.state import state_folder


def locate(path: str | Path) -> Path:
    """A relative path starts here or else in the workspace, since a kernel starts in notebooks/."""
    given = Path(path).expanduser()
    return given.absolute() if given.exists() else (defaults.workspace() or Path.cwd()) / given


def open_to_annotate(folder: str, phases: str = "", tools: str = "") -> Study:
    """The study, with any typed names stored in it. The phantom is practised on in a copy."""
    root = locate(folder)
    if root.resolve() == Path(defaults.STUDY).resolve():
        root = Path(defaults.scratch("practice"))
        if not root.is_dir():
            shutil.copytree(defaults.STUDY, root, ignore=shutil.ignore_patterns("phases"))
    if phases or tools:
        Journal().write(stored_names(open_study(root), split_names(phases), split_names(tools)))
    return open_study(root)


def state_folders(study: Study, chosen: str) -> tuple[Path, Path]:
    """Where drafts are kept, and where rounds are: the practice copy also lists the phantom's."""
    state = state_folder(study, locate(chosen) if chosen else None)
    practising = study.root == Path(defaults.scratch("practice")).resolve()
    if practising and not chosen and not (state / "rounds").is_dir():
        return state, state_folder(open_study(defaults.STUDY))
    return state, state


def earlier_out(folder: str, setting: str) -> Path | None:
    """The OUT of a run, if the setting names one."""
    if not folder:
        return None
    out = locate(folder)
    if not any((out / name).exists() for name in (RECORD, SUGGESTIONS, "timelines")):
        raise InputError(f"{setting}={folder}: {out} is not the OUT of a run.")
    return out
