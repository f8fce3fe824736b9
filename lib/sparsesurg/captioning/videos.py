"""Captions for whole videos: cut into windows, cached window by window, and merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from sparsesurg import defaults
from sparsesurg.captioning.local import QUESTION, SLOTS, Generator, PhrasePicker
from sparsesurg.captioning.remote import Gemini, OpenAI
from sparsesurg.captioning.window import PROMPT, RESUME, Captioner, NoReply, Window, read_reply
from sparsesurg.errors import InputError, suggestion
from sparsesurg.features.cache import digest, model_key, video_key
from sparsesurg.files import atomic
from sparsesurg.models.text import CLIP
from sparsesurg.progress import progress
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop
from sparsesurg.study.captions import WINDOW, Caption, read_captions
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views import gate

VERSION = 2  # raise it when a window's pictures or a local captioner's replies change
AT_ONCE = 4  # requests to a server
MOST_FAILURES = 5  # windows in a row, after which a run stops
MODELS = {
    "clip": CLIP,
    "vlm": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "gemini": "gemini-flash-latest",
    "openai": "",
    "none": "",
    "oracle": "",  # reads labels, not pictures: see oracle.py
}


def pick_captioner(
    name: str, model: str, url: str, frames: int, device: torch.device
) -> Captioner | None:
    """A back end by name. Nothing is loaded or contacted until a window needs it."""
    if name not in MODELS:
        raise InputError(f"There is no captioner '{name}'. {suggestion(name, MODELS)}")
    if url and (name not in ("gemini", "openai") or not url.startswith(("http://", "https://"))):
        raise InputError("caption_url is an http(s) address, for captioner=gemini or openai.")
    model = model or MODELS[name]
    if name in ("none", "oracle"):
        return None
    if not model:
        raise InputError("captioner=openai needs caption_model, the server's name for a model.")
    if name in ("gemini", "openai"):
        return (Gemini if name == "gemini" else OpenAI)(model, url, frames)
    kind, words = (Generator, QUESTION) if name == "vlm" else (PhrasePicker, SLOTS)
    return kind(model, digest(name, model_key(model), words), device)


@dataclass(frozen=True)
class _Job:
    """One window: which frames it shows, and where its reply is kept."""

    video: Video
    start: int
    length: int
    frames: list[int]
    path: Path

    def captions(self) -> list[Caption]:
        reply = self.path.read_text("utf-8") if self.path.is_file() else ""
        return read_reply(reply, self.start, self.length)


def caption_videos(
    study: Study, videos: Sequence[Video], captioner: Captioner | None
) -> tuple[dict[Video, list[Caption]], list[str]]:
    """Each video's captions, and what went wrong in each failed window. A study's own files win."""
    captions = {video: read_captions(study, video) for video in videos}
    if captioner is None:
        return captions, []
    bare = [
        video for video in videos if video not in study.labels["captions"] and not video.precomputed
    ]
    jobs = [job for video in bare for job in _plan(study, video, captioner)]
    waiting = {position: job for position, job in enumerate(jobs) if not job.path.is_file()}
    failures = _ask_all(study, waiting, captioner) if waiting else []
    if jobs and len(failures) == len(jobs):
        raise InputError(f"No window could be captioned. {failures[0]}")
    for job in jobs:
        captions[job.video] += job.captions()
    return captions, failures


def _plan(study: Study, video: Video, captioner: Captioner) -> Iterator[_Job]:
    seconds, content = int(video.times[-1]) + 1, video_key(video)
    windows = {}
    for start in range(0, seconds, WINDOW):
        length = min(WINDOW, seconds - start)
        count = captioner.picture_count(length)
        moments = start + (np.arange(count) + 0.5) * length / count
        inside = video.frames[(video.times >= start) & (video.times < start + length)]
        windows[start, length] = inside[video.nearest(moments, inside)] if len(inside) else inside
    allowed = np.concatenate(list(windows.values()))
    if captioner.remote:
        allowed = gate.allowed(study, video, allowed)
    for (start, length), chosen in windows.items():
        if frames := np.intersect1d(chosen, allowed).tolist():
            asked = (captioner.identity, PROMPT, study.procedure, start, length, frames, video.fps)
            path = defaults.cache() / "captions" / f"{digest(VERSION, content, asked)}.txt"
            yield _Job(video, start, length, frames, path)


def _windows(study: Study, jobs: Sequence[_Job], remote: bool) -> Iterator[Window]:
    """The jobs' windows, decoding each video once."""
    for video in dict.fromkeys(job.video for job in jobs):
        video_jobs, crop = [job for job in jobs if job.video == video], find_crop(video)
        frames = [frame for job in video_jobs for frame in job.frames]
        pictures = gate.pictures(study, video, frames) if remote else gate.blanked(video, frames)
        for job in video_jobs:
            scenes = {
                int(video.time_of(np.array(frame))) - job.start: picture[crop.rows, crop.columns]
                for frame, picture in islice(pictures, len(job.frames))
            }
            yield Window(study.procedure, job.length, scenes)


def _ask(job: _Job, window: Window, captioner: Captioner) -> str | None:
    """Cache a usable reply, or say why there is none."""
    try:
        reply = captioner(window)
        if not read_reply(reply, job.start, job.length):
            raise NoReply("the reply holds no usable segment")
    except NoReply as error:
        return f"{job.video.name}, {job.start}–{job.start + job.length} s: {error}"
    with atomic(job.path) as partial:
        partial.write_text(reply, "utf-8", errors="replace")
    return None


def _ask_all(study: Study, waiting: dict[int, _Job], captioner: Captioner) -> list[str]:
    """Ask for windows, which are given by their position among all, and list the failures."""
    jobs, workers = list(waiting.values()), AT_ONCE if captioner.remote else 1
    windows = _windows(study, jobs, captioner.remote)
    pairs = zip(progress(jobs, "caption windows"), windows, strict=True)
    outcomes = thread_map(lambda pair: _ask(*pair, captioner), pairs, workers)
    failures: dict[int, str] = {}
    for position, failure in zip(waiting, outcomes, strict=True):
        if failure:
            failures[position] = failure
        if all(position - back in failures for back in range(MOST_FAILURES)):
            raise InputError(f"{MOST_FAILURES} windows in a row failed, up to {failure}. {RESUME}")
    return list(failures.values())
