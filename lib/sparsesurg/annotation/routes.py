"""Which frames a mask is carried through."""

from collections.abc import Collection, Iterator

import numpy as np

from sparsesurg.annotation.items import Item

TRACKED_RATE = 5  # pictures a second; the steps are added to these
LONGEST_CLIP = 60  # seconds; a longer video is not carried through to its ends
REACH = 10  # but this many seconds each way


def legs(
    item: Item, index: int, reviewed: Collection[int], proposed: Collection[int]
) -> Iterator[list[int]]:
    """Runs of indexes leading away from one. Each starts where there is a mask to carry.

    A reviewed frame on the way starts a new run, but only if something there lacks a proposal.
    """
    last, times = len(item.frames) - 1, item.times
    stride = max(1, round(1 / TRACKED_RATE / np.median(np.diff(times)))) if last else 1
    route = np.union1d(np.arange(index % stride, last, stride), [*item.steps, *reviewed, last])
    if not item.clip and times[-1] - times[0] > LONGEST_CLIP:
        route = route[np.abs(times[route] - times[index]) <= REACH]
    for way in (route[route >= index], route[route <= index][::-1]):
        first, *others = np.split(way, 1 + np.flatnonzero(np.isin(way[1:], list(reviewed))))
        needed = [leg for leg in others if not np.isin(leg[1:], list(proposed)).all()]
        yield from (leg.tolist() for leg in (first, *needed) if len(leg) > 1)
