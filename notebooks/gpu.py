# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The GPU
#
# **Does this card give what the CPU gives, and do the fast paths pay on it?** `make gpu` runs this
# notebook. Its baseline is the same code as plain eager PyTorch in float32, on the same card, which
# is what the variable `SPARSESURG_EAGER` selects. `device=cpu` rehearses it without a card. A check
# that fails is reported at the end, and the others still run.

# %%
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import timm
import torch
import transformers
from IPython.display import Markdown
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import mse_loss
from torchvision.models.optical_flow import raft_large
from torchvision.models.video import mvit_v1_b

from sparsesurg import defaults
from sparsesurg.commands.cells import run_cells
from sparsesurg.commands.runner import resolve
from sparsesurg.errors import InputError
from sparsesurg.evaluation.race import Race, eager
from sparsesurg.evaluation.race_results import publish
from sparsesurg.features.chunks import Pass
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.kernels.transport import transport
from sparsesurg.kernels.warp import flow_confidence
from sparsesurg.methods.training import train
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.models.encoder import Encoder
from sparsesurg.models.flow import Raft
from sparsesurg.models.fpn import FPN, HighResFPN
from sparsesurg.models.mstcn import MSTCN
from sparsesurg.models.mvit import VideoBackbone
from sparsesurg.models.proposer import Proposer
from sparsesurg.models.sahc import SAHC
from sparsesurg.phantom.footage import footage
from sparsesurg.pipeline.features import Features, encode
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.settings import Count, Positive
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.gpu import replayed
from sparsesurg.speed.precision import has_int8
from sparsesurg.study.folder import open_study
from sparsesurg.views.charts import ratios
from sparsesurg.views.theme import show

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("gpu")
device: str = "auto"
skip: str = ""  # any of architectures, loops and features, with commas between them
sizes: str = "laptop"  # the profile at which the training loops are timed
params: str = ""  # more settings for them, in a file like params.yaml
scale: Positive = 1  # of the architectures' batches and of the video's length
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE

# %%
run = Run("gpu", globals())
card = run.device = pick_device(device)
if card.type == "cpu" and device == "auto":
    raise InputError("There is no GPU here. Set device=cpu to rehearse the check without one.")
skipped = set(skip.replace(",", " ").split())
if unknown := skipped - {"architectures", "loops", "features"}:
    raise InputError(f"skip={skip}: '{min(unknown)}' is not architectures, loops or features.")
race, scratch = Race(card), Path(tempfile.mkdtemp(dir=run.out))
torch.manual_seed(0)


def compare(task: str, outputs: Tensor, expected: Tensor, allowed: float) -> None:
    """Record the length of the difference, over that of the expected values."""
    gap = (outputs.detach().cpu() - expected).norm() / expected.norm()
    race.note(task, "ours", "the CPU", gap=gap, allowed=allowed)


# %% [markdown]
# ## The kernels, and CUDA graphs
#
# Each kernel is called three times with new inputs. On a GPU the solver's third call replays a
# graph, and so do the later steps of the small training loop.

# %%
SOLVER = {"alpha": 0.3, "radius": 0.04, "epsilon": 0.07, "balance": 0.05}
CRF = {"smooth_width": 0.01, "smooth_weight": 3, "edge_width": 0.1, "colour_width": 5}
KERNELS = {
    "transport": (replayed(partial(transport, **SOLVER), card), [(2, 2400, 7)]),
    "ordered cuts": (lambda e, d: ordered_posterior(e, 100 * d)[0], [(400, 7), (7,)]),
    "CRF": (partial(dense_crf, **CRF, edge_weight=2, iterations=3), [(2, 64, 64), (3, 64, 64)]),
    "flow confidence": (flow_confidence, [(2, 2, 64, 64)] * 2),
}
for task, (kernel, shapes) in KERNELS.items():
    with race.attempt(task):
        for _ in range(3):
            inputs = [torch.rand(shape) for shape in shapes]
            outputs = kernel(*(x.to(card) for x in inputs))
        expected = transport(*inputs, **SOLVER) if task == "transport" else kernel(*inputs)
        compare(task, outputs, expected, 0.01)


