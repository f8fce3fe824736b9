"""PitVis 2023: the steps and instruments of pituitary operations."""

import re
from pathlib import Path

from sparsesurg.errors import InputError
from sparsesurg.importers.draft import Draft, find, video_files
from sparsesurg.study.tables import count, read_table, read_text

OUTSIDE = "out of patient"
STEPS = [
    *("nasal corridor creation", "anterior sphenoidotomy", "septum displacement"),
    *("sphenoid sinus clearance", "sellotomy", "durotomy", "tumour excision", "haemostasis"),
    *("synthetic graft placement", "fat graft placement", "gasket seal construct"),
    *("dural sealant", "nasal packing", "debris clearance"),
]
HELD_OUT = (1, 12, 21, 24, 25)  # the challenge's validation videos; its test set is private


def pitvis(source: Path) -> Draft:
    """video_01.mp4 and annotations_01.csv. The steps also serve as the phases."""
    steps, tools = {-1: OUTSIDE} | dict(enumerate(STEPS, start=1)), _tools(source)
    names = {"phases": [*STEPS, OUTSIDE], "steps": STEPS, "tools": list(tools.values())}
    draft = Draft({"procedure": "endoscopic pituitary surgery", **names, "out_of_body": OUTSIDE})

    def step(cell: str) -> str:
        if int(cell) not in steps:
            raise ValueError("is not −1, or a step from 1 to 14")
        return steps[int(cell)]

    def tool(cell: str) -> int:
        if int(cell) > 0 and int(cell) not in tools:
            raise ValueError("is not in map_instruments.csv")
        return int(cell)

    for stem, file in video_files(source).items():
        if not re.fullmatch(r"video_\d\d", stem):
            continue
        name, hands = f"pitvis{stem[-2:]}", ("intinstrument1", "intinstrument2")
        draft.add_video(name, file, split="test" if int(stem[-2:]) in HELD_OUT else "train")
        for path in find(source, f"annotations_{stem[-2:]}.csv"):
            table = read_table(path, ("inttime", "intstep", *hands))
            seconds = table.column("inttime", count)
            rows = dict(zip(seconds, table.column("intstep", step), strict=True))
            draft.add_labels("phases", name, rows, clock="time")
            draft.add_labels(
                "steps", name, {t: s for t, s in rows.items() if s != OUTSIDE}, clock="time"
            )
            held = zip(seconds, *(table.column(hand, tool) for hand in hands), strict=True)
            presence = {t: [int(i in pair) for i in tools] for t, *pair in held}
            draft.add_labels("tools", name, presence, columns=names["tools"], clock="time")
    return draft


def _tools(source: Path) -> dict[int, str]:
    if not (paths := find(source, "map_instruments.csv")):
        raise InputError(f"There is no map_instruments.csv under {source}.")
    rows = re.findall(r"^\s*([1-9]\d*)\s*[,;]\s*(.+?)\s*$", read_text(paths[0]), flags=re.M)
    return dict(sorted({int(i): name.replace("_", " ") for i, name in reversed(rows)}.items()))
