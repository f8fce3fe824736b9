"""Other programs' exports of masks, each translated into `Drawing`s."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import numpy as np

from sparsesurg.limits import weigh
from sparsesurg.study.runlength import from_brush, from_coco, from_polygons, from_runs, unpack
from sparsesurg.study.tables import read_text

Shape = tuple[str, np.ndarray]  # a class's name, and where it is


@dataclass(frozen=True)
class Drawing:
    """One image of an export."""

    name: str
    shapes: Callable[[int, int], Iterator[Shape]]  # given the frame's height and width
    reviewed: bool | None = None  # None where the format can't say


def _text(path: Path, ending: str) -> str:
    """The file, or the one such member of a zip archive. Nothing is unpacked onto the disk."""
    if not is_zipfile(path):
        return read_text(path)
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.endswith(ending) and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"it should hold one {ending} file, not {len(names)}")
        weigh(path, archive.getinfo(names[0]).file_size)
        return archive.read(names[0]).decode("utf-8-sig")


def _sized(stated: tuple[Any, Any], height: int, width: int) -> None:
    if tuple(map(int, stated)) != (height, width):
        raise ValueError(f"it is {stated[1]}×{stated[0]}, but the frame is {width}×{height}")


def _placed(patch: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    margins = ((top, height - top - patch.shape[0]), (left, width - left - patch.shape[1]))
    if np.min(margins) < 0:
        raise ValueError("a mask reaches outside the picture")
    return np.pad(patch, margins)


def read_coco(path: Path) -> Iterator[Drawing]:
    """COCO, as CVAT and Encord export it."""
    file = json.loads(_text(path, ".json"))
    names = {str(category["id"]): category["name"] for category in file["categories"]}
    drawn: dict[str, list] = {str(image["id"]): [] for image in file["images"]}
    if len(drawn) < len(file["images"]):
        raise ValueError("two images have the same id")
    for annotation in file["annotations"]:
        if str(annotation["image_id"]) not in drawn:
            raise ValueError(f"annotation {annotation.get('id')} belongs to no listed image")
        drawn[str(annotation["image_id"])].append(annotation)

    def shapes(image: dict, height: int, width: int) -> Iterator[Shape]:
        _sized((image["height"], image["width"]), height, width)
        for one in drawn[str(image["id"])]:
            if not one.get("segmentation"):
                raise ValueError(f"annotation {one.get('id')} is a box, not a mask or a polygon")
            mask = from_coco(one["segmentation"], height, width)
            _sized(mask.shape, height, width)
            yield names[str(one["category_id"])], mask

    for image in file["images"]:
        yield Drawing(image.get("image_title") or image["file_name"], partial(shapes, image))


def read_cvat(path: Path) -> Iterator[Drawing]:
    """CVAT for images 1.1."""

    def shapes(image: ElementTree.Element, height: int, width: int) -> Iterator[Shape]:
        _sized((image.attrib["height"], image.attrib["width"]), height, width)
        for one in sorted(image, key=lambda shape: int(shape.get("z_order", 0))):
            if one.tag == "mask":
                top, left, *size = (int(one.attrib[n]) for n in ("top", "left", "height", "width"))
                patch = from_runs([int(run) for run in one.attrib["rle"].split(",")], *size)
                yield one.attrib["label"], _placed(patch, top, left, height, width)
            elif one.tag == "polygon":
                points = [float(n) for n in one.attrib["points"].replace(";", ",").split(",")]
                yield one.attrib["label"], from_polygons([points], height, width)
            elif one.tag != "tag":
                raise ValueError(f"it has a {one.tag}, not a mask or a polygon")

    for image in ElementTree.fromstring(_text(path, ".xml")).iter("image"):
        yield Drawing(image.attrib["name"], partial(shapes, image))


def read_encord(path: Path) -> Iterator[Drawing]:
    """Encord's own JSON, for images. Its runs go along the rows, unlike COCO's."""

    def shapes(objects: list[dict], height: int, width: int) -> Iterator[Shape]:
        for one in objects:
            if one["shape"] == "bitmask":
                box = one["bitmask"]
                patch = from_runs(unpack(box["rleString"]), box["height"], box["width"])
                yield one["name"], _placed(patch, box["top"], box["left"], height, width)
            elif one["shape"] == "polygon":
                corners = sorted(one.get("polygon", {}).items(), key=lambda item: int(item[0]))
                outer = [value for _, corner in corners for value in (corner["x"], corner["y"])]
                mask = np.zeros((height, width), bool)
                for rings in one.get("polygons") or [[outer]]:  # an outline, then its holes
                    scaled = [np.reshape(ring, (-1, 2)) * (width, height) for ring in rings]
                    inside, *holes = (
                        from_polygons([r.ravel().tolist()], height, width) for r in scaled
                    )
                    mask |= inside & ~np.any(holes, 0)
                yield one["name"], mask
            else:
                raise ValueError(f"it has a {one['shape']}, not a mask or a polygon")

    for row in json.loads(_text(path, ".json")):
        for unit in row["data_units"].values():
            marks = unit["labels"].get("0", unit["labels"])
            yield Drawing(unit["data_title"], partial(shapes, marks.get("objects", [])))


def read_label_studio(path: Path) -> Iterator[Drawing]:
    """Label Studio's full JSON. A submitted annotation is a review; a prediction is not."""

    def shapes(results: list[dict], height: int, width: int) -> Iterator[Shape]:
        for one in (result for result in results if "original_width" in result):
            _sized((one["original_height"], one["original_width"]), height, width)
            if one["type"] == "brushlabels":
                mask = from_brush(one["value"]["rle"], height, width)
            elif one["type"] == "polygonlabels":
                points = np.multiply(one["value"]["points"], (width / 100, height / 100))
                mask = from_polygons([points.ravel()], height, width)
            else:
                raise ValueError(f"it has {one['type']}, not a brush or a polygon")
            yield one["value"][one["type"]][0], mask

    for task in json.loads(_text(path, ".json")):
        name = task["data"].get("name") or unquote(task["data"]["image"])
        submitted = [one for one in task.get("annotations", []) if not one.get("was_cancelled")]
        for annotation in submitted or [{"result": []}]:
            yield Drawing(name, partial(shapes, annotation["result"]), bool(submitted))


READERS = {
    "coco": read_coco,
    "cvat": read_cvat,
    "encord": read_encord,
    "label-studio": read_label_studio,
}
