"""What to write into a study to change its labels or its names, and lose nothing else in it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sparsesurg.errors import InputError
from sparsesurg.files import csv_text, save
from sparsesurg.study.description import extended
from sparsesurg.study.folder import Study, open_study
from sparsesurg.study.labels import class_names, label_table
from sparsesurg.study.masks import (
    check_ids,
    current_ids,
    ids_record,
    mask_classes,
    recorded_ids,
    white_class,
)
from sparsesurg.study.sheets import handover, outside_columns
from sparsesurg.study.tables import key
from sparsesurg.study.video import Video


def stored_rows(
    study: Study, video: Video, folder: str, table: pd.DataFrame
) -> dict[Path, bytes | None]:
    """The files that make `table` the video's labels of this kind. None is a file to remove.

    A sheet for all cases is never rewritten: the video's own file takes its rows over, and says so.
    """
    earlier = study.refreshed(folder).labels[folder].get(video)
    if (rows := label_table(study, video, folder)) and (flags := outside_columns(rows)):
        raise InputError(
            f"Editing would lose the column '{rows.header[flags[0]]}' of {rows.path}. "
            f"Move it to {study.folder('out_of_body') / video.name}.csv."
        )
    path, text = study.folder(folder) / f"{video.name}.csv", csv_text(table)
    if shared := study.sheets[folder].get(video):
        text += handover(shared) + "\n"
    if earlier is None or (shared and earlier == shared.path):
        return {path: text.encode()}
    return {earlier: None} | {earlier if earlier.suffix.lower() == ".csv" else path: text.encode()}


def stored_names(
    study: Study,
    phases: Sequence[str] = (),
    tools: Sequence[str] = (),
    mask_classes: Sequence[str] = (),
) -> dict[Path, bytes]:
    """The files that add these names to the study's. Every class keeps its place and mask id."""
    study, additions = open_study(study.root), dict[str, Any]()
    for task, names in (("phase", phases), ("tool", tools)):
        declared = study.declared[task + "s"]
        if names and (new := _new([*class_names(study, task), *names], declared.values())):
            first = max(declared, default=-1) + 1
            additions[task + "s"] = dict(enumerate(new, first)) if first else new
    if tools or mask_classes:
        additions |= _mask_entries(study, tools, mask_classes)
    return _described(study, additions)


def pin_mask_ids(study: Study) -> None:
    """Store the id of each class, before a mask is written with those ids."""
    if recorded_ids(study) == current_ids(study):
        return
    stored = open_study(study.root)  # whose study.yaml may have changed since
    additions = _mask_entries(stored, (), ())
    if not stored.declared["tools"]:
        additions["tools"] = list(class_names(stored, "tool"))
    if mask_classes(study).items() - mask_classes(stored).items():
        raise InputError(f"The classes of {study.root} have changed. Open it again.")
    for path, content in _described(stored, additions).items():
        save(path, content)
    save(ids_record(study), json.dumps(current_ids(stored), indent=1, ensure_ascii=False) + "\n")


def _mask_entries(study: Study, tools: Sequence[str], others: Sequence[str]) -> dict[str, Any]:
    """The entries that fix what the study's masks mean, as more classes are added."""
    check_ids(study)
    ids = mask_classes(study)
    ids |= dict(enumerate(_new([*tools, *others], ids.values()), max(ids) + 1))
    declared = study.declared["mask_classes"]
    entries: dict[str, Any] = {"mask_classes": {i: n for i, n in ids.items() if i not in declared}}
    if not study.binary_masks and (white := white_class(study)):
        entries["binary_masks"] = white
    return entries


def _new(names: Iterable[str], known: Iterable[str]) -> list[str]:
    spelt = {key(name): "" for name in ("", *known)}
    for name in names:
        spelt.setdefault(key(name), name.strip())
    return [name for name in spelt.values() if name]


def _described(study: Study, additions: dict[str, Any]) -> dict[Path, bytes]:
    path = study.layout.file("study.yaml")
    additions = {name: new for name, new in additions.items() if new}
    return {path: extended(path, additions).encode()} if additions else {}
