"""Tracking by detection: the instruments in each frame's mask, matched with those seen before."""

from collections.abc import Collection
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from sparsesurg.kernels.instances import Instrument, find_instruments, numbered, view_depth

GRID = 240  # a taller mask is read at every second row and column, or every third, and so on
PATIENCE = 3.0  # seconds for which an instrument may be absent and keep its identity
MOMENT = 0.5  # seconds within which an instrument's mask still overlaps its earlier one
MOST_COST = 0.75  # of a match
WORKING_END = 0.2  # of an instrument's length; the class there names it


@dataclass(frozen=True)
class Sighting:
    """One instrument in one frame. Places are x and y in the mask's pixels."""

    track: int
    mask: np.ndarray  # (H, W)
    tip: np.ndarray
    entry: np.ndarray
    centre: np.ndarray  # of its pixels that have the class of its working end


@dataclass
class Track:
    """What is remembered of an instrument."""

    number: int
    last: Instrument
    time: float
    votes: np.ndarray = field(default_factory=lambda: np.zeros(256))  # by its working end's classes

    @property
    def tool(self) -> int:
        """Its class id."""
        return int(self.votes.argmax())


class InstrumentTracker:
    """Give `step` one video's masks in order. `lit` is (H, W): where the video is not black."""

    def __init__(self, tool_ids: Collection[int], lit: np.ndarray) -> None:
        self.tracks: list[Track] = []  # numbered from 1
        self._only_tools = np.array([i * (i in tool_ids) for i in range(256)], np.uint8)
        self._stride = -(-len(lit) // GRID)
        self._depth = view_depth(self._coarse(lit))
        self._recent: list[Track] = []
        self._earlier, self._time = numbered([], self._depth.shape), -np.inf

    def step(self, ids: np.ndarray, time: float) -> list[Sighting]:
        """The instruments among (H, W) class ids, at so many seconds."""
        tools = cv2.LUT(ids.astype(np.uint8, copy=False), self._only_tools)
        earlier = self._earlier if time - self._time <= MOMENT else None
        instruments = find_instruments(self._coarse(tools), self._depth, earlier)
        self._recent = [
            track
            for track in self._recent
            if track.time == self._time or time - track.time <= PATIENCE
        ]
        image = numbered(instruments, self._depth.shape)
        matches = self._match(instruments, image, time)
        self._earlier, self._time = image, time

        owners, sightings = self._fine(image, tools), []
        for index, instrument in enumerate(instruments):
            if not (track := matches.get(index)):
                track = Track(len(self.tracks) + 1, instrument, time)
                self.tracks.append(track)
                self._recent.append(track)
            votes = _working_end(instrument)
            track.last, track.time, track.votes = instrument, time, track.votes + votes
            centre = instrument.points[instrument.ids == votes.argmax()].mean(0)
            places = np.array([instrument.tip, instrument.entry, centre])
            tip, entry, centre = places * self._stride + self._stride // 2
            mask = owners == index + 1
            sightings.append(Sighting(track.number, mask, tip, entry, centre))
        return sightings

    def _match(
        self, instruments: list[Instrument], image: np.ndarray, time: float
    ) -> dict[int, Track]:
        """Hungarian matching. The entry counts most, since a trocar stays where it is."""
        costs = np.zeros((len(instruments), len(self._recent)))
        for index, instrument in enumerate(instruments):
            votes = _working_end(instrument)
            for column, track in enumerate(self._recent):
                last = track.last
                moved = np.hypot(*(instrument.entry - last.entry))
                moved += np.hypot(*(instrument.tip - last.tip)) / 2
                alike = np.minimum(votes, track.votes / track.votes.sum()).sum()
                shared = np.count_nonzero(last.at(image) == index + 1)
                overlap = shared / np.sqrt(len(last.points) * len(instrument.points))
                overlap *= time - track.time <= MOMENT
                costs[index, column] = moved / len(image) + 0.7 * (1 - alike) - overlap
        pairs = zip(*linear_sum_assignment(costs.clip(max=MOST_COST)), strict=True)
        return {i: self._recent[j] for i, j in pairs if costs[i, j] < MOST_COST}

    def _coarse(self, image: np.ndarray) -> np.ndarray:
        first = self._stride // 2
        return np.ascontiguousarray(image[first :: self._stride, first :: self._stride])

    def _fine(self, image: np.ndarray, tools: np.ndarray) -> np.ndarray:
        """The numbers on the tools' own pixels, stored column by column, as COCO's runs are."""
        spread = np.where(image > 0, image, cv2.dilate(image, np.ones((5, 5), np.uint8)))
        columns = cv2.resize(cv2.transpose(spread), tools.shape, interpolation=cv2.INTER_NEAREST)
        return cv2.copyTo(columns, cv2.transpose(tools)).T


def _working_end(instrument: Instrument) -> np.ndarray:
    """(256,): each class's share of it."""
    ids = instrument.ids[instrument.reach >= (1 - WORKING_END) * instrument.reach.max()]
    return np.bincount(ids, minlength=256) / len(ids)
