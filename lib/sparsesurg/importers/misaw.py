"""MISAW's suturing exercises, and MISAW-Seg's instance masks of them."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.importers.draft import Draft, find, known, video_files
from sparsesurg.study.coco import Coco
from sparsesurg.study.masks import png
from sparsesurg.study.runlength import from_coco
from sparsesurg.study.tables import count, key, read_table, read_text

FPS = 30
NAMES = {
    "phases": ["Idle", "Suturing", "Knot tying"],
    "steps": [
        "Idle",
        "Needle holding",
        "Suture making",
        "Suture handling",
        "1 knot",
        "2 knot",
        "3 knot",
    ],
}
PATTERN = r"(?P<video>\d+_\d+)\D+(?P<frame>\d+)\.\w+$"


def misaw(source: Path, masks: Path | None = None, pattern: str = PATTERN) -> Draft:
    """train/ and test/, with 1_1.mp4 and 1_1_annotation.txt. `masks` is MISAW-Seg's COCO file."""
    draft, files = Draft({"procedure": "micro-surgical anastomosis", **NAMES}), video_files(source)
    rows: dict[str, dict[int, dict[str, str]]] = {}
    for path in find(source, "*_annotation.txt"):
        if (name := path.name.removesuffix("_annotation.txt")) not in files:
            raise InputError(f"{path} has no video {name}.mp4 under {source}.")
        tested = any("test" in part.lower() for part in path.relative_to(source).parts)
        draft.add_video(name, files[name], fps=FPS, split="test" if tested else "train")
        table = read_table(path, ("phase", "step"))
        frames = table.column("frame", count) if "frame" in table.header else range(len(table.rows))
        rows[name] = dict(zip(frames, table.rows, strict=True))
        for folder, names in NAMES.items():
            labels = table.column(folder[:-1], partial(_label, names))
            draft.add_labels(folder, name, dict(zip(frames, labels, strict=True)))
    if masks:
        _add_masks(draft, masks, pattern, rows)
    return draft


def _label(names: list[str], cell: str) -> str:
    return known(names, "Idle" if key(cell) == "idlestep" else cell)


def _add_masks(draft: Draft, path: Path, pattern: str, rows: dict[str, dict]) -> None:
    """The images show one eye of the stereo video, so they are a video of their own."""
    file, paths = json.loads(read_text(path)), {p.name: p for p in find(path.parents[1], "*.*g")}
    tools = {
        category["id"]: category["name"].strip().capitalize() for category in file["categories"]
    }
    classes = ["Background", *dict.fromkeys(tools.values())]
    drawn: dict[int, list[dict]] = {image["id"]: [] for image in file["images"]}
    for annotation in file["annotations"]:
        drawn[annotation["image_id"]].append(annotation)
    videos: dict[str, dict[int, dict]] = {}
    for image in file["images"]:
        match = re.search(pattern, image["file_name"])
        if not match or int(match["frame"]) not in rows.get(match["video"], {}):
            raise InputError(f"{path}: '{image['file_name']}' names no MISAW frame. Set --pattern.")
        videos.setdefault(match["video"], {})[int(match["frame"])] = image
    verbs: set[str] = set()
    for video, images in videos.items():
        name, coco = f"{video}_seg", Coco(classes[1:])
        pictures = {n: paths[Path(image["file_name"]).name] for n, image in images.items()}
        draft.add_video(name, pictures, **draft.videos[video] | {"video": name, "whole": False})
        draft.files |= {f"{f}/{name}.csv": draft.files[f"{f}/{video}.csv"] for f in NAMES}
        for frame, image in images.items():
            size = image["height"], image["width"]
            ids = np.zeros(size, np.uint8)
            coco.add_image(f"{frame}.jpg", size)
            for shape in drawn[image["id"]]:
                mask, tool = from_coco(shape["segmentation"], *size), tools[shape["category_id"]]
                hand = f"verb{key(tool).removesuffix('needleholder')}"
                doing = [verb.capitalize()] if (verb := rows[video][frame].get(hand)) else None
                coco.add_mask(tool, mask, actions=doing if "holder" in tool else [])
                ids[mask], verbs = classes.index(tool), verbs | set(doing or ())
            draft.files[f"masks/{name}/{frame}.png"] = png(ids)
        draft.files[f"regions/{name}.json"] = coco.text().encode()
    draft.settings |= {"tools": classes[1:], "actions": sorted(verbs)}
    draft.settings["mask_classes"] = dict(enumerate(classes))
