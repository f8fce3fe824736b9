from itertools import combinations_with_replacement, product

import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sparsesurg.kernels import discriminant
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.kernels.diffusion import diffuse
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.kernels.warp import close_gaps, flow_confidence, warp


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_diffusion_equals_a_walk_from_each_click():
    for _ in range(200):
        guess, doubt = torch.randint(2, (6,)).repeat_interleave(4), torch.rand(24)
        clicks = torch.full((24,), -1).scatter(0, torch.randint(24, (3,)), torch.randint(2, (3,)))
        expected = clicks.clone()
        for at, way in product((clicks >= 0).nonzero()[:, 0].tolist(), (-1, 1)):
            t = at + way
            while 0 <= t < 24 and clicks[t] < 0 and guess[t] == clicks[at] and doubt[t] < 0.85:
                expected[t], t = clicks[at], t + way
        assert diffuse(clicks, guess, doubt, 0.85).tolist() == expected.tolist()


def test_the_ordered_posterior_sums_over_every_cut():
    evidence, durations = torch.randn(7, 3), torch.tensor([1.0, 4, 2])
    stay, marks = durations / (durations + 2), 0
    for cut in combinations_with_replacement(range(3), 7):
        path = torch.eye(3)[list(cut)]
        prior = (path.sum(0) + 1) * stay ** path.sum(0) * (1 - stay) ** 2
        marks += path * prior.prod() * (path * evidence).sum().exp()
    chances, total = ordered_posterior(evidence, durations)
    torch.testing.assert_close(chances, marks / marks[0].sum())
    torch.testing.assert_close(total, marks[0].sum().log())


def test_the_markov_posterior_sums_over_every_path():
    evidence, (first, last) = torch.randn(5, 3), torch.rand(2, 3)
    changes = torch.tensor([[9.0, 3, 1], [1, 9, 1], [0, 2, 9]])
    step = torch.tensor([[0.5, 0.375, 0.125], [0.125, 0.75, 0.125], [0, 0.2, 0.8]])
    marks = 0
    for path in map(list, product(range(3), repeat=5)):
        prior = first[path[0]] * step[path[:-1], path[1:]].prod() * last[path[-1]]
        marks += torch.eye(3)[path] * prior * evidence[range(5), path].sum().exp()
    chances = markov_posterior(evidence, torch.tensor([2.0, 4, 5]), changes, first, last)
    torch.testing.assert_close(chances, marks / marks[0].sum())


def test_the_discriminant_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(discriminant, "PULL", 0)
    labels = torch.randint(3, (200,))
    points, soft = torch.randn(200, 4) + labels[:, None], torch.eye(3)[labels]
    reference = LinearDiscriminantAnalysis("lsqr", discriminant.SHRINKAGE).fit(points, labels)
    ratios = discriminant.evidence(points, discriminant.moments(points, soft), scale=1).exp()
    assert (ratios * soft.mean(0)).numpy() == pytest.approx(
        reference.predict_proba(points), abs=1e-4
    )


CRF = {"smooth_width": 0.2, "edge_width": 0.5, "colour_width": 60, "iterations": 3}


def test_a_crf_without_pairs_returns_its_input():
    chance, picture = torch.rand(2, 5, 5), 255 * torch.rand(3, 5, 5)
    logits = dense_crf(chance, picture, smooth_weight=0, edge_weight=0, **CRF)
    torch.testing.assert_close(logits.sigmoid(), chance)


@pytest.mark.parametrize(("edge_weight", "tolerance"), [(0, 1e-5), (2, 0.02)])
def test_the_crf_is_close_to_an_all_pairs_computation(edge_weight, tolerance):
    torch.manual_seed(0)
    places = torch.tensor(list(product(range(24), repeat=2))) / 24
    inside = (places[:, 0] + places[:, 1] / 3 < 0.6).view(1, 24, 24)
    chance, picture = (
        0.3 * inside + 0.7 * torch.rand(1, 24, 24),
        150 * inside + 90 * torch.rand(3, 24, 24),
    )
    apart, unlike = (torch.cdist(x, x) ** 2 / 2 for x in (places, picture.flatten(1).T))
    kernels = [(-apart / 0.2**2).exp(), (-apart / 0.5**2 - unlike / 60**2).exp()]
    smooth, edges = (k / k.sum(0).outer(k.sum(0)).sqrt() for k in kernels)
    q = unary = torch.stack([chance.flatten(), 1 - chance.flatten()], 1)
    for _ in range(3):
        q = (unary.log() + (smooth + edge_weight * edges) @ q).softmax(1)
    logits = dense_crf(chance, picture, smooth_weight=1, edge_weight=edge_weight, **CRF)
    assert (logits.sigmoid().flatten() - q[:, 0]).abs().mean() < tolerance
    assert (chance.flatten() - q[:, 0]).abs().mean() > 3 * tolerance


def test_a_mask_follows_the_content_and_only_a_consistent_flow_is_trusted():
    mask = torch.zeros(1, 1, 20, 30)
    mask[..., 4:9, 5:12] = 1
    to_key = torch.tensor([-7.0, -3]).view(1, 2, 1, 1).expand(1, 2, 20, 30)
    torch.testing.assert_close(warp(mask, to_key), mask.roll((3, 7), (2, 3)))
    trusted = flow_confidence(to_key, -to_key)[0, 0] > 0.5
    assert trusted[3:, 7:].all()
    assert trusted.sum() == 17 * 23  # the rest came from outside the frame
    assert flow_confidence(to_key, 2 - to_key).max() < 0.5


def test_closing_fills_background_only_and_keeps_a_thread():
    ids = torch.zeros(9, 12, dtype=torch.long)
    ids[2:7, 2:7], ids[3, 3], ids[5, 5], ids[2:7, 9] = 1, 0, 2, 3
    closed = close_gaps(torch.eye(4)[ids].movedim(-1, 0)[None])[0].argmax(0)
    ids[3, 3] = 1
    assert closed.tolist() == ids.tolist()
