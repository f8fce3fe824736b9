"""`sparsesurg import`."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from sparsesurg.annotation.corrections import import_corrections
from sparsesurg.annotation.formats import READERS
from sparsesurg.errors import InputError, blaming
from sparsesurg.importers.autolaparo import autolaparo
from sparsesurg.importers.cholec import cholec80, cholecseg8k, cholect50
from sparsesurg.importers.jigsaws import jigsaws
from sparsesurg.importers.misaw import PATTERN, misaw
from sparsesurg.importers.multibypass import multibypass140
from sparsesurg.importers.pitvis import pitvis
from sparsesurg.study.check import checked_study
from sparsesurg.study.folder import open_study
from sparsesurg.study.state import state_folder


def main(options: Namespace) -> None:
    """Add a data set, or a round's corrections, to a study."""
    source, root = options.source.expanduser().resolve(), Path(options.study).expanduser()
    if not source.exists():
        raise InputError(f"There is nothing at {source}.")
    if options.format in READERS:
        study = open_study(root)
        state = state_folder(study, options.state)
        print(
            import_corrections(
                options.format, source, study, state, options.reviewed, options.replace
            )
        )
        return
    if not source.is_dir() or root.resolve().is_relative_to(source):
        raise InputError(f"{source} should be an unpacked data set, with the study outside it.")
    masks = options.masks and options.masks.expanduser().resolve()
    importers = {
        f.__name__: f
        for f in (cholec80, cholect50, cholecseg8k, autolaparo, multibypass140, pitvis, jigsaws)
    }
    importers["misaw"] = partial(misaw, masks=masks, pattern=options.pattern or PATTERN)
    with blaming(f"{source} is not laid out as {options.format} is"):
        draft = importers[options.format](source)
    print(draft.write(root))
    checked_study(root)
