"""`sparsesurg predict` and `sparsesurg.load`, on recordings and folders as people keep them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import write_video
from notebooks import files

import sparsesurg
from sparsesurg.commands.cli import main
from sparsesurg.features.cache import model_key
from sparsesurg.inference.model import Model
from sparsesurg.inference.result import Result, Timeline
from sparsesurg.inference.skimming import can_skim
from sparsesurg.pipeline.saved import read_model, write_model
from sparsesurg.study.recordings import recordings


class FirstValue(Model):
    """A frame's class is its first feature."""

    def predict_video(self, video, features):
        probs = torch.eye(2)[features.frames(video, video.frames)[:, 0].long()]
        return Result(video, video.frames, {"phase": Timeline(probs, ["A", "B"])})


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cpu = torch.device("cpu")
    monkeypatch.setattr(sparsesurg, "load", lambda out, *_: FirstValue(read_model(out), cpu, ""))
    about = {"notebook": "toy", "settings": {"image_size": 1}, "automatic": {}}
    for name in ("model", "retrained"):
        networks = {"ours": torch.nn.Linear(1, 1)}
        write_model(Path(name), networks, facts={"encoder": "precomputed, 1 values"}, **about)

    def predicted(folder, model="model", **videos):
        Path(folder).mkdir(exist_ok=True)
        for name, labels in videos.items():
            np.save(f"{folder}/{name}.npy", np.array(labels)[:, None])
        main(["predict", model, folder, "--out", "out"])

    return predicted


def seconds_of_b():
    return (
        pd.read_csv("out/durations.csv").query("phase == 'B'").set_index("video").seconds.to_dict()
    )


def test_next_weeks_predictions_join_this_weeks(predict):
    predict("week1", a=[0, 1])
    Path("out/timelines/phases/a.csv").write_text("corrected")
    predict("week2", "model/model.safetensors", b=[1])
    assert seconds_of_b() == {"a": 1, "b": 1}
    assert files(Path("out/timelines/phases"))["a.csv"] == b"corrected"
    assert len(list(Path("out").glob("*/phase/ours/*.csv"))) == 4
    assert not Path("out/kept").exists()


def test_a_reused_name_or_another_model_moves_earlier_predictions_aside(predict):
    predict("week1", a=[0, 1], b=[1])
    predict("week2", a=[1, 1, 1])
    assert seconds_of_b() == {"a": 3, "b": 1}
    (kept,) = Path("out/kept").glob("*/predictions/phase/ours/*")
    assert (kept.name, pd.read_csv(kept).label.tolist()) == ("a.csv", ["A", "B"])
    predict("week3", "retrained", c=[1])
    assert seconds_of_b() == {"c": 1}
    assert len(list(Path("out/kept").glob("*/predictions/phase/ours/*"))) == 3


def test_a_damaged_recording_costs_the_others_nothing(predict):
    with pytest.raises(SystemExit, match=r"b\.npy holds NaN.*\n.*2 of 3"):
        predict("week", a=[1], b=[np.nan], c=[1, 1])
    assert seconds_of_b() == {"a": 1, "c": 2}


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "toy model has no masks for every frame"), (["--live"], "can't be live")],
)
def test_every_frame_needs_masks_and_later_frames(predict, flags, message):
    predict("week", a=[0, 1])
    with pytest.raises(SystemExit, match=message):
        main(["predict", "model", "week", "--out", "out", "--every-frame", *flags])
    assert seconds_of_b() == {"a": 1}


class Brightness(Model):
    """A frame's class is whether it looks unlike the first."""

    def predict_video(self, video, features):
        frames = video.sample(1)
        vectors = features.recording(video, frames).frames
        distances = (vectors - vectors[0]).norm(dim=1)
        probs = torch.eye(2)[(distances > distances.max() / 2).long()]
        return Result(video, frames, {"phase": Timeline(probs, ["A", "B"])})


def test_a_long_file_is_skimmed_and_its_changes_keep_their_second(tmp_path, encoder, monkeypatch):
    for part, (seconds, grey) in enumerate([(303, 60), (322, 220)]):
        picture = np.full((48, 64, 3), grey, np.uint8)
        write_video(tmp_path / f"a/part{part}.mp4", np.arange(2 * seconds) / 2, picture)
    settings, facts = {"image_size": 32, "sample_rate": 1}, {"encoder": model_key(encoder)}
    networks = {"ours": torch.nn.Linear(1, 1)}
    write_model(tmp_path, networks, notebook="toy", settings=settings, automatic={}, facts=facts)
    model, encoded = Brightness(read_model(tmp_path), torch.device("cpu"), encoder), []
    model.network.register_forward_pre_hook(lambda _, given: encoded.append(len(given[0])))
    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "cache"))
    skimmed = model.predict(tmp_path / "a")
    assert sum(encoded) < 100
    assert skimmed.segments.start.tolist() == [0, 303]
    assert skimmed.timeline.equals(model.predict(tmp_path / "a", thorough=True).timeline)
    assert sum(encoded) > 625
    assert not can_skim(skimmed.video, 2.5)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("a/part1.mp4 a/part2.mp4 b/b_Part1.mp4 b/b_Part2.mp4", "a b"),
        ("part1.mp4 part2.mp4", "week"),
        ("a_part1.mp4 b_part1.mp4", "a_part1 b_part1"),
        ("day1/a.mp4 day1/b.mp4 c.npy notes/todo.txt screenshot1.png", "a b c"),
        ("Videos/a.mp4 masks/a/0.png figure1.png", "a"),
        ("a.mp4 out/run.json out/predictions/mask/ours/a/0.png", "a"),
    ],
)
def test_recordings_are_found_as_people_keep_them(tmp_path, paths, expected):
    for path in (tmp_path / "week" / name for name in paths.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    assert sorted(video.name for video in recordings([tmp_path / "week"], None)) == expected.split()
