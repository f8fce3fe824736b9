"""An operation as the endoscope sees it, frame after frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from sparsesurg.phantom.instruments import STEEL, draw_instrument, draw_thread
from sparsesurg.phantom.script import OUT_OF_BODY, TOOLS, Step
from sparsesurg.phantom.shapes import CENTRE, HEIGHT, PIXELS, WIDTH, Wander, blend, blob, clouds
from sparsesurg.phantom.tissue import Tissue

FPS = 4
MASK_CLASSES = ["Background", "Organ", "Duct", *TOOLS, "Thread"]
SHAFTS = [(0.10, 0.10, 0.12), (0.24, 0.25, 0.28), (0.45, 0.46, 0.5)]  # drawn anew at each entry
BLOOD, CHAR, WASHED = (0.42, 0.02, 0.04), (0.2, 0.11, 0.07), (0.8, 0.5, 0.46)


@dataclass
class Shot:
    """One frame and its truth."""

    picture: np.ndarray
    classes: np.ndarray
    instruments: list[tuple[str, str, np.ndarray]]  # tool, action, visible pixels


class Hand:
    """Holds one tool at a time, and withdraws it through its port to change it."""

    def __init__(self, rng: np.random.Generator, angle: float) -> None:
        self.rng, self.tremor = rng, Wander(rng, 11, 3)
        self.port = CENTRE + 230 * np.array([np.cos(angle), np.sin(angle)])
        self.tool, self.action, self.shaft = "", "idle", SHAFTS[0]
        self.depth, self.aim, self.point, self.gape = 0.0, CENTRE, self.port, 0.5

    def move(self, task: tuple[str, str] | None, target: np.ndarray, time: float) -> None:
        """Advance by one frame."""
        tool, action = task or ("", "idle")
        if self.depth == 0 and tool != self.tool:
            self.tool, self.shaft = tool, SHAFTS[self.rng.integers(len(SHAFTS))]
        entering = bool(tool) and tool == self.tool
        self.depth = float(np.clip(self.depth + (1 if entering else -1) / FPS, 0, 1))
        self.action = action if entering and self.depth == 1 else "idle"
        outwards = (self.port - target) / np.linalg.norm(self.port - target)
        stroke = {"dissect": 7, "pull": 20, "retract": 4}.get(self.action, 0)
        target = target + 9 * self.tremor(time)[:2] + stroke * (1 + np.sin(1.1 * time)) * outwards
        self.aim = self.aim + 0.3 * (target - self.aim)
        self.point = self.port + (0.3 + 0.7 * self.depth) * (self.aim - self.port)
        biting = self.action in ("grasp", "cut", "clip")
        gape = 0.5 + 0.5 * np.sin(1.8 * time) if biting else 0.7 * (self.action == "idle")
        self.gape += 0.6 * (gape - self.gape)


class Scene:
    """The tissue, the camera and two hands."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.tissue = rng, Tissue(rng)
        self.drift, self.roam, self.sway = Wander(rng, 22, 4), Wander(rng, 26), Wander(rng, 9)
        angles = np.array([np.pi, 0.25]) + rng.uniform(-0.6, 0.6, 2)
        self.hands = [Hand(rng, angle) for angle in rng.permutation(angles)]
        self.gaze, self.zoom, self.haze, self.outside = self.tissue.organ, 0.9, 0.0, 0.0
        self.smoke, self.room = clouds(rng, 512, 64, 24), clouds(rng, 512, 110)
        self.lens = np.hypot(*(PIXELS - CENTRE - rng.uniform(-5, 5, 2)).T).T / rng.uniform(104, 114)

    def film(self, script: list[Step]) -> Iterator[Shot]:
        """Every frame of the operation."""
        for step in script:
            closeness = self.rng.uniform(0.9, 1.3)
            for frame in range(step.start * FPS, step.end * FPS):
                yield self._shoot(step, frame / FPS, closeness)

    def _shoot(self, step: Step, time: float, closeness: float) -> Shot:
        on_duct = step.phase == "ClipAndCut"
        site = self.tissue.duct if on_duct else (self.tissue.organ + self.tissue.duct) / 2
        site = site + {"Survey": 60, "Clip": 6, "Divide": 6}.get(step.name, 26) * self.roam(time)
        self.gaze = self.gaze + 0.05 * (site - self.gaze)
        self.zoom += 0.06 * (closeness - self.zoom)
        drift = self.drift(time)
        origin, roll = self.gaze + 10 * drift[:2], 0.15 * drift[2]
        turn = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]]) / self.zoom

        def on_screen(point: np.ndarray) -> np.ndarray:
            return CENTRE + (point - origin) @ np.linalg.inv(turn)

        held = site + 0.4 * (self.tissue.organ - site) + 22 * self.sway(time / 3)
        offsets = PIXELS - CENTRE + 2.5 * np.sin(1.5 * time + PIXELS[..., ::-1] / 60)  # breathing
        for hand, task, target in zip(self.hands, step.hands, (held, site), strict=True):
            hand.move(task, on_screen(target), time)
            offsets -= (
                0.6 * hand.depth * blob(hand.aim, 34)[..., None] * (hand.aim - on_screen(target))
            )
        where = (origin + offsets @ turn).astype(np.float32)
        x, y = np.clip(self.hands[1].point, 0, (WIDTH - 1, HEIGHT - 1)).astype(int)
        self._work(self.hands[1].action, step, where[y, x], time)

        picture, classes = self._paint_tissue(where, time)
        if step.phase == "Suturing":
            knots = [self.hands[0].point, on_screen(site), self.hands[1].point]
            thread = draw_thread(picture, knots, 20 * self.sway(time) + (0, 22))
            classes[thread] = MASK_CLASSES.index("Thread")
        return self._finish(Shot(picture, classes, self._paint_hands(picture, time)), step, time)

    def _work(self, action: str, step: Step, at: np.ndarray, time: float) -> None:
        """What the working hand does to the tissue and the air."""
        self.haze = 0.93 * self.haze + {"dissect": 0.015, "coagulate": 0.05}.get(action, 0)
        stains = {
            "dissect": (4, BLOOD, 0.3),
            "coagulate": (4, CHAR, 0.3),
            "cut": (9, BLOOD, 0.06),
            "irrigate": (15, WASHED, 0.05),
        }
        if action in stains:
            self.tissue.stain(at, *stains[action])
        if time % 4 == 0 and action == "clip":
            self.tissue.fasten(at, STEEL, 3)
        if time % 4 == 0 and step.name == "Stitch":
            self.tissue.fasten(at, (0.16, 0.12, 0.36), 1)

    def _paint_tissue(self, where: np.ndarray, time: float) -> tuple[np.ndarray, np.ndarray]:
        def look(sheet: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
            return cv2.remap(sheet, where, None, method, borderMode=cv2.BORDER_REFLECT)

        tilt = look(self.tissue.slope) - (PIXELS - CENTRE) / 260 - 0.12 * self.sway(time)
        away = np.square(tilt).sum(-1)  # from the lamp, which sits beside the lens
        picture = look(self.tissue.colour) * (0.35 + 0.7 / np.sqrt(1 + away))[..., None]
        blend(picture, (1, 1, 1), 1.1 * np.exp(-away / 0.003) + 0.1 * np.exp(-away / 0.06))
        return picture.astype(np.float32), look(self.tissue.classes, cv2.INTER_NEAREST)

    def _paint_hands(self, picture: np.ndarray, time: float) -> list[tuple[str, str, np.ndarray]]:
        drawn: list[tuple[str, str, np.ndarray]] = []
        for hand in self.hands[:: 1 if self.roam(time + 99)[0] > -0.5 else -1]:
            if hand.action == "irrigate":
                jet = hand.point + 0.12 * (hand.point - hand.port)
                blend(
                    picture,
                    (0.9, 0.95, 1),
                    blob(jet, 13) * self.rng.uniform(0.2, 0.8, (HEIGHT, WIDTH)),
                )
            if hand.depth:
                scale = self.zoom * (1 + 0.12 * hand.tremor(time)[2])
                mask = draw_instrument(
                    picture, hand.tool, hand.point, hand.port, hand.gape, scale, hand.shaft
                )
                drawn = [(tool, action, behind & ~mask) for tool, action, behind in drawn]
                drawn.append((hand.tool, hand.action, mask))
        return drawn

    def _finish(self, shot: Shot, step: Step, time: float) -> Shot:
        """Smoke, the way out through the trocar, and the endoscope's round field."""
        picture, shift = shot.picture, int(14 * time)
        smoke = np.roll(self.smoke, -shift, 0)[:HEIGHT, :WIDTH]
        blend(picture, (0.8, 0.8, 0.82), self.haze * (0.55 + 0.3 * smoke))
        self.outside = np.clip(self.outside + (0.5 if step.phase == OUT_OF_BODY else -0.5), 0, 1)
        if self.outside:
            room = np.roll(self.room, 3 * shift, 1)[:HEIGHT, :WIDTH]
            drapes = np.ones_like(picture) * np.array([0.2, 0.42, 0.5], np.float32)
            blend(drapes, (0.9, 0.86, 0.78), 2 * room - 0.8)
            blend(
                picture,
                drapes * (0.9 + 0.15 * room[..., None]),
                9 * (self.lens + self.outside - 0.85),
            )
        picture *= ((1.08 - 0.45 * self.lens**2) * (60 * (1 - self.lens)).clip(0, 1))[..., None]
        field = self.lens < min(1, 0.9 - self.outside if self.outside else 1)
        instruments = [(tool, action, mask & field) for tool, action, mask in shot.instruments]
        classes = shot.classes * field
        for tool, _, mask in instruments:
            classes[mask] = MASK_CLASSES.index(tool)
        picture = (255 * picture.clip(0, 1)).astype(np.uint8)
        return Shot(picture, classes, [entry for entry in instruments if entry[2].any()])
