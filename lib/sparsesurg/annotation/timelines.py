"""The editor for clicks, timelines and tool presence."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

import numpy as np

from sparsesurg.annotation.advice import (
    Advice,
    Opinion,
    confirm,
    conflicts,
    read_opinion,
    unanswered,
)
from sparsesurg.annotation.editor import Editor, Place, miniature
from sparsesurg.annotation.history import Layer
from sparsesurg.annotation.items import Item
from sparsesurg.annotation.marks import ApprovedTimeline, Clicks, Presence, Timeline
from sparsesurg.annotation.models import Models
from sparsesurg.annotation.widget import JOBS, Reply, bundle
from sparsesurg.errors import InputError
from sparsesurg.metrics.timelines import segments
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, class_names
from sparsesurg.study.video import Video
from sparsesurg.views.theme import colour, tool_colour

DRAFTED = "Kept as a draft. Save the timeline when it is right."
UNSURE, MOST_UNSURE = 0.7, 0.2  # a video needs review if its confidence is below this so often


class TimelineEditor(Editor):
    """Steps through a video `rate` times a second. A tool's mark holds until the next step."""

    _esm = bundle("timelines.js")
    lanes: ClassVar = Editor.lanes | {"fit": JOBS}

    def __init__(
        self,
        study: Study,
        state: Path,
        rate: float,
        run: Path | None = None,
        discovered: Path | None = None,
        models: Models | None = None,
    ) -> None:
        """`run` is the OUT of `timestamps`, whose timelines and suggestions are offered.

        Before there is one, `discovered`, the OUT of `tasot`, can suggest where to click. Fitting
        the model in the editor supersedes both.
        """
        super().__init__(study, state, [Item(video.name, video, rate) for video in study.videos])
        self.run, self.adviser, self.models = run, run or discovered, models or Models()
        self._fitted: dict[Video, Opinion] = {}

    # ---- Looking

    def do_scene(self, at: Place) -> Reply:
        """All of a video's labels."""
        study, video, opinion = self.study, at.item.video, self._opinion(at.item)
        clicks, presence = Clicks(study, video).read(), Presence(study, video).read()
        timeline, origin = self._timeline(at.item).with_origin()
        layers = {Clicks.name: clicks, Timeline.name: timeline, Presence.name: presence}
        doubt = (
            [] if opinion.confidence is None else segments(np.round(10 - 10 * opinion.confidence))
        )
        return {
            "versions": {name: self.version(values) for name, values in layers.items()},
            "phases": self._classes("phase"),
            "tools": self._classes("tool"),
            "clicks": [(i, int(clicks[i])) for i in np.flatnonzero(clicks != UNLABELLED).tolist()],
            "advice": self._advice(at.item),
            "timeline": segments(timeline),
            "origin": origin,
            "prediction": segments(opinion.phases) if opinion.phases.max() != UNLABELLED else [],
            "doubt": doubt,
            "presence": [segments(column) for column in presence.T],
        }

    def do_advised(self, at: Place) -> Reply:
        """The first piece of advice in the next video that has any."""
        for number in np.roll(np.arange(len(self.items)), -at.number - 1).tolist():
            with suppress(InputError):
                if advice := self._advice(self.items[number]):
                    return {"next": number, "advice": advice[0]}
        return {}

    def summarise(self, item: Item) -> Reply:
        clicks, confidence = Clicks(self.study, item.video).read(), self._opinion(item).confidence
        timeline, origin = self._timeline(item).with_origin()
        marked = (Presence(self.study, item.video).read() != UNLABELLED).any(1).mean()
        progress, review = [], []
        if clicked := int((clicks != UNLABELLED).sum()):
            progress.append(_counted(clicked, "click"))
        if origin:
            progress.append(origin)
        if marked:
            progress.append(f"tools {marked:.0%}")
        if doubtful := sum(kind != "click" for _, kind in self._advice(item)):
            review.append(f"{_counted(doubtful, 'click')} to check")
        if origin == "draft":
            review.append("not saved yet")
        if origin == "predicted" and confidence is not None:
            unsure = (confidence < UNSURE).mean()
            review += [f"unsure of {unsure:.0%}"] if unsure > MOST_UNSURE else []
        colours = [phase["colour"] for phase in self._classes("phase")]
        return {
            "progress": ", ".join(progress) or "not started",
            "review": ", ".join(review),
            "blocks": miniature(timeline if origin else clicks, colours),
        }

    # ---- Clicks, and the model that learns from them

    def do_click(self, at: Place, phase: int) -> Reply:
        """Click a phase on a frame, in place of any click that a run would see on the same step."""
        layer = Clicks(self.study, at.item.video)
        with self._writing:
            replaced = _clicks_near(at, layer.read())
            disputed = any((index, "check") in self._advice(at.item) for index in replaced)
            with self.editing(at, layer, "click", adds=not replaced) as clicks:
                clicks[replaced] = UNLABELLED
                clicks[at.index] = phase
            if disputed:
                confirm(self.state, at.item.video, at.frame)
        return self.saved(at, "Saved in timestamps/.", self._contradiction(at.item))

    def do_unclick(self, at: Place) -> Reply:
        """Remove the click on this step."""
        with self.editing(at, Clicks(self.study, at.item.video), "removal of a click") as clicks:
            if not (removed := _clicks_near(at, clicks)):
                raise InputError("There is no click here. ↑ and ↓ go to the clicks.")
            clicks[removed] = UNLABELLED
        return self.saved(at, "Saved in timestamps/.")

    def do_fit(self, _: Place) -> Iterator[Reply]:
        """Fit `ours` to the labels so far, and keep its opinion of every video."""
        yield {"progress": "Loading the model…"}
        from sparsesurg.annotation.refit import Refit

        refit = Refit(self.study, self.models)
        for progress in refit.run():
            yield {"progress": progress}
        self._fitted = refit.opinions
        status = (
            f"Predicted {_counted(len(self._fitted), 'video')}. n goes to the next useful click."
        )
        yield {"status": status, "changed": True}

    # ---- The timeline

    def do_drag(self, at: Place, start: int, to: int) -> Reply:
        """Move the boundary at `start`."""
        with self.editing(at, self._timeline(at.item), "move of a boundary") as phases:
            phases[min(start, to) : max(start, to)] = phases[start if to < start else start - 1]
        return self.saved(at, DRAFTED, self._contradiction(at.item))

    def do_begin(self, at: Place, phase: int) -> Reply:
        """Start a phase here, lasting until the next boundary."""
        with self.editing(at, self._timeline(at.item), "start of a phase") as phases:
            _, length, _ = segments(phases[at.index :])[0]
            phases[at.index : at.index + length] = phase
        return self.saved(at, DRAFTED, self._contradiction(at.item))

    def do_predict(self, at: Place) -> Reply:
        """Start the draft again from the prediction."""
        with self.editing(at, self._timeline(at.item), "use of the prediction") as phases:
            phases[:] = self._opinion(at.item).phases
        return self.saved(at, "The draft is now the prediction.", self._contradiction(at.item))

    def do_approve(self, at: Place) -> Reply:
        """Save the timeline as the video's labels."""
        with self.editing(at, self._timeline(at.item, ApprovedTimeline), "saving") as phases:
            if phases.max() == UNLABELLED:
                raise InputError("The timeline is empty, so there is nothing to save.")
        return self.saved(at, "Saved in phases/.", self._contradiction(at.item))

    # ---- Tools. Marking one says of an unmarked frame that the others are out of view.

    def do_tool(self, at: Place, tool: int) -> Reply:
        """Switch a tool on this step. UNLABELLED switches them all off."""
        with self.editing(at, Presence(self.study, at.item.video), "mark of a tool") as presence:
            step = at.item.step_at(at.index)
            if tool == UNLABELLED:
                presence[step] = 0
            else:
                _mark(presence[step.start : step.stop], tool, presence[at.index, tool] != 1)
        return self.saved(at, "Saved in tools/.")

    def do_range(self, at: Place, tool: int, start: int, end: int, value: int) -> Reply:
        """Mark a tool over a range as in view or not. UNLABELLED unmarks every tool there."""
        with self.editing(at, Presence(self.study, at.item.video), "range of a tool") as presence:
            if value == UNLABELLED:
                presence[start:end] = UNLABELLED
            else:
                _mark(presence[start:end], tool, value)
        return self.saved(at, "Saved in tools/.")

    def do_carry(
        self, at: Place, source: int | None = None, tools: list[int] | None = None
    ) -> Reply:
        """Extend the `tools` that were switched at `source` up to this step.

        Unmarked frames take all of the source's marks. With no source, it is the last marked frame.
        """
        with self.editing(at, Presence(self.study, at.item.video), "carry of tools") as presence:
            marked = (presence != UNLABELLED).any(1)
            if source is None and not marked[at.index] and marked[: at.index].any():
                source = int(np.flatnonzero(marked[: at.index])[-1])
            if source is None or not marked[source]:
                raise InputError("Switch a tool where the stretch starts, then carry it.")
            first, last = (at.item.step_at(index) for index in sorted((source, at.index)))
            stretch = slice(first.start, last.stop)
            presence[stretch][~marked[stretch]] = presence[source]
            presence[stretch, tools or []] = presence[source, tools or []]
        return self.saved(at, "Saved in tools/.")

    # ---- Helpers

    @contextmanager
    def editing(
        self, at: Place, layer: Layer, title: str, adds: bool = False
    ) -> Iterator[np.ndarray]:
        """Names that only the files hold go into study.yaml first, or edits could reorder them."""
        for task in ("phase", "tool"):
            if not self.study.declared[f"{task}s"] and (names := class_names(self.study, task)):
                self.add_names(**{f"{task}s": names})
        with super().editing(at, layer, title, adds) as values:
            yield values

    def _classes(self, task: str) -> list[dict[str, str]]:
        names, shade = class_names(self.study, task), tool_colour if task == "tool" else colour
        return [{"name": name, "colour": shade(position)} for position, name in enumerate(names)]

    def _opinion(self, item: Item) -> Opinion:
        fitted = self._fitted.get(item.video)
        return fitted or read_opinion(self.study, item.video, self.run, self.adviser)

    def _timeline(self, item: Item, kind: type[Timeline] = Timeline) -> Timeline:
        return kind(self.study, item.video, self.state / "drafts", self._opinion(item).phases)

    def _advice(self, item: Item) -> list[Advice]:
        clicks = Clicks(self.study, item.video).read()
        advice = dict(unanswered(item, self._opinion(item), clicks, self.state))
        return sorted((advice | dict.fromkeys(self._conflicts(item, clicks), "conflict")).items())

    def _conflicts(self, item: Item, clicks: np.ndarray) -> list[int]:
        timeline, origin = self._timeline(item).with_origin()
        return [] if origin == "predicted" else conflicts(clicks, timeline)

    def _contradiction(self, item: Item) -> str:
        count = len(self._conflicts(item, Clicks(self.study, item.video).read()))
        return (
            f"The timeline contradicts {_counted(count, 'click')}: n goes there." if count else ""
        )


def _clicks_near(at: Place, clicks: np.ndarray) -> list[int]:
    clicked = np.flatnonzero(clicks != UNLABELLED)
    return clicked[at.item.nearest_step(clicked) == at.item.nearest_step(at.index)].tolist()


def _mark(presence: np.ndarray, tool: int, value: int) -> None:
    presence[(presence == UNLABELLED).all(1)] = 0
    presence[:, tool] = value


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
