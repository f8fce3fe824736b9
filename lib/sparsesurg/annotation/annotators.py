"""Who corrects the clips of `active_masks`: a person, or a simulation from the study's masks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.annotation.rounds import instructions, open_round, private_folder, read_rounds
from sparsesurg.annotation.timings import FILE, compare_workflows, read_timings
from sparsesurg.errors import InputError
from sparsesurg.evaluation.tool_masks.task import FoldModels, Paper, Plan, ToolMasks
from sparsesurg.features.cache import content_key, digest, video_key
from sparsesurg.methods.instruments.data import Frame, masked_frames
from sparsesurg.methods.instruments.selection import representative_clips
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.resume import SavedRounds
from sparsesurg.pipeline.wording import counted
from sparsesurg.views import gate

Clips = Sequence[VideoClip]
Select = Callable[[Clips, int], list[VideoClip]]  # from the clips on offer, and how many to take
SHAPE = ("image_size", "width", "narrow", "top_space", "top_time", "alpha")
SCHEDULE = ("first_epochs", "round_epochs", "frames_per_epoch", "batch_clips", "learning_rate")


class Oracle:
    """What both kinds of annotator do. A fold's clips are given, so it never sees held-out ones."""

    def __init__(self, run: Experiment, logs: Iterable[Path] = ()) -> None:
        self.run = run
        other = [Path(run.settings.timings).expanduser()] if run.settings.timings else []
        self._timings = read_timings(*logs, *other)

    def plan(self, method: str, models: FoldModels, paper: Paper) -> Plan:
        """The clips that are corrected in each round."""
        raise NotImplementedError

    def masks(self, clips: Clips, plan: Plan) -> list[Frame]:
        """The frames whose masks `ours` may learn from."""
        return masked_frames(chain(*plan))

    def saved_rounds(self, method: str, clips: Clips, plan: Plan) -> SavedRounds:
        """Where one of the paper's networks is kept between processes."""
        return SavedRounds()

    def ask(self, task: ToolMasks, models: FoldModels, paper: Paper) -> None:
        """If a round is still to come, export it and end the notebook."""

    def times(self) -> dict[str, pd.DataFrame]:
        """Tables of any logged minutes."""
        if not len(log := self._timings):
            return {}
        minutes = (log.seconds / 60).groupby([log["round"], log.workflow])
        by_round = minutes.agg(clips="count", minutes_a_clip="mean").reset_index()
        return {"minutes": by_round, "workflows": compare_workflows(log)}

    def summary(self, plans: dict[str, Plan]) -> str:
        """A sentence on what was corrected."""
        raise NotImplementedError

    def _selector(self, models: FoldModels, paper: Paper) -> Select:
        selection, clips = self.run.settings.selection, models.fold.clips
        if selection == "cover":
            if not models.ours:
                raise InputError("selection=cover uses the probe of `ours`. Set methods=both.")
            return partial(representative_clips, models.ours.namer.probe, clips)
        rng = self.run.random_stream("selection")
        return partial(paper.select, rng, selection == "uniform", clips)


class Simulated(Oracle):
    """Reveals stored masks, in all its rounds at once."""

    def plan(self, method: str, models: FoldModels, paper: Paper) -> Plan:
        rounds, size = self.run.settings.rounds, self.run.settings.clips_per_round
        clips = models.fold.clips
        if not (clips and rounds):
            return []
        select = self._selector(models, paper)
        chosen = select([clip for clip in clips if len(clip.masked)], rounds * size)
        return [chosen[n * size : (n + 1) * size] for n in range(rounds)]

    def summary(self, plans: dict[str, Plan]) -> str:
        sizes = [f"{_size(plans[method])} for {method}" for method in self.run.methods]
        return f"A simulated annotator corrected {', and '.join(sizes)}." if self.run.trains else ""


