"""The quick forms give what the plain ones give. Nothing here is timed."""

import threading
from copy import deepcopy

import numpy as np
import pytest
import torch
from conftest import write_video
from torch import nn

from sparsesurg.commands.cells import run_cells
from sparsesurg.evaluation.race import Race, eager
from sparsesurg.models.descriptor import standardise
from sparsesurg.models.mstcn import MSTCN, Conv
from sparsesurg.phantom.footage import footage
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.speed.layers import half_dropout, quickened
from sparsesurg.speed.threads import thread_map
from sparsesurg.study import container
from sparsesurg.study.folder import open_study


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "shape",
    [(4, 6, (1, 2, 2), (1, 2, 2)), (4, 4, 3, (1, 2, 2), 1, 1, 4), (4, 4, 3, (1, 8, 8), 1, 1, 4)],
)
def test_a_quickened_3d_convolution_gives_the_same(shape):
    plain, x = nn.Conv3d(*shape), torch.randn(2, 4, 5, 9, 7)
    quick = quickened(deepcopy(plain))
    assert type(quick) is not nn.Conv3d
    torch.testing.assert_close(quick(x), plain(x))


@pytest.mark.parametrize(("ahead", "past"), [(8, 0), (0, 16)])
def test_the_temporal_convolution_is_torchs(ahead, past):
    layer, x = Conv(3, 4, 5, dilation=4, padding=ahead), torch.randn(2, 11, 3)
    expected = nn.Conv1d.forward(layer, nn.functional.pad(x.mT, (past, 0))).mT
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("has_it", [True, False])
def test_mixed_precision_follows_the_hardware_and_gives_float32(monkeypatch, has_it):
    monkeypatch.setattr("sparsesurg.speed.precision.has_bfloat16", lambda _: has_it)
    network, x = MSTCN(5, 3, 8, 3, 2, False).eval(), torch.randn(1, 40, 5)
    found = network(x)[-1]
    with eager():
        expected = network(x)[-1]
    assert found.dtype == torch.float32
    assert torch.equal(found, expected) is not has_it
    assert found.dist(expected) < 0.02 * expected.norm()


def test_half_dropout_drops_half_and_each_value_alone():
    factors = half_dropout(torch.empty(20_000, 9))
    assert factors.unique().tolist() == [0, 2]
    assert (factors.mean(0) - 1).abs().max() < 0.04
    assert (factors.T.corrcoef() - torch.eye(9)).abs().max() < 0.04


def test_standardising_distinct_rows_is_standardising_them_all():
    rows, said = (
        torch.randn(4, 3) * torch.tensor([[1], [0], [1], [1]]),
        torch.tensor([0, 0, 1, 3, 0]),
    )
    found = standardise(rows, said.bincount())[said]
    torch.testing.assert_close(found, standardise(rows[said]))


def test_side_by_side_keeps_the_order_the_cores_and_the_faults():
    cores, meeting = torch.get_num_threads(), threading.Barrier(2, timeout=60)
    assert list(thread_map(lambda n: (meeting.wait(), n)[1], range(8), 2)) == list(range(8))
    with pytest.raises(ZeroDivisionError):
        list(thread_map(lambda n: 1 / n, [1, 0, 2]))
    assert torch.get_num_threads() == cores


def test_skipping_and_leaping_give_the_frames_of_a_plain_decoding(phantom, tmp_path):
    video = footage(tmp_path / "a.mp4", open_study(phantom).videos[0], 36, 30)
    every = list(video.read(video.frames))
    assert len(every) == 750
    for wanted in (video.sample(1), [3, 248, 249, 250, 251, 700], [266], [749]):
        assert all(map(np.array_equal, video.read(wanted), (every[n] for n in wanted)))


@pytest.mark.parametrize("times", [np.arange(50) / 25, [*np.arange(45) / 25, 3, 3.5, 4]])
def test_the_index_gives_the_times_of_the_packets(tmp_path, monkeypatch, times):
    write_video(tmp_path / "v.mp4", times)
    quick = container.Container(tmp_path / "v.mp4")
    monkeypatch.setattr(container, "KEY", None)
    assert np.array_equal(quick.times, container.Container(tmp_path / "v.mp4").times)
    assert quick.times == pytest.approx(times, abs=1e-4)


def test_a_race_names_outputs_that_disagree():
    race = Race(torch.device("cpu"))
    for task, gap in (("near", 0.01), ("far", 0.2), ("broken", np.nan)):
        race.note(task, "ours", seconds=2)
        race.note(task, "plain", seconds=5)
        race.judge(task, "plain", 2, gap, 0.1)
    assert race.wide("speedup").speedup.tolist() == [2.5] * 3
    assert [line.split()[1] for line in race.verdicts()[3:]] == ["far", "broken"]


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("benchmarks", {"only": "transport, features, cnn, metrics", "scale": 0.05}, 8),
        ("gpu", {"skip": "architectures, loops", "device": "cpu", "scale": 0.01}, 1),
    ],
)
def test_the_timing_notebooks_compare_like_with_like(
    phantom, encoder, tmp_path, monkeypatch, name, settings, rows
):
    monkeypatch.setattr("sparsesurg.evaluation.race.ENOUGH", 1e-9)
    run_cells(
        name, {"study": phantom, "out": tmp_path, "encoder": encoder, "image_size": 64} | settings
    )
    scores = read_scores(tmp_path).pivot_table("value", ["task", "variant"], "metric")
    assert scores.speedup.count() == rows
    assert (scores.gap <= scores.allowed).sum() == scores.gap.count() >= 7
