"""Opening a study in order to annotate it."""

import shutil
from dataclasses import replace
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.study.folder import Study, open_study
from sparsesurg.study.labels import class_names
from sparsesurg.study.tables import key


def open_to_annotate(folder: str, phases: str = "", tools: str = "") -> Study:
    """The study, with names to add to those in its files. The phantom is practised on in a copy."""
    if Path(folder).expanduser().resolve() == Path(defaults.STUDY).resolve():
        folder = defaults.scratch("practice")
        if not Path(folder).is_dir():
            shutil.copytree(defaults.STUDY, folder, ignore=shutil.ignore_patterns("phases"))
    study = open_study(folder)
    declared = dict(study.declared)
    for task, typed in (("phase", phases), ("tool", tools)):
        given = {key(name): name.strip() for name in typed.split(",") if name.strip()}
        known = {key(name): name for name in class_names(study, task)}
        if not declared[task + "s"]:
            names = [*known.values(), *(given[name] for name in given if name not in known)]
            declared[task + "s"] = dict(enumerate(names, start=-len(names)))
        elif strangers := sorted(given.keys() - known.keys()):
            raise InputError(
                f"Add the {task} '{given[strangers[0]]}' to {study.root / 'study.yaml'}."
            )
    return replace(study, declared=declared)