class Person(Oracle):
    """Corrects one set of clips, which all methods share, between runs of the notebook."""

    def __init__(self, run: Experiment) -> None:
        """Ends the notebook if the last round is not finished."""
        self.state = run.state
        log = self.state / FILE
        super().__init__(run, [log] if log.is_file() else [])
        self.rounds = read_rounds(run.study, self.state)[: run.settings.rounds]
        if self.rounds and self.rounds[-1].waiting(run.study) and not run.settings.partial:
            run.skip(instructions(run.study, self.state, self.rounds[-1]), "waiting")

    def plan(self, method: str, models: FoldModels, paper: Paper) -> Plan:
        clips, plan = models.fold.clips, []
        for past in self.rounds:
            asked = {(video, frame) for video, frames in past.clips for frame in frames}
            plan.append(
                [c for c in clips if any((c.video, n) in asked for n in c.frames[c.masked])]
            )
        return plan

    def masks(self, clips: Clips, plan: Plan) -> list[Frame]:
        """Every mask of the training videos, whether or not a round asked for it."""
        return masked_frames(clips)

    def saved_rounds(self, method: str, clips: Clips, plan: Plan) -> SavedRounds:
        """Named after all that went into a round, so that a changed mask or setting retrains it."""
        if method == "control":  # each new round changes its first one
            return SavedRounds()
        settings = self.run.settings
        shape = [settings.seed, self.run.features.identity, *(getattr(settings, n) for n in SHAPE)]
        schedule = [*(getattr(settings, name) for name in SCHEDULE), settings.start_from]
        videos = [video_key(video) for video in dict.fromkeys(clip.video for clip in clips)]
        labels = [(clip.frames.tolist(), clip.tools.tolist()) for clip in clips]
        if settings.frame_presence:
            labels += [(clip.frames.tolist(), clip.presence.tolist()) for clip in clips]
        stems = []
        for number in range(len(plan) + 1):
            masks = [c.mask_files[n] for c in chain(*plan[:number]) for n in c.frames[c.masked]]
            repeats = [settings.repeats] if number else []  # the first epochs have no corrections
            name = digest(shape, schedule + repeats, videos, labels, content_key(masks), number)
            stems.append(private_folder(self.state) / "learners" / name)
        return SavedRounds(method, stems)

    def ask(self, task: ToolMasks, models: FoldModels, paper: Paper) -> None:
        run, number = self.run, len(self.rounds) + 1
        if number > run.settings.rounds:
            return
        if exported := read_rounds(run.study, self.state)[number - 1 :]:  # the cell is run again
            run.skip(instructions(run.study, self.state, exported[0]), "waiting")
        select = self._selector(models, paper)
        if chosen := self._next_clips(models.fold.clips, select):
            masks = (mask for clip in chosen for mask in _suggested(task, models, paper, clip))
            frames = [(clip.video, clip.frames.tolist()) for clip in chosen]
            current = open_round(run.study, self.state, number, frames, masks, task.legend)
            run.skip(instructions(run.study, self.state, current), "waiting")

    def summary(self, plans: dict[str, Plan]) -> str:
        size = _size(plans[self.run.methods[0]])
        summary = f"A person corrected {size} in {counted(len(self.rounds), 'round')}."
        if len(self.rounds) < self.run.settings.rounds:
            summary += " Every other training clip has a mask, or a frame that is withheld."
        return summary

    def _next_clips(self, clips: Clips, select: Select) -> list[VideoClip]:
        """Of the clips that have no mask, are in no round, and may be shown from end to end."""
        asked = {(v, n) for past in self.rounds for v, frames in past.clips for n in frames}
        offered = [clip for clip in clips if not len(clip.masked) and clip.key not in asked]
        count = self.run.settings.clips_per_round
        chosen = select(offered, count)
        if all(map(self._may_be_shown, chosen)):  # which spares the gate a look at all the others
            return chosen
        return select(list(filter(self._may_be_shown, offered)), count)

    def _may_be_shown(self, clip: VideoClip) -> bool:
        return len(gate.allowed(self.run.study, clip.video, clip.frames)) == len(clip.frames)


def open_oracle(run: Experiment) -> Oracle:
    """The annotator that the settings name. A checkpoint asks nobody."""
    return Person(run) if run.settings.annotator == "human" and run.trains else Simulated(run)


def _suggested(
    task: ToolMasks, models: FoldModels, paper: Paper, clip: VideoClip
) -> list[np.ndarray]:
    """What a person starts from: the masks of `ours`, which leave less to do, if it ran."""
    if models.ours:
        masks = task.predictor.masks(models.ours, clip)
        return [mask * np.isin(mask, clip.tool_ids) for mask in masks]  # a round is about tools
    refined = paper.refined(models.networks["paper"][-1], clip.patches(), clip.pictures())
    return [clip.to_mask(probs) for probs in refined]


def _size(plan: Plan) -> str:
    clips = list(chain(*plan))
    return f"{counted(len(clips), 'clip')} ({counted(len(masked_frames(clips)), 'mask')})"
