"""The editor for clicks, timelines and tool presence."""

from pathlib import Path
from typing import Any

import numpy as np

from sparsesurg.annotation.marks import Marks
from sparsesurg.annotation.player import Player, script
from sparsesurg.errors import InputError
from sparsesurg.metrics.timelines import segments
from sparsesurg.pipeline.links import read_suggestions
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, class_names
from sparsesurg.study.video import Video
from sparsesurg.views.theme import PALETTE


class TimelineEditor(Player):
    """Steps through a video `rate` times a second. A mark on a step holds until the next step."""

    _esm = script("timelines.js")

    def __init__(
        self,
        study: Study,
        state: Path,
        rate: float,
        run: Path | None = None,
        discovered: Path | None = None,
    ) -> None:
        """`run` is the OUT of `timestamps`, whose timelines and suggestions are offered.

        Before there is one, `discovered`, the OUT of `tasot`, can suggest where to click.
        """
        self.study, self.state, self.run, self.adviser = study, state, run, run or discovered
        self.rate, self._frames = rate, dict[Video, np.ndarray]()
        super().__init__([video.name for video in study.videos])
        self.handle("open", item=0)

    def on_show(self) -> tuple[Video, np.ndarray]:
        video = self.study.videos[self.item]
        if video not in self._frames:
            self._frames[video] = video.sample(self.rate)
        return video, self._frames[video]

    def describe(self, moved: bool) -> dict[str, Any]:
        video, frames = self.on_show()
        here = {
            "frame": int(frames[self.position]),
            "time": float(video.time_of(frames)[self.position]),
        }
        if moved:
            return here
        marks = self._marks
        saved, clicks = marks.timeline(at=frames), marks.clicks()
        timeline = saved if saved.max() >= 0 else marks.timeline(self._prediction, frames)
        places = video.nearest(video.times[[row for row, _ in clicks]], frames).tolist()
        return here | {
            "length": len(frames),
            "colours": PALETTE,
            "phases": class_names(self.study, "phase"),
            "tools": class_names(self.study, "tool"),
            "clicks": [(place, phase) for place, (_, phase) in zip(places, clicks, strict=True)],
            "advice": read_suggestions(self.adviser, video, frames) if self.adviser else [],
            "predicted": bool(self._prediction),
            "origin": "draft" if marks.drafted else "saved" if saved.max() >= 0 else "predicted",
            "timeline": segments(timeline),
            "presence": [segments(column) for column in marks.presence(frames).T],
        }

    def do_click(self, position: int, phase: int) -> str:
        """Click a phase on a frame, or remove its click."""
        video, frames = self.on_show()
        nearest = np.flatnonzero(video.nearest(video.times, frames) == position)
        row = self._span(position, position + 1).start
        self._marks.click(range(nearest[0], nearest[-1] + 1), row, phase)
        return "Saved in timestamps/."

    def do_drag(self, start: int, to: int) -> str:
        """Move the boundary at `start`."""
        phases, span = self._timeline(), self._span(min(start, to), max(start, to))
        phases[span] = phases[span.stop if to < start else span.start - 1]
        self._marks.draft(phases)
        return "Kept as a draft. Save the timeline when it is right."

    def do_begin(self, position: int, phase: int) -> str:
        """Start a phase here, lasting until the next boundary."""
        phases, first = self._timeline(), self._span(position, position + 1).start
        phases[first : first + segments(phases[first:])[0][1]] = phase
        self._marks.draft(phases)
        return "Kept as a draft. Save the timeline when it is right."

    def do_predict(self) -> str:
        """Start the draft again from the prediction."""
        self._marks.draft(self._marks.timeline(self._prediction))
        return "The draft is now the prediction."

    def do_approve(self) -> str:
        """Save the timeline as the video's labels."""
        self._marks.approve(self._timeline())
        return "Saved in phases/."

    def do_tool(self, position: int, tool: int) -> str:
        """Switch a tool on a frame, which marks the frame as seen. UNLABELLED is "no tools"."""
        span = self._span(position, position + 1)
        seen = self._marks.presence(self.on_show()[1][[position]])[0]
        seen = np.where(seen.max() < 0 or tool == UNLABELLED, 0, seen)
        if tool != UNLABELLED:
            seen[tool] = seen[tool] != 1
        self._marks.mark_tools(span, seen.tolist())
        return "Saved in tools/."

    def do_carry(self, position: int) -> str:
        """Extend the last marked frame's tools up to this one."""
        span, marks = self._span(position, position + 1), self._marks.presence()
        marked = np.flatnonzero((marks[: span.stop] >= 0).any(1))
        if not len(marked):
            raise InputError("Mark the tools on an earlier frame first.")
        self._marks.mark_tools(range(marked[-1], span.stop), marks[marked[-1]].tolist())
        return "Saved in tools/."

    @property
    def _marks(self) -> Marks:
        return Marks(self.study, self.on_show()[0], self.state / "drafts", self.journal)

    @property
    def _prediction(self) -> Path | None:
        found = self.run and self.run / "timelines" / "phases" / f"{self.on_show()[0].name}.csv"
        return found if found and found.is_file() else None

    def _timeline(self) -> np.ndarray:
        phases = self._marks.timeline()
        return phases if phases.max() >= 0 else self._marks.timeline(self._prediction)

    def _span(self, start: int, end: int) -> range:
        """The rows of the video's frames that these steps stand for."""
        video, frames = self.on_show()
        edges = np.append(video.frames.searchsorted(frames), len(video.frames))
        return range(edges[start], edges[end])
