"""AutoLaparo's first task: the phases of 21 hysterectomies."""

from pathlib import Path

from sparsesurg.errors import InputError
from sparsesurg.importers.draft import Draft, find, video_files
from sparsesurg.study.filenames import frame_number
from sparsesurg.study.tables import count, read_table
from sparsesurg.study.video import IMAGES, numbered

FPS = 25
PHASES = [
    *("Preparation", "Dividing Ligament and Peritoneum", "Dividing Uterine Vessels and Ligament"),
    *("Transecting the Vagina", "Specimen Removal", "Suturing", "Washing"),
]


def autolaparo(source: Path) -> Draft:
    """label_01.txt, with 01.mp4 or 01/0001.jpg. Rows and images count seconds from 1."""
    draft = Draft({"procedure": "laparoscopic hysterectomy", "phases": PHASES})
    files, ids = video_files(source), {}
    for path in find(source, "label_[0-9][0-9].txt"):
        table = read_table(path, ("frame", "phase"))
        seconds = [row - 1 for row in table.column("frame", count)]
        if seconds != list(range(len(seconds))):
            raise InputError(f"{path} should have a row for every second, numbered from 1.")
        ids[frame_number(path)] = table.column("phase", count)
    used = {i for phases in ids.values() for i in phases}
    fitting = [first for first in (0, 1) if used <= set(range(first, first + len(PHASES)))]
    if ids and len(fitting) != 1:
        raise InputError(
            f"The phase ids under {source} are {sorted(used)}: not clearly 1–7 or 0–6."
        )
    for number, phases in ids.items():
        folders = [numbered(folder, IMAGES) for folder in find(source, f"{number:02}")]
        images = {FPS * (n - 1): path for folder in folders for n, path in folder.items()}
        if not (pictures := files.get(f"{number:02}") or images):
            raise InputError(f"There are labels for video {number:02}, but no {number:02}.mp4.")
        name, split = (
            f"autolaparo{number:02}",
            "train" if number <= 10 else "val" if number <= 14 else "test",
        )
        draft.add_video(name, pictures, fps=FPS, split=split)
        draft.add_labels(
            "phases", name, {FPS * s: PHASES[i - fitting[0]] for s, i in enumerate(phases)}, FPS
        )
    return draft
