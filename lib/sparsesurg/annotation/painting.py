"""Shapes as regions of a mask. Points and radii are shares of the picture's sides and width."""

from collections.abc import Mapping, Sequence
from io import BytesIO

import cv2
import numpy as np
from PIL import Image, ImageColor

from sparsesurg.errors import InputError

Points = Sequence[Sequence[float]]
TOOL_OPACITY, TISSUE_OPACITY = 110, 60  # of an overlay's fill, out of 255
TOLERANCE = 1 / 500  # of the width: how far a region's polygon may stray from its outline


def stroke(points: Points, radius: float, size: tuple[int, ...]) -> np.ndarray:
    """What a round brush covers."""
    line, thickness = _pixels([points[0], *points], size), max(1, round(2 * radius * size[1]))
    return cv2.polylines(np.zeros(size, np.uint8), [line], False, 1, thickness) > 0


def polygon(points: Points, size: tuple[int, ...]) -> np.ndarray:
    """What lies within some corners."""
    return cv2.fillPoly(np.zeros(size, np.uint8), [_pixels(points, size)], 1) > 0


def region_at(mask: np.ndarray, point: Sequence[float]) -> np.ndarray:
    """The connected pixels of one class around a point."""
    x, y = _pixels([point], mask.shape)[0].clip(0, np.subtract(mask.shape[::-1], 1))
    components = cv2.connectedComponents((mask == mask[y, x]).astype(np.uint8))[1]
    return components == components[y, x]


def corners(region: np.ndarray) -> tuple[list[list[float]], np.ndarray]:
    """A polygon around a connected region, and the region's holes."""
    outline = cv2.findContours(region.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    points = cv2.approxPolyDP(outline[0], max(1, TOLERANCE * region.shape[1]), True)[:, 0]
    if len(points) < 3:
        raise InputError("That region is too small to reshape. Use the brush or the eraser.")
    inside = cv2.fillPoly(np.zeros(region.shape, np.uint8), outline, 1) > 0
    return ((points + 0.5) / region.shape[::-1]).tolist(), inside & ~region


def surroundings(mask: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """The mask with each `hidden` pixel in the class of the nearest one that is not."""
    if hidden.all():
        return np.zeros_like(mask)
    _, nearest = cv2.distanceTransformWithLabels(
        hidden.astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return mask[~hidden][nearest - 1]


def overlay(mask: np.ndarray, colours: Mapping[int, str], tool_ids: Sequence[int]) -> bytes:
    """A PNG in which each class that has a colour is tinted, and outlined."""
    palette, entries = [0, 0, 0, 0], np.zeros(256, np.uint8)
    for label in np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256])).tolist():
        if label in colours and len(palette) < 4 * 254:
            entries[label], rgb = len(palette) // 4, ImageColor.getrgb(colours[label])
            palette += [*rgb, TOOL_OPACITY if label in tool_ids else TISSUE_OPACITY, *rgb, 255]
    fill, width = cv2.LUT(mask, entries), 2 * max(1, mask.shape[1] // 900) + 1
    edges = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((width, width), np.uint8))
    picture = Image.fromarray(fill + ((edges > 0) & (fill > 0)))
    picture.putpalette(palette, "RGBA")
    picture.save(file := BytesIO(), "png", compress_level=1)
    return file.getvalue()


def _pixels(points: Points, size: tuple[int, ...]) -> np.ndarray:
    return np.round(np.multiply(points, size[::-1]) - 0.5).astype(np.int32)
