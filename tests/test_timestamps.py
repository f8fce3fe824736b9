"""The timestamps notebook and its parts. Planted features stand in for most videos."""

import itertools
import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from notebooks import files, read_run

import sparsesurg
from sparsesurg.errors import InputError
from sparsesurg.evaluation.clicked import ClickedVideo, click_accuracy
from sparsesurg.evaluation.clicks import simulate_clicks
from sparsesurg.evaluation.matched import markov_decoder, single_frame_classifier
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.metrics.relaxed import relaxed_scores
from sparsesurg.metrics.timelines import confusion, segments
from sparsesurg.models.mstcn import convolve, drop_half
from sparsesurg.models.sahc import SAHC
from sparsesurg.pipeline.outputs import summary
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.study import labels
from sparsesurg.study.exports import chapters
from sparsesurg.study.folder import open_study

NAMES = ["Open", "Cut", "Outside", "Close"]
TRUTH = np.repeat([0, 1, -1, 0, 2], [20, 30, 5, 10, 40])


@pytest.fixture
def planted(tmp_path):
    """Five operations whose features show their phase through noise; v4 is the test patient."""
    root, rng = tmp_path / "planted", np.random.default_rng(0)
    for name in ("videos", "phases", "timestamps"):
        (root / name).mkdir(parents=True)
    (root / "study.yaml").write_text(f"phases: {NAMES}\nout_of_body: Outside")
    (root / "videos.csv").write_text("video,split\nv4,test")
    for n in range(5):
        truth = np.repeat(range(4), rng.integers(15, 60, 4))
        np.save(root / f"videos/v{n}.npy", 3 * np.eye(8)[truth] + rng.normal(size=(len(truth), 8)))
        table = pd.DataFrame({"frame": range(len(truth)), "phase": np.array(NAMES)[truth]})
        table.to_csv(root / f"phases/v{n}.csv", index=False)
    return root


