"""The active_masks notebook: its rounds, simulated and with a person."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from notebooks import files, read_run
from safetensors.numpy import load_file
from scipy.stats import bootstrap

from sparsesurg.annotation.rounds import read_rounds
from sparsesurg.commands.cli import main
from sparsesurg.evaluation.paired import paired_difference
from sparsesurg.models.fovea import Fovea
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.study.folder import open_study
from sparsesurg.study.video import Video


def test_a_simulated_run_scores_each_round_and_the_control_and_reports_no_minutes(
    run, phantom, tmp_path
):
    notebook = run(
        "active_masks",
        study=phantom,
        out=tmp_path,
        control=True,
        clip_frames=4,
        frames_per_epoch=0,
        predict_all=False,
    )
    chosen = [clip for clips in notebook.plans["paper"] for clip in clips]
    assert len(set(chosen)) == 4
    assert {clip.video.name for clip in chosen} == {"op03"}  # the one training video with masks
    scores = read_scores(tmp_path)
    assert {"round 0", "round 2", "minority", "no_crf", "boxes"} <= set(scores.variant)
    assert {"control", "paper − control"} <= set(scores.method)
    assert (pd.read_csv(tmp_path / "effort/rounds.csv").corrected_pixels > 0).all()
    assert list(files(tmp_path / "effort")) == ["rounds.csv"]
    first = {m: one.after[0].classify.weight for m, one in notebook.learners.items()}
    assert torch.equal(first["paper"], first["weak_only"])
    assert not torch.equal(first["paper"], first["control"])

    rare = [
        notebook.Clip(chosen[0].video, np.array([n]), np.eye(2)[[int(n == 0)]], [0])
        for n in range(20)
    ]
    picks = []
    for notebook.seed in range(200):
        picks += notebook.at_random(rare, 1)
    assert 80 < picks.count(rare[0]) < 120  # its weight of 1 equals the 19 others' 1/19 each


def test_a_person_is_waited_for_and_training_resumes_exactly(run, phantom, tmp_path):
    study, state, out = (
        shutil.copytree(phantom, tmp_path / "study"),
        tmp_path / "state",
        tmp_path / "out",
    )
    settings = {
        "study": study,
        "state": state,
        "annotator": "human",
        "clip_frames": 4,
        "predict_all": False,
    }
    for number in (1, 2):
        before = files(study)
        run("active_masks", out=out, **settings)
        exported = files(state)
        run("active_masks", out=out, **settings)  # too soon
        assert (files(study), files(state)) == (before, exported)
        assert read_run(out)["status"] == "waiting"
        assert f"Round {number} waits for" in read_run(out)["note"]
        export = state / f"rounds/round_0{number}/coco.json"
        main(["import", "coco", str(export), str(study), f"--state={state}", "--reviewed", "all"])
    (state / "timings.csv").write_text("round,clip,workflow,seconds\n1,a,correcting,90")
    rounds = read_rounds(open_study(study), state)
    assert len({(v.name, frames[0]) for one in rounds for v, frames in one.clips}) == 4
    assert all(video.split == "train" for one in rounds for video, _ in one.clips)

    run("active_masks", out=out, **settings)
    assert len(list(state.glob("rounds/learners/*"))) == 3  # so each round was trained once
    assert "A person corrected 4 clips" in read_run(out)["note"]
    assert pd.read_csv(out / "effort/minutes.csv").minutes_a_clip.tolist() == [1.5]
    shutil.rmtree(state / "rounds/learners")
    run("active_masks", out=tmp_path / "unbroken", **settings)
    resumed, unbroken = (load_file(o / "model.safetensors") for o in (out, tmp_path / "unbroken"))
    assert all(np.array_equal(resumed[key], unbroken[key]) for key in unbroken)


def test_a_fovea_that_keeps_every_patch_is_the_plain_encoder(encoder):
    pictures, interest = 255 * torch.rand(2, 64, 64, 3), torch.rand(2, 2, 2)
    plain = Fovea(encoder, 32, 1)
    plain.sparse, plain.encoder.network.patch_drop = False, torch.nn.Identity()
    torch.testing.assert_close(Fovea(encoder, 32, 1)(pictures, interest), plain(pictures, interest))
    seen = Fovea(encoder, 32, 0.25)(pictures[:1], torch.tensor([[[0.0, 1], [0, 0]]])).any(-1)
    assert seen[0, :2, 2:].all()
    assert seen.sum() == 4


def test_paired_intervals_are_scipys_over_patients_and_flag_constant_data(tmp_path):
    values = np.random.default_rng(0).random((2, 12))
    a, b = (
        [(Video("v", tmp_path, f"p{n:02}"), {"iou": x}) for n, x in enumerate(row)]
        for row in values
    )
    expected = bootstrap([values[0] - values[1]], np.mean, n_resamples=10_000, rng=0)
    assert paired_difference(a * 5, b * 5, "iou")[1:] == pytest.approx(expected.confidence_interval)
    assert np.isnan(paired_difference(a, a, "iou")[1:]).all()
