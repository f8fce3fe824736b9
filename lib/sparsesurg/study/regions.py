"""Instruments as COCO boxes or instance masks, with their actions."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import PureWindowsPath
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco

from sparsesurg.errors import InputError, suggestion
from sparsesurg.study.filenames import COPY, UPLOAD, VideoNames, frame_numbers
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names
from sparsesurg.study.runlength import from_coco, to_coco
from sparsesurg.study.tables import key, read_text
from sparsesurg.study.video import Video

ROBOFLOW_SAMPLE = re.compile(r"_(mp4|mov|avi|mkv)-\d+_\w+\.rf\.", re.I)
GENERIC = re.compile(r"^(train|valid|val|test|default)\d*$|(frame|image|img)s?(?![a-z])", re.I)
ONE_VIDEO = "Give each video a file of its own, with each frame once."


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
        regions = _parse(study, video, json.loads(read_text(path)))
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


def _parse(study: Study, video: Video, file: dict[str, Any]) -> dict[int, list[Region]]:
    tools, actions = class_names(study, "tool"), list(study.declared["actions"].values())
    categories = {str(category["id"]): category["name"] for category in file["categories"]}
    images = {str(image["id"]): image for image in file["images"]}
    if len(images) < len(file["images"]):
        raise ValueError("two images have the same id")
    names = [image["file_name"] for image in images.values()]
    frames = dict(zip(images, _frames(study, video, names), strict=True))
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


def _frames(study: Study, video: Video, names: list[str]) -> list[int]:
    """The frame that each image is named after. They must all be of this video."""
    paths = [PureWindowsPath(name) for name in names]  # which takes either slash
    if sampled := [name for name in names if ROBOFLOW_SAMPLE.search(name)]:
        raise ValueError(
            f"'{sampled[0]}' counts the images that Roboflow sampled, not the video's frames. "
            "Name images by the frame's number in the source video."
        )
    frames, videos = frame_numbers(paths), VideoNames(other.name for other in study.videos)
    by_frame: dict[int, str] = {}
    by_source: dict[tuple[str, ...], str] = {}
    for name, path, frame in zip(names, paths, frames, strict=True):
        if frame in by_frame:
            raise ValueError(
                f"'{by_frame[frame]}' and '{name}' are both frame {frame}. {ONE_VIDEO}"
            )
        by_frame[frame] = name
        stem = COPY.sub("", UPLOAD.sub("", path.stem))
        prefix = re.sub(rf"(?<!\d)0*{frame}(?!\d)(?!.*(?<!\d)0*{frame}(?!\d))", "", stem)
        words = (GENERIC.sub("", word).strip("_- ") for word in (*path.parent.parts, prefix))
        by_source.setdefault(tuple(filter(None, words)), name)
    if len(by_source) > 1:
        first, second, *_ = by_source.values()
        raise ValueError(f"'{first}' and '{second}' seem to be of two videos. {ONE_VIDEO}")
    for source, name in by_source.items():
        named = set(map(videos.exactly, source)) - {None}
        if named and video.name not in named:
            raise ValueError(f"'{name}' is of the video '{named.pop()}'. {ONE_VIDEO}")
    return frames


def _known(name: str, names: list[str]) -> str:
    spelt = {key(known): known for known in names}
    if names and key(name) not in spelt:
        raise ValueError(f"'{name}' is not in study.yaml. {suggestion(name, names)}")
    return spelt.get(key(name), name.strip())