def score(notebook, task, method):
    return notebook.run.scores.rows[task, method, "", "", "accuracy"][0]


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_each_segment_gets_its_clicks_away_from_its_ends(count):
    clicks = simulate_clicks(TRUTH, count, 0, "a")
    for start, end, phase in segments(TRUTH):
        central = clicks[start + (end - start) // 10 : end - (end - start) // 10]
        assert (clicks[start:end] >= 0).sum() == (central >= 0).sum() == count * (phase >= 0)
    assert (clicks == TRUTH)[clicks >= 0].all()
    assert np.array_equal(clicks, simulate_clicks(TRUTH, count, 0, "a"))
    assert not np.array_equal(clicks, simulate_clicks(TRUTH, count, 1, "a"))


def test_a_total_is_dealt_out_evenly_and_flaws_are_as_asked():
    def each(**options):
        clicks = simulate_clicks(TRUTH, 1, 0, "a", **options)
        return sorted((clicks[a:b] >= 0).sum() for a, b, phase in segments(TRUTH) if phase >= 0)

    assert (each(total=6), each(total=2)) == ([1, 1, 2, 2], [0, 0, 1, 1])
    assert each(missed=1) == [0, 1, 1, 1]
    truth = np.repeat([0, 1, 2], 20)
    for flaw in ("stray", "mistyped"):
        clicks = simulate_clicks(truth, 2, 0, "a", **{flaw: 1})
        assert (clicks != truth)[clicks >= 0].tolist() == [True] * 6


def test_the_losses_worked_by_hand(run, planted, tmp_path):
    notebook = run("timestamps", study=planted, out=tmp_path, until="def temporal_loss")
    probs, log = torch.tensor([[0.8, 0.2], [0.5, 0.5], [0.6, 0.4]]), math.log
    focal = notebook.focal_loss(probs.log(), torch.tensor([0, 1, 1]), torch.tensor([1, 0.5]), 2)
    assert focal == pytest.approx(-(0.04 * log(0.8) + 0.125 * log(0.5) + 0.18 * log(0.4)) / 2)
    one_hot = torch.tensor([[1.0, 0], [1, 0], [0, 1]])  # at β = ½, the weights are ⅔, ⅔ and 1
    balanced = notebook.balanced_cross_entropy(probs.log(), one_hot, 0.5, torch.ones(1))
    assert balanced == pytest.approx(-(2 * log(0.8) + 2 * log(0.5) + 3 * log(0.4)) / 7)
    masked = notebook.balanced_cross_entropy(probs.log(), one_hot, 0.5, one_hot[:, 1:] + 1)
    assert masked == pytest.approx(-(2 * log(0.8) + 2 * log(0.5) + 6 * log(0.4)) / 10)
    mask = notebook.confidence_mask(torch.tensor([0, -1, -1, -1, -1, 1, 1, 1]), 2)  # σ is 1
    assert mask[:, 0].tolist() == pytest.approx(1 + 2 * np.exp(-abs(np.arange(8) - 2.5)))
    assert notebook.confidence_mask(torch.tensor([-1, 1, 1]), 2).tolist() == [[1]] * 3
    assert notebook.smoothing_loss(torch.tensor([[0.0, 0], [1, -9]])) == (1 + 16) / 4
    rising = notebook.monotonicity_loss(probs.log(), torch.tensor([0, -1, 1]))
    assert rising == pytest.approx((log(0.6 / 0.5) + log(0.5 / 0.4)) / 2)


def test_the_trainer_gets_clicks_only_and_clicks_alone_give_a_headline(run, planted, tmp_path):
    (planted / "videos.csv").unlink()  # so it cross-validates
    for path in (planted / "phases").iterdir():
        clicked = pd.read_csv(path).groupby("phase").nth(7)
        clicked.to_csv(planted / "timestamps" / path.name, index=False)
    run("timestamps", study=planted, out=tmp_path / "true", folds=2)
    shutil.rmtree(planted / "phases")
    run("timestamps", study=planted, out=tmp_path / "none", folds=2)
    true, none = (files(tmp_path / name) for name in ("true", "none"))
    shared = [name for name in true if name.startswith(("predictions", "timelines", "suggest"))]
    assert [true[name] for name in shared] == [none[name] for name in shared] != []
    assert re.search(
        r"phase click_accuracy \(offline\).* ours (1|0\.9)", summary(tmp_path / "none")
    )


def test_a_held_out_patients_clicks_change_nothing_that_is_said_of_them(run, planted, tmp_path):
    (planted / "videos.csv").unlink()
    run("timestamps", study=planted, out=tmp_path / "a", folds=2, budgets=False)
    (planted / "phases/v0.csv").write_text("time,phase\n0,Close\n30,Open")
    run("timestamps", study=planted, out=tmp_path / "b", folds=2, budgets=False)
    before, after = (files(tmp_path / name / "predictions/phase") for name in "ab")
    for method in ("paper", "ours"):
        assert before[f"{method}/v0.csv"] == after[f"{method}/v0.csv"]
        assert before[f"{method}/v1.csv"] != after[f"{method}/v1.csv"]


def test_both_methods_beat_their_baselines_and_ours_is_exported(run, planted, tmp_path):
    sizes = {"epochs": 20, "width": 16, "learning_rate": 0.01, "budgets": False}
    notebook = run("timestamps", study=planted, out=tmp_path / "out", **sizes)
    for task, baseline in (("phase_fill", "midpoint"), ("phase", "position")):
        for method in ("paper", "ours"):
            assert score(notebook, task, method) > max(0.9, score(notebook, task, baseline) + 0.05)
    assert score(notebook, "phase_live", "ours") > score(notebook, "phase_live", "clock") + 0.1
    filled = pd.read_csv(tmp_path / "out/predictions/phase_fill/ours/v0.csv").label.map(NAMES.index)
    seconds = pd.read_csv(tmp_path / "out/durations.csv").query("video == 'v0'").seconds
    assert seconds.tolist() == np.bincount(filled).tolist()
    for exported in ("phases/v0.csv", "cholec80/v0-phase.txt"):
        shutil.copy(tmp_path / "out/timelines" / exported, planted / "phases/v0.csv")
        study = open_study(planted)
        read = labels.timeline(study, study.videos[0], "phase", study.videos[0].frames)
        assert read.tolist() == filled.tolist()


def test_matched_rows_change_no_other_and_show_what_time_adds(run, planted, tmp_path):
    sizes = {"epochs": 8, "width": 16, "learning_rate": 0.01, "budgets": False}
    run("timestamps", study=planted, out=tmp_path / "a", **sizes)
    notebook = run("timestamps", study=planted, out=tmp_path / "b", matched=True, **sizes)
    plain, matched = (files(tmp_path / name / "predictions") for name in "ab")
    assert plain.items() < matched.items()
    single = score(notebook, "phase", "single_frame")
    assert single > 0.6
    for method in ("no_diffusion", "paper_matched", "ours_matched"):
        assert score(notebook, "phase", method) > single
    assert score(notebook, "phase_fill", "ours_matched") > score(notebook, "phase_fill", "midpoint")


@pytest.mark.parametrize("phases", [[2], [0, 2], [0, 1, 3]])
def test_the_matched_models_take_clicks_that_miss_some_phases(phases):
    clicks = torch.tensor(phases).repeat_interleave(10)
    video = ClickedVideo("a", torch.eye(4)[clicks], clicks, clicks)
    probs = single_frame_classifier([video], 4)(video.features)
    assert probs.argmax(1).tolist() == clicks.tolist()
    probs[4] = torch.tensor([0.1, 0.5, 0.3, 0.1])
    assert markov_decoder([clicks], 4)(probs).argmax(1).tolist() == clicks.tolist()


def test_a_contradicted_click_is_kept_and_flagged(run, planted, tmp_path):
    rows = pd.read_csv(planted / "phases/v0.csv").groupby("phase").nth(7)
    rows.loc[-1] = [3, "Close"]
    rows.to_csv(planted / "timestamps/v0.csv", index=False)
    run("timestamps", study=planted, out=(out := tmp_path / "out"), methods="ours")
    filled = pd.read_csv(out / "predictions/phase_fill/ours/v0.csv").label
    assert filled[rows.frame].tolist() == rows.phase.tolist()
    assert (filled[5:8] == "Open").all()
    flagged = pd.read_csv(out / "suggestions.csv").query("advice == 'check'")
    assert flagged[["video", "frame"]].values.tolist() == [["v0", 3]]
    assert "contradict" in pd.read_csv(out / "review.csv").reason[0]


@pytest.mark.parametrize("causal", [True, False])
def test_with_causal_no_method_sees_the_future_and_the_scores_say_so(
    run, planted, tmp_path, causal
):
    run("timestamps", study=planted, out=tmp_path / "a", causal=causal, budgets=False, matched=True)
    timings = read_scores(tmp_path / "a").query("task == 'phase' and method == 'ours_matched'")
    assert set(timings.timing) == {"live" if causal else "offline"}
    vectors = np.load(planted / "videos/v4.npy")
    vectors[40:] = 9 - 5 * vectors[40:]
    np.save(planted / "videos/v4.npy", vectors)
    run("timestamps", study=planted, out=tmp_path / "b", checkpoint=tmp_path / "a")
    scores = read_scores(tmp_path / "b").query("task == 'phase'")
    for method in ("paper", "ours"):
        a, b = (pd.read_csv(tmp_path / n / f"probabilities/phase/{method}/v4.csv") for n in "ab")
        assert np.allclose(a[:40], b[:40], atol=1e-3) == causal
        assert not np.allclose(a[40:], b[40:], atol=1e-3)
        assert set(scores[scores.method == method].timing) == {"live" if causal else "offline"}


def test_out_of_body_frames_can_join_the_phase_before(run, planted, tmp_path):
    given = {"merge_out_of_body": True, "until": "ClickedVideos(run)"}
    data = run("timestamps", study=planted, out=tmp_path / "out", **given).data
    assert data.phases == ["Open", "Cut", "Close"]
    real = pd.read_csv(planted / "phases/v0.csv").phase.replace("Outside", "Cut")
    assert [data.phases[c] for c in next(iter(data.truth.values()))] == real.tolist()


def test_the_search_keeps_the_best_on_validation_clicks_it_never_trained_on(run, planted, tmp_path):
    given = {"search": True, "epochs": 1, "methods": "paper"}
    notebook = run("timestamps", study=planted, out=tmp_path / "out", **given)
    assert len({(one.tau, one.beta) for one in notebook.history}) == 12
    networks = [notebook.best.network, *(one.network for one in notebook.history)]
    accuracies = [click_accuracy(notebook.predict, n, notebook.validation) for n in networks]
    assert accuracies[0] == max(accuracies)
    assert [video.patient for video in notebook.validation] == ["v3"]
    assert [video.patient for video in notebook.training] == ["v0", "v1", "v2"]
    assert f"τ = {notebook.best.tau}" in read_run(tmp_path / "out")["note"]


def test_sahc_reads_a_fine_tuned_network_and_its_checkpoint_does_too(run, phantom, small, tmp_path):
    study = shutil.copytree(phantom, tmp_path / "study")
    (study / "videos.csv").write_text("video,split\nop03,val\nop04,test")
    spatial = {"cnn": small["fpn_encoder"], "cnn_one_cycle": True, "cnn_focus": 2}
    out, given = tmp_path / "out", {"temporal": "sahc", "methods": "paper", "study": study}
    notebook = run("timestamps", out=out, fine_tuned=True, **given, **spatial)
    assert isinstance(notebook.network, SAHC)
    assert notebook.network.project.in_channels == notebook.classifier.classify.in_features
    run("timestamps", study=study, out=tmp_path / "again", checkpoint=out)
    path = "predictions/phase/paper/op04.csv"
    assert (out / path).read_text() == (tmp_path / "again" / path).read_text()
    assert read_run(tmp_path / "again")["settings"]["temporal"] == "sahc"
    with pytest.raises(InputError, match="trained with temporal sahc, not mstcn"):
        run("timestamps", study=study, out=tmp_path / "again", checkpoint=out, temporal="mstcn")
    with pytest.raises(InputError, match="always looks ahead"):
        run("timestamps", out=out, causal=True, cnn_epochs=0, **given)


def test_a_released_checkpoint_predicts_as_it_did_and_can_be_trained_on(run, released):
    given = {"study": "study", "encoder": "encoder/model.safetensors"}
    run("timestamps", out="again", checkpoint="runs/timestamps", **given)
    loaded = sparsesurg.load("runs/timestamps").predict("study/videos/op04.mp4").timeline
    for method in ("paper", "ours"):
        path = f"predictions/phase/{method}/op04.csv"
        then, now = pd.read_csv(f"runs/timestamps/{path}"), pd.read_csv(f"again/{path}")
        pd.testing.assert_frame_equal(then, now, atol=5e-3)  # confidence varies by processor
    assert loaded.label.tolist() == then.label.tolist()
    run("timestamps", out="tuned", start_from="runs/timestamps", budgets=False, **given)
    assert sparsesurg.load("tuned").stream() is not None


@pytest.mark.parametrize(("causal", "padding"), [(True, (16, 0)), (False, (8, 8))])
def test_the_quick_layers_are_a_convolution_and_dropout(causal, padding):
    torch.manual_seed(0)
    layer, x = torch.nn.Conv1d(3, 4, 5, dilation=4), torch.randn(2, 11, 3)
    expected = layer(torch.nn.functional.pad(x.mT, padding)).mT
    torch.testing.assert_close(convolve(layer, x, causal), expected)
    dropped = drop_half(torch.ones(5000, 8))
    assert dropped.unique().tolist() == [0, 2]
    assert torch.allclose(dropped.T.cov(), torch.eye(8), atol=0.06)


def test_sahc_has_the_published_levels_and_size():
    network = SAHC(2048, 7, 64, 10)
    assert [out.shape[1] for out in network(torch.zeros(1, 1000, 2048))] == [35, 109, 332, 1000]
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(2.2e6, rel=0.02)
    assert network(torch.zeros(1, 1, 2048))[-1].shape == (1, 1, 7)


def test_onsets_and_absence_match_a_sum_over_every_cut():
    torch.manual_seed(0)
    evidence, onsets, durations = torch.randn(5, 3), torch.randn(5, 3), torch.tensor([1.0, 2, 3])
    absence, expected = torch.tensor([-1e4, 0.5, -1.0]), torch.zeros(5, 3)
    for cuts in itertools.combinations_with_replacement(range(6), 2):
        edges, weight = [0, *cuts, 5], 1
        for k, (a, b) in enumerate(itertools.pairwise(edges)):
            stay = durations[k] / (durations[k] + 2)
            gain = evidence[a:b, k].sum() + onsets[a : a + 1, k].sum()
            present = (b - a + 1) * stay ** (b - a) * (1 - stay) ** 2 * gain.exp()
            weight *= present + (a == b) * absence[k].exp()
        expected[range(5), np.repeat(range(3), np.diff(edges))] += weight
    chances, total = ordered_posterior(evidence, durations, onsets, absence)
    torch.testing.assert_close(chances, expected / expected[0].sum())
    assert total.item() == pytest.approx(math.log(expected[0].sum()), abs=1e-5)


def test_relaxed_boundaries_worked_by_hand():
    truth = np.array([3, 3, 3, 3, 3, 4, 4, 4, 4, 4])
    guess = np.array([0, 3, 3, 5, 3, 3, 3, 3, 4, 4])  # far off; two ahead at the end; three late
    corrected, legacy = (relaxed_scores(truth, guess, "abcdefg", 0.2, old) for old in (False, True))
    assert (corrected["accuracy"], corrected["jaccard", "d"]) == (0.8, 6 / 8)
    assert (legacy["accuracy"], legacy["jaccard", "e"]) == (0.8, 4 / 5)
    guess[0] = 3  # the script forgives frame 0 for frame 3's error, which now gains nothing
    assert relaxed_scores(truth, guess, "abcdefg", 0.2, True)["accuracy"] == 0.8
    assert relaxed_scores(truth, guess, "abcdefg", 0.2, False)["accuracy"] == 0.9
    assert confusion(np.array([0, 0, 1, -1]), np.array([0, 1, 1, 0]), 2).tolist() == [
        [1, 1],
        [0, 1],
    ]


def test_chapters_keep_names_as_text():
    assert chapters([(0, 3661.5, "a --> <b>\n& c")]) == (
        "WEBVTT\n\n1\n00:00:00.000 --> 01:01:01.500\na --&gt; &lt;b&gt; &amp; c\n"
    )


def test_odd_operations_are_scored_beside_the_headline(run, planted, tmp_path):
    notebook = run("timestamps", study=planted, out=tmp_path, methods="ours", odd_operations=True)
    rows = read_scores(tmp_path).query("task == 'phase' and method == 'ours'")
    accuracy = rows[rows.metric == "accuracy"].set_index("variant").value
    assert (accuracy[["stretched", "swapped", "cut", "late"]] > 0.7).all()
    headline = notebook.run.scores.headline().query("method == 'ours'")
    assert set(headline.variant) == {""}
