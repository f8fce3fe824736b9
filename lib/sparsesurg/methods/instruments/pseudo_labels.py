"""The first masks of a study that has none: synthetic instruments show a probe what to look for."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from sparsesurg.kernels.components import in_view
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.methods.instruments.probes import discriminant, self_train
from sparsesurg.methods.instruments.rendering import paste_instrument
from sparsesurg.models.foreground import Backbone
from sparsesurg.speed.device import batch_for
from sparsesurg.speed.gpu import send
from sparsesurg.speed.threads import thread_map

BIAS = 0.5  # towards instruments, which a CRF wears thin


def with_synthetic(pictures: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """(N, 3, S, S) pictures with a synthetic instrument on each, and its (N, S, S) masks."""
    pairs = [paste_instrument(one, rng) for one in pictures.movedim(1, -1).cpu().numpy()]
    pasted, masks = (send(np.stack(part), pictures.device) for part in zip(*pairs, strict=True))
    return pasted.movedim(-1, 1), masks.float()


@torch.no_grad()
def probe_logits(backbone: Backbone, pictures: Tensor, pasted: Tensor, masks: Tensor) -> Tensor:
    """(N, h, h) for real pictures, from a probe that starts on synthetic instruments."""
    real, synthetic = (_patches(backbone, one) for one in (pictures, pasted))
    views = np.stack([in_view(one) for one in pictures.movedim(1, -1).cpu().numpy()])
    side = real.shape[1]
    lit = _cells(send(views, real.device).float(), side) > 0.3
    lit |= ~lit.any()  # pictures that are dark throughout
    x = torch.cat([real[lit], synthetic[_cells(masks, side) > 0.5]]) - real[lit].mean(0)
    count = int(lit.sum())
    start = discriminant(x, torch.arange(len(x), device=x.device) >= count)
    return real.new_full(lit.shape, -3).masked_scatter(
        lit, self_train(x[:count], x[:count] @ start)
    )


def refine(logits: Tensor, picture: Tensor, weight: float) -> Tensor:
    """(S/2, S/2) logits on the host, after a CRF has drawn them to a (3, S, S) picture's edges."""
    halved = interpolate(picture[None].cpu().float(), scale_factor=0.5, mode="area")[0]
    logits = interpolate(logits.cpu()[None, None], halved.shape[-1], mode="bilinear")[0]
    smooth = {"smooth_width": 0.01, "smooth_weight": 1}
    edges = {"edge_width": 0.1, "colour_width": 6, "edge_weight": weight}
    return dense_crf(logits.sigmoid(), halved, **smooth, **edges, iterations=5)[0]


def pseudo_labels(logits: Tensor, pictures: Tensor) -> Tensor:
    """(N, S, S) masks of 0 and 1, from coarser logits."""
    pairs = zip(logits.cpu() + BIAS, pictures.cpu(), strict=True)
    refined = torch.stack(list(thread_map(lambda pair: refine(*pair, weight=4), pairs)))
    enlarged = interpolate(refined[:, None], pictures.shape[-1], mode="bilinear")[:, 0]
    return send(enlarged > 0, pictures.device).float()


def _patches(backbone: Backbone, pictures: Tensor) -> Tensor:
    last = torch.no_grad()(lambda batch: backbone(batch)[-1])
    return torch.cat(list(thread_map(last, pictures.split(batch_for(pictures.device)))))


def _cells(masks: Tensor, side: int) -> Tensor:
    return interpolate(masks[:, None], side, mode="bilinear", antialias=True)[:, 0]
