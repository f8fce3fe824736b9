# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # SurgMINT: label interpolation and five tasks
#
# **One frame in many has a mask. Can we get masks on all of them, and one model that reads the
# whole scene: phase, step, what comes next, instruments and actions?**
#
# After *Surgical Video Understanding with Label Interpolation*. With features cached, expect a few
# minutes on two CPU cores for the phantom.

# %%
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, compress

import numpy as np
import pandas as pd
import torch
from IPython.display import display
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.functional import cross_entropy, pad, smooth_l1_loss
from torch.nn.utils.rnn import pad_sequence

from sparsesurg import defaults
from sparsesurg.errors import InputError, suggestion
from sparsesurg.files import save
from sparsesurg.kernels.discriminant import evidence, moments
from sparsesurg.kernels.pieces import pieces
from sparsesurg.kernels.regions import boxes_of, match_regions, paint_instances
from sparsesurg.kernels.warp import blur, close_gaps, flow_confidence, warp
from sparsesurg.methods.training import descend
from sparsesurg.metrics.anticipation import anticipation_scores, countdowns
from sparsesurg.metrics.detection import detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.ranking import frame_map
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.models.descriptor import Descriptor, moving_average
from sparsesurg.models.flow import load_flow
from sparsesurg.models.fpn import FPN, HighResFPN
from sparsesurg.models.mvit import VideoBackbone
from sparsesurg.models.proposer import Proposer
from sparsesurg.models.sam import Tracker
from sparsesurg.models.workflow import Workflow
from sparsesurg.pipeline import links
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.settings import Count, Positive, Weight, Whole
from sparsesurg.progress import progress
from sparsesurg.speed.threads import thread_map, workers
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.coco import Coco, outlines
from sparsesurg.study.crops import KeyFrame, crops
from sparsesurg.study.instances import instance_names, read_instances
from sparsesurg.study.keyframes import Stretch, stretches, thin
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.masks import mask_classes, mask_files, mask_tools, read_mask
from sparsesurg.study.regions import Region
from sparsesurg.study.sampling import working_frames
from sparsesurg.study.splits import held_out_patients
from sparsesurg.study.video import Video
from sparsesurg.views.charts import curves, heat, score_bars
from sparsesurg.views.film import write_film
from sparsesurg.views.pictures import boxed, captioned, examples, gallery, glow, overlay
from sparsesurg.views.theme import show, slides
from sparsesurg.views.timelines import browse

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("surgmint")
seed: Whole = 0
device: str = "auto"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: Positive = defaults.SAMPLE_RATE
learn: str = ""  # only these tasks, with commas between them; by default, all that have labels
timelines: str = ""  # the OUT of a timestamps run, to learn from the videos that it filled in
predict_all: bool = True  # false fills in only the videos that are scored
films: Whole = 1  # how many videos are exported with the predictions drawn on them

# Label interpolation; the paper profile has the full sizes
key_spacing: Whole = 0  # hide all but one mask in this many frames; 0 hides none
flow: str = "dis"  # or raft
mask_size: Count = 128  # pixels a side, for the flow and the FPN
fpn_encoder: str = "timm/resnet18.a1_in1k"
fpn_width: Count = 32
fpn_keys: Count = 600  # the most key frames that it trains on
fpn_steps: Count = 200
fpn_batch: Count = 8
fpn_rate: Positive = 8e-3

# Our filling
fill_height: Count = 240  # pixels; a smaller video keeps its own
detail_steps: Count = 700  # on every video's keys
patient_steps: Whole = 80  # then on each patient's
sam: str = ""  # such as facebook/sam2.1-hiera-tiny, to fill with it too; seconds a frame on a CPU

# Region proposals
proposer: str = "small"  # or a pretrained Mask2Former
proposer_steps: Count = 400
proposer_batch: Count = 8
proposer_rate: Positive = 2e-3
regions_per_frame: Count = 5

# The five tasks
video_model: str = "small"  # or mvit_v1_b
clip_frames: Count = 4
clip_stride: Positive = 2.0  # seconds
causal: bool = True  # a clip ends at its frame; false centres it, as the paper does
horizon: Weight = 0  # seconds; 0 is an eighth of the typical operation
interpolated_weight: Weight = 0.03  # w
steps: Count = 400
batch_clips: Count = 16
learning_rate: Positive = 1e-3
sgd: bool = False  # AdamW suits a network that starts from nothing

# %% [markdown]
# ## The labels
#
# Each task is trained wherever its labels exist, and one patient split serves them all. The test
# patients are held out; a task that has none gives up a quarter of its own.

# %%
run = Experiment("surgmint", globals())
run.need_pictures()
videos = run.study.videos
frames = {video: working_frames(run.study, video, sample_rate) for video in videos}
times = {video: video.time_of(frames[video]) for video in videos}
masks = {video: mask_files(run.study, video) for video in videos}
instances = {video: read_instances(run.study, video) for video in videos}
truth = {t: {v: timeline(run.study, v, t, frames[v]) for v in videos} for t in ("phase", "step")}

labelled = {task: [v for v in videos if truth[task][v].max() >= 0] for task in truth}
anticipated = run.model.recall("anticipated", "step" if labelled["step"] else "phase")
labelled["anticipation"] = [video for video in labelled[anticipated] if video.whole]
labelled["mask_fill"] = [video for video in videos if masks[video]]
labelled["instrument"] = [video for video in videos if any(instances[video].values())]
labelled["action"] = [v for v in videos if any(r.actions for f in instances[v].values() for r in f)]

held = held_out_patients(videos, list(labelled.values()))
training = [v for v in videos if run.trains and v.split == "train" and v.patient not in held]
scored = [v for v in run.unseen(videos) if v.patient in held or not run.trains]
teachers = {task: [v for v in own if v in training] for task, own in labelled.items()}

# %% [markdown]
# A training video that has only clicks can take the timeline that `timestamps` filled in. That is
# never scored. Nor is it used if it was shaped by a patient whose timeline is scored here.

# %%
notes = []
if timelines and run.trains:
    source = links.earlier_run(timelines, "timestamps", links.ORIGINS)
    bare = {video: frames[video] for video in training if video not in labelled["phase"]}
    borrowed, shaped_by = links.filled_timelines(source, run.study, bare)
    timed = {video.patient for video in scored if video in labelled["phase"] + labelled["step"]}
    if borrowed and shaped_by & timed:
        notes.append("Filled timelines were left out: mark the scored patients `test` to use them.")
    elif borrowed:
        truth["phase"] |= borrowed
        teachers["phase"] += borrowed
        teachers["anticipation"] += borrowed if anticipated == "phase" else []
        notes.append(f"{len(borrowed)} training timelines were filled in from clicks.")

wanted = learn.replace(",", " ").split() or list(labelled)
for task in set(wanted) - labelled.keys():
    raise InputError(f"learn={learn}: there is no task '{task}'. {suggestion(task, labelled)}")
tasks = run.model.recall("tasks", [task for task in teachers if teachers[task] and task in wanted])
if run.trains and not any([*teachers.values(), labelled["mask_fill"]]):
    run.skip(
        "Add key-frame masks as `masks/<video>/<frame>.png`, a timeline as `phases/<video>.csv` or "
        "`steps/<video>.csv`, or instruments as `regions/<video>.json`, for a training video."
    )

