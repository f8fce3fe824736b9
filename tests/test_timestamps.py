"""The timestamps notebook and its parts. Planted features stand in for most videos."""

import itertools
import math
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from notebooks import files, read_run

from sparsesurg.errors import InputError
from sparsesurg.evaluation.clicks import simulate_clicks
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.metrics.relaxed import relaxed_scores
from sparsesurg.metrics.timelines import confusion, segments
from sparsesurg.models.sahc import SAHC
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


def test_the_trainer_gets_clicks_only(run, planted, tmp_path):
    for path in (planted / "phases").iterdir():
        clicked = pd.read_csv(path).groupby("phase").nth(7)
        clicked.to_csv(planted / "timestamps" / path.name, index=False)
    run("timestamps", study=planted, out=tmp_path / "true")
    for path in (planted / "phases").iterdir():
        path.write_text("time,phase\n0,Close\n50,Open")
    run("timestamps", study=planted, out=tmp_path / "false")
    shutil.rmtree(planted / "phases")
    run("timestamps", study=planted, out=tmp_path / "none")
    true, false, none = (files(tmp_path / name) for name in ("true", "false", "none"))
    for name in true:
        if name.startswith(("predictions", "timelines", "model", "suggestions")):
            assert true[name] == false[name] == none[name]
    assert true["scores.csv"] != false["scores.csv"]
    assert b"click_accuracy" in none["scores.csv"]


def test_ours_finds_planted_phases_even_one_never_clicked_and_exports_them(run, planted, tmp_path):
    notebook = run("timestamps", study=planted, out=tmp_path / "out", missed_segments=1)
    assert score(notebook, "phase_fill", "ours") > 0.9 > score(notebook, "phase_fill", "midpoint")
    assert score(notebook, "phase", "ours") > 0.9 > score(notebook, "phase", "position")
    filled = pd.read_csv(tmp_path / "out/predictions/phase_fill/ours/v0.csv").label.map(NAMES.index)
    for exported in ("phases/v0.csv", "cholec80/v0-phase.txt"):
        shutil.copy(tmp_path / "out/timelines" / exported, planted / "phases/v0.csv")
        study = open_study(planted)
        read = labels.timeline(study, study.videos[0], "phase", study.videos[0].frames)
        assert read.tolist() == filled.tolist()


def test_a_contradicted_click_is_kept_and_flagged(run, planted, tmp_path):
    rows = pd.read_csv(planted / "phases/v0.csv").groupby("phase").nth(7)
    rows.loc[-1] = [1, "Close"]
    rows.to_csv(planted / "timestamps/v0.csv", index=False)
    run("timestamps", study=planted, out=tmp_path / "out")
    filled = pd.read_csv(tmp_path / "out/predictions/phase_fill/ours/v0.csv").label
    assert filled[rows.frame].tolist() == rows.phase.tolist()
    assert (filled[3:8] == "Open").all()


def test_the_causal_model_ignores_the_future(run, planted, tmp_path):
    def chances(name, **settings):
        notebook = run("timestamps", study=planted, out=tmp_path / name, **settings)
        return notebook.guesses["phase"][notebook.run.study.videos[4]]["paper"]

    before = {causal: chances(f"{causal}", causal=causal) for causal in (True, False)}
    vectors = np.load(planted / "videos/v4.npy")
    vectors[40:] = 9 - 5 * vectors[40:]
    np.save(planted / "videos/v4.npy", vectors)
    after = {
        causal: chances(f"again {causal}", checkpoint=tmp_path / f"{causal}") for causal in before
    }
    torch.testing.assert_close(before[True][:40], after[True][:40])
    assert not torch.allclose(before[True][40:], after[True][40:])
    assert not torch.allclose(before[False][:40], after[False][:40])


def test_out_of_body_frames_can_join_the_phase_before(run, planted, tmp_path):
    notebook = run("timestamps", study=planted, out=tmp_path / "out", merge_out_of_body=True)
    assert notebook.phases == ["Open", "Cut", "Close"]
    real = pd.read_csv(planted / "phases/v0.csv").phase.replace("Outside", "Cut")
    assert [notebook.phases[c] for c in next(iter(notebook.truth.values()))] == real.tolist()


def test_the_search_keeps_the_best_on_validation_clicks_it_never_trained_on(run, planted, tmp_path):
    notebook = run("timestamps", study=planted, out=tmp_path / "out", search=True, epochs=1)
    assert len({(one.tau, one.beta) for one in notebook.tried}) == 12
    assert notebook.paper.merit == max(one.merit for one in notebook.tried)
    assert [video.name for video in notebook.paper.split.val] == ["v3"]
    assert [video.name for video in notebook.paper.history[0]] == ["v0", "v1", "v2"]
    assert f"τ = {notebook.paper.tau}" in read_run(tmp_path / "out")["note"]


def test_sahc_reads_a_fine_tuned_network_and_its_checkpoint_does_too(run, phantom, small, tmp_path):
    study = shutil.copytree(phantom, tmp_path / "study")
    (study / "videos.csv").write_text("video,split\nop03,val\nop04,test")
    spatial = {"cnn": small["fpn_encoder"], "cnn_one_cycle": True, "cnn_focus": 2}
    out = tmp_path / "out"
    notebook = run("timestamps", study=study, out=out, temporal="sahc", fine_tuned=True, **spatial)
    assert isinstance(notebook.paper.network, SAHC)
    assert notebook.paper.network.enter.in_channels == notebook.spatials[0].classify.in_features
    run("timestamps", study=study, out=tmp_path / "again", checkpoint=out)
    path = "predictions/phase/paper/op04.csv"
    assert (out / path).read_text() == (tmp_path / "again" / path).read_text()
    with pytest.raises(InputError, match="always looks ahead"):
        run("timestamps", study=study, out=out, temporal="sahc", causal=True)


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
