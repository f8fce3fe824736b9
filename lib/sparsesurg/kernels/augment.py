"""Random crops, flips and colours for training. They are drawn on the host and applied anywhere."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

CROP = 0.3  # the most that a side loses: 224 pixels stay of 320, as in TAPIS
JITTER = 0.2  # of brightness, contrast and saturation


def random_views(count: int, rng: np.random.Generator, strength: float, flips: bool) -> Tensor:
    """(count, 3, 3): two rows map each crop into its picture; the third has its colour factors."""
    views = np.zeros((count, 3, 3), np.float32)
    sides = 1 - strength * rng.uniform(0, CROP, count)
    views[:, 0, 0], views[:, 1, 1] = sides * rng.choice([-1, 1] if flips else [1], count), sides
    views[:, :2, 2] = (1 - sides[:, None]) * rng.uniform(-1, 1, (count, 2))
    views[:, 2] = 1 + strength * rng.uniform(-JITTER, JITTER, (count, 3))
    return torch.from_numpy(views)


def cropped(maps: Tensor, views: Tensor) -> Tensor:
    """Each view's crop of (N, C, H, W) pictures, masks or features, enlarged to the same size.

    >>> mirrored = torch.tensor([[[-1.0, 0, 0], [0, 1, 0], [1, 1, 1]]])
    >>> cropped(torch.tensor([[[[1.0, 2], [3, 4]]]]), mirrored)[0, 0].tolist()
    [[2.0, 1.0], [4.0, 3.0]]
    """
    grid = affine_grid(views[:, :2], [len(maps), 1, *maps.shape[2:]], align_corners=False)
    return grid_sample(maps.float(), grid, padding_mode="border", align_corners=False)


def cropped_clips(clips: Tensor, views: Tensor) -> Tensor:
    """One crop for all frames of each (B, T, C, H, W) clip. Nearest neighbours are far quicker."""
    (count, length), (height, width) = clips.shape[:2], clips.shape[-2:]
    grid = affine_grid(views[:, :2], [count, 1, height, width], align_corners=False)
    columns, rows = ((grid[..., i] + 1) / 2 * side for i, side in enumerate((width, height)))
    cells = rows.long() * width + columns.long()  # (B, H, W)
    frames = torch.arange(count * length, device=clips.device).view(count, length, 1, 1)
    sources = (frames * height * width + cells[:, None]).flatten()
    values = clips.movedim(2, -1).flatten(0, 3).index_select(0, sources)
    return values.view(count, length, height, width, -1).movedim(-1, 2)


def recoloured(pictures: Tensor, views: Tensor) -> Tensor:
    """(N, ..., 3, H, W) pictures in 0–255, with each view's brightness, contrast and saturation."""
    brightness, contrast, saturation = views[:, 2].T.reshape(3, -1, *[1] * (pictures.ndim - 1))
    pictures = brightness * pictures
    grey = pictures.mean(-3, keepdim=True)
    mean = grey.mean((-2, -1), keepdim=True)
    return (mean + contrast * (grey - mean + saturation * (pictures - grey))).clamp(0, 255)
