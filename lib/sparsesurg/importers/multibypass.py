"""MultiBypass140: the phases and steps of gastric bypasses at two centres."""

import json
import pickle
from pathlib import Path
from typing import NoReturn

from sparsesurg.errors import InputError
from sparsesurg.importers.draft import Draft, find, video_files
from sparsesurg.limits import LONGEST
from sparsesurg.study.tables import read_text

EVENTS = ("out_of_body", "severe_index")  # listed as phases, but they overlap the real ones


class PlainUnpickler(pickle.Unpickler):
    """Reads lists, dictionaries, strings and numbers. It can't import anything, so can't run it."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is never loaded")


def multibypass140(source: Path) -> Draft:
    """BBP01.mp4 and BBP01.mp4.json, in the split of fold 0 if its files are there."""
    draft, files, splits = (
        Draft({"procedure": "gastric bypass"}),
        video_files(source),
        _splits(source),
    )
    names: dict[str, dict[int, str]] = {"phases": {}, "steps": {}}
    for path in find(source, "[BS]BP*.mp4.json"):
        if (name := path.name.removesuffix(".mp4.json")) not in files:
            continue
        centre = "Bern" if name.startswith("B") else "Strasbourg"
        draft.add_video(name, files[name], split=splits.get(name, "train"), centre=centre)
        file = json.loads(read_text(path))
        for folder, met in names.items():
            real = [segment for segment in file[folder] if segment["label_name"] not in EVENTS]
            met |= {segment["label_id"]: segment["label_name"] for segment in real}
            rows = {t: segment["label_name"] for segment in real for t in range(*_seconds(segment))}
            draft.add_labels(folder, name, rows, clock="time")
        if outside := [segment for segment in file["phases"] if segment["label_name"] == EVENTS[0]]:
            lines = (f"{segment['start'] / 1000},{segment['end'] / 1000}\n" for segment in outside)
            draft.files[f"out_of_body/{name}.csv"] = f"start,end\n{''.join(lines)}".encode()
    draft.settings |= {folder: [met[i] for i in sorted(met)] for folder, met in names.items()}
    return draft


def _seconds(interval: dict) -> tuple[int, int]:
    if not 0 <= interval["start"] <= interval["end"] <= 1000 * LONGEST:
        raise ValueError(f"an interval runs from {interval['start']} to {interval['end']} ms")
    return int(interval["start"] // 1000), int(interval["end"] // 1000)


def _splits(source: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split in ("val", "test"):
        for path in find(source, f"labels_by70_splits/labels/{split}/1fps_0.pickle"):
            try:
                with path.open("rb") as file:
                    splits |= dict.fromkeys(PlainUnpickler(file).load(), split)
            except (pickle.UnpicklingError, EOFError) as error:
                raise InputError(f"{path} is not a plain list of videos: {error}.") from error
    return splits