def fit(network: nn.Module, batches: Tensor) -> Tensor:
    def draw(done: float) -> list[Tensor]:
        return [batches[round(done * len(batches))]]

    losses = train(network, draw, lambda x: mse_loss(network(x), x), len(batches), 0.03, "")
    return torch.tensor(losses)


small, batches = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), torch.randn(20, 16, 8)
with race.attempt(task := "a training loop"):
    compare(task, fit(deepcopy(small).to(card), batches.to(card)), fit(small, batches), 0.01)

# %% [markdown]
# ## The papers' architectures
#
# Each is built at its real size with random weights, so nothing is downloaded. One sample goes
# through it on the CPU and on the card, where bfloat16 costs a few digits. Then a batch of the
# `paper` profile's size goes forwards and, unless the network is frozen, backwards.


# %%
def untrained(name: str) -> str:
    timm.models.save_for_hf(timm.create_model(name), scratch / name, safe_serialization=True)
    return str(scratch / name)


def stored(network: nn.Module) -> str:
    save_file(network.state_dict(), scratch / "weights.safetensors")
    return str(scratch / "weights.safetensors")


def mask2former() -> Proposer:
    stages = [f"stage{n}" for n in (1, 2, 3, 4)]
    large = {"embed_dim": 192, "depths": [2, 2, 18, 2], "num_heads": [6, 12, 24, 48]}
    swin = transformers.SwinConfig(**large, window_size=12, out_features=stages)
    config = transformers.Mask2FormerConfig(backbone_config=swin, num_queries=200)
    transformers.Mask2FormerForUniversalSegmentation(config).save_pretrained(scratch / "swin")
    return Proposer(str(scratch / "swin"), 3, 7)


def architectures() -> Iterator[tuple[str, nn.Module, tuple[int, ...], Callable]]:
    """Each network, the shape of its batch, and how to get one tensor from it."""
    last = lambda network, x: network(x)[-1]  # noqa: E731
    frozen = Encoder(untrained("vit_base_patch16_dinov3"), 224).requires_grad_(False)
    yield "DINOv3 ViT-B/16", frozen, (32, 224, 224, 3), last
    for name, side in (("resnet50", 224), ("inception_v3", 299), ("legacy_xception", 299)):
        yield name, Encoder(untrained(name), side), (128, side, side, 3), last
    yield "MS-TCN", MSTCN(2048, 7, 64, 10, 2, False), (1, 7200, 2048), last
    yield "SAHC", SAHC(2048, 7, 64, 10), (1, 7200, 2048), last
    cnn = ClipCNN(768, 7, 256, 0)
    yield "the 3D CNN", cnn, (8, 29, 768, 14, 14), lambda n, x: torch.cat(n(x.unbind()))
    yield "FPN", FPN(untrained("resnet18"), 13, 128), (16, 3, 384, 384), nn.Module.__call__
    yield "our FPN", HighResFPN(untrained("resnet18"), 13), (12, 3, 96, 96), nn.Module.__call__
    yield "RAFT", Raft(stored(raft_large())), (8, 3, 384, 384), lambda n, x: n(x, x.roll(3, -1))
    yield "Mask2Former Swin-L", mask2former(), (8, 3, 224, 224), lambda n, x: n(x, 64)[2]
    video = VideoBackbone(stored(mvit_v1_b()), 3, 16, 224)
    yield "MViT-B", video, (16, 16, 3, 224, 224), nn.Module.__call__


def step(call: Callable, network: nn.Module, batch: Tensor) -> None:
    if (outputs := call(network, batch)).requires_grad:
        outputs.square().mean().backward()


for task, network, (count, *shape), call in () if "architectures" in skipped else architectures():
    with race.attempt(task):
        batch = torch.rand(max(1, round(count * scale)), *shape) * (255 if 3 in shape else 1)
        with torch.no_grad():
            with eager():
                expected = call(network.eval(), batch[:1])
            compare(task, call(network.to(card), batch[:1].to(card)), expected, 0.1)
        trains = any(weight.requires_grad for weight in network.parameters())
        race.time(task, "ours", partial(step, call, network.train(trains), batch.to(card)))

