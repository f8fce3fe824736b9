import math

import ot
import pytest
import torch

from sparsesurg.kernels.transport import transport

SETTINGS = {"alpha": 0.3, "radius": 0.04, "epsilon": 0.07}


def dense(cost, alpha, radius, epsilon, balance):
    """The published iteration, with V and A written out."""
    n, k = cost.shape
    gaps = (torch.arange(n)[:, None] - torch.arange(n)).abs()
    v, a = ((gaps >= 1) & (gaps <= int(radius * n))).double() / radius, 1 - torch.eye(k).double()
    plan, step = torch.full((n, k), 1 / (n * k)).double(), None
    for _ in range(25):
        gradient = alpha * v @ plan @ a + (1 - alpha) * cost
        if math.isinf(balance):
            plan = (-gradient / epsilon).softmax(1)
            plan = plan / plan.sum(0) / k
        else:
            gradient += epsilon * plan.log() + balance * ((k * plan.sum(0)).log() + 1)
            step = step or 4 / gradient.max()
            plan = plan * (-step * gradient).exp()
            plan = plan / plan.sum(1, keepdim=True) / n
    return n * plan


@pytest.mark.parametrize(
    ("balance", "expected"),
    [
        (math.inf, [0.698, 0.698, 0.683, 0.698, 0.677, 0.546, 0, 0]),
        (0.05, [1, 1, 0.997, 1, 0.999, 0.995, 0.009, 0]),
    ],
)
def test_a_reference_vector(balance, expected):
    first = torch.tensor([0.2, 0.3, 0.6, 0.2, 0.3, 0.2, 0.8, 0.9])
    plan = transport(
        torch.stack([first, 1 - first], 1), **SETTINGS | {"radius": 0.25}, balance=balance
    )
    assert plan[:, 0].tolist() == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize("balance", [0.05, math.inf])
def test_prefix_sums_equal_the_dense_form_for_each_video_of_a_batch(balance):
    costs = torch.rand(2, 150, 5, generator=torch.manual_seed(0)) * torch.tensor([[[1]], [[2]]])
    for cost, plan in zip(costs, transport(costs, **SETTINGS, balance=balance), strict=True):
        expected = dense(cost.double(), **SETTINGS, balance=balance)
        torch.testing.assert_close(plan, expected.float(), atol=1e-4, rtol=0)


def test_without_the_temporal_term_it_is_pots_semi_relaxed_sinkhorn():
    cost = torch.rand(40, 4, generator=torch.manual_seed(0), dtype=torch.double)
    plan = transport(cost, alpha=0, radius=0.1, epsilon=0.07, balance=0.05, iterations=400)
    rows, columns = (torch.full((n,), 1 / n, dtype=torch.double) for n in cost.shape)
    expected = ot.sinkhorn_unbalanced(rows, columns, cost, 0.07, (math.inf, 0.05), stopThr=1e-12)
    torch.testing.assert_close(plan, 40 * expected, atol=1e-6, rtol=0)


def test_a_long_video_with_low_costs_stays_stable():
    truth = torch.arange(20_000) * 46 // 20_000
    cost = 0.05 * (1 - torch.eye(46)[truth])  # the published step is negative here
    plan = transport(cost, **SETTINGS | {"radius": 0.005}, balance=0.05)
    assert (plan.argmax(1) == truth).float().mean() > 0.99
    torch.testing.assert_close(plan.sum(1), torch.ones(20_000))
