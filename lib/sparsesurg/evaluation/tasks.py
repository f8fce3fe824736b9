"""SurgMINT's tasks: which have labels, who is trained on, and who is scored."""

from collections.abc import Collection

import numpy as np

from sparsesurg.errors import InputError, suggestion
from sparsesurg.metrics.anticipation import countdowns
from sparsesurg.pipeline import links
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study.context import clip_offsets
from sparsesurg.study.instances import instance_names, read_instances
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.masks import mask_files
from sparsesurg.study.sampling import working_frames
from sparsesurg.study.splits import held_out_patients
from sparsesurg.study.video import Video

TIMELINES, REGIONAL = ("phase", "step"), ("instrument", "action")
TASKS = (*TIMELINES, "anticipation", "mask_fill", *REGIONAL)
# An earlier model's values serve, but may be set: a local file of weights can have moved.
INHERITED = ("flow", "fpn_encoder", "proposer", "video_model", "regions_per_frame", "min_trust")
WHAT_TO_ADD = (
    "Add key-frame masks as `masks/<video>/<frame>.png`, a timeline as `phases/<video>.csv` or "
    "`steps/<video>.csv`, or instruments as `regions/<video>.json`, for a training video."
)


class Tasks:
    """One split by patient serves every task. `labelled`, `train` and `test` list their videos."""

    def __init__(self, run: Experiment) -> None:
        if run.earlier:
            earlier = {"min_trust": 0} | run.earlier.settings  # older models ignored no pixel
            run.settings.fall_back_on({name: earlier[name] for name in INHERITED})
        self.run, self.videos, self.notes = run, run.study.videos, list[str]()
        study, videos, rate = run.study, self.videos, run.timeline_rate()
        self.sampled = {video: video.sample(rate) for video in videos}
        self.frames = {video: working_frames(study, video, rate) for video in videos}
        self.truth = {  # at every frame
            task: {video: timeline(study, video, task, video.frames) for video in videos}
            for task in TIMELINES
        }
        has_steps = any(labels.max() >= 0 for labels in self.truth["step"].values())
        finest = "step" if has_steps else "phase"
        self.anticipated = run.model.agree("anticipated", "" if run.earlier else finest)
        self.labelled = self._labelled()

        held_out = held_out_patients(videos, list(self.labelled.values()))
        learnable = [video for video in videos if run.trains and video.split == "train"]
        self.training = [video for video in learnable if video.patient not in held_out]
        self.scored = [v for v in run.unseen(videos) if v.patient in held_out or not run.trains]
        self.train = self._among(self.training)
        self.test = self._among(self.scored)
        self.train["mask_fill"] = self.labelled["mask_fill"] if run.trains else []  # its input
        if run.settings.timelines and run.trains:
            self._borrow_timelines()

        self.learned = self._choose()
        self.names = self._class_names()
        lengths = [video.times[-1] for video in self.train["anticipation"]] or [0]
        typical = max(1.0, round(float(np.median(lengths)) / 8))
        self.horizon = run.settings.resolve("horizon", float(run.settings.horizon or typical))

    def __str__(self) -> str:
        return "\n".join(
            f"{task}: {len(self.train[task])} videos to learn from, {len(self.test[task])} to score"
            for task in self.learned
        )

    @property
    def heads(self) -> list[str]:
        """The tasks of the paper's multi-task network; none if only ours is run."""
        with_paper = self.learned if "paper" in self.run.methods else []
        return [task for task in with_paper if task != "mask_fill"]

    @property
    def regional(self) -> list[str]:
        """`instrument` and `action`, if they are learned."""
        return [task for task in self.learned if task in REGIONAL]

    @property
    def region_heads(self) -> list[str]:
        """Those of the paper's heads that label regions."""
        return [task for task in self.heads if task in REGIONAL]

    @property
    def timelines(self) -> list[str]:
        """`phase` and `step`, if they are learned or anticipated."""
        anticipated = self.anticipated if "anticipation" in self.learned else None
        return [task for task in TIMELINES if task in self.learned or task == anticipated]

    def begin(self, *tasks: str) -> None:
        """`run.begin`, for those of some tasks that this run learns."""
        self.run.begin(*(task for task in tasks if task in self.learned))

    def operations(self, task: str) -> list[Video]:
        """The training videos that show a task's order and durations.

        An excerpt does so if it spans at least half of a typical whole video, or if none is whole.
        """
        videos = [v for v in self.train[task] if self.labels(task, v, self.sampled[v]).max() >= 0]
        typical = np.median([np.ptp(video.times) for video in videos if video.whole] or [0])
        return [video for video in videos if video.whole or np.ptp(video.times) >= typical / 2]

    def inputs_of(self, network: str) -> tuple[str, tuple[int, ...]]:
        """Prepare what a network reads, and give its kind and one frame's (C, H, W).

        `small` networks read the frozen encoder's patches; pretrained ones read pixels.
        """
        kind, first = "patches" if network == "small" else "pixels", self.videos[0]
        self.run.features.prepare(self.frames, kind)
        self.run.lap("features")
        return kind, self.run.features.read(kind, first, self.frames[first][:1]).shape[1:]

    def labels(self, task: str, video: Video, frames: np.ndarray) -> np.ndarray:
        """Some frames' phases or steps (−1 if unknown), or (T, C) countdowns (NaN if unknown)."""
        rows = video.frames.searchsorted(frames)
        if task != "anticipation":
            return self.truth[task][video][rows]
        labels = np.where(video.whole, self.truth[self.anticipated][video], -1)
        return countdowns(labels, video.times, len(self.names[task]), self.horizon)[rows]

    def remarks(self) -> list[str]:
        """What to say beside the scores."""
        remarks = list(self.notes)
        if "anticipation" in self.learned:
            subject = f"{self.anticipated.capitalize()}s"
            remarks.append(f"{subject} are anticipated {self.horizon:.0f} s ahead.")
        settings = self.run.settings
        if self.heads and not settings.causal:
            ahead = clip_offsets(settings.clip_frames, settings.clip_stride, causal=False)[-1]
            remarks.append(
                f"The paper's clips are centred, so its scores use {ahead:g} s of the future."
            )
        scores = self.run.scores.headline().drop_duplicates(["task", "method"])
        for task, rows in scores[scores.task.isin(self.heads)].groupby("task", sort=False):
            values = rows.set_index("method").value
            gain = values["paper"] - values.iloc[0]  # the baseline comes first
            if gain >= 0 if task == "anticipation" else gain <= 0:
                remarks.append(f"The paper's {task} head does not beat its baseline.")
        return remarks

    def _labelled(self) -> dict[str, list[Video]]:
        study, videos = self.run.study, self.videos
        labelled = {t: [v for v in videos if self.truth[t][v].max() >= 0] for t in TIMELINES}
        regions = {v: [r for f in read_instances(study, v).values() for r in f] for v in videos}
        return labelled | {
            "anticipation": [video for video in labelled[self.anticipated] if video.whole],
            "mask_fill": [video for video in videos if mask_files(study, video)],
            "instrument": [video for video in videos if regions[video]],
            "action": [video for video in videos if any(r.actions for r in regions[video])],
        }

    def _among(self, videos: Collection[Video]) -> dict[str, list[Video]]:
        return {task: [v for v in self.labelled[task] if v in videos] for task in TASKS}

    def _borrow_timelines(self) -> None:
        """Training videos that have only clicks take the phases that `timestamps` filled in."""
        source = links.earlier_run(self.run.settings.timelines, "timestamps", links.ORIGINS)
        bare = {v: v.frames for v in self.training if v not in self.labelled["phase"]}
        filled, shaped_by = links.filled_timelines(source, self.run.study, bare)
        if filled and shaped_by & {v.patient for task in TIMELINES for v in self.test[task]}:
            self.notes.append(
                "Filled timelines were left out: mark the scored patients `test` to use them."
            )
        elif filled:
            self.truth["phase"] |= filled
            self.train["phase"] += filled
            if self.anticipated == "phase":
                self.train["anticipation"] += filled
            self.notes.append(f"{len(filled)} training timelines were filled in from clicks.")

    def _choose(self) -> list[str]:
        """The tasks that `learn` names and that have labels, or else an earlier model's."""
        run, asked = self.run, _listed(self.run.settings.learn)
        if earlier := run.earlier:
            learned = _listed(trained := earlier.settings["learn"])
            if asked and asked not in (learned, _listed(earlier.automatic.get("learn", ""))):
                raise InputError(
                    f"{earlier.source} was trained with learn {trained}, not {', '.join(asked)}."
                )
        else:
            learned = [task for task in asked or TASKS if self.train[task]]
        run.settings.resolve("learn", ", ".join(learned))
        if run.trains and not any(self.train[task] for task in learned):
            wanted = f"No training video is labelled for {', '.join(asked)}. " if asked else ""
            run.skip(wanted + WHAT_TO_ADD)
        return learned

    def _class_names(self) -> dict[str, list[str]]:
        names = {task: class_names(self.run.study, task) for task in TIMELINES}
        names["instrument"], names["action"] = instance_names(self.run.study)
        names = {task: self.run.model.agree(f"{task}s", names[task]) for task in names}
        return names | {"anticipation": names[self.anticipated]}


def _listed(learn: str) -> list[str]:
    names = learn.replace(",", " ").split()
    for name in names:
        if name not in TASKS:
            raise InputError(f"learn={learn}: there is no task '{name}'. {suggestion(name, TASKS)}")
    return [task for task in TASKS if task in names]