# %% [markdown]
# ## The training loops
#
# Each paper's notebook runs with the fast paths and then without, and its steps' times are
# compared. The first run also pays for starting CUDA's libraries. Its model then predicts on the
# CPU, and the gap is the largest difference between the two devices' headline scores.

# %%
LOOPS = {
    "tasot": ["self-training"],
    "timestamps": ["fine-tune", "paper"],
    "active_masks": ["paper", "ours: presence", "ours: masks"],
    "surgmint": ["fpn", "train ours", "proposer", "mvit"],
}


def paper(notebook: str, name: str, **settings: object) -> object:
    given = {"study": study, "out": scratch / notebook / name, "device": device} | settings
    given |= {"predict_all": False} if notebook in ("active_masks", "surgmint") else {}
    resolved = resolve(notebook, sizes, Path(params) if params else None, given)
    return run_cells(notebook, resolved).run


def race_loops(notebook: str) -> None:
    fast = paper(notebook, "fast")
    with eager():
        plain = paper(notebook, "plain")
    for lap in (lap for lap in LOOPS[notebook] if fast.steps.get(lap)):
        for method, one in (("ours", fast), ("eager PyTorch", plain)):
            race.note(f"{notebook}, {lap}", method, seconds=one.steps[lap])
        race.judge(f"{notebook}, {lap}", "eager PyTorch", 2)
    again = paper(notebook, "cpu", device="cpu", checkpoint=fast.destination)
    scores = (one.scores.headline().query("task != 'phase_fill'") for one in (fast, again))
    both = pd.merge(*scores, on=["task", "method", "metric"])  # a checkpoint fills fewer videos
    if len(gaps := (both.value_x - both.value_y).abs()):
        race.note(notebook, "ours", "the CPU", gap=gaps.max(), allowed=0.03)


for notebook in () if "loops" in skipped else LOOPS:
    with race.attempt(notebook):
        race_loops(notebook)

# %% [markdown]
# ## From video to features
#
# Decoding and encoding overlap, so together they should take at most 15% longer than the slower of
# the two alone.


# %%
def together(store: Features, wanted: dict) -> None:
    with patch.dict(os.environ, SPARSESURG_CACHE=tempfile.mkdtemp(dir=scratch)):
        fresh = Features(store.study, encoder, image_size, card)
        fresh.network = store.network
        fresh.prepare(wanted, *fresh.kinds)


def race_features(task: str) -> None:
    source = max(run.study.videos, key=lambda video: len(video.frames))
    video = footage(scratch / "long" / "a.mp4", source, 480, 1200 * scale)
    store = Features(open_study(video.path.parent), encoder, image_size, card)
    passes = [Pass(video, set(video.sample(1).tolist()), set())]
    chunks = race.time(task, "decoder", lambda: list(store.chunks(passes)))
    chunks = [np.stack(list(chunk.squares.values())) for chunk in chunks]
    race.time(task, "encoder", lambda: [encode(store.network, c, card)["frames"] for c in chunks])
    race.time(task, "ours", partial(together, store, {video: video.sample(1)}))
    race.judge(task, max("decoder", "encoder", key=partial(race.seconds, task)), round(1 / 1.15, 2))
    with eager():
        plain = Encoder(encoder, image_size).eval()
        on_cpu = encode(plain, chunks[0], torch.device("cpu"))["frames"]
    on_card = encode(store.network, chunks[0], card)["frames"].cpu()
    gap = 1 - torch.cosine_similarity(on_card, on_cpu).min()
    race.note(task, "ours", "the CPU", gap=gap, allowed=0.01 if has_int8(card) else 1e-3)


if "features" not in skipped:
    with race.attempt(task := "480p to features"):
        race_features(task)

# %% [markdown]
# ## The answer

# %%
shutil.rmtree(scratch)
answer = publish(race, run)
show(ratios(f"Our pace on {card}, over the baseline's", race.wide("speedup")))
Markdown(answer)
