"""Training the foreground network on turned, tinted crops, with instruments pasted between them."""

import numpy as np
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, interpolate, max_pool2d

from sparsesurg.methods.instruments.losses import segmentation_loss
from sparsesurg.methods.losses import masked_bce
from sparsesurg.methods.training import train
from sparsesurg.models.foreground import ForegroundNetwork
from sparsesurg.speed.gpu import send

BATCH = 8  # crops
AT_INSTRUMENT = 0.6  # the share of the crops that are taken near one
PASTED = 2  # crops of a batch that get another frame's instruments
RATE, PRETRAINED_RATE = 3e-3, 1e-4
ZOOM = 0.3
GRID = 32  # cells a side, among which a crop's centre is drawn


def fine_tune(
    network: ForegroundNetwork,
    pictures: Tensor,
    masks: Tensor,
    weights: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> list[float]:
    """(N, 3, S, S) bytes are drawn by their weights. In (N, S, S) masks, −1 is unknown."""
    window, share = network.backbone.window, network.backbone.window / masks.shape[-1]
    covered = interpolate(masks[:, None], GRID).flatten(1).cpu().numpy() > 0.5

    def batch(_: float) -> list[Tensor]:
        rows = rng.choice(len(masks), BATCH + PASTED, p=weights / weights.sum())
        aimed = np.r_[rng.random(BATCH) < AT_INSTRUMENT, np.ones(PASTED, bool)]
        views = [
            _view(covered[row] & aim, share, rng) for row, aim in zip(rows, aimed, strict=True)
        ]
        tints = rng.lognormal(0, [0.2, 0.25, 0.06, 0.06, 0.06], (len(rows), 5))
        return [send(x, masks.device) for x in (rows, np.array(views, "f"), tints.astype("f"))]

    def loss(rows: Tensor, views: Tensor, tints: Tensor) -> Tensor:
        grid = affine_grid(views, [len(rows), 1, window, window], align_corners=False)
        crops = _tinted(grid_sample(pictures[rows].float(), grid, align_corners=False), tints)
        targets = grid_sample(masks[rows, None].float(), grid, "nearest", align_corners=False)
        opacity = targets[BATCH:].clamp(min=0)
        crops[:PASTED] = crops[:PASTED].lerp(crops[BATCH:], avg_pool2d(opacity, 3, 1, 1))
        targets[:PASTED] = targets[:PASTED].lerp(targets[BATCH:], opacity)
        unknown = max_pool2d(-targets[:BATCH], 2) > 0
        targets = avg_pool2d(targets[:BATCH], 2).masked_fill(unknown, -1)[:, 0]
        logits, coarse = network(crops[:BATCH])
        return segmentation_loss(logits, targets) + masked_bce(coarse, targets)

    slow = (network.backbone, PRETRAINED_RATE)
    return train(network, batch, loss, steps, RATE, "foreground", pretrained=slow)


def _view(aims: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The (2, 3) map from a crop into its picture, near one of the cells to aim at, if any."""
    centre = rng.uniform(-0.7, 0.7, 2)
    if aims.any():
        row, column = divmod(rng.choice(np.flatnonzero(aims)), GRID)
        centre = 2 * (np.array([column, row]) + 0.5) / GRID - 1 + share * rng.uniform(-0.4, 0.4, 2)
    angle = np.pi / 2 * (rng.integers(4) + rng.random() * rng.integers(2))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    scale = share * np.exp(rng.uniform(-ZOOM, ZOOM)) * np.array([rng.choice([-1, 1]), 1])
    return np.c_[turn * scale, centre.clip(0.7 * share - 1, 1 - 0.7 * share)]


def _tinted(pictures: Tensor, tints: Tensor) -> Tensor:
    saturation, brightness, colour = tints[..., None, None].split([1, 1, 3], 1)
    grey = pictures.mean(1, keepdim=True)
    return (grey.lerp(pictures, saturation) * brightness * colour).clamp(0, 255)
