"""The canvas, and the random curves and textures that everything is made of."""

import cv2
import numpy as np

HEIGHT, WIDTH = 192, 256
PIXELS = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)  # x, y
CENTRE = np.array([WIDTH / 2, HEIGHT / 2])


class Wander:
    """A smooth random path of about unit size."""

    def __init__(self, rng: np.random.Generator, period: float, dimensions: int = 2) -> None:
        self.rates = 2 * np.pi / period * rng.uniform(0.4, 1.6, (4, dimensions))
        self.offsets = rng.uniform(0, 2 * np.pi, (4, dimensions))

    def __call__(self, time: float) -> np.ndarray:
        return np.sin(self.rates * time + self.offsets).sum(0) / 2


def clouds(rng: np.random.Generator, side: int, *scales: int) -> np.ndarray:
    """Noise of unit deviation with detail at each of these sizes."""
    total = np.zeros((side, side), np.float32)
    for scale in scales:
        coarse = rng.standard_normal((side // scale + 2,) * 2, np.float32)
        total += scale**0.5 * cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
    return total / total.std()


def blob(centre: np.ndarray, radius: float) -> np.ndarray:
    """A Gaussian bump on the canvas."""
    return np.exp(-np.square(PIXELS - centre.astype(np.float32)).sum(-1) / (2 * radius**2))


def blend(picture: np.ndarray, colour: np.ndarray | tuple[float, ...], alpha: np.ndarray) -> None:
    """Paint over a picture in place."""
    picture += np.clip(alpha, 0, 1)[..., None] * (np.asarray(colour, np.float32) - picture)
