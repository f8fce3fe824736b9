"""The tasot notebook, on precomputed features with planted phases."""

import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from notebooks import files, read_run

import sparsesurg
from sparsesurg.captioning.oracle import oracle_captions
from sparsesurg.commands.cells import run_cells
from sparsesurg.errors import InputError
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.study.captions import Caption, write_captions
from sparsesurg.study.folder import open_study

FPS = 4


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Three phases of equal length, whose order changes from video to video."""
    root, rng = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    centres = rng.normal(size=(3, 16))
    for folder in ("videos", "phases"):
        (root / folder).mkdir()
    (root / "study.yaml").write_text("phases: [A, B, C]")
    (root / "videos.csv").write_text(f"video,centre,fps\na,X,{FPS}\nb,x,{FPS}\nc,Y,{FPS}\nd,,{FPS}")
    for name, order in zip("abcd", ([0, 1, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1]), strict=True):
        vectors = centres[np.repeat(order, 30 * FPS)] + 0.3 * rng.normal(size=(90 * FPS, 16))
        np.save(root / "videos" / f"{name}.npy", vectors.astype(np.float32))
        rows = [f"{30 * i},{30 * i + 30},{'ABC'[phase]}" for i, phase in enumerate(order)]
        (root / "phases" / f"{name}.csv").write_text("\n".join(["start,end,phase", *rows]))
    return root


@pytest.fixture(scope="module")
def tasot(run, tmp_path_factory):
    def call(study, out, **settings):
        given = {"sample_rate": 1, "state": out.parent / "state", "bins_per_cluster": 15}
        return run("tasot", study=study, out=out, **given | settings)

    return call


@pytest.fixture(scope="module")
def first(tasot, planted, tmp_path_factory):
    return tasot(
        planted,
        tmp_path_factory.mktemp("first") / "out",
        epochs=10,
        group_by="centre",
        matched=True,
    )


def accuracies(out):
    scores = read_scores(out).query("task == 'phase' and metric == 'accuracy'")
    return scores.set_index(["method", "variant"]).value


def test_the_loss_by_hand(first):
    mixed, prototypes = torch.tensor([[2.0, 0]]), torch.tensor([[3.0, 0], [3, 4]])
    loss = first.self_training_loss(mixed, prototypes, torch.tensor([[0.25, 0.75]]))
    assert loss == pytest.approx(math.log(math.exp(10) + math.exp(6)) - 0.25 * 10 - 0.75 * 6)


def test_both_methods_beat_the_equal_split(first):
    accuracy = accuracies(first.run.destination)
    assert min(accuracy["paper", "global"], accuracy["ours", "global"]) > 0.95
    assert accuracy["ours_matched", "global"] > 0.95
    assert accuracy["equal_split", "global"] == pytest.approx(0.5)
    history = first.run.losses["paper phase"]
    assert history[-1] < history[0] / 2
    parts = [
        accuracy["equal_split", f"global, centre={name}"] for name in ("X", "X", "Y", "unknown")
    ]
    assert np.mean(parts) == pytest.approx(0.5)


def test_a_listed_k_is_not_called_an_estimate(first):
    assert "Looked for 3 phases, as study.yaml lists." in read_run(first.run.destination)["note"]


def test_frames_between_the_sampled_ones_are_scored(tasot, planted, tmp_path):
    tasot(planted, tmp_path / "out", methods="ours", sample_rate=1 / 20)  # one is 10 s late
    assert accuracies(tmp_path / "out")["ours", "per_video"] <= 8 / 9 + 1e-6


def test_useless_text_is_weighed_and_left_out(tasot, first, planted, tmp_path):
    study = shutil.copytree(planted, tmp_path / "study")
    for video in open_study(study).videos:
        write_captions(study / "captions", video, [Caption(0, 90, "A surgical video.")])
    notebook = tasot(study, tmp_path / "out", methods="ours")
    assert abs(notebook.findings["phase"].text_gain) < 0.1
    assert "so it leaves it out" in read_run(tmp_path / "out")["note"]
    ours = [files(n.run.destination / "predictions/phase/ours") for n in (first, notebook)]
    assert ours[0] == ours[1] != {}
    assert not notebook.run.losses
    assert not (tmp_path / "out/predictions/phase/paper").exists()


def test_oracle_captions_follow_the_tools_as_far_as_the_noise_allows(tasot, planted, tmp_path):
    given = {"captioner": "oracle", "methods": "paper", "beta": 0, "epochs": 10}
    tasot(planted, tmp_path / "none", **given)
    assert "tools/" in read_run(tmp_path / "none")["note"]
    with pytest.raises(InputError, match="is for captioner=oracle"):
        tasot(planted, tmp_path / "none", caption_noise=0.5)

    root = shutil.copytree(planted, tmp_path / "study")
    (root / "tools").mkdir()
    for path in (root / "phases").iterdir():
        (root / "tools" / path.name).write_text(path.read_text().replace("phase", "tool"))
    tasot(root, out := tmp_path / "out", **given)
    assert accuracies(out)["paper", "global"] > 0.95
    assert read_run(out)["data"].endswith(", with oracle captions")
    assert "100% of them are right" in read_run(out)["note"]
    assert not files(out / "captions")

    study = open_study(root)
    (true, _), (half, right), (chance, lucky) = (
        oracle_captions(study, study.videos, noise, np.random.default_rng(0))
        for noise in (0, 0.5, 1)
    )
    video = study.videos[1]
    assert true[video][2:4] == [Caption(20, 30, "In view: B."), Caption(30, 40, "In view: C.")]
    assert 0.15 < lucky < 0.5 < right < 0.9
    assert set(half[video]) <= {*true[video], *chance[video]}


def test_a_name_typed_into_out_is_kept_and_reaches_new_videos(tasot, first, planted, tmp_path):
    out = shutil.copytree(first.run.destination, tmp_path / "out")
    form = out / "cluster_names.yaml"
    form.write_text(form.read_text().replace("name: ''", "name: Opening", 1))
    model = sparsesurg.load(out)
    result = model.predict(planted / "videos/a.npy", fps=FPS)
    saved = pd.read_csv(out / "predictions/phase/ours/a.csv")
    names = np.array(["Opening", "cluster 1", "cluster 2"])
    assert result.timeline.label.tolist() == names[saved.label].tolist()
    assert result.timeline.confidence.to_numpy() == pytest.approx(saved.confidence, abs=1e-3)

    np.save(tmp_path / "other.npy", np.random.default_rng(1).normal(size=(90, 16)))
    other = model.predict(tmp_path / "other.npy")
    assert (result.unfamiliar, other.unfamiliar) == (False, True)
    assert other.timeline.confidence.max() < 0.6

    tasot(planted, out, methods="ours", seed=1)
    assert "Opening" in (tmp_path / "state/cluster_names.yaml").read_text()
    assert "Opening" in (out / "timelines/phases/a.csv").read_text()
    durations = pd.read_csv(out / "durations.csv").query("phase == 'Opening'")
    assert durations.seconds.to_numpy() == pytest.approx([30] * 4, abs=1.5)
    assert not pd.read_csv(out / "review.csv").unfamiliar.any()


def test_one_video_with_no_labels_gets_a_timeline(tasot, planted, tmp_path):
    (tmp_path / "bare").mkdir()
    shutil.copy(planted / "videos/a.npy", tmp_path / "bare")
    tasot(tmp_path / "bare", tmp_path / "out", methods="ours", most_clusters=5)
    assert "3 phases, which is an estimate" in read_run(tmp_path / "out")["note"]
    assert pd.read_csv(tmp_path / "out/timelines/phases/a.csv").start.tolist() == [0, 120, 240]


def test_a_released_checkpoint_predicts_as_it_did_and_can_be_trained_further(released):
    def labels(out, method):
        return pd.read_csv(f"{out}/predictions/phase/{method}/op04.csv").label.tolist()

    given = {"study": "study", "state": "state/study", "device": "cpu"}
    run_cells("tasot", given | {"out": "again", "checkpoint": "runs/tasot"})
    for method in ("paper", "ours"):
        assert labels("again", method) == labels("runs/tasot", method)
    result = sparsesurg.load("runs/tasot").predict("study/videos/op04.mp4")
    assert result.timelines["phase"].probs.argmax(1).tolist() == labels("runs/tasot", "ours")
    run_cells("tasot", given | {"out": "further", "start_from": "runs/tasot", "methods": "ours"})
    assert np.mean(np.equal(labels("further", "ours"), labels("runs/tasot", "ours"))) > 0.5
