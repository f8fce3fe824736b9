"""Synthetic instruments: a shaded shaft with jaws, a cone or a blunt end, seen in perspective.

They know nothing of any procedure. Pasted on a study's frames, they give exact outlines for free.
"""

import cv2
import numpy as np

from sparsesurg.kernels.components import in_view

WIDTH, LENGTH = 72, 384  # of the canvas on which one lies, with its tip at the left
RADIUS = 16  # of the shaft there


def paste_instrument(
    picture: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An (H, W, 3) picture with an instrument that enters from its edge, and that one's mask."""
    height, width, _ = picture.shape
    ambient = picture.mean((0, 1)) + 1
    sprite = np.dstack([_surface(ambient, rng), _silhouette(rng)])
    placed = cv2.warpPerspective(sprite, _pose(height, width, rng), (width, height))
    placed = cv2.GaussianBlur(placed, (0, 0), rng.uniform(0.4, 1.3))
    light = cv2.blur(picture.max(-1), (height // 3,) * 2)[..., None] / ambient.max()
    haze = cv2.blur(picture, (height // 4,) * 2) * (share := 0.6 * rng.random() ** 3)
    colour = (1 - share) * placed[..., :3] * light**0.5 + haze
    opacity = placed[..., 3:] * in_view(picture)[..., None]
    pasted = picture + opacity * (colour.clip(0, 255) - picture)
    return pasted.astype(np.uint8), opacity[..., 0] > 0.5


def _pose(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """The homography from the canvas. The shaft widens towards the camera, beyond the edge."""
    size, angle = np.array([width, height]), rng.uniform(0, 2 * np.pi)
    tip = size * rng.uniform(0.1, 0.9, 2)
    along = np.array([np.cos(angle), np.sin(angle)])
    to_edge = np.min((size * (along > 0) - tip) / along)
    thickness = height * 0.02 * 5 ** rng.random() * WIDTH / RADIUS / 2
    end = tip + along * max(1.4 * to_edge, 8 * thickness)
    near, far = thickness * np.array([-along[1], along[0]]) * [[1], [rng.uniform(1.1, 3)]]
    canvas = [(0, 0), (0, WIDTH), (LENGTH, WIDTH), (LENGTH, 0)]
    corners = [tip - near, tip + near, end + far, end - far]
    return cv2.getPerspectiveTransform(*np.array([canvas, corners], np.float32))


def _silhouette(rng: np.random.Generator) -> np.ndarray:
    """(WIDTH, LENGTH) opacity. Jaws that are closed make a cone, and short ones a blunt end."""
    x, y = np.arange(LENGTH), abs(np.arange(WIDTH) - WIDTH / 2 + 0.5)[:, None]
    hinge = rng.uniform(15, 130)
    opened = rng.uniform(0, 1.7) * RADIUS * (rng.random() < 0.4)
    towards_tip = (1 - x / hinge).clip(0)
    point = rng.uniform(0.1, 0.9) / (2 if opened else 1)
    half_width = RADIUS * (1 - (1 - point) * towards_tip ** rng.uniform(0.4, 1.5))
    solid = abs(y - opened * towards_tip) < half_width * (x / 6).clip(0, 1) ** 0.5
    if not opened and rng.random() < 0.25:  # a window in the jaws
        solid &= ~((y < 0.45 * half_width) & (x > 10) & (x < 0.7 * hinge))
    return solid.astype(np.float32)


def _surface(ambient: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(WIDTH, LENGTH, 3): a tip, a collar and a shaft, each of its own material."""
    surface = _material(ambient, rng, metal=rng.random() < 0.2)
    for end in sorted(rng.integers(30, 220, 2), reverse=True):
        surface[:, :end] = _material(ambient, rng, metal=rng.random() < 0.55)[:, :end]
    if rng.random() < 0.2:
        letters, start = "".join(map(chr, rng.integers(48, 90, 8))), rng.integers(90, 250)
        printed = cv2.putText(
            np.zeros((WIDTH, LENGTH), np.uint8), letters, (start, 42), 0, 0.6, 1, 2
        )
        surface[printed > 0] = rng.uniform(120, 255)
    return surface


def _material(ambient: np.ndarray, rng: np.random.Generator, metal: bool) -> np.ndarray:
    """Steel mirrors the tissue in streaks. Plastic is black, grey or white, with one highlight."""
    across = (np.arange(WIDTH)[:, None, None] - WIDTH / 2) / RADIUS
    shading = 1 - rng.uniform(0, 0.5) * (across**2).clip(0, 1)
    reflected = rng.uniform(0, 0.6 if metal else 0.2) + 0.3 * (across**2).clip(0, 1) * rng.random()
    tint = (ambient / ambient.mean()) ** reflected * rng.lognormal(0, 0.03, 3)
    highlight = np.exp(-(((across - rng.uniform(-0.5, 0.5)) / rng.uniform(0.1, 0.5)) ** 2))
    grey = 20 * 12 ** rng.random() * shading * (1 + rng.uniform(0, 0.8) * highlight)
    streaks, grain = (_noise(rng, shape) for shape in ((18, rng.integers(3, 24)), (36, 96)))
    texture = 0.5 * streaks + rng.uniform(0, 0.4) * grain if metal else 0.04 * (streaks + grain)
    return (grey * tint * np.exp(texture)).astype(np.float32)


def _noise(rng: np.random.Generator, shape: tuple) -> np.ndarray:
    return cv2.resize(rng.standard_normal(shape, np.float32), (LENGTH, WIDTH))[..., None]
