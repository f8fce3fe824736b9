"""Instruments as COCO boxes or instance masks, with their actions."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco

from sparsesurg.errors import InputError, suggestion
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names
from sparsesurg.study.runlength import from_coco, to_coco
from sparsesurg.study.tables import key, read_text
from sparsesurg.study.video import Video, frame_number


@dataclass(frozen=True)
class Region:
    """One instrument in one frame."""

    tool: str
    actions: tuple[str, ...] | None  # None where nobody annotated them
    box: tuple[float, ...]  # left, top, right, bottom, as fractions of the frame
    outline: dict[str, Any] | None  # COCO run lengths; None where only the box was drawn

    def cover(self, side: int) -> np.ndarray:
        """How much of each cell of a square grid over the frame the region covers."""
        if self.outline:
            mask = from_coco(self.outline, 0, 0).astype(np.float32)
            return cv2.resize(mask, (side, side), interpolation=cv2.INTER_AREA)
        left, top, right, bottom = (edge * side for edge in self.box)
        cells = np.arange(side, dtype=np.float32)
        across = np.minimum(cells + 1, right) - np.maximum(cells, left)
        down = np.minimum(cells + 1, bottom) - np.maximum(cells, top)
        return np.outer(down.clip(0), across.clip(0))


@cache
def read_regions(study: Study, video: Video) -> dict[int, list[Region]]:
    """Regions by frame. A listed frame without regions shows no instrument."""
    if (path := study.labels["regions"].get(video)) is None:
        return {}
    try:
        regions = _parse(study, json.loads(read_text(path)))
    except KeyError as error:
        raise InputError(f"{path} is not a complete COCO file: {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{path} is not a valid COCO file: {error}") from error
    if strays := video.lacks(regions):
        raise InputError(
            f"{path}: '{video.name}' has no frame {strays[0]}. "
            "Name images by the frame's number in the source video, from 0."
        )
    return regions


def _parse(study: Study, file: dict[str, Any]) -> dict[int, list[Region]]:
    tools, actions = class_names(study, "tool"), list(study.declared["actions"].values())
    categories = {str(category["id"]): category["name"] for category in file["categories"]}
    images = {str(image["id"]): image for image in file["images"]}
    frames = {i: frame_number(Path(image["file_name"])) for i, image in images.items()}
    regions: dict[int, list[Region]] = {frame: [] for frame in sorted(frames.values())}
    for annotation in file["annotations"]:
        image = images[str(annotation["image_id"])]
        height, width = int(image["height"]), int(image["width"])
        drawn = annotation.get("segmentation")
        outline = to_coco(from_coco(drawn, height, width)) if drawn else None
        box = annotation.get("bbox") or coco.toBbox(outline)  # type: ignore[arg-type]
        x, y, w, h = map(float, box)
        if not np.isfinite([x, y, w, h]).all() or min(w, h) < 0:
            raise ValueError(f"{image['file_name']} has the box {box}")
        doing = (annotation.get("attributes") or {}).get("actions")
        if isinstance(doing, str):  # annotation tools keep attributes as text
            doing = [action for action in doing.split(",") if action.strip()]
        regions[frames[str(annotation["image_id"])]].append(
            Region(
                _known(categories[str(annotation["category_id"])], tools),
                None if doing is None else tuple(_known(action, actions) for action in doing),
                (x / width, y / height, (x + w) / width, (y + h) / height),
                outline,
            )
        )
    return regions


def _known(name: str, names: list[str]) -> str:
    spelt = {key(known): known for known in names}
    if names and key(name) not in spelt:
        raise ValueError(f"'{name}' is not in study.yaml. {suggestion(name, names)}")
    return spelt.get(key(name), name.strip())
