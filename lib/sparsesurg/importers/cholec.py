"""Cholec80, CholecT50 and CholecSeg8k, which share their patients' numbers."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.importers.draft import Draft, find, known, video_files
from sparsesurg.study.filenames import frame_number
from sparsesurg.study.masks import IGNORE, png
from sparsesurg.study.tables import count, key, read_table, read_text, truth
from sparsesurg.study.video import IMAGES, numbered, opened_image

FPS = 25
PHASES = [
    *("Preparation", "CalotTriangleDissection", "ClippingCutting", "GallbladderDissection"),
    *("GallbladderPackaging", "CleaningCoagulation", "GallbladderRetraction"),
]
TOOLS = ["Grasper", "Bipolar", "Hook", "Scissors", "Clipper", "Irrigator", "SpecimenBag"]
ACTIONS = [
    *("grasp", "retract", "dissect", "coagulate", "clip", "cut", "aspirate", "irrigate", "pack"),
    "idle",
]
WATERSHED = {  # each mask class, in the order of the ids, and its value in CholecSeg8k's files
    **{"Background": 50, "AbdominalWall": 11, "Liver": 21, "GastrointestinalTract": 13, "Fat": 12},
    **{"Grasper": 31, "ConnectiveTissue": 23, "Blood": 24, "CysticDuct": 25, "Hook": 32},
    **{"Gallbladder": 22, "HepaticVein": 33, "LiverLigament": 5},
}
T50_SPLITS = dict.fromkeys((8, 12, 29, 50, 78), "val")
T50_SPLITS |= dict.fromkeys((6, 10, 14, 32, 42, 51, 73, 74, 80, 111), "test")


def new_draft() -> Draft:
    """An empty one, with the names that the three sets share."""
    names = {"phases": PHASES, "tools": TOOLS, "actions": ACTIONS}
    classes = dict(enumerate(WATERSHED))
    return Draft({"procedure": "laparoscopic cholecystectomy", **names, "mask_classes": classes})


def patient(number: int, split: str = "") -> dict:
    """A row of videos.csv, by default in Cholec80's 40/40 split."""
    split = split or ("train" if number <= 40 else "test")
    return {"patient": f"p{number:02}", "fps": FPS, "split": split}


def cholec80(source: Path) -> Draft:
    """videoNN.mp4 or folders of 1 fps frames, with videoNN-phase.txt and videoNN-tool.txt."""
    draft, files = new_draft(), video_files(source)
    folders = {path.name: path for path in find(source, "video[0-9][0-9]") if path.is_dir()}
    for name in sorted(name for name in {*files, *folders} if re.fullmatch(r"video\d\d", name)):
        images = {} if name in files else numbered(folders[name], IMAGES)
        if images and list(images) != list(range(first := min(images), first + len(images))):
            raise InputError(f"{folders[name]} should hold a frame for every second, with no gaps.")
        pictures = {FPS * second: path for second, path in enumerate(images.values())}
        if images and min(images) > 1:
            raise InputError(f"{folders[name]} should number its frames from 0 or 1.")
        draft.add_video(name, files.get(name) or pictures, **patient(int(name[5:])))
    for path in find(source, "video[0-9][0-9]-phase.txt"):
        if (name := path.name[:7]) in draft.videos:
            table = read_table(path, ("frame", "phase"))
            phases = table.column("phase", partial(known, PHASES))
            draft.add_labels(
                "phases", name, dict(zip(table.column("frame", count), phases, strict=True))
            )
    for path in find(source, "video[0-9][0-9]-tool.txt"):
        if (name := path.name[:7]) in draft.videos:
            table = read_table(path, ("frame", *map(key, TOOLS)))
            presence = np.array([table.column(key(tool), truth) for tool in TOOLS], int).T
            draft.add_labels(
                "tools",
                name,
                dict(zip(table.column("frame", count), presence, strict=True)),
                FPS,
                TOOLS,
            )
    return draft


def cholect50(source: Path) -> Draft:
    """labels/VIDnn.json and videos/VIDnn/000000.png."""
    draft = new_draft()
    for path in find(source, "VID*.json"):
        images = numbered(path.parents[1] / "videos" / path.stem, IMAGES)
        add_triplets(draft, path, images, T50_SPLITS.get(frame_number(path), "train"))
    return draft


