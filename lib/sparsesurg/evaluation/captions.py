"""A `tasot` run's captions and their features, as its settings ask for them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.captioning.features import text_features
from sparsesurg.captioning.oracle import oracle_captions
from sparsesurg.captioning.videos import caption_videos, pick_captioner
from sparsesurg.errors import InputError
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study.captions import Caption, write_captions
from sparsesurg.study.video import Video

Captions = dict[Video, list[Caption]]
ORACLE = ", with oracle captions"


def read_captions(
    run: Experiment, frames: Mapping[Video, np.ndarray], train_videos: Sequence[Video]
) -> tuple[Captions, dict[Video, Tensor], list[str]]:
    """The captions, each video's (T, E) features unless no text is read, and what went wrong."""
    settings = run.settings
    server = settings.caption_model, settings.caption_url, settings.caption_frames
    captioner = pick_captioner(settings.captioner, *server, run.device)
    if settings.caption_noise and settings.captioner != "oracle":
        raise InputError("caption_noise is for captioner=oracle.")
    encoders = settings.text_encoder, settings.second_text_encoder
    captions: Captions = {video: [] for video in frames}
    remarks: list[str] = []
    if settings.beta < 1 and any(encoders):
        if settings.captioner == "oracle":
            captions, remarks = _from_labels(run, list(frames))
        else:
            captions, failures = caption_videos(run.study, list(frames), captioner)
            remarks = [f"Captioning failed for {failure}." for failure in failures]
            for video in filter(captions.get, frames):
                write_captions(run.out / "captions", video, captions[video])
    run.lap("captions")

    texts = {}
    # An earlier model has settled whether text is read.
    if run.model.agree("text", not run.earlier and any(captions[v] for v in train_videos)):
        times = {video: video.time_of(frames[video]) for video in frames}
        texts = text_features(captions, times, *encoders, run.device)
    elif settings.beta == 0:
        raise InputError(
            "beta=0 uses only text, but there is none. Name a captioner, or raise beta."
        )
    run.lap("text")

    if silent := sum(int((~text.any(1)).sum()) for text in texts.values()):
        remarks.append(f"{silent} frames have no text.")
    return captions, texts, remarks


def _from_labels(run: Experiment, videos: Sequence[Video]) -> tuple[Captions, list[str]]:
    """They are never written to OUT, where they could be taken for a captioner's."""
    rng = run.random_stream("oracle captions")
    captions, right = oracle_captions(run.study, videos, run.settings.caption_noise, rng)
    if not any(captions.values()):
        run.skip("Oracle captions are made from tool labels: add `tools/<video>.csv`.")
    run.data = f"{run.data.removesuffix(ORACLE)}{ORACLE}"  # which every title and summary shows
    source = "The captions are an oracle, made from the tool labels of the scored videos too"
    return captions, [f"{source}; {right:.0%} of them are right."]


def some_captions(captions: Captions) -> pd.DataFrame | None:
    """Count them, and give a few from all over the study."""
    rows = [(v.name, c.start, c.end, c.text) for v in captions for c in captions[v]]
    table = pd.DataFrame(rows, columns=["video", "start (s)", "end (s)", "caption"])
    print(f"{len(table)} captions, {table.caption.nunique()} of them different.")
    pd.options.display.max_colwidth = 200
    return table[:: 1 + len(table) // 6] if rows else None
