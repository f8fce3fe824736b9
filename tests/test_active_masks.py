"""The active_masks notebook: the paper's method, the rounds, and what the last release stored."""

import shutil
from itertools import chain
from math import log
from types import SimpleNamespace

import jupytext
import numpy as np
import pandas as pd
import pytest
import torch
from imports import ROOT
from notebooks import files, read_run
from PIL import Image
from planted_tools import FEATURES, GRID, SIDE, TOOLS, PlantedClip, planted_clips, tool_iou
from safetensors.numpy import load_file

import sparsesurg
from sparsesurg.annotation.rounds import read_rounds
from sparsesurg.commands.cells import run_cells
from sparsesurg.commands.cli import main
from sparsesurg.errors import InputError
from sparsesurg.evaluation.tool_masks.task import Paper
from sparsesurg.pipeline.resume import SavedRounds
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.study.folder import open_study
from sparsesurg.views import gate

QUICK = {"clip_frames": 4, "predict_all": False, "budgets": False}


@pytest.fixture(scope="module")
def notebook(run, phantom, tmp_path_factory):
    settings = QUICK | {"control": True, "budgets": True}
    return run("active_masks", study=phantom, out=tmp_path_factory.mktemp("both"), **settings)


def weights(out, method=""):
    tensors = load_file(out / "model.safetensors")
    return {key: value.tobytes() for key, value in tensors.items() if key.startswith(method)}


def masks(out, method, video="op04"):
    folder = out / "predictions/mask" / method / video
    return {int(path.stem): np.array(Image.open(path)) for path in folder.iterdir()}


def agreement(first, second):
    """The share of pixels with a tool in either that have the same in both."""
    assert first.keys() == second.keys()
    a, b = (np.stack([side[frame] for frame in first]) for side in (first, second))
    return (a == b)[(a > 0) | (b > 0)].mean()


def review(study, state, number):
    export = state / f"rounds/round_0{number}/coco.json"
    main(["import", "coco", str(export), str(study), f"--state={state}", "--reviewed", "all"])


def test_the_dual_loss_of_a_clip_worked_by_hand(notebook):
    settings = SimpleNamespace(top_space=0.5, top_time=0.5, alpha=0.1, frame_presence=False)
    logits = torch.tensor([[[[log(3), -log(3)]], [[5, 5]]], [[[0, -9]], [[5, 5]]]])  # (2, 2, 1, 2)
    tools = torch.tensor([1.0, -1])  # the best patch of the best frame has ¾; the second is unknown
    assert float(notebook.dual_loss(logits, tools, None, settings)) == pytest.approx(-log(0.75))
    drawn = -torch.ones_like(logits)
    drawn[0, 0, 0] = torch.tensor([1, 0.5])
    summed = -log(0.75) - (log(0.25) + log(0.75)) / 2
    loss = notebook.dual_loss(logits, tools, drawn, settings)
    assert float(loss) == pytest.approx(-log(0.75) + 0.1 * summed / 2)
    settings.frame_presence, by_frame = True, torch.tensor([[1.0, -1], [0, -1]])
    loss = notebook.dual_loss(logits, by_frame, None, settings)
    assert float(loss) == pytest.approx(-(log(0.75) + log(0.5)) / 2)


def test_an_epoch_has_every_clip_and_repeats_the_corrected_ones(notebook):
    clips, rng = planted_clips(10), np.random.default_rng(0)
    settings = SimpleNamespace(batch_clips=4, repeats=3, frames_per_epoch=0)
    seen = list(chain(*notebook.epoch(clips, {clips[0]: None}, rng, settings)))
    assert [seen.count(clip) for clip in clips] == [3] + [1] * 9
    settings.frames_per_epoch = 6  # two clips
    seen = list(chain(*notebook.epoch(clips, {clips[0]: None}, rng, settings)))
    assert (len(seen), seen.count(clips[0])) == (5, 3)


