"""The trainer's tissue: a textured sheet with an organ and a duct, which work leaves marks on."""

import cv2
import numpy as np

from sparsesurg.phantom.shapes import blend, clouds

SIDE = 560
SHEET = np.dstack(np.meshgrid(np.arange(SIDE), np.arange(SIDE))).astype(np.float32)


class Tissue:
    """One patient's anatomy. Colours vary from patient to patient, never with the label."""

    def __init__(self, rng: np.random.Generator) -> None:
        def tint(*rgb: float) -> np.ndarray:
            return np.array(rgb) * rng.uniform(0.88, 1.12, 3)

        self.colour = np.ones((SIDE, SIDE, 3), np.float32) * tint(0.78, 0.36, 0.33).astype("f")
        liver = (SIDE * 0.42 - SHEET[..., 1]) / 40 + clouds(rng, SIDE, 120, 50)
        fat = clouds(rng, SIDE, 90, 30, 10) + (SHEET[..., 1] - SIDE * 0.62) / 70
        blend(self.colour, tint(0.45, 0.16, 0.17), 6 * liver)
        blend(self.colour, tint(0.88, 0.70, 0.33), 2.5 * fat)

        self.organ = SIDE / 2 + rng.uniform(-20, 20, 2) - (10, 26)
        heading = rng.uniform(0.5, 1.5)
        along = np.array([np.cos(heading), np.sin(heading)])
        self.across = np.array([-along[1], along[0]])
        u, v = (SHEET - self.organ) @ along, (SHEET - self.organ) @ self.across
        wobble = clouds(rng, SIDE, 70)
        organ = 1 - np.square(u / rng.uniform(48, 60)) - np.square(v / rng.uniform(32, 42))
        organ += 0.1 * wobble
        duct = np.where(u > 0, 1 - np.square((v + 4 * wobble) / 7), -1)
        self.duct = self.organ + 72 * along
        blend(self.colour, tint(0.86, 0.72, 0.66), 4 * duct)
        blend(self.colour, tint(0.66, 0.68, 0.52), 12 * organ)
        self.classes = np.where(organ > 0.04, 1, np.where(duct > 0.12, 2, 0)).astype(np.uint8)

        for scale, width in ((70, 0.05), (32, 0.06)):  # vessels run along a noise's zero line
            vessels = np.exp(-np.square(clouds(rng, SIDE, scale, scale // 3) / width))
            blend(self.colour, (0.55, 0.08, 0.12), 0.5 * vessels * clouds(rng, SIDE, 80).clip(0, 1))
        self.colour *= 1 + 0.06 * clouds(rng, SIDE, 24, 8, 3)[..., None]

        height = 5 * clouds(rng, SIDE, 70, 26) + 0.3 * clouds(rng, SIDE, 9, 4)
        height += 22 * np.sqrt(organ.clip(0)) + 4 * np.sqrt(duct.clip(0)) * (organ < 0)
        height += 1.6 * (fat > 0) * np.abs(clouds(rng, SIDE, 12)) + 5 * np.tanh(4 * liver)
        down, right = np.gradient(cv2.GaussianBlur(height.astype("f"), (0, 0), 1.2))
        self.slope = np.dstack([right, down])

    def stain(self, at: np.ndarray, radius: float, rgb: tuple[float, ...], strength: float) -> None:
        """Char, bloody or wash the tissue round a point."""
        x, y = np.clip(at, 40, SIDE - 40).astype(int)
        near = np.s_[y - 40 : y + 40, x - 40 : x + 40]
        spot = np.exp(-np.square(SHEET[near] - at).sum(-1) / (2 * radius**2))
        blend(self.colour[near], rgb, strength * spot)

    def fasten(self, at: np.ndarray, rgb: tuple[float, ...], width: int) -> None:
        """Leave a clip or a stitch behind."""
        ends = [tuple((at + side * self.across).astype(int).tolist()) for side in (-8, 8)]
        cv2.line(self.colour, ends[0], ends[1], rgb, width)