names = {task: class_names(run.study, task) for task in truth}
names["instrument"], names["action"] = instance_names(run.study)
names = {task: run.model.agree(f"{task}s", own) for task, own in names.items()}
names["anticipation"] = names[anticipated]
for task in tasks:
    tested = [video.name for video in labelled[task] if video in scored]
    print(f"{task}: {len(teachers[task])} videos to learn from, {len(tested)} to score")

# %% [markdown]
# ## Part one: label interpolation
#
# ### Warp the key's mask
#
# The flow $f$ runs from a target frame to the key, so each target pixel can fetch its label. With
# $b$ the flow back, a pixel is trusted as far as the round trip returns to its start:
#
# $$W(x) = Y_{\text{key}}(x + f(x)), \qquad
#   c(x) = 2^{-|f + b|^2 / (0.01 (|f|^2 + |b|^2) + 0.5)}. \qquad (1)$$

# %%
estimate_flow = load_flow(flow, run.device)
classes = np.array(run.model.recall("mask ids", list(mask_classes(run.study))), np.uint8)
run.model.agree("mask classes", list(mask_classes(run.study).values()) * bool(any(masks.values())))
SQUARE, tools = (mask_size, mask_size), mask_tools(run.study)
keys = {video: thin(masks[video], key_spacing) for video in labelled["mask_fill"]}


def true_mask(video: Video, frame: int) -> np.ndarray:
    return read_mask(run.study, video, masks[video][frame])


@lru_cache(32)
def key_chances(video: Video, frame: int, size: tuple[int, int] = SQUARE) -> Tensor:
    """Y, as (J, H, W) shares of each class; all 0 where nothing was annotated."""
    planes = resize(np.float32(true_mask(video, frame)[..., None] == classes), *size)
    return run.send(planes).movedim(-1, 0)


