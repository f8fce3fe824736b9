"""JIGSAWS: the gestures of three robotic exercises on the bench."""

import re
from pathlib import Path

import pandas as pd

from sparsesurg.errors import InputError
from sparsesurg.files import csv_text
from sparsesurg.importers.draft import Draft, find, video_files
from sparsesurg.study.tables import read_text

FPS = 30
TRIAL = re.compile(r"(?P<task>Knot_Tying|Needle_Passing|Suturing)_(?P<surgeon>[A-Z])\d{3}")
CAMERAS = ("capture2", "capture1")  # right, or else left
SKILLS = {"N": "novice", "I": "intermediate", "E": "expert"}


def jigsaws(source: Path) -> Draft:
    """Suturing_B001_capture2.avi and its transcription. The surgeon is the patient."""
    draft, files, skills = Draft({}), video_files(source), _skills(source)
    gestures = set()
    transcriptions = {path.stem: path for path in find(source, "transcriptions/*.txt")}
    for name in sorted({stem.rsplit("_", 1)[0] for stem in files} | transcriptions.keys()):
        if not (trial := TRIAL.fullmatch(name)):
            continue
        if not (views := [files[f"{name}_{c}"] for c in CAMERAS if f"{name}_{c}" in files]):
            raise InputError(f"{name} has no video {name}_{CAMERAS[0]}.avi under {source}.")
        row = {"patient": trial["surgeon"], "task": trial["task"], "skill": skills.get(name, "")}
        draft.add_video(name, views[0], **row)
        if name in transcriptions:
            table = _gestures(transcriptions[name])
            draft.files[f"phases/{name}.csv"] = csv_text(table).encode()
            gestures |= set(table["phase"])
    draft.settings = {
        "procedure": "robotic exercise on a bench model",
        "phases": sorted(gestures, key=lambda gesture: int(gesture[1:])),
    }
    return draft


def _gestures(path: Path) -> pd.DataFrame:
    """Intervals in seconds, from rows of first frame, last frame and gesture, counted from 1."""
    rows = []
    for line, text in enumerate(read_text(path).splitlines(), start=1):
        if row := re.fullmatch(r"\s*(\d+)\s+(\d+)\s+(G\d+)\s*", text):
            rows.append((max(int(row[1]) - 1, 0) / FPS, int(row[2]) / FPS, row[3]))
        elif text.strip():
            raise InputError(f"{path}, line {line}: write first frame, last frame and gesture.")
    return pd.DataFrame(rows, columns=["start", "end", "phase"]).round(4)


def _skills(source: Path) -> dict[str, str]:
    """How experienced each trial's surgeon says they are."""
    text = "\n".join(map(read_text, find(source, "meta_file_*.txt")))
    return {name: SKILLS[level] for name, level in re.findall(r"^(\w+)\s+([NIE])\s", text, re.M)}
