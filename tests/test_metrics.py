from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, bootstrap
from sklearn import metrics

from sparsesurg.evaluation.paired import paired_difference, permutation_p
from sparsesurg.metrics.anticipation import countdowns
from sparsesurg.metrics.detection import detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.matching import legacy_f1
from sparsesurg.metrics.timelines import pooled_scores, segment_f1, segments, timeline_scores
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.study.video import Video


def test_frame_scores_are_scikit_learns_over_the_classes_in_the_truth():
    rng = np.random.default_rng(0)
    truth, guess = rng.integers(-1, 3, 300), rng.integers(1, 5, 300)
    scores, known = timeline_scores(truth, guess, "abcde"), truth >= 0
    assert scores["accuracy"] == metrics.accuracy_score(truth[known], guess[known])
    for name in ("jaccard", "f1", "precision", "recall"):
        options = {"labels": [0, 1, 2], "average": "macro", "zero_division": 0}
        expected = getattr(metrics, f"{name}_score")(truth[known], guess[known], **options)
        assert scores[name] == pytest.approx(expected)


def test_a_true_segment_is_claimed_once():
    truth, guess = np.repeat([0, 1], [10, 10]), np.repeat([0, 1, 0, 1], [4, 2, 4, 10])
    assert segment_f1(truth, guess, 0.25) == pytest.approx(2 * 2 / (2 + 4))
    assert segment_f1(truth, guess, 0.5) == pytest.approx(2 * 1 / (2 + 4))


def test_the_legacy_f1_is_the_mean_of_the_papers_sampling():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 0, 2], 30)
    guess = np.where(rng.random(120) < 0.55, truth, 3)
    draws = [rng.choice(guess[a : b + 1], (20_000, 15)) == c for a, b, c in segments(truth)]
    hits = sum((draw.sum(1) >= 8).mean() for draw in draws)
    assert legacy_f1([truth], [guess]) == pytest.approx(2 * hits / (3 + 4), abs=0.005)


def test_mask_scores_worked_by_hand():
    truth, guess = np.array([[1, 1, 1, 1, 0, 255]]), np.array([[0, 1, 1, 1, 2, 1]])
    scores = mask_scores(truth, guess, {1: "A", 2: "B", 3: "C"})
    assert (scores["tool_iou"], scores["miou"], scores["corloc"]) == (0.375, 0.75, 1)
    assert mask_scores(0 * truth, 0 * guess, {1: "A"}) == {}


def test_detection_worked_by_hand():
    a, b, far = [0.0, 0, 10, 10], [20.0, 0, 30, 10], [50.0, 50, 60, 60]
    truth = torch.tensor([a, b]), torch.tensor([[1, 0], [1, 0]])
    guess = torch.tensor([a, a, far, b]), torch.tensor([[0.9, 1], [0.8, 1], [0.7, 1], [0.6, 1]])
    missed = (torch.tensor([a]), torch.tensor([[1, 0]])), (torch.zeros(0, 4), torch.zeros(0, 2))
    # Right, duplicate, wrong, right, with three true boxes: (1 + 2/4) / 3. Class y has none.
    assert detection_map([(truth, guess), missed], "xy") == {"map": 0.5, ("map", "x"): 0.5}


def test_a_countdown_is_unknown_across_unlabelled_frames():
    waits = countdowns(np.array([0, 0, -1, 1]), np.array([0.0, 6, 8, 10]), 2, horizon=5)
    np.testing.assert_array_equal(waits[:, 1], [5, np.nan, np.nan, 0])


def test_intervals_resample_patients_not_frames():
    board, videos = Scoreboard(3), [Video(name, Path(), name) for name in "abcdef"]
    frames = [(video, {"accuracy": float(video.patient < "d")}) for video in videos]
    board.add("t", "once", frames)
    board.add("t", "often", frames * 100)
    once, often = board.table().itertuples()
    assert (once.seed, once.value, once.low, once.high) == (3, 0.5, 0.166667, 0.833333)
    assert (often.low, often.high) == (once.low, once.high)


def test_a_score_of_five_patients_has_no_interval():
    board, videos = Scoreboard(0), [Video(name, Path(), name) for name in "abcdef"]
    scores = [{"accuracy": n / 9, ("jaccard", "x"): n / 9 if n else np.nan} for n in range(6)]
    board.add("t", "m", zip(videos, scores, strict=True))
    assert board.table().low.notna().tolist() == [True, False, False]
    units = [list(zip(videos[:5], scores[start:], strict=False)) for start in (0, 1)]
    assert np.isnan(paired_difference(*units, "accuracy")[1:]).all()


def test_a_paired_interval_is_over_patients_and_absent_where_they_all_agree():
    values = np.random.default_rng(0).random((2, 12))
    a, b = (
        [(Video("v", Path(), f"p{n:02}"), {"iou": x}) for n, x in enumerate(row)] for row in values
    )
    expected = bootstrap([values[0] - values[1]], np.mean, n_resamples=10_000, rng=0)
    interval = paired_difference(a * 5, b, "iou")[1:]
    assert interval == pytest.approx(tuple(expected.confidence_interval), abs=1e-3)
    assert np.isnan(paired_difference(a, a, "iou")[1:]).all()


def test_the_verdict_says_what_is_live_and_who_was_scored():
    board, videos = Scoreboard(0), [Video(name, Path(), name) for name in "ab"]
    board.add("phase", "position", [(video, {"click_accuracy": 0.25}) for video in videos])
    board.add("phase", "ours", [(videos[0], {"click_accuracy": 0.5})])
    board.mark_live("phase", "ours")
    assert board.verdict() == (
        "- **Phases: accuracy at held-out clicks, 2 patients.** Ours, live, only 1 "
        "patient: 0.500; usual class at that point (baseline), offline: 0.250."
    )


@pytest.mark.parametrize("patients", [1, 2, 7, 12])
def test_the_permutation_test_counts_every_flip_with_its_ties(patients):
    differences = np.random.default_rng(patients).integers(-2, 6, patients)
    sums = np.array(list(product((-1, 1), repeat=patients))) @ differences
    assert permutation_p(differences / 7) == np.mean(np.abs(sums) >= abs(differences.sum()))


@pytest.mark.parametrize(("patients", "error"), [(36, 1e-12), (60, 0.003)])
def test_with_equal_differences_it_is_the_sign_test(patients, error):
    signs = np.where(np.arange(patients) % 3, 0.1, -0.1)
    expected = binomtest(patients // 3, patients).pvalue
    assert permutation_p(signs) == pytest.approx(expected, abs=error)


def test_segments_of_the_background_are_left_out_and_pooled_f1_adds_counts():
    truth, guess = np.repeat([0, 1, 0, 2], 5), np.repeat([0, 1, 1, 2], 5)
    whole, without = (timeline_scores(truth, guess, "abc", background) for background in (None, 0))
    assert (whole["edit"], whole["f1@50"]) == (0.75, 6 / 7)
    assert (without["edit"], without["f1@50"], without["accuracy"]) == (1, 1, 0.75)
    missed = np.array([1, 1]), np.array([0, 0])
    assert pooled_scores([(truth, guess), missed], "abc", 0)["f1@50"] == 2 * 2 / (4 + 1)
    assert "edit" not in timeline_scores(0 * truth, 0 * guess, "abc", 0)
