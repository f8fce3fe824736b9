"""The instruments to learn from: a study's regions or, if it has none, the tools in its masks."""

from functools import cache
from typing import Any

import numpy as np
from pycocotools import mask as coco

from sparsesurg.kernels.instances import find_instruments, numbered, view_depth
from sparsesurg.study.border import lit_pixels
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names
from sparsesurg.study.masks import mask_files, mask_tools, read_mask
from sparsesurg.study.regions import Region, read_regions
from sparsesurg.study.runlength import to_coco
from sparsesurg.study.video import Video

GLIMPSES = 6  # pictures, in which the endoscope's view is found


@cache
def read_instances(study: Study, video: Video) -> dict[int, list[Region]]:
    """Regions by frame. Tip boxes and whole-tool masks differ, so the two are never mixed."""
    if study.labels["regions"]:
        return read_regions(study, video)
    if not (files := mask_files(study, video)):
        return {}
    instances, depth = {}, view_depth(lit_view(video))
    for frame, path in files.items():
        mask = read_mask(study, video, path)
        tools = mask_tools(study).items()
        instances[frame] = [
            _region(name, numbered([instrument], mask.shape) > 0)
            for i, name in tools
            if (of_class := (mask == i).view(np.uint8)).any()
            for instrument in find_instruments(of_class, depth)
        ]
    return instances


def lit_view(video: Video) -> np.ndarray:
    """(H, W): where the video is not black."""
    return lit_pixels(video.glimpses(GLIMPSES))


def instance_names(study: Study) -> tuple[list[str], list[str]]:
    """The tools and the actions: as the study lists them, or else as its instances meet them."""
    every = [r for v in study.videos for frame in read_instances(study, v).values() for r in frame]
    tools = class_names(study, "tool") or sorted({region.tool for region in every})
    met = {action for region in every for action in region.actions or ()}
    return tools, list(study.declared["actions"].values()) or sorted(met)


def _region(tool: str, mask: np.ndarray) -> Region:
    outline: Any = to_coco(mask)
    x, y, w, h = coco.toBbox(outline) / np.tile(mask.shape[::-1], 2)
    return Region(tool, None, (x, y, x + w, y + h), outline)
