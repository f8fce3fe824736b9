"""The quick forms give what the plain ones give. Nothing here is timed."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from conftest import save_model, write_video

from sparsesurg.commands.cells import run_cells
from sparsesurg.evaluation.race import Race, eager
from sparsesurg.evaluation.race_results import tables
from sparsesurg.features.camera import Camera
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.models.encoder import frozen_encoder
from sparsesurg.models.mstcn import MSTCN
from sparsesurg.phantom.footage import footage
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.speed.cores import cores
from sparsesurg.speed.precision import has_int8
from sparsesurg.speed.threads import keep_to_cores, thread_map, workers
from sparsesurg.study import container
from sparsesurg.study.border import crop_of
from sparsesurg.study.folder import open_study


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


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


@pytest.mark.parametrize("length", [1, 2, 3])
def test_the_shortest_clips_get_the_gradient_of_float32(length):
    torch.manual_seed(0)
    network, clips = ClipCNN(32, 2, 16, 0), torch.randn(4, length, 32, 8, 8).unbind()

    def gradient():
        stray = [torch.full((2**n,), 1e30) for n in range(8, 20)]
        del stray
        loss = torch.cat(network(clips)).square().mean()
        return torch.autograd.grad(loss, network.blocks[0].conv.weight)[0]

    with eager():
        expected = gradient()
    assert max(gradient().dist(expected).nan_to_num(9) for _ in range(5)) < 0.3 * expected.norm()


@torch.no_grad()
def test_a_live_encoder_on_all_cores_gives_the_same_features(tmp_path, monkeypatch):
    monkeypatch.setattr("sparsesurg.models.encoder.has_int8", lambda _: True)
    monkeypatch.setattr("sparsesurg.speed.int8.FAITHFUL", -1)
    name = save_model(tmp_path, "vit_tiny_patch16_224", embed_dim=96, depth=2, num_classes=0)
    shared, live = (frozen_encoder(name, 64, torch.device("cpu"), callers) for callers in (0, 1))
    picture = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
    assert "Int8" in str(live)
    torch.testing.assert_close(live(picture), shared(picture), atol=0.05, rtol=0)


def encoders(name):
    pictures = torch.randint(256, (3, 64, 64, 3), dtype=torch.uint8)
    quick = frozen_encoder(name, 64, torch.device("cpu"))
    with torch.no_grad(), eager():
        return quick, pictures, frozen_encoder(name, 64, torch.device("cpu"))(pictures)


@pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="this processor has no VNNI")
@pytest.mark.parametrize("has_it", [True, False])
@torch.no_grad()
def test_integers_give_the_plain_features_in_any_batch(tmp_path, monkeypatch, has_it):
    if not has_it:
        monkeypatch.setattr("sparsesurg.speed.precision.has_bfloat16", lambda _: False)
    options = {"embed_dim": 96, "depth": 2, "init_values": 0.7, "reg_tokens": 2, "num_classes": 0}
    quick, pictures, expected = encoders(save_model(tmp_path, "vit_tiny_patch16_224", **options))
    assert type(quick.network.blocks[0]).__name__ == "Int8Blocks"
    assert sys.modules["openvino_telemetry"] is None
    for ours, plain in zip(quick(pictures), expected, strict=True):
        assert torch.cosine_similarity(ours, plain, -1).min() > 0.999
    alone = thread_map(torch.no_grad()(lambda one: quick(one)[0]), pictures.split(1), 3)
    torch.testing.assert_close(torch.cat(list(alone)), quick(pictures)[0], atol=0.05, rtol=0)


@pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="this processor has no VNNI")
@torch.no_grad()
def test_a_frozen_segmenter_sees_what_the_trained_one_does(tmp_path):
    options = {"embed_dim": 96, "depth": 8, "init_values": 0.3, "num_classes": 0}
    name = save_model(tmp_path, "vit_tiny_patch16_224", **options)
    trained = ToolSegmenter(ToolSegmenter.Config(name, 96, 2, size=64))
    frozen, pictures = trained.frozen(), 255 * torch.rand(2, 3, 64, 64)
    assert "Int8" in str(frozen)
    assert "Int8" not in str(trained)
    depths = [one.network.backbone(pictures) for one in (frozen, trained)]
    assert len(depths[0]) == 3
    for ours, plain in zip(*depths, strict=True):
        assert torch.cosine_similarity(ours, plain, -1).min() > 0.998


def test_a_network_that_integers_would_change_stays_plain(encoder, fpn_encoder, monkeypatch):
    monkeypatch.setattr("sparsesurg.speed.int8.FAITHFUL", 1)
    for name in (encoder, fpn_encoder):
        assert "Int8" not in str(encoders(name)[0])


def test_thread_map_keeps_the_order_the_cores_and_the_faults():
    threads, meeting = torch.get_num_threads(), threading.Barrier(2, timeout=60)
    assert list(thread_map(lambda n: (meeting.wait(), n)[1], range(8), 2)) == list(range(8))
    with pytest.raises(ZeroDivisionError):
        list(thread_map(lambda n: 1 / n, [1, 0, 2]))
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("quota", "slurm", "openmp", "expected"),
    [(3, "", "", 3), (64, "4", "", 4), (64, "4", "2", 2), (2, "8", "4,2", 2), (2, "0", "", 2)],
)
def test_the_cores_are_those_of_the_tightest_limit(monkeypatch, quota, slurm, openmp, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: quota)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert cores.__wrapped__() == expected


@pytest.mark.parametrize(
    ("count", "openmp", "expected"), [(4, "", 3), (2, "", 1), (1, "", 1), (4, "4", 4)]
)
def test_an_operation_leaves_a_core_free_but_workers_take_all(monkeypatch, count, openmp, expected):
    given = []
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr("sparsesurg.speed.threads.cores", lambda: count)
    monkeypatch.setattr("sparsesurg.speed.threads.threadpool_limits", lambda n, _: given.append(n))
    monkeypatch.setattr("cv2.setNumThreads", given.append)
    monkeypatch.setattr("torch.set_num_threads", given.append)
    monkeypatch.setattr("torch.get_num_threads", lambda: 64)
    keep_to_cores()
    assert given == [expected] * 3
    assert workers() == count
    assert list(thread_map(lambda _: workers(), "ab")) == [1, 1]


@pytest.mark.parametrize(("given", "expected"), [(None, "PASSIVE 1000"), ("ACTIVE", "ACTIVE None")])
def test_threads_wait_without_spinning_unless_the_user_asks(monkeypatch, given, expected):
    names = ["OMP_WAIT_POLICY", "GOMP_SPINCOUNT"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    if given:
        monkeypatch.setenv(names[0], given)
    program = f"import os, sparsesurg; print(*map(os.getenv, {names}))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == expected


def test_a_large_picture_is_cropped_live_as_in_a_file():
    picture, camera = np.zeros((1080, 1920, 3), np.uint8), Camera()
    picture[:, 420:1500] = np.linspace(40, 255, 1080)[:, None]
    camera.see(picture, 0)
    assert np.array_equal(camera.square(224), crop_of([picture]).cut(picture, 224))


def test_skipping_and_leaping_give_the_frames_of_a_plain_decoding(phantom, tmp_path):
    video = footage(tmp_path / "a.mp4", open_study(phantom).videos[0], 36, 30)
    every = list(video.read(video.frames))
    assert len(every) == 800
    for wanted in (video.sample(1), [3, 198, 199, 200, 201, 700], [203], [216], [799]):
        assert all(map(np.array_equal, video.read(wanted), (every[n] for n in wanted), strict=True))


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
    assert [line.split()[1] for line in race.verdicts()] == ["far", "broken"]


def test_a_race_outlives_a_fault_and_tabulates_what_it_missed():
    race = Race(torch.device("cpu"))
    with race.attempt("broken"):
        raise ValueError("no card")
    race.note("wait", "ours", seconds=0.25, limit=0.1, frames_a_second=1234.5)
    race.note("work", "ours", seconds=2, peak_memory_mb=10)
    race.note("work", "plain", seconds=3, peak_memory_mb=20)
    race.judge("work", "plain", 2, 0.004, 0.1)
    assert race.verdicts() == [
        "MISSED: work, beside plain",
        "MISSED: wait",
        "FAILED: broken, with ValueError: no card",
    ]
    assert [table.splitlines()[2:] for table in tables(race)] == [
        ["| work | plain | 2 s | 3 s | 1.5 | 2 | 10; 20 | 0.004 |"],
        ["| wait | 250 ms | 100 ms |  |"],
        ["| wait | ours | frames a second | 1,234 |"],
    ]


@pytest.mark.parametrize(
    ("name", "settings", "rows"),
    [
        ("benchmarks", {"only": "transport, features, metrics", "scale": 0.01}, 7),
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
    assert scores.speedup.count() >= rows
    assert (scores.gap <= scores.allowed).sum() == scores.gap.count() >= 6