def add_triplets(
    draft: Draft,
    path: Path,
    images: Mapping[int, Path],
    split: str,
    shrink: Callable[[Path], bytes] | None = None,
    size: tuple[int, int] | None = None,
) -> None:
    """One CholecT50 video, from its images by second: phases, presence, and any boxes."""
    file = json.loads(read_text(path))
    triplets = {int(second): rows for second, rows in file["annotations"].items()}
    if not (seconds := sorted(triplets.keys() & images.keys())):
        raise InputError(f"{path} has no images. Put them in videos/{path.stem}/ beside labels/.")
    tools = {int(i): known(TOOLS, name) for i, name in file["categories"]["instrument"].items()}
    verbs = {int(i): v.replace("null_verb", "idle") for i, v in file["categories"]["verb"].items()}
    whole = len(seconds) > 0.9 * seconds[-1]
    name = f"video{frame_number(path):02}_{'t50' if whole else 'excerpt'}"
    pictures = {FPS * s: shrink(images[s]) if shrink else images[s] for s in seconds}
    draft.add_video(name, pictures, **patient(frame_number(path), split), whole=whole)
    phases = {FPS * s: PHASES[row[14]] for s in seconds for row in triplets[s] if row[14] >= 0}
    draft.add_labels("phases", name, phases, FPS)
    seen = {s: {tools[row[1]] for row in triplets[s] if row[1] >= 0} for s in seconds}
    presence = {
        FPS * s: [int(t in seen[s]) if t in tools.values() else "" for t in TOOLS] for s in seconds
    }
    draft.add_labels("tools", name, presence, FPS, TOOLS)

    with opened_image(images[seconds[0]]) as image:
        width, height = size or image.size
    listed, boxes = [], dict[tuple, list[str]]()
    for s in seconds:
        rows = [row for row in triplets[s] if row[1] >= 0]
        if all(min(row[5:7]) > 0 for row in rows):
            listed.append(
                {"id": s, "file_name": f"{FPS * s}.jpg", "width": width, "height": height}
            )
            for row in rows:
                box = (
                    round(share * side, 1)
                    for share, side in zip(row[3:7], (width, height) * 2, strict=True)
                )
                boxes.setdefault((s, row[1], *box), []).extend(
                    [verbs[row[7]]] if row[7] >= 0 else []
                )
    annotations = [
        {
            "id": n,
            "image_id": s,
            "category_id": tool + 1,
            "bbox": box,
            "attributes": {"actions": doing},
        }
        for n, ((s, tool, *box), doing) in enumerate(boxes.items(), start=1)
    ]
    if annotations:
        categories = [{"id": i + 1, "name": tool} for i, tool in tools.items()]
        regions = {"images": listed, "annotations": annotations, "categories": categories}
        draft.files[f"regions/{name}.json"] = json.dumps(regions).encode()


def cholecseg8k(source: Path) -> Draft:
    """videoNN/videoNN_00080/frame_80_endo.png, with frame_80_endo_watershed_mask.png."""
    draft, ids = new_draft(), np.full(256, IGNORE, np.uint8)
    ids[list(WATERSHED.values())] = range(len(WATERSHED))
    strays = 0
    for folder in (path for path in find(source, "video[0-9][0-9]_[0-9]*") if path.is_dir()):
        pictures, masks = {frame_number(path): path for path in find(folder, "*_endo.png")}, {}
        for frame, path in pictures.items():
            with opened_image(path.with_stem(f"{path.stem}_watershed_mask")) as image:
                values = np.array(image.convert("RGB"))[..., 0]
            masks[frame] = ids[values]
            strays += int(np.sum((masks[frame] == IGNORE) & (values % 255 > 0)))
        add_masks(draft, folder.name, pictures, masks, "")
    if strays:
        print(f"{strays} pixels have values that are no class; they count as not annotated.")
    return draft


def add_masks(
    draft: Draft,
    name: str,
    pictures: Mapping[int, Path | bytes],
    masks: Mapping[int, np.ndarray],
    split: str,
) -> None:
    """One CholecSeg8k clip. Its masks also say whether its two tools are present."""
    draft.add_video(name, pictures, **patient(int(name[5:7]), split), whole=False)
    ids, presence = {name: i for i, name in enumerate(WATERSHED)}, {}
    for frame, mask in masks.items():
        draft.files[f"masks/{name}/{frame}.png"] = png(mask)
        presence[frame] = [int((mask == ids[tool]).any()) if tool in ids else "" for tool in TOOLS]
    draft.add_labels("tools", name, presence, 1, TOOLS)
