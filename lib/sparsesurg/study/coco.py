"""Writing class masks as a COCO data set."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pycocotools import mask as coco

from sparsesurg.study.runlength import to_coco


def coco_dataset(
    masks: Iterable[tuple[str, np.ndarray]], names: Mapping[int, str]
) -> dict[str, Any]:
    """One annotation for each class in each (image name, mask). Categories count from 1."""
    images, annotations = [], list[dict[str, Any]]()
    for image, (name, mask) in enumerate(masks, start=1):
        images.append({"id": image, "file_name": name, "height": len(mask), "width": mask.shape[1]})
        areas = np.bincount(mask.ravel(), minlength=256)
        for category, label in enumerate(names, start=1):
            if areas[label]:
                runs: Any = to_coco(mask == label)
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image,
                        "category_id": category,
                        "segmentation": runs,
                        "area": int(areas[label]),
                        "bbox": coco.toBbox(runs).tolist(),
                        "iscrowd": 1,  # which is how CVAT knows a mask from a polygon
                    }
                )
    categories = [{"id": n, "name": name} for n, name in enumerate(names.values(), start=1)]
    return {"info": {}, "images": images, "categories": categories, "annotations": annotations}
