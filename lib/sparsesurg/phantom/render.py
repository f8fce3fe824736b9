"""Write the phantom as an ordinary study: `python -m sparsesurg.phantom.render FOLDER`."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as coco

from sparsesurg.phantom.scene import FPS, MASK_CLASSES, Scene, Shot
from sparsesurg.phantom.script import ACTIONS, OUT_OF_BODY, TOOLS, WORKFLOW, write_script
from sparsesurg.phantom.shapes import HEIGHT, WIDTH

KEY_SPACING = 2 * FPS  # frames between masks


def render_study(root: Path, operations: int = 8, pace: float = 1.0, seed: int = 0) -> None:
    """Render a study into a new folder. The last quarter of the operations are its test set."""
    root.mkdir(parents=True)
    names = [f"op{number:02}" for number in range(1, operations + 1)]
    for number, name in enumerate(names, start=1):
        drawn = number not in (1, operations // 2)  # real studies are partly labelled too
        _render_operation(root, name, number, np.random.default_rng([seed, number]), pace, drawn)
    splits = ["train" if i < 0.75 * operations else "test" for i in range(operations)]
    _write_table(root / "videos.csv", ["video", "split"], zip(names, splits, strict=True))
    settings = {
        "procedure": "synthetic laparoscopic trainer exercise",
        "phases": list(WORKFLOW),
        "steps": [step for steps in WORKFLOW.values() for step in steps],
        "tools": TOOLS,
        "actions": ACTIONS,
        "mask_classes": dict(enumerate(MASK_CLASSES)),
        "out_of_body": OUT_OF_BODY,
    }
    (root / "study.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))


def _render_operation(
    root: Path, name: str, number: int, rng: np.random.Generator, pace: float, drawn: bool
) -> None:
    script = write_script(number, rng, pace)
    presence, keys = [], {}
    with av.open(str(_new(root / "videos" / f"{name}.mp4")), "w") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": "28", "g": "40"})
        codec = stream.codec_context
        codec.width, codec.height, codec.thread_count = WIDTH, HEIGHT, 1
        for frame, shot in enumerate(Scene(rng).film(script)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(shot.picture, "rgb24")))
            if frame % FPS == 0:
                present = {tool for tool, _, _ in shot.instruments}
                presence.append([frame, *(int(tool in present) for tool in TOOLS)])
            if frame % KEY_SPACING == 0 and drawn:
                keys[frame] = shot
        container.mux(stream.encode())
    runs = [list(steps) for _, steps in groupby(script, lambda step: step.phase)]
    phases = [(run[0].start, run[-1].end, run[0].phase) for run in runs]
    steps = [(f"{step.start // 60}:{step.start % 60:02}", step.name) for step in script]
    _write_table(root / "phases" / f"{name}.csv", ["start", "end", "phase"], phases)
    _write_table(root / "steps" / f"{name}.csv", ["time", "step"], steps)
    _write_table(root / "tools" / f"{name}.csv", ["frame", *TOOLS], presence)
    for frame, shot in keys.items():
        Image.fromarray(shot.classes).save(_new(root / "masks" / name / f"{frame}.png"))
    if keys:
        _new(root / "regions" / f"{name}.json").write_text(json.dumps(_coco(keys)) + "\n")


def _coco(keys: dict[int, Shot]) -> dict[str, Any]:
    annotations: list[dict[str, Any]] = []
    for frame, shot in keys.items():
        for tool, action, mask in shot.instruments:
            runs: Any = coco.encode(np.asfortranarray(mask, np.uint8))
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": frame,
                    "category_id": TOOLS.index(tool) + 1,
                    "bbox": coco.toBbox(runs).tolist(),
                    "area": int(mask.sum()),
                    "iscrowd": 0,
                    "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                    "attributes": {"actions": [action]},
                }
            )
    return {
        "images": [
            {"id": frame, "file_name": f"{frame}.png", "width": WIDTH, "height": HEIGHT}
            for frame in keys
        ],
        "categories": [{"id": i, "name": tool} for i, tool in enumerate(TOOLS, start=1)],
        "annotations": annotations,
    }


def _write_table(path: Path, header: list[str], rows: Iterable[Sequence[object]]) -> None:
    with _new(path).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


if __name__ == "__main__":
    render_study(Path(sys.argv[1]))
