"""Writing masks as a COCO data set."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco

from sparsesurg.metrics.masks import mask_values
from sparsesurg.study.runlength import to_coco


def outlines(ids: np.ndarray, names: Mapping[int, str]) -> dict[str, Any]:
    """The run lengths of each of the named ids that a mask holds."""
    columns = np.asfortranarray(ids)  # the order of COCO's runs
    present = sorted(mask_values(ids) & names.keys())
    return {names[label]: to_coco(columns == label) for label in present}


class Coco:
    """Collects images and their masks. Categories count from 1, in the order of `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self.categories = {name: number for number, name in enumerate(names, start=1)}
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def add_image(self, name: str, size: Sequence[int]) -> None:
        """Start an image of this height and width."""
        number = len(self.images) + 1
        self.images.append({"id": number, "file_name": name, "height": size[0], "width": size[1]})

    def add_mask(self, name: str, mask: np.ndarray, **attributes: Any) -> None:
        """Add one thing to the last image, unless it is empty."""
        self._add(name, to_coco(mask), attributes)

    def add_tracked(self, name: str, runs: Any, track: int, **attributes: Any) -> None:
        """Add one thing's run lengths. CVAT reads its track among the attributes; others beside."""
        self._add(name, runs, {"track_id": track} | attributes, track_id=track)

    def add_outlines(self, name: str, size: Sequence[int], by_class: Mapping[str, Any]) -> None:
        """An image with one annotation for each class that `outlines` found."""
        self.add_image(name, size)
        for label, runs in by_class.items():
            self._add(label, runs, {})

    def _add(self, name: str, runs: Any, attributes: dict[str, Any], **fields: Any) -> None:
        if area := int(coco.area(runs)):
            self.annotations.append(
                {
                    "id": len(self.annotations) + 1,
                    "image_id": len(self.images),
                    "category_id": self.categories[name],
                    "segmentation": runs,
                    "area": area,
                    "bbox": coco.toBbox(runs).tolist(),
                    "iscrowd": 1,  # which is how CVAT knows a mask from a polygon
                    "attributes": attributes,
                    **fields,
                }
            )

    def text(self) -> str:
        """The JSON file."""
        categories = [{"id": number, "name": name} for name, number in self.categories.items()]
        parts = {"images": self.images, "categories": categories, "annotations": self.annotations}
        return json.dumps({"info": {}} | parts)