def track(pictures: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """f and c, from (N, 3, S, S) targets to one key's picture."""
    key = key.expand_as(pictures)
    to_key = estimate_flow(pictures, key)
    return to_key, flow_confidence(to_key, estimate_flow(key, pictures))


# %% [markdown]
# On a toy, a textured square moves to the right over a still background, and its mask $W$ follows.
# The confidence $c$ should fall where the square uncovers something that the key never showed. Move
# the slider until the flow loses the square, and see whether the confidence notices.

# %%
axis = torch.arange(mask_size, device=run.device) * 40 / mask_size
y, x = torch.meshgrid(axis, axis, indexing="ij")
square, figures = ((x - 12).abs() < 8) & ((y - 20).abs() < 8), {}
still, texture = 60 + 40 * (0.9 * x).sin() * (0.7 * y).cos(), 200 + 40 * (0.6 * x).cos() * y.sin()
for shift in (mask_size // 32, mask_size // 16, mask_size // 8, mask_size // 3):
    key, target = (texture.roll(s, 1).where(square.roll(s, 1), still) for s in (0, shift))
    f, c = track(target.expand(1, 3, -1, -1), key.expand(3, -1, -1))
    moved = warp(square[None, None].float(), f)
    panels = {"key": key / 255, "target": target / 255, "W": moved, "c": c}
    panels = {name: panel.squeeze().cpu() for name, panel in panels.items()}
    figures[f"{shift} pixels"] = heat("Equation 1 on a toy", panels, "x (pixels)", "y (pixels)")
show(slides(figures, "moved by "))

# %% [markdown]
# ### A segmenter for what the flow misses
#
# A small feature pyramid network predicts chances $S$ from the picture alone. It learns from the
# keys' masks and, with a weight $\lambda$ that rises to 1, from their warps into nearby frames:
#
# $$L = \text{CE}(S, Y) + \text{Dice}(S, Y)
#   - \lambda \, \frac{\sum_x c(x) \sum_j W_j(x) \log S_j(x)}{\sum_x c(x)}. \qquad (2)$$


# %%
def lessons(video: Video, known: list[int], every: int) -> Iterator[tuple[Tensor, Tensor, bool]]:
    """(picture, c·W or Y in 255ths, whether it is a key), for some keys and as many neighbours."""
    own = known[::every]
    for frame, picture in zip(own, video.read(own), strict=True):
        square = torch.from_numpy(resize(picture, mask_size, mask_size)).movedim(-1, 0)
        yield square, (255 * key_chances(video, frame)).byte().cpu(), True
    reach = max(1, round(np.median(np.diff(known) if len(known) > 1 else 2) / 2))
    nearby = video.frames.searchsorted(own + run.rng.integers(-reach, reach + 1, len(own)))
    nearby = video.frames[nearby.clip(max=len(video.frames) - 1)]
    for stretch in stretches(video, known, nearby, SQUARE, run.device):
        warped, confidence = nearest(stretch, carry(video, stretch))
        for picture, target in zip(stretch.pictures, 255 * confidence * warped, strict=True):
            yield picture.cpu(), target.byte().cpu(), False


def carry(video: Video, stretch: Stretch) -> list[tuple[Tensor, Tensor]]:
    """Equation 1: W and c, from each of the stretch's keys."""
    tracks = {key: track(stretch.pictures, picture) for key, picture in stretch.keys.items()}
    return [
        (warp(key_chances(video, key).expand(len(f), -1, -1, -1), f), c)
        for key, (f, c) in tracks.items()
    ]


def nearest(stretch: Stretch, carried: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """W, with its small gaps closed, and c, from each target's nearest key."""
    later = stretch.distances.argmin(1).bool()[:, None, None, None]
    warped, confidence = (b.where(later, a) for a, b in zip(carried[0], carried[-1], strict=True))
    return close_gaps(warped), confidence


# %%
def mask_loss(log_chances: Tensor, true: Tensor) -> Tensor:
    """Cross-entropy and Dice for (N, J, H, W), over the pixels that are annotated."""
    chances = log_chances.exp() * true.sum(1, keepdim=True)
    dice = (2 * (chances * true).sum((0, 2, 3)) + 1) / ((chances + true).sum((0, 2, 3)) + 1)
    return (1 - dice).mean() - (true * log_chances).sum() / (true.sum() + 1e-6)


def fpn_draw(done: float) -> list[Tensor]:
    """A random batch, of which the last few are neighbours, and λ."""
    batch = [on_keys[i] for i in run.rng.choice(len(on_keys), fpn_batch - extra)]
    batch += [neighbours[i] for i in run.rng.choice(len(neighbours), extra)]
    parts = [*map(torch.stack, zip(*batch, strict=True)), min(1.0, 5 * done)]
    return [run.send(part) for part in parts]


def fpn_loss(pictures: Tensor, targets: Tensor, ramp: Tensor) -> Tensor:
    """Equation 2."""
    log_chances, targets = segmenter(pictures).log_softmax(1), targets / 255
    n = fpn_batch - extra
    consistency = -(targets[n:] * log_chances[n:]).sum() / (targets[n:].sum() + 1e-6)
    return mask_loss(log_chances[:n], targets[:n]) + ramp * consistency


# %% [markdown]
# Scoring needs masks that no method saw: those that `key_spacing` hides or, without it, every
# second mask of a held-out patient. The other keys are this task's input, held out or not, so the
# segmenter learns from them. Nothing in part two uses the segmenter.

# %%
losses = {}
can_fill = "mask_fill" in wanted and (run.trains or run.model.holds("fpn"))
filled = labelled["mask_fill"] if can_fill else []
given = {v: keys[v][::2] if v in scored and not key_spacing else keys[v] for v in filled}
met = run.model.tally("mask patients", [video.patient for video in filled if run.trains])
if filled or run.model.holds("fpn"):
    segmenter = run.model.restore("fpn", FPN(fpn_encoder, len(classes), fpn_width))
    run.model.keep(fpn=segmenter.to(run.device).eval())
if filled and run.trains:
    every = 1 + (sum(map(len, given.values())) - 1) // fpn_keys
    pool = [one for video in filled for one in lessons(video, given[video], every)]
    on_keys, neighbours = ([one[:2] for one in pool if one[2] is kind] for kind in (True, False))
    extra = fpn_batch // 4 * bool(neighbours)
    run.lap("warp keys")
    losses["FPN"] = descend(segmenter, fpn_draw, fpn_loss, fpn_steps, fpn_rate, "FPN")
    del pool, on_keys, neighbours
run.lap("fpn")

# %% [markdown]
# ### Fusion
#
# The paper trusts the warp where the flow is confident, and the segmenter elsewhere:
#
# $$P = c \, W + (1 - c) \, S. \qquad (3)$$


# %%
Filled = Iterator[tuple[int, str, np.ndarray]]  # a frame, a method, and its mask


def to_ids(video: Video, chances: Tensor) -> np.ndarray:
    """Each source pixel's likeliest class."""
    alive = (chances.amax((1, 2)) >= chances.amax(0).min()).cpu().numpy()
    scores = resize(chances[alive].movedim(0, -1).cpu().numpy(), *video.size)
    return classes[alive][scores.argmax(-1)]


@torch.no_grad()
def fuse(video: Video, stretch: Stretch) -> dict[str, Tensor]:
    """Equation 3: each branch's (N, J, S, S) class chances, and the confidence."""
    warped, confidence = nearest(stretch, carry(video, stretch))
    seen = segmenter(stretch.pictures).softmax(1)
    return {"warp": warped, "fpn": seen, "paper": seen.lerp(warped, confidence), "c": confidence}


def fill_paper(video: Video, own: list[int], targets: Iterable[int], *methods: str) -> Filled:
    """The targets' masks, from these keys. The baseline, `copy`, repeats the nearest key."""
    for stretch in stretches(video, own, targets, SQUARE, run.device):
        fused, copies = fuse(video, stretch), [true_mask(video, key) for key in stretch.keys]
        for i, frame in enumerate(stretch.frames):
            yield frame, "copy", copies[stretch.distances[i].argmin()]
            yield from ((frame, method, to_ids(video, fused[method][i])) for method in methods)


# %% [markdown]
# ### Ours
#
# Between keys, the picture hardly changes: it only moves. A segmenter can therefore learn each
# patient by heart, and should spend its effort on edges. Ours trains on small crops at full
# resolution, most of them from a tool's outline: first from every key, then from one patient's.
# The loss is mostly about the tools, with all tissue as one class.


# %%
is_tool = np.isin(classes, list(tools))
TO_TOOLS = run.send(np.float32(np.c_[~is_tool, np.eye(len(classes))[:, is_tool]]))


def size_of(video: Video) -> tuple[int, int]:
    height, least = min(fill_height, video.size[0]), 16 if flow == "dis" else 128
    sides = (height, height * video.size[1] / video.size[0])
    return tuple(max(least, 8 * round(side / 8)) for side in sides)


def key_frames(chosen: Sequence[Video]) -> list[KeyFrame]:
    every = 1 + (sum(len(given[video]) for video in chosen) - 1) // fpn_keys
    return [
        KeyFrame(resize(picture, *size_of(video)), true_mask(video, frame), tools)
        for video in chosen
        for own in [given[video][::every]]
        for frame, picture in zip(own, video.read(own), strict=True)
    ]


def study_keys(network: nn.Module, chosen: Sequence[Video], steps: int, rate: float) -> list[float]:
    known = key_frames(chosen)

    def draw(_: float) -> list[Tensor]:
        return [run.send(part) for part in crops(known, 12, classes, run.rng)]

    def loss(pictures: Tensor, true: Tensor) -> Tensor:
        log_chances = network(pictures).log_softmax(1)
        few = torch.einsum("njhw,jk->nkhw", log_chances.exp(), TO_TOOLS)
        few_true = torch.einsum("njhw,jk->nkhw", true, TO_TOOLS)
        return mask_loss((few + 1e-6).log(), few_true) + mask_loss(log_chances, true) / 4

    run.lap("read keys")
    return descend(network, draw, loss, steps, rate, "detailer")


if (filled and run.trains) or run.model.holds("detailer"):
    detailer = run.model.restore("detailer", HighResFPN(fpn_encoder, len(classes)), optional=True)
    run.model.keep(detailer=detailer.to(run.device).eval())
elif filled:  # a checkpoint from before there was one
    detailer = segmenter
if filled and run.trains:
    losses["detailer"] = study_keys(detailer, filled, detail_steps, 4e-3)
run.lap("train ours")

# %% [markdown]
# The flow is estimated on how **red** each pixel is, since tools are grey and tissue is not. It is
# trusted as far as the warped key looks like the target, with $e$ their relative difference nearby.
# And the segmenter's error on a key, which we know, is carried along and taken off again. Each of
# the keys on **both** sides, $d$ frames away, then adds
#
# $$\frac{c + 0.01}{d} \left( c \, W + (1 - c) \, S + \frac{c}{2} (S - \text{warp} \, S_\text{key})
#   \right), \qquad c = \exp(-16 e^2). \qquad (4)$$


# %%
def greyness(pictures: Tensor) -> Tensor:
    """(N, 1, H, W): mostly the lack of red, with a little of the brightness."""
    red, green, blue = pictures.float().split(1, 1)
    pale = (100 * (green + blue + 16) / (red + 16)).clamp(max=255)
    return 0.7 * pale + 75 * ((red + green + blue) / 765).sqrt()


@torch.no_grad()
def fuse_ours(
    video: Video, stretch: Stretch, network: nn.Module, seen: dict
) -> tuple[Tensor, Tensor]:
    """Equation 4 and the warps alone, each (N, J, H, W). `seen` keeps the keys' logits."""
    pictures = stretch.pictures.float()
    true = [key_chances(video, key, size_of(video)) for key in stretch.keys]
    for key in seen.keys() - stretch.keys.keys():
        del seen[key]
    seen |= {key: network(one[None]) for key, one in stretch.keys.items() if key not in seen}
    unlikely = (0.03 + sum(y.amax((1, 2), True) for y in true)).clamp(max=1).log()  # in neither key
    chances, pale = (network(pictures) + unlikely).softmax(1), greyness(pictures)
    reach = max(1, len(pictures[0, 0]) // 48)
    light, fused, warps, total = blur(pictures.mean(1, True), 2 * reach) + 20, 0, 0, 0
    for (key, picture), y, d in zip(stretch.keys.items(), true, stretch.distances.T, strict=True):
        f = estimate_flow(pale, greyness(picture[None]).expand_as(pale))
        known = torch.cat([picture, y, (seen[key][0] + unlikely).softmax(0)])
        moved, w, s = warp(known.expand(len(f), -1, -1, -1), f).split([3, len(y), len(y)], 1)
        e = blur((moved - pictures).abs().mean(1, True), reach) / light
        c = (-16 * e**2).clamp(min=-30).exp()
        weight = (c + 0.01) / d[:, None, None, None]
        fused = fused + weight * chances.lerp(w + (chances - s) / 2, c)
        warps, total = warps + weight * w, total + weight
    return fused / total, warps / total


# %%
@lru_cache(1)
def specialist(patient: str) -> nn.Module:
    network = deepcopy(detailer)
    if run.trains and patient_steps:
        study_keys(network, [v for v in filled if v.patient == patient], patient_steps, 1e-3)
    run.lap("train ours")
    return network


def fill_ours(video: Video, own: list[int], targets: Iterable[int]) -> Filled:
    """A speck of a tool is kept only where the warps agree with it."""
    network, seen = specialist(video.patient), {}
    for stretch in stretches(video, own, targets, size_of(video), run.device):
        found = (part.cpu() for part in fuse_ours(video, stretch, network, seen))
        for frame, fused, warps in zip(stretch.frames, *found, strict=True):
            best = fused.max(0).indices.numpy()
            for j in np.flatnonzero(is_tool & (np.bincount(best.ravel(), None, len(classes)) > 0)):
                for piece in pieces(best == j, 0):
                    if piece.mean() < 0.001 and warps[j][piece].mean() < 0.6:
                        fused[j][piece] = -1
            yield frame, "ours", to_ids(video, fused)


# %% [markdown]
# With `sam` set, SAM 2 is one more method: it follows the nearest key's tools, and the other
# classes are copied from that key.

# %%
tracker = Tracker(sam, run.device) if sam and filled else None


def fill_sam(video: Video, own: list[int], targets: Iterable[int]) -> Filled:
    for stretch in stretches(video, own, targets if tracker else [], video.size, run.device):
        for side, (key, picture) in enumerate(stretch.keys.items()):
            order = stretch.distances[:, side].argsort()
            order = order[stretch.distances.argmin(1)[order] == side].tolist()
            mask = true_mask(video, key)
            ids = np.array([0, *np.intersect1d(mask, list(tools))], np.uint8)
            planes = torch.from_numpy(mask == ids[1:, None, None]).to(run.device).float()
            followed = tracker.follow(picture, planes, stretch.pictures[order])
            for i in order:
                logits = pad(next(followed) if len(planes) else planes, (0, 0, 0, 0, 1, 0))
                found = ids[logits.argmax(0).cpu().numpy()]
                yield stretch.frames[i], "sam2", np.where(found, found, mask * ~np.isin(mask, ids))


# %% [markdown]
# ### Filling in
#
# Every frame of a video with keys gets a mask, and a key keeps its own. `exports/masks` has those
# of `ours` as COCO. For the scores, the held-out patients' hidden masks are filled in from the
# rest.


# %%
legend = {i: name for i, name in mask_classes(run.study).items() if i}


def fill_part(video: Video, targets: np.ndarray) -> dict[int, dict]:
    """Write some frames' masks, and give those of `ours` as COCO."""
    own, exported = keys[video], {}
    methods, kept = ("copy", "paper", "ours", *["sam2"] * bool(sam)), np.intersect1d(own, targets)
    for frame, method, mask in chain(
        fill_paper(video, own, targets, "paper"),
        fill_ours(video, own, targets),
        fill_sam(video, own, targets),
        ((key, method, true_mask(video, key)) for key in kept for method in methods),
    ):
        run.predictions.mask("mask_fill", method, video, frame, mask)
        if method == "ours":
            exported[frame] = outlines(mask, legend)
    return exported


def fill_in(video: Video) -> None:
    coco, parts = Coco(legend.values()), np.array_split(video.frames, workers())
    for exported in thread_map(partial(fill_part, video), parts):
        for frame, found in sorted(exported.items()):
            coco.add_outlines(f"{frame}.jpg", video.size, found)
    save(run.out / "exports" / "masks" / f"{video.name}.json", coco.text())
    run.lap("fill")


def score_fill(video: Video) -> None:
    own, hidden = given[video], masks[video]
    for lap, found in {
        "paper": fill_paper(video, own, hidden, "warp", "fpn", "paper"),
        "ours": fill_ours(video, own, hidden),
        "sam2": fill_sam(video, own, hidden),
    }.items():
        found = list(found)
        run.lap(f"hidden masks by {lap}")
        for frame, method, mask in found:
            distance = np.abs(np.subtract(own, frame)).min()
            scores = mask_scores(true_mask(video, frame), mask, tools)
            results.setdefault(method, []).append((video, scores, distance))
        run.lap("score fill")


# %% [markdown]
# The viewer shows each branch, frame by frame, in one stretch of a video.


# %%
def viewer(video: Video) -> object:
    own = given[video]
    plenty = len(masks[video]) > len(own) + 5
    shown = np.setdiff1d(list(masks[video]) if plenty else video.frames, own)
    pictures = examples(run.study, video, shown[len(shown) // 3 :][:40], 10)
    panels = {frame: {"picture": picture} for frame, picture in pictures.items()}
    for stretch in stretches(video, own, pictures, SQUARE, run.device):
        for frame, c in zip(stretch.frames, fuse(video, stretch)["c"], strict=True):
            panels[frame]["confidence"] = glow(c[0].cpu().numpy(), pictures[frame])
    branches = fill_paper(video, own, pictures, "warp", "fpn", "paper")
    for frame, method, mask in chain(branches, fill_ours(video, own, pictures)):
        panels[frame][method] = overlay(pictures[frame], mask, tools)
    for frame in panels.keys() & masks[video].keys():
        panels[frame]["truth"] = overlay(pictures[frame], true_mask(video, frame), tools)
    layout = {
        " ": ("picture", "copy", "warp", "confidence"),
        "  ": ("fpn", "paper", "ours", "truth"),
    }
    title, sheets = f"Filling in {video.name} of {run.data}", {}
    for frame, own in panels.items():
        rows = {key: [captioned(n, own[n]) for n in row if n in own] for key, row in layout.items()}
        sheets[str(frame)] = gallery(title, rows, legend=list(tools.values()))
    return slides(sheets, "frame ") if sheets else None


results, tested = {}, [video for video in filled if video in scored and video.patient not in met]
viewed = sorted(tested or filled, key=lambda video: -len(masks[video]))[:1]
by_patient = sorted(filled if predict_all else tested, key=lambda video: video.patient)
for video in progress(by_patient, "fill videos", hidden=not by_patient):
    specialist(video.patient)
    if video in tested:
        score_fill(video)
    if predict_all:
        fill_in(video)
    if video in viewed:
        show(viewer(video))
        run.lap("score fill")

# %%
distances = np.array([distance for *_, distance in results.get("ours", ())])
edges = np.unique(np.quantile(distances, np.linspace(0, 1, 6), method="lower")) if results else []
bands, lines = np.searchsorted(edges, distances), {}
for method, units in results.items():
    run.scores.add("mask_fill", method, [unit[:2] for unit in units])
    banded = [(np.searchsorted(edges, d), scores.get("tool_iou")) for _, scores, d in units]
    lines[method] = pd.DataFrame(banded, dtype=float).groupby(0)[1].mean()
    if method in ("copy", "paper", "ours"):
        spent, each = sum(len(given[video]) for video in tested), [unit[:2] for unit in units]
        run.budgets.add("mask_fill", "keys in the scored videos", spent, method, each)
middles = pd.Series(distances).groupby(bands).mean()
axes = ("frames from the nearest key", "tool IoU (fraction)", middles)
show(curves(f"Hidden masks in {run.data}", lines, *axes))
display(run.scores.overview("mask_fill").filter(["tool_iou", "miou", "mciou", "dice"]))
for method, training_lap in (("paper", "fpn"), ("ours", "train ours"), ("sam2", "")):
    if method in results:
        each = run.steps[f"hidden masks by {method}"] / len(distances)
        trained = run.steps.get(training_lap, 0)
        print(f"{method}: {each:.3f} s a frame, after {trained:.0f} s of training")

# %% [markdown]
# ## Part two: five tasks in one model
#
# ### Region proposals
#
# A Mask2Former learns the instruments of the key frames, is frozen, and from then on describes each
# frame by a few regions: a mask, a score and an embedding. Where only boxes were drawn, it learns
# the boxes. `small` networks read the frozen encoder's patches; pretrained ones read pixels.

# %%
run.reseed()  # part one drew random numbers as the test patients' keys led it
heads, REGIONAL = [task for task in tasks if task != "mask_fill"], ("instrument", "action")
regional = [task for task in REGIONAL if task in heads]
reads = {model: "patches" if model == "small" else "pixels" for model in (proposer, video_model)}
run.features.prepare(frames if heads else {}, *set(reads.values()), "frames", "parts")
region_keys = {video: thin(instances[video], key_spacing) for video in videos}
SIDE = 64  # of a region's mask
run.lap("features")


def read(model: str, video: Video, chosen: Sequence[int]) -> Tensor:
    return run.features.read(reads[model], video, np.asarray(chosen))


def covers(regions: Sequence[Region]) -> Tensor:
    """(n, S, S), over the whole frame."""
    planes = np.reshape([region.cover(mask_size) for region in regions], (-1, mask_size, mask_size))
    return torch.from_numpy(planes).float()


def in_scene(video: Video, planes: Tensor) -> Tensor:
    """Masks over the whole frame, cropped as the encoder's input is."""
    cut = [find_crop(video).cut(resize(plane, *video.size), SIDE) for plane in planes.numpy()]
    return torch.from_numpy(np.reshape(cut, (-1, SIDE, SIDE))).float()


def tools_of(regions: Sequence[Region]) -> Tensor:
    """(n, tools): one-hot."""
    marks = [[region.tool == name for name in names["instrument"]] for region in regions]
    return torch.tensor(marks, dtype=torch.float).view(len(regions), len(names["instrument"]))


def corners(video: Video, regions: Sequence[Region]) -> Tensor:
    """(n, 4), in source pixels."""
    shares = torch.tensor([region.box for region in regions]).view(-1, 4).float()
    return shares * torch.tensor(video.size[::-1]).repeat(2)


def actions_of(regions: Sequence[Region]) -> Tensor:
    """(n, actions): 1 or 0, or −1 where the actions were not annotated."""
    marks = [
        [-1 if r.actions is None else a in r.actions for a in names["action"]] for r in regions
    ]
    return torch.tensor(marks, dtype=torch.float).view(len(regions), len(names["action"]))


# %%
def proposer_draw(_: float) -> tuple:
    batch = [drawn[i] for i in run.rng.choice(len(drawn), proposer_batch)]
    return (
        torch.cat([read(proposer, video, [key]) for video, key in batch]),
        [run.send(in_scene(video, covers(instances[video][key]))) for video, key in batch],
        [run.send(tools_of(instances[video][key]).argmax(1)) for video, key in batch],
    )


if regional:
    channels = read(proposer, videos[0], frames[videos[0]][:1]).shape[1]
    finder = run.model.restore("proposer", Proposer(proposer, channels, len(names["instrument"])))
    run.model.keep(proposer=finder.to(run.device).eval())
    if drawn := [(video, key) for video in teachers["instrument"] for key in region_keys[video]]:
        pace = (proposer_steps, proposer_rate, "proposer")
        losses["Mask2Former"] = descend(finder, proposer_draw, finder.loss, *pace, regular=False)
run.lap("proposer")

# %% [markdown]
# ### Labels for the regions
#
# On a key frame, proposals are matched one to one with the true instruments, and inherit their
# labels. This is where interpolation enters: a frame near a key gets that key's instruments, warped
# by the flow, and counts with a small weight $w$.


# %%
def region_truth(video: Video) -> Iterator[tuple[int, Sequence[Region], Tensor, float]]:
    """For each key, and each sampled frame near one: its regions, their masks, and its weight."""
    own = np.array(region_keys[video])
    for key in region_keys[video]:
        yield key, instances[video][key], covers(instances[video][key]), 1
    reach = np.median(np.diff(own)) / 2 if len(own) > 1 and interpolated_weight else 0
    near = abs(frames[video] - own[video.nearest(times[video], own)]) <= reach
    for stretch in stretches(video, region_keys[video], frames[video][near], SQUARE, run.device):
        for i, frame in enumerate(stretch.frames):
            key, key_picture = list(stretch.keys.items())[stretch.distances[i].argmin()]
            if regions := instances[video][key]:
                to_key = estimate_flow(stretch.pictures[i][None], key_picture[None])
                moved = warp(covers(regions)[None], to_key.cpu())[0]
                stays = (moved.amax((1, 2)) > 0.5).tolist()
                yield frame, list(compress(regions, stays)), moved[stays], interpolated_weight


def interpolate_instances(video: Video) -> dict[int, tuple]:
    """Those, by frame and as the encoder sees them. They are also exported, as COCO."""
    coco, known = Coco(names["instrument"]), {}
    for frame, regions, planes, weight in region_truth(video):
        known[frame] = regions, in_scene(video, planes), weight
        coco.add_image(f"{frame}.jpg", video.size)
        for region, plane in zip(regions, planes.numpy(), strict=True):
            about = {"actions": region.actions, "interpolated": frame not in region_keys[video]}
            coco.add_mask(region.tool, resize(plane, *video.size)[..., 0] > 0.5, **about)
    save(run.out / "exports" / "instances" / f"{video.name}.json", coco.text())
    return known


# %%
@dataclass
class Regions:
    """One frame's cached regions."""

    embeddings: Tensor  # (n, E)
    boxes: Tensor | None = None  # (n, 4), in source pixels
    targets: dict[str, Tensor] | None = None  # (n, classes) for each head
    weight: float = 0
    planes: Tensor | None = None  # (n, S, S) masks, kept only where they are scored


def best_regions(video: Video, scores: Tensor, planes: Tensor, embeddings: Tensor) -> Regions:
    """For predicting: the few proposals that score highest."""
    scores = scores * (planes.amax((1, 2)) > 0.5)
    best = scores.argsort(descending=True)[: min(regions_per_frame, (scores > 0.1).sum())]
    boxes = find_crop(video).restore_boxes(boxes_of(planes[best] > 0.5).numpy())
    return Regions(embeddings[best], torch.from_numpy(boxes).float(), planes=planes[best] > 0.5)


def matched_regions(video: Video, planes: Tensor, embeddings: Tensor, known: tuple) -> Regions:
    """For training: the proposals that match true instruments, with their labels."""
    regions, true_planes, weight = known
    queries, order = match_regions(planes, true_planes)
    targets = {"instrument": tools_of(regions)[order], "action": actions_of(regions)[order]}
    return Regions(embeddings[queries], corners(video, regions)[order], targets, weight)


proposed, matched, oracle = {}, {}, {}  # (video, frame): Regions
for video in progress(videos, "cache regions") if regional else ():
    known = interpolate_instances(video) if video in labelled["instrument"] else {}
    for batch in np.split(frames[video], range(32, len(frames[video]), 32)):
        with torch.no_grad():
            found = [part.cpu() for part in finder(read(proposer, video, batch), SIDE)]
        for frame, scores, planes, embeddings in zip(batch.tolist(), *found, strict=True):
            proposed[video, frame] = best_regions(video, scores, planes, embeddings)
            if frame in known and video in teachers["instrument"]:
                matched[video, frame] = matched_regions(video, planes, embeddings, known[frame])
            if frame in instances[video] and video in scored:
                true = instances[video][frame], in_scene(video, covers(instances[video][frame])), 1
                oracle[video, frame] = matched_regions(video, planes, embeddings, true)
            else:
                proposed[video, frame].planes = None
run.lap("regions")

# %% [markdown]
# ### One MViT, five heads
#
# A multiscale vision transformer reads a short clip. Its class token feeds the phase, the step and
# a countdown to each class: $r_j = \min(h, \text{time until } j \text{ is next active})$. For
# instruments and actions, each region's embedding attends to all of the clip's tokens.


# %%
class RegionHead(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.project, self.classify = nn.Linear(finder.width, width), nn.Linear(width, classes)
        self.attend = nn.TransformerDecoderLayer(width, 8, width * 8 // 3, batch_first=True)

    def forward(self, tokens: Tensor, regions: Sequence[Tensor]) -> Tensor:
        """(regions of all the clips, classes), from (B, tokens, width) and B × (n, E)."""
        queries = run.send(pad(pad_sequence(list(regions), batch_first=True), (0, 0, 0, 1)))
        counts, slot = torch.tensor([[len(own)] for own in regions]), torch.arange(queries.shape[1])
        blank = run.send(slot >= counts.clamp(min=1))  # a frame without regions attends to a blank
        attended = self.attend(self.project(queries), tokens, tgt_key_padding_mask=blank)
        return self.classify(attended[tuple(map(run.send, torch.where(slot < counts)))])


# %%
class SurgMINT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        _, channels, side, _ = read(video_model, videos[0], frames[videos[0]][:1]).shape
        self.backbone = VideoBackbone(video_model, channels, clip_frames, side)
        self.heads, width = nn.ModuleDict(), self.backbone.width
        for task in heads:
            size = len(names[task]) * (4 if task == "anticipation" else 1)
            linear = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, size))
            self.heads[task] = RegionHead(width, size) if task in REGIONAL else linear

    def forward(self, clips: Tensor, regions: Sequence[Tensor]) -> dict[str, Tensor]:
        """Each head's logits."""
        tokens = self.backbone(clips)
        return {
            task: head(tokens[:, 1:], regions) if task in REGIONAL else head(tokens[:, 0])
            for task, head in self.heads.items()
        }


def clip(video: Video, i: int, ahead: float) -> tuple[Video, np.ndarray]:
    """The sampled frames last seen at the clip's moments, which end `ahead` seconds after i."""
    ticks = times[video][i] + ahead + clip_stride * np.arange(1 - clip_frames, 1)
    return video, frames[video][(times[video].searchsorted(ticks + 1e-3) - 1).clip(0)]


def clips_at(batch: Sequence[tuple[Video, int]], ahead: float) -> Tensor:
    """(B, T, C, H, W), for (video, position in its frames) pairs."""
    return run.features.batch(reads[video_model], [clip(video, i, ahead) for video, i in batch])


lookahead = 0 if causal else clip_stride * ((clip_frames - 1) // 2)
lengths = [video.times[-1] for video in teachers["anticipation"]] or [0]
horizon = run.model.recall("horizon", horizon or max(1.0, round(float(np.median(lengths)) / 8)))
ahead_of = {v: np.where(v.whole, truth[anticipated][v], -1) for v in videos}
count = len(names[anticipated])
truth["anticipation"] = {v: countdowns(ahead_of[v], times[v], count, horizon) for v in videos}

# %% [markdown]
# The loss adds the five, with $w = 1$ on key frames and `interpolated_weight` on the others:
#
# $$L = L_{\text{phase}} + L_{\text{step}} + L_{\text{anticipation}}
#   + w \, (L_{\text{action}} + 0.1 \, L_{\text{instrument}}). \qquad (5)$$
#
# Anticipation regresses $r_j / h$, helped by three logits: active, within the horizon, beyond it.


# %%
def mean_over(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum() / known.sum().clamp(min=1)


def task_loss(task: str, logits: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    if task == "instrument":
        paid = -(target * logits.log_softmax(1)).sum(1)
        return 0.1 * (weights * paid).sum() / max(len(target), 1)
    if task == "action":
        paid = bce(logits, target.clamp(min=0), reduction="none")
        return mean_over(weights[:, None] * paid, target >= 0)
    if task == "anticipation":
        logits, r = logits.unflatten(1, (-1, 4)), target.nan_to_num().float() / horizon
        state = (r > 0).long() + (r >= 1).long()
        paid = smooth_l1_loss(logits[..., 0], r, reduction="none")
        paid -= 0.01 * logits[..., 1:].log_softmax(-1).take_along_dim(state[..., None], -1)[..., 0]
        return r.shape[1] * mean_over(paid, ~target.isnan())
    return mean_over(cross_entropy(logits, target.clamp(min=0), reduction="none"), target >= 0)


# %%
def draw(_: float) -> tuple:
    """A random batch of labelled frames: clips, regions, each task's targets, and each w."""
    batch = [samples[i] for i in run.rng.choice(len(samples), batch_clips)]
    regions, targets = [matched.get((video, frames[video][i]), nothing) for video, i in batch], {}
    for task in heads:
        if task in REGIONAL:
            target = torch.cat([own.targets[task] for own in regions])
        else:
            target = torch.from_numpy(np.stack([truth[task][video][i] for video, i in batch]))
        targets[task] = run.send(target.float() if target.is_floating_point() else target)
    weights = run.send([float(own.weight) for own in regions for _ in own.embeddings])
    return clips_at(batch, lookahead), [own.embeddings for own in regions], targets, weights


def total_loss(clips: Tensor, regions: list[Tensor], targets: dict, weights: Tensor) -> Tensor:
    """Equation 5."""
    said = model(clips, regions)
    return sum(task_loss(task, said[task], targets[task], weights) for task in heads)


width = finder.width if regional else 0
no_targets = {"instrument": tools_of([]), "action": actions_of([])}
nothing = Regions(torch.zeros(0, width), torch.zeros(0, 4), no_targets)
samples = [
    (video, i)
    for video in training
    for i, frame in enumerate(frames[video])
    if (video, frame) in matched
    or any((truth[task][video][i] >= 0).any() for task in heads if task not in REGIONAL)
]
if heads:
    model = run.model.restore("mvit", SurgMINT()).to(run.device).eval()
    run.model.keep(mvit=model)
run.lap("regions")
if heads and samples:
    pace = (steps, learning_rate, "five tasks")
    losses["MViT"] = descend(model, draw, total_loss, *pace, sgd=sgd, regular=False)
run.lap("mvit")
falls = {name: curves("Training", {"loss": own}, "step", "loss") for name, own in losses.items()}
show(slides(falls, "network: ") if falls else None)

# %% [markdown]
# ## Results
#
# The model reads every sampled frame of every video.


# %%
@torch.no_grad()
def predict(video: Video) -> dict[str, Tensor]:
    """Each head's logits: a row for each frame, or for each region of each frame."""
    parts = []
    for batch in np.split(np.arange(len(frames[video])), range(16, len(frames[video]), 16)):
        regions = [proposed.get((video, frames[video][i]), nothing).embeddings for i in batch]
        parts.append(model(clips_at([(video, i) for i in batch], lookahead), regions))
    return {task: torch.cat([part[task] for part in parts]).cpu() for task in heads}


read_whole = progress(thread_map(predict, videos), "predict videos", len(videos)) if heads else []
logits = dict(zip(videos, read_whole, strict=False))
judged = {task: [video for video in labelled[task] if video in scored] for task in heads}
run.lap("predict")

# %% [markdown]
# **Phases and steps** stand beside a guess from the position in the video.
#
# > **Ours.** The paper judges each clip alone, so its timeline flickers. A recorded operation can
# > be read whole. We add the evidence of the linear model that `timestamps` uses, and pass the sum
# > through a hidden Markov model of the training videos' order and durations. That looks at the
# > future. The linear model judges frames against their own video, so short clips go without it.


# %%
class Reader(nn.Module):
    def __init__(self, task: str) -> None:
        super().__init__()
        self.descriptor = Descriptor(run.features.frames(videos[0], frames[videos[0]][:1]).shape[1])
        self.register_buffer("summed", torch.zeros((self.descriptor.width + len(names[task]),) * 2))

    def points(self, video: Video) -> Tensor:
        described = self.descriptor(*run.features.seen(video, frames[video]))
        return moving_average(described, max(1, round(len(described) / 192)))

    def fit(self, task: str, taught: Sequence[Video]) -> None:
        if taught and not self.summed.any():
            self.descriptor.fit(lambda video: run.features.seen(video, frames[video]), taught, 192)
        for video in taught:
            known = truth[task][video] >= 0
            marks = self.summed.new_tensor(np.eye(len(names[task]))[truth[task][video][known]])
            self.summed += moments(self.points(video)[known], marks)


def recognise(task: str, video: Video, workflow: Workflow, reader: Reader) -> dict[str, Tensor]:
    """Each method's (T, classes) chances."""
    paper = logits[video][task].softmax(1)
    support = ((paper + 0.01) / (workflow.shares + 0.01)).log()
    if reader.summed.any() and (video.whole or np.ptp(times[video]) > 4 * horizon):
        support = support / 4 + evidence(reader.points(video), reader.summed, 0.25).cpu() / 2
    support *= min(1, 100 / len(paper))  # neighbouring clips are not independent
    position = workflow.by_position(torch.from_numpy(times[video] / max(times[video][-1], 1)))
    return {"position": position, "paper": paper, "ours": workflow.decode(support)}


def score_timelines(task: str, method: str, chances: dict[Video, Tensor]) -> None:
    real, classes = truth[task], names[task]
    each = [(v, timeline_scores(real[v], c.argmax(1).numpy(), classes)) for v, c in chances.items()]
    run.scores.add(task, method, each)
    labels = np.concatenate([real[video] for video in chances])[:, None]
    marks = np.where(labels < 0, -1, labels == np.arange(len(classes)))
    pooled = torch.cat(list(chances.values())).numpy()
    run.scores.add_pooled(task, method, frame_map(marks, pooled, classes, "frame_map"))


recognised = {}
for task in [task for task in ("phase", "step") if task in heads]:
    workflow = run.model.restore(task, Workflow(len(names[task])))
    whole = [video for video in teachers[task] if video.whole] or teachers[task]
    run.model.keep(**{task: workflow.count([torch.from_numpy(truth[task][v]) for v in whole])})
    reader = run.model.restore(f"{task} reader", Reader(task), optional=True).to(run.device)
    reader.fit(task, [video for video in teachers[task] if video.whole])
    run.model.keep(**{f"{task} reader": reader})
    guesses = recognised[task] = {v: recognise(task, v, workflow, reader) for v in videos}
    ribbons = {video.name: (times[video], {"truth": truth[task][video]}) for video in judged[task]}
    for method in ("position", "paper", "ours"):
        for video, own in guesses.items():
            run.predictions.timeline(task, method, video, frames[video], own[method], names[task])
        for video in judged[task]:
            ribbons[video.name][1][method] = guesses[video][method].argmax(1).numpy()
        if judged[task]:
            score_timelines(task, method, {video: guesses[video][method] for video in judged[task]})
    show(browse(f"{task.capitalize()}s in {run.data}", ribbons, names[task]))
run.scores.overview("phase", "step").filter(["frame_map", "f1", "accuracy", "jaccard", "edit"])

# %% [markdown]
# **Anticipation** stands beside a constant guess of half the horizon. Errors are in minutes.


# %%
def score_waits(method: str, said: dict[Video, np.ndarray], variant: str = "") -> None:
    real = {video: truth["anticipation"][video] for video in judged["anticipation"]}
    each = [(v, anticipation_scores(r, said[v].reshape(r.shape), horizon)) for v, r in real.items()]
    run.scores.add("anticipation", method, each, variant)


if "anticipation" in heads:
    paper = {v: horizon * logits[v]["anticipation"][:, ::4].clamp(0, 1).numpy() for v in videos}
    waits = {"constant": {v: np.full_like(paper[v], horizon / 2) for v in videos}, "paper": paper}
    real = truth["anticipation"]
    for method, own in waits.items():
        for video in videos:
            columns = dict(zip(names[anticipated], own[video].T, strict=True))
            run.predictions.table("anticipation", method, video, frames[video], columns)
        score_waits(method, own)
    for video in judged["anticipation"][:1]:
        j = truth[anticipated][video][len(frames[video]) // 2]
        lines = {"truth": real[video][:, j], **{m: own[video][:, j] for m, own in waits.items()}}
        title = f"Countdown to {names[anticipated][j]} in {video.name}"
        show(curves(title, lines, "time (minutes)", "seconds to go", times[video] / 60))

# %% [markdown]
# The paper's clips are centred, and see seven seconds past the moment that they are asked about.
# To show what that is worth, a linear countdown is fitted twice on this network's class token: once
# on causal clips, and once on clips that end seven seconds later. `causal=false` trains that way.


# %%
@torch.no_grad()
def class_tokens(ahead: float, every: int, video: Video) -> np.ndarray:
    rows = [(video, i) for i in range(0, len(frames[video]), every)]
    found = [
        model.backbone(clips_at(rows[i : i + 16], ahead))[:, 0] for i in range(0, len(rows), 16)
    ]
    return torch.cat(found).cpu().numpy()


if judged.get("anticipation") and (taught := teachers["anticipation"]):
    every = 1 + sum(len(frames[video]) for video in taught) // 1000
    y = np.concatenate([np.nan_to_num(real[video][::every], nan=horizon) for video in taught])
    for variant, ahead in (("causal", 0), ("sees 7 s ahead", 7)):
        x = np.concatenate(list(thread_map(partial(class_tokens, ahead, every), taught)))
        linear, asked = Ridge(10).fit(x, y), judged["anticipation"]
        tokens = zip(asked, thread_map(partial(class_tokens, ahead, 1), asked), strict=True)
        score_waits(
            "linear", {v: linear.predict(own).clip(0, horizon) for v, own in tokens}, variant
        )
run.scores.overview("anticipation")

# %% [markdown]
# **Instruments and actions** are scored by mAP at a box IoU of 0.5. The baseline, `commonest`,
# gives the same proposals each class's frequency in training, so the gap is what the head adds.
# The **oracle** gives the heads the true boxes instead, so only their labels can be wrong.


# %%
def detections(video: Video, chances: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """Each frame's boxes, with their rows of `chances`."""
    boxes = {frame: proposed[video, frame].boxes for frame in frames[video].tolist()}
    rows = chances.split([len(own) for own in boxes.values()])
    return {frame: (own, row) for (frame, own), row in zip(boxes.items(), rows, strict=True)}


def true_boxes(task: str, video: Video, frame: int) -> tuple[Tensor, Tensor]:
    regions = instances[video][frame]
    return corners(video, regions), (tools_of if task == "instrument" else actions_of)(regions)


def chances_of(task: str, logits: Tensor) -> Tensor:
    return (logits.softmax(1) if task == "instrument" else logits.sigmoid()).cpu()


def score_regions(task: str, method: str, guessed: dict[tuple, tuple], variant: str = "") -> None:
    pairs = [(true_boxes(task, v, n), guessed[v, n]) for v in judged[task] for n in instances[v]]
    annotated = [(true, guess) for true, guess in pairs if (true[1] >= 0).all()]
    run.scores.add_pooled(task, method, detection_map(annotated, names[task]), variant)


# %%
found, told = {}, {}
with torch.no_grad():
    for (video, frame), own in oracle.items():
        seen = clips_at([(video, frames[video].searchsorted(frame))], lookahead)
        told[video, frame] = model(seen, [own.embeddings])
for task in regional:
    seen = torch.cat([own.targets[task] for own in (nothing, *matched.values())]).clamp(min=0)
    frequency = torch.tensor(run.model.recall(f"{task} frequency", seen.mean(0).tolist()))
    for method in ("commonest", "paper"):
        found[task] = {}
        for video in videos:
            chances = chances_of(task, logits[video][task])
            own = detections(video, chances if method == "paper" else frequency.expand_as(chances))
            run.predictions.coco(task, method, video, own)
            found[task] |= {(video, frame): pair for frame, pair in own.items()}
        score_regions(task, method, found[task])
        said = {place: chances_of(task, own[task]) for place, own in told.items()}
        said = {
            p: (oracle[p].boxes, c if method == "paper" else frequency.expand_as(c))
            for p, c in said.items()
        }
        score_regions(task, method, said, "oracle")

# %% [markdown]
# Where the instruments were outlined, and not just boxed, the proposals' masks are scored too, at
# the proposer's resolution: as instances, and with each pixel given to its surest instrument.

# %%
segmented, pairs = {"commonest": [], "paper": []}, {"commonest": [], "paper": []}
for video, frame in oracle if "instrument" in heads else ():
    if all(region.outline for region in instances[video][frame]):
        regions, planes = instances[video][frame], proposed[video, frame].planes
        true, chances = in_scene(video, covers(regions)) > 0.5, found["instrument"][video, frame][1]
        prior = torch.tensor(run.model.recall("instrument frequency", [])).expand_as(chances)
        for method, guess in (("commonest", prior), ("paper", chances)):
            pairs[method].append(((true, tools_of(regions)), (planes, guess)))
            ids = (paint_instances(*pair).numpy() for pair in pairs[method][-1])
            scores = mask_scores(*ids, dict(enumerate(names["instrument"], start=1)))
            segmented[method].append((video, scores))
for method, units in segmented.items():
    run.scores.add("instrument", method, units, "masks")
    instance_map = detection_map(pairs[method], names["instrument"], "mask_map")
    run.scores.add_pooled("instrument", method, instance_map, "masks")
run.scores.overview(*REGIONAL).filter(["map", "mask_map", "miou", "tool_iou", "mciou"])

# %%
for video in judged.get("instrument", [])[:1]:
    pictures = examples(run.study, video, np.array(list(instances[video])), 5)
    rows = {
        "truth": [boxed(p, *true_boxes("instrument", video, n)) for n, p in pictures.items()],
        "paper": [boxed(p, *found["instrument"][video, n]) for n, p in pictures.items()],
    }
    columns = [f"frame {n}" for n in pictures]
    show(gallery(f"Instruments in {video.name}", rows, columns, names["instrument"]))
run.lap("score")
show(score_bars(run.scores.headline(), run.data, "mask_fill", "phase", "step", *REGIONAL))

# %% [markdown]
# Last, `exports/films` gets a video with all of it drawn on: the filled masks, the phase and step,
# the countdown to whatever comes next, and each instrument with its likeliest action.


# %%
def scene(video: Video, frame: int, picture: np.ndarray) -> tuple[np.ndarray, list[str], list]:
    i = max(0, frames[video].searchsorted(frame, "right") - 1)
    lines = [f"{t}: {names[t][own[video]['ours'][i].argmax()]}" for t, own in recognised.items()]
    if "anticipation" in heads:
        wait = waits["paper"][video][i]
        now = (
            recognised[anticipated][video]["ours"][i] if anticipated in heads else -wait
        ).argmax()
        coming = np.argmin(wait + horizon * (np.arange(len(wait)) == int(now)))
        sure = wait[coming] < 0.9 * horizon
        left = f"{wait[coming]:.0f} s" if sure else f"over {0.9 * horizon:.0f} s"
        lines.append(f"next: {names[anticipated][coming]}, in {left}")
    said = {task: own[video, frames[video][i]][1].argmax(1).tolist() for task, own in found.items()}
    boxes = proposed[video, frames[video][i]].boxes.tolist() if regional else []
    labels = [
        (box, said[regional[0]][k], ": ".join(names[task][said[task][k]] for task in regional))
        for k, box in enumerate(boxes)
    ]
    if video in filled and predict_all:
        mask = run.predictions.read_mask("mask_fill", "ours", video, frame)
        picture = overlay(picture, mask, tools, grey=False)
    return picture, lines, labels


for video in sorted(videos, key=lambda v: (v not in scored, not v.whole, len(v.frames)))[:films]:
    path = run.out / "exports" / "films" / f"{video.name}.mp4"
    write_film(path, run.study, video, partial(scene, video))
run.lap("films")

# %% [markdown]
# **Reported, on other data.** On MISAW, with all five tasks and interpolation, the paper reports an
# mAP of 0.974 for phases, 0.856 for steps, 0.703 for instruments and 0.262 for actions.
#
# ## Where we depart from the paper
#
# - It gives no constants for the confidence, the morphology, the FPN or the fusion; equations 1 to
#   3 are our reading. Its heads and Mask2Former settings are taken to be those of TAPIS, its base.
# - Its clips are centred, so its anticipation sees seven seconds ahead. Ours are causal by default.
# - `laptop` uses DIS for RAFT, and small Mask2Former and MViT networks on frozen patch features.
# - With a handful of operations and no Kinetics weights, the phase head can lose to the position in
#   the video: a clip of a few seconds shows tissue that differs more by patient than by phase.
# - Its networks' pictures are not augmented here, and the schedules count steps, not epochs.
#
# To try next: the paper's comparison, which `make experiments` runs: `learn=phase` and the other
# single tasks, `learn=phase,step`, then with anticipation, then all with `interpolated_weight=0`.
#
# ## The answer

# %%
hidden = f"key_spacing={key_spacing}" if key_spacing else "every second mask hidden"
notes += [f"mask_fill is scored with {hidden}."] * bool(results)
if "anticipation" in heads:
    notes.append(f"{anticipated.capitalize()}s are anticipated {horizon:.0f} s ahead.")
scores = run.scores.headline().drop_duplicates(["task", "method"]).set_index(["task", "method"])
for task in heads:
    if (task, "paper") in scores.index:
        baseline, own = scores.value[task].iloc[0], scores.value[task, "paper"]
        if own >= baseline if task == "anticipation" else own <= baseline:
            notes.append(f"The paper's {task} head does not beat its baseline.")
run.finish(training, " ".join(notes))
