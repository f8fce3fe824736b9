from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics

from sparsesurg.metrics.anticipation import countdowns
from sparsesurg.metrics.detection import detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.matching import legacy_f1
from sparsesurg.metrics.timelines import segment_f1, segments, timeline_scores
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
    board, videos = Scoreboard(3), [Video(name, Path(), name[0]) for name in ("a1", "a2", "b1")]
    board.add("t", "m", [(v, {"accuracy": float(v.patient == "a")}) for v in videos] * 100)
    board.add("t", "lone", [(v, {"accuracy": 0.5, "f1": np.nan}) for v in videos[:2]])
    first, lone = board.table().itertuples()
    assert (first.seed, first.value, first.low, first.high) == (3, 0.666667, 0, 1)
    assert np.isnan(lone.low)
