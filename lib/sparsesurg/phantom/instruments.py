"""Instruments: identical shafts that differ only at the tip, and a thread."""

from itertools import pairwise

import cv2
import numpy as np

from sparsesurg.phantom.shapes import HEIGHT, PIXELS, WIDTH, blend

Rod = tuple[float, float, float, float, float, float]  # from (u, v, radius) to (u, v, radius)
STEEL, CERAMIC, HOLE = (0.72, 0.73, 0.76), (0.88, 0.88, 0.84), (0.05, 0.05, 0.05)


def _bent(*points: tuple[float, float, float]) -> list[Rod]:
    return [(*a, *b) for a, b in pairwise(points)]


def tip(tool: str, gape: float) -> list[tuple[list[Rod], tuple[float, ...]]]:
    """The parts of a tip. u runs from the working point back along the shaft, v across it."""

    def jaws(*points: tuple[float, float, float]) -> list[Rod]:
        return _bent(*points) + _bent(*((u, -v, r) for u, v, r in points))

    if tool == "Grasper":  # blunt jaws with a window
        outer = jaws((36, 2, 5), (20, 3 + 4 * gape, 5), (2, 3 + 9 * gape, 4.5))
        window = jaws((18, 3 + 4.5 * gape, 1.6), (6, 3 + 8 * gape, 1.6))
        return [(outer + _bent((48, 0, 8), (36, 0, 7)), STEEL), (window, HOLE)]
    if tool == "Scissors":  # crossed, pointed blades
        blades = jaws((42, -3, 4), (28, 0, 4.5), (-4, 15 * gape, 0.8))
        return [(blades, STEEL), (_bent((29, 0, 1.8), (28, 0, 1.8)), HOLE)]
    if tool == "Clipper":  # a wide fork on a long collar
        fork = jaws((30, 6, 3.5), (20, 7 + 4 * gape, 3), (0, 3 + 6 * gape, 2.6))
        return [(fork + _bent((62, 0, 11), (38, 0, 11)), STEEL)]
    if tool == "Hook":  # an L of wire in an insulator
        wire = _bent((24, 0, 2.2), (0, 0, 2), (0, 12, 1.8))
        return [(wire, STEEL), (_bent((48, 0, 8), (22, 0, 4.5)), CERAMIC)]
    holes = [rod for u in (6, 15, 24) for rod in _bent((u, 0, 2.4), (u + 0.1, 0, 2.4))]
    return [(_bent((56, 0, 8.5), (2, 0, 7.5)), STEEL), (holes, HOLE)]  # the irrigator's tube


def draw_instrument(
    picture: np.ndarray,
    tool: str,
    point: np.ndarray,
    port: np.ndarray,
    gape: float,
    scale: float,
    shaft: tuple[float, ...],
) -> np.ndarray:
    """Paint an instrument that reaches from its port to a point, and return where it is."""
    back = (port - point) / np.linalg.norm(port - point)
    axes = np.array([back, [-back[1], back[0]]], np.float32).T / scale
    local = (PIXELS - point.astype(np.float32)) @ axes
    near = (local[..., 0] > -10) & (np.abs(local[..., 1]) < 26)
    uv, colours = local[near], picture[near]
    covered = np.zeros(len(uv), bool)
    for rods, colour in [(_bent((50, 0, 8.5), (330, 0, 19)), shaft), *tip(tool, gape)]:
        for u0, v0, r0, u1, v1, r1 in rods:
            axis = np.array([u1 - u0, v1 - v0])
            along = ((uv - (u0, v0)) @ axis / (axis @ axis)).clip(0, 1)
            offset = uv - (u0, v0) - along[:, None] * axis
            radius, distance = r0 + along * (r1 - r0), np.hypot(*offset.T)
            facing = np.sqrt((1 - np.square(distance / radius)).clip(0))
            gleam = 0.4 * np.exp(-np.square((offset[:, 1] / radius - 0.25) / 0.2))
            shaded = np.outer(0.4 + 0.6 * facing, colour) + (gleam * (colour != HOLE))[:, None]
            blend(colours, shaded, (radius - distance) * scale + 0.5)
            covered |= distance < radius
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[near] = covered
    picture *= 1 - 0.4 * cv2.GaussianBlur(np.roll(mask, 7, 0).astype("f"), (0, 0), 5)[..., None]
    blend(colours, picture[near], ~covered * 0.6)
    picture[near] = colours
    return mask


def draw_thread(picture: np.ndarray, knots: list[np.ndarray], slack: np.ndarray) -> np.ndarray:
    """Paint a thread that sags between these points, and return where it is."""
    s = np.linspace(0, 1, 30)[:, None]
    curve = np.concatenate([a + s * (b - a) + 4 * s * (1 - s) * slack for a, b in pairwise(knots)])
    alpha = np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.polylines(alpha, [(16 * curve).astype(np.int32)], False, 255, 1, cv2.LINE_AA, shift=4)
    blend(picture, (0.16, 0.12, 0.36), alpha / 150)
    return alpha > 70
