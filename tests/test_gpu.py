"""The GPU path, as far as it can be checked without a card."""

from collections import Counter
from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import pytest
import torch
from notebooks import SCORED, read_run
from pretend import CUDA, pretend_gpu
from torch.optim.optimizer import register_optimizer_step_post_hook

from sparsesurg.speed.gpu import EAGER, replayed, send

# Enough steps for each loop to show what it does between two of them.
STEPS = {
    "timestamps": {"cnn_batch": 6},
    "active_masks": {"frames_per_epoch": 0, "batch_clips": 1, "rounds": 1, "predict_all": False},
    "surgmint": {"predict_all": False, "films": 0},
}


def test_the_pretend_gpu_refuses_a_misplaced_tensor_and_notes_each_wait():
    with pretend_gpu() as card:
        x = send([1.0, 2.0], CUDA)
        assert ((x + 1).device.type, card.waits) == ("cuda", [])
        with pytest.raises(RuntimeError, match="both the GPU and the CPU"):
            x + torch.ones(2)
        with pytest.raises(TypeError, match="NumPy"):
            x.numpy()
        assert (x.sum().item(), x.cpu().numpy()[0], len(x[x > 1])) == (3, 1, 1)
        assert len(card.waits) == 3


@pytest.mark.parametrize("name", SCORED)
def test_a_paper_runs_on_it_and_its_loops_never_wait_for_the_host(run, phantom, tmp_path, name):
    last, between = [None, 0], Counter()

    def stepped(optimiser, *_):
        if optimiser is last[0]:
            between.update(card.waits[last[1] :])
        last[:] = optimiser, len(card.waits)

    with pretend_gpu() as card, register_optimizer_step_post_hook(stepped):
        run(name, study=phantom, out=tmp_path, device="cuda", **STEPS.get(name, {}))
    assert (read_run(tmp_path)["status"], read_run(tmp_path)["device"]) == ("finished", "cuda")
    assert card.graphs > 0 or name == "timestamps"  # whose loops are plain PyTorch
    # Mask2Former matches its queries with SciPy.
    assert [wait for wait in between if "transformers" not in wait] == []


def test_a_step_is_run_once_then_recorded_then_replayed_on_each_calls_inputs(monkeypatch):
    calls, graphs = [], []

    def step(x, factor):
        calls.append(factor)
        result = torch.zeros_like(x)
        work = lambda: result.copy_(x * factor)  # noqa: E731
        if graphs:
            graphs.pop().replay = work  # recording runs nothing
        else:
            work()
        return result

    @contextmanager
    def recording(graph, *_, **__):
        yield graphs.append(graph)

    for name in ("Stream", "graph_pool_handle", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    for name, fake in {"stream": nullcontext, "device": nullcontext, "graph": recording}.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", MagicMock)
    fast = replayed(step, CUDA)
    found = [fast(torch.tensor([float(x)]), factor) for x in range(4) for factor in (2, 3)]
    assert torch.cat(found).tolist() == [0, 0, 2, 3, 4, 6, 6, 9]
    assert calls == [2, 3, 2, 3]
    monkeypatch.setenv(EAGER, "1")
    assert replayed(step, CUDA) is step