def test_with_each_frames_presence_a_tool_is_dropped_from_the_frames_without_it(notebook):
    def network(_):
        return (torch.tensor([4.0, 1]).view(2, 1, 1, 1),)

    network.bias = torch.tensor([-2.0])
    for by_frame, shown in ((False, [True, True]), (True, [True, False])):
        settings = SimpleNamespace(**notebook.settings.used() | {"frame_presence": by_frame})
        presence, _, probs = notebook.predict(network, None, settings)
        assert presence.tolist() == pytest.approx([0.8808], abs=1e-4)
        assert (probs.amax((1, 2, 3)) > 0).tolist() == shown


def test_the_crf_sees_the_picture_at_its_own_size():
    stripes = (255 * (torch.arange(16) // 2 % 2)).byte().view(1, 16, 1, 1).expand(1, 16, 16, 3)
    paper = Paper(None, lambda *_: (None, None, torch.zeros(1, 1, 8, 8)), lambda _, seen: seen)
    (seen,) = paper.refined(None, None, stripes)
    assert seen[0, :, 0].tolist() == [0, 255] * 4


def test_corrections_teach_the_paper_the_planted_shafts_that_weak_labels_miss(notebook):
    torch.manual_seed(0)
    train, test = planted_clips(24), planted_clips(9)
    changed = {"top_space": 0.06, "batch_clips": 6, "learning_rate": 0.01, "crf_size": SIDE}
    changed |= {"first_epochs": 2, "round_epochs": 8, "repeats": 10, "alpha": 10}
    settings = SimpleNamespace(**notebook.settings.used() | changed)

    def score(corrected):
        torch.manual_seed(0)
        network = notebook.ClipCNN(FEATURES, TOOLS, 12, 0)
        corrections = [{}, {clip: clip.coverage(GRID) for clip in corrected}]
        *_, last = notebook.active_learning(network, train, corrections, SavedRounds(), settings)
        return tool_iou(lambda clip: notebook.predict(last, clip.patches(), settings)[2], test)

    weak_only, paper = score([]), score(train[:18])
    assert paper > max(0.6, weak_only + 0.2)


def test_a_clip_with_a_rare_tool_is_chosen_as_often_as_all_the_others(notebook):
    clips = [PlantedClip(int(n == 0), length=1) for n in range(20)]
    rng = np.random.default_rng(0)
    weighted, uniform = (
        [notebook.sample_clips(rng, flat, clips, clips, 1)[0] for _ in range(200)].count(clips[0])
        for flat in (False, True)
    )
    assert uniform < 25 < 80 < weighted < 120  # its weight of 1 equals the others' 19 × 1/19


def test_a_simulated_run_scores_each_round_and_the_control_and_reports_no_minutes(notebook):
    out = notebook.run.destination
    chosen = [clip for clips in notebook.final.plans["paper"] for clip in clips]
    assert len(set(chosen)) == 4
    assert {clip.video.name for clip in chosen} == {"op03"}  # the one training video with masks
    scores = read_scores(out)
    assert {"round 0", "round 2", "minority", "no_crf", "boxes"} <= set(scores.variant)
    assert {"control", "paper − control", "mean_mask", "prevalence", "centre"} <= set(scores.method)
    assert (pd.read_csv(out / "effort/rounds.csv").corrected_pixels > 0).all()
    assert list(files(out / "effort")) == ["rounds.csv"]
    budgets = pd.read_csv(out / "budgets.csv").query("method == 'ours'").set_index("labels").amount
    assert 0 == budgets["presence only"] < budgets["a key frame a clip"] < budgets["all masks"]
    first = {name: rounds[0].classifier.weight for name, rounds in notebook.final.networks.items()}
    assert torch.equal(first["paper"], first["weak_only"])
    assert not torch.equal(first["paper"], first["control"])


def test_fitting_and_scoring_again_changes_nothing(notebook, monkeypatch):
    def results():
        written = files(notebook.run.destination)
        return {name: data for name, data in written.items() if name != "run.json"}

    before = results()
    cells = jupytext.read(ROOT / "notebooks/active_masks.py").cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    fitting = next(i for i, source in enumerate(code) if "run.begin" in source)
    monkeypatch.setattr("plotly.io.show", lambda *_, **__: None)
    exec(code[fitting], vars(notebook))
    with pytest.raises(InputError, match="no results yet"):
        exec(code[-1], vars(notebook))
    for source in code[fitting + 1 :]:
        exec(source, vars(notebook))
    assert results() == before


@pytest.mark.parametrize(
    ("method", "others"), [("ours", {"width": 4}), ("paper", {"our_steps": 1, "our_size": 32})]
)
def test_a_method_alone_is_what_it_is_beside_the_other(
    notebook, run, phantom, tmp_path, method, others
):
    settings = QUICK | others
    run("active_masks", study=phantom, out=tmp_path, methods=method, **settings)
    both = notebook.run.destination
    assert weights(tmp_path, method) == weights(both, method) != {}
    assert {"mean_mask", method} <= set(read_scores(tmp_path).query("metric == 'dice'").method)
    trained = {"ours": {"ours"}, "paper": {"paper", "weak_only"}}[method]
    assert {key.split("/")[0] for key in weights(tmp_path)} == trained
    assert {path.name for path in (tmp_path / "predictions/mask").iterdir()} == trained


def test_a_loaded_model_gives_the_runs_masks(notebook, phantom):
    out = notebook.run.destination
    result = sparsesurg.load(out).predict(phantom / "videos/op04.mp4")
    assert agreement(dict(result.masks()), masks(out, "ours")) == 1
    assert result.mask_classes == notebook.task.legend | {1: "Organ", 2: "Duct", 8: "Thread"}
    pd.testing.assert_frame_equal(
        result.tracks, pd.read_csv(out / "tracks/op04.csv"), check_dtype=False
    )


def test_tissue_is_predicted_for_a_new_patient_and_scored_beside_the_mean_mask(notebook):
    out = notebook.run.destination
    assert set(np.unique([*masks(out, "ours").values()])) & set(notebook.task.tissue)
    scores = read_scores(out).query("metric == 'tissue_iou' and variant == ''")
    assert set(scores[scores["class"] == "Organ"].method) == {"mean_mask", "ours"}


def test_every_frame_gets_a_mask_and_a_key_keeps_its_own(notebook, phantom, monkeypatch):
    monkeypatch.setattr("sparsesurg.inference.active_masks.KEY_RATE", 0)
    out = notebook.run.destination
    result = sparsesurg.load(out).predict(phantom / "videos/op04.mp4", every_frame=True)
    dense, sampled = (
        dict(result.masks()),
        dict(sparsesurg.load(out).predict(result.video.path).masks()),
    )
    assert list(dense) == result.video.frames.tolist() != list(sampled)
    assert agreement({frame: dense[frame] for frame in sampled}, sampled) == 1


def test_in_cross_validation_a_patients_labels_reach_neither_their_masks_nor_their_baseline(
    run, phantom, tmp_path
):
    study = shutil.copytree(phantom, tmp_path / "study")
    (study / "videos.csv").unlink()

    def held_out(out):
        task = run("active_masks", study=study, out=out, **QUICK).task
        (fold,) = (fold for fold in task.folds if "op04" in [video.name for video in fold.test])
        written = files(out / "predictions").items()
        return task.prevalence(fold).tolist(), {k: v for k, v in written if "op04" in k}

    before = held_out(tmp_path / "before")
    (study / "tools/op04.csv").write_text("time,Hook,Clipper\n0,0,1")
    for path in (study / "masks/op04").iterdir():
        Image.open(path).rotate(180).save(path)
    assert held_out(tmp_path / "after") == before
    assert weights(tmp_path / "before") != weights(tmp_path / "after")  # the final model has them


def test_a_person_is_waited_for_and_training_resumes_exactly(run, phantom, tmp_path):
    study = shutil.copytree(phantom, tmp_path / "study")
    state, out = tmp_path / "state", tmp_path / "out"
    settings = QUICK | {"study": study, "state": state, "annotator": "human", "methods": "paper"}
    for number in (1, 2):
        before = files(study)
        run("active_masks", out=out, **settings)
        exported = files(state)
        run("active_masks", out=out, **settings)  # too soon
        assert (files(study), files(state)) == (before, exported)
        assert read_run(out)["status"] == "waiting"
        assert f"Round {number} waits for" in read_run(out)["note"]
        review(study, state, number)
    (state / "timings.csv").write_text("round,clip,workflow,seconds\n1,a,correcting,90")
    rounds = read_rounds(open_study(study), state)
    assert len({(v.name, frames[0]) for past in rounds for v, frames in past.clips}) == 4
    assert all(video.split == "train" for past in rounds for video, _ in past.clips)

    run("active_masks", out=out, **settings)
    saved = list(state.glob("rounds/learners/*.paper.*"))
    assert len(saved) == 3  # so each round was trained once
    assert "A person corrected 4 clips" in read_run(out)["note"]
    assert pd.read_csv(out / "effort/minutes.csv").minutes_a_clip.tolist() == [1.5]
    for path in state.glob("rounds/learners/*"):
        path.write_bytes(b"damaged")
    run("active_masks", out=tmp_path / "unbroken", **settings)
    assert weights(out) == weights(tmp_path / "unbroken")


def test_a_person_is_offered_only_clips_that_the_gate_allows(run, phantom, tmp_path, monkeypatch):
    def allowed(study, video, frames):
        return np.array([n for n in frames if video.name == "op02" and n < 20], int)

    monkeypatch.setattr(gate, "allowed", allowed)
    settings = QUICK | {"state": tmp_path / "state", "annotator": "human", "methods": "ours"}
    run("active_masks", study=phantom, out=tmp_path / "out", **settings)
    ((video, frames),) = read_rounds(open_study(phantom), tmp_path / "state")[0].clips
    assert (video.name, frames) == ("op02", [0, 4, 8, 12])  # the next clip is partly withheld
    run("active_masks", study=phantom, out=tmp_path / "out", partial=True, **settings)
    assert "or a frame that is withheld" in read_run(tmp_path / "out")["note"]


def test_a_released_checkpoint_brings_its_settings_and_predicts_as_it_did(released, monkeypatch):
    monkeypatch.setenv("SPARSESURG_CACHE", str(released / "cache"))  # of features in float32
    earlier, given = released / "runs/active_masks", {"study": "study", "out": "again"}
    run_cells("active_masks", given | {"checkpoint": earlier, "predict_all": False})
    for method in ("weak_only", "paper", "ours"):
        assert agreement(masks(released / "again", method), masks(earlier, method)) > 0.995
    used = read_run(released / "again")["settings"]
    assert (used["width"], used["crf_size"]) == (8, 16)
    loaded = sparsesurg.load(earlier).predict("study/videos/op01.mp4")
    assert agreement(dict(loaded.masks()), masks(earlier, "ours", "op01")) > 0.995
    with pytest.raises(InputError, match="trained with width 8, not 4"):
        run_cells("active_masks", given | {"checkpoint": earlier, "width": 4})


def test_a_released_model_is_fine_tuned_from_its_tool_classifier(released):
    settings = {"rounds": 0, "first_epochs": 1, "our_steps": 2, "budgets": False}
    given = {"study": "study", "out": "tuned", "start_from": "runs/active_masks"}
    run_cells("active_masks", given | settings | {"predict_all": False})
    before, after = (
        load_file(f"{out}/model.safetensors") for out in ("runs/active_masks", "tuned")
    )
    moved = after["ours/namer.classifier.embed.weight"] - before["instruments/namer.enter.weight"]
    assert 0 < abs(moved).max() < 0.01


def test_a_released_round_goes_on_from_its_saved_networks(released):
    state = released / "state/study"
    settings = read_run(released / "runs/active_masks")["settings"] | QUICK
    settings |= {"annotator": "human", "clips_per_round": 1, "our_steps": 2, "out": "rounds"}
    settings |= {"state": state, "our_size": 64}
    del settings["focus"]
    (old,) = state.glob("rounds/learners/*")
    stored = load_file(old)
    run_cells("active_masks", settings)
    assert "Round 1 waits for 4" in read_run(released / "rounds")["note"]
    review(released / "study", state, 1)
    final = run_cells("active_masks", settings).final
    assert "Round 2 waits for" in read_run(released / "rounds")["note"]
    resumed = final.networks["paper"][0].classifier.weight.detach()
    assert np.array_equal(resumed, stored["paper/network/classify.weight"])
    (new,) = state.glob("rounds/learners/*.paper.*")
    assert load_file(new)["0/step"] > stored["paper/0/step"] > 0  # and so did its optimiser
