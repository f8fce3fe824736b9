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
# After *Surgical Video Understanding with Label Interpolation*. With features cached, expect four
# to six minutes on two CPU cores.

# %%
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, cross_entropy, normalize, pad, smooth_l1_loss
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.utils.rnn import pad_sequence

from sparsesurg import defaults
from sparsesurg.kernels.regions import boxes_of, match_regions
from sparsesurg.kernels.warp import close_gaps, flow_confidence, warp
from sparsesurg.metrics.anticipation import anticipation_scores, countdowns
from sparsesurg.metrics.detection import detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.ranking import frame_map
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.models.flow import load_flow
from sparsesurg.models.fpn import FPN
from sparsesurg.models.mvit import VideoBackbone
from sparsesurg.models.proposer import Proposer
from sparsesurg.models.workflow import Workflow
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.progress import progress
from sparsesurg.pipeline.settings import Count, Positive, Weight, Whole
from sparsesurg.pipeline.training import descend
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.instances import instance_names, read_instances
from sparsesurg.study.keyframes import Stretch, stretches, thin
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.masks import mask_classes, mask_files, mask_tools, read_mask
from sparsesurg.study.regions import Region
from sparsesurg.study.sampling import working_frames
from sparsesurg.study.splits import held_out_patients
from sparsesurg.study.video import Video
from sparsesurg.views.charts import curves, heat, score_bars
from sparsesurg.views.pictures import boxed, examples, gallery, glow, overlay
from sparsesurg.views.theme import show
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
tasks = run.model.recall("tasks", [task for task in teachers if teachers[task]])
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
keys = {video: thin(masks[video], key_spacing) for video in labelled["mask_fill"]}


def true_mask(video: Video, frame: int) -> np.ndarray:
    return read_mask(run.study, video, masks[video][frame])


@lru_cache(4)
def key_chances(video: Video, frame: int) -> Tensor:
    """Y, as (J, S, S) shares of each class; all 0 where nothing was annotated."""
    planes = resize(np.float32(true_mask(video, frame)[..., None] == classes), mask_size, mask_size)
    return torch.from_numpy(planes).movedim(-1, 0).to(run.device)


def track(pictures: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """f and c, from (N, 3, S, S) targets to one key's picture."""
    key = key.expand_as(pictures)
    to_key = estimate_flow(pictures, key)
    return to_key, flow_confidence(to_key, estimate_flow(key, pictures))


# %% [markdown]
# On a toy, a textured square moves to the right over a still background. Its mask follows, and the
# confidence falls where the square has uncovered something that the key never showed.

# %%
y, x = torch.meshgrid(
    *[torch.arange(mask_size, device=run.device) * 40 / mask_size] * 2, indexing="ij"
)
square, shift = ((x - 16).abs() < 8) & ((y - 20).abs() < 8), mask_size // 16
still, texture = 60 + 40 * (0.9 * x).sin() * (0.7 * y).cos(), 200 + 40 * (0.6 * x).cos() * y.sin()
key, target = (texture.roll(s, 1).where(square.roll(s, 1), still) for s in (0, shift))
f, c = track(target.expand(1, 3, -1, -1), key.expand(3, -1, -1))
panels = {
    "key": key / 255,
    "target": target / 255,
    "W": warp(square[None, None].float(), f),
    "c": c,
}
show(heat("Equation 1 on a toy", {name: p.squeeze().cpu() for name, p in panels.items()}, "x", "y"))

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
    for stretch in stretches(video, known, nearby, mask_size, run.device):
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
def fpn_loss(done: float) -> Tensor:
    """Equation 2 on a random batch, of which a quarter are neighbours if there are any."""
    extra = fpn_batch // 4 * bool(neighbours)
    batch = [on_keys[i] for i in run.rng.choice(len(on_keys), fpn_batch - extra)]
    batch += [neighbours[i] for i in run.rng.choice(len(neighbours), extra)]
    pictures, targets = (torch.stack(part).to(run.device) for part in zip(*batch, strict=True))
    log_chances, targets = segmenter(pictures).log_softmax(1), targets / 255
    paid, mass = -(targets * log_chances).sum((1, 2, 3)), targets.sum((1, 2, 3)) + 1e-6
    n = fpn_batch - extra
    chances, true = log_chances[:n].exp() * targets[:n].sum(1, keepdim=True), targets[:n]
    dice = (2 * (chances * true).sum((0, 2, 3)) + 1) / ((chances + true).sum((0, 2, 3)) + 1)
    consistency = paid[n:].sum() / (mass[n:].sum() + 1e-6)
    return paid[:n].sum() / mass[:n].sum() + (1 - dice).mean() + min(1, 5 * done) * consistency


# %% [markdown]
# Scoring needs masks that no method saw: those that `key_spacing` hides or, without it, every
# second mask of a held-out patient. The other keys are this task's input, held out or not, so the
# segmenter learns from them. Nothing in part two uses the segmenter.

# %%
losses = {}
filled = labelled["mask_fill"] if run.trains or run.model.holds("fpn") else []
given = {v: keys[v][::2] if v in scored and not key_spacing else keys[v] for v in filled}
met = run.model.tally("mask patients", [video.patient for video in filled if run.trains])
if filled or run.model.holds("fpn"):
    segmenter = run.model.restore("fpn", FPN(fpn_encoder, len(classes), fpn_width))
    run.model.keep(fpn=segmenter.to(run.device).eval())
if filled and run.trains:
    every = 1 + (sum(map(len, given.values())) - 1) // fpn_keys
    pool = [one for video in filled for one in lessons(video, given[video], every)]
    on_keys, neighbours = ([one[:2] for one in pool if one[2] is kind] for kind in (True, False))
    losses["FPN"] = descend(segmenter, fpn_loss, fpn_steps, fpn_rate, "FPN")
    del pool, on_keys, neighbours
run.lap("fpn")

# %% [markdown]
# ### Fusion
#
# The paper trusts the warp where the flow is confident, and the segmenter elsewhere:
#
# $$P = c \, W + (1 - c) \, S. \qquad (3)$$
#
# > **Ours.** The nearest key is only half of what is known. We warp from the keys on **both**
# > sides, weighting each by its confidence over its distance in time. The confidence is smoothed,
# > since single pixels pass the check by luck. And the segmenter may move an outline, but hardly
# > invent a class that neither key shows.


# %%
def fuse_ours(video: Video, stretch: Stretch, carried: list[tuple], seen: Tensor) -> Tensor:
    warped, confidence = (torch.stack(part) for part in zip(*carried, strict=True))  # (keys, N, …)
    confidence = avg_pool3d(confidence, (1, 7, 7), 1, (0, 3, 3), count_include_pad=False)
    weights = normalize((confidence + 0.05) / stretch.distances.T[..., None, None, None], 1, 0)
    in_keys = sum(key_chances(video, key).amax((1, 2), True) for key in stretch.keys).clamp(max=1)
    seen = normalize(seen * (in_keys + 0.02), p=1)
    return seen.lerp((weights * warped).sum(0), (weights * confidence).sum(0))


@torch.no_grad()
def fuse(video: Video, stretch: Stretch) -> dict[str, Tensor]:
    """Each method's (N, J, S, S) class chances, and the paper's confidence."""
    carried, seen = carry(video, stretch), segmenter(stretch.pictures).softmax(1)
    warped, confidence = nearest(stretch, carried)
    paper, ours = seen.lerp(warped, confidence), fuse_ours(video, stretch, carried, seen)
    return {"warp": warped, "fpn": seen, "paper": paper, "ours": ours, "confidence": confidence}


# %%
def fill(video: Video, own: list[int], targets: Iterable[int], *methods: str) -> Iterator[tuple]:
    """(frame, method, mask) for the targets, from these keys. `copy` repeats the nearest key."""
    for stretch in stretches(video, own, targets, mask_size, run.device):
        fused, copies = fuse(video, stretch), [true_mask(video, key) for key in stretch.keys]
        for i, frame in enumerate(stretch.frames):
            yield frame, "copy", copies[stretch.distances[i].argmin()]
            for method in methods:
                scores = resize(fused[method][i].movedim(0, -1).cpu().numpy(), *video.size)
                yield frame, method, classes[scores.argmax(-1)]


# %% [markdown]
# Every frame of a video with keys gets a mask, and a key keeps its own.

# %%
for video in progress(filled, "fill videos"):
    for frame, method, mask in fill(video, keys[video], video.frames, "paper", "ours"):
        run.predictions.mask("mask_fill", method, video, frame, mask)
    for key in keys[video]:
        for method in ("copy", "paper", "ours"):
            run.predictions.mask("mask_fill", method, video, key, true_mask(video, key))
run.lap("fill")

# %% [markdown]
# For the scores, the held-out patients' hidden masks are filled in from the others.

# %%
tools, results = mask_tools(run.study), {}
given = {v: own for v, own in given.items() if v in scored and v.patient not in met}
for video, own in given.items():
    for frame, method, mask in fill(video, own, masks[video], "warp", "fpn", "paper", "ours"):
        scores = mask_scores(true_mask(video, frame), mask, tools)
        results.setdefault(method, []).append((video, scores))
for method, scores in results.items():
    run.scores.add("mask_fill", method, scores)
run.lap("score fill")

# %%
for video in sorted(given, key=lambda video: -len(masks[video]))[:1]:
    pictures = examples(run.study, video, np.setdiff1d(list(masks[video]), given[video]), 5)
    rows = {"truth": [overlay(p, true_mask(video, n), tools) for n, p in pictures.items()]}
    for frame, method, mask in fill(video, given[video], pictures, "warp", "fpn", "paper", "ours"):
        rows.setdefault(method, []).append(overlay(pictures[frame], mask, tools))
    rows["confidence"] = [
        glow(c[0].cpu().numpy(), pictures[frame])
        for stretch in stretches(video, given[video], pictures, mask_size, run.device)
        for frame, c in zip(stretch.frames, fuse(video, stretch)["confidence"], strict=True)
    ]
    columns = [f"frame {n}" for n in pictures]
    show(
        gallery(f"Hidden masks of {video.name} in {run.data}", rows, columns, list(tools.values()))
    )
run.scores.overview("mask_fill")

# %% [markdown]
# ## Part two: five tasks in one model
#
# ### Region proposals
#
# A Mask2Former learns the instruments of the key frames, is frozen, and from then on describes each
# frame by a few regions: a mask, a score and an embedding. Where only boxes were drawn, it learns
# the boxes. `small` networks read the frozen encoder's patches; pretrained ones read pixels.

# %%
heads = [task for task in tasks if task != "mask_fill"]
reads = {model: "patches" if model == "small" else "pixels" for model in (proposer, video_model)}
run.features.prepare(frames if heads else {}, *set(reads.values()))
region_keys = {video: thin(instances[video], key_spacing) for video in videos}
SIDE = 64  # of a region's mask
run.lap("features")


def read(model: str, video: Video, chosen: Sequence[int]) -> Tensor:
    return run.features.read(reads[model], video, np.asarray(chosen))


def covers(regions: Sequence[Region]) -> Tensor:
    """(n, S, S), over the whole frame."""
    planes = np.reshape([region.cover(mask_size) for region in regions], (-1, mask_size, mask_size))
    return torch.from_numpy(planes).float().to(run.device)


def in_scene(video: Video, planes: Tensor) -> Tensor:
    """Masks over the whole frame, cropped as the encoder's input is."""
    cut = [find_crop(video).cut(resize(plane, *video.size), SIDE) for plane in planes.cpu().numpy()]
    return torch.from_numpy(np.reshape(cut, (-1, SIDE, SIDE))).to(planes)


def tools_of(regions: Sequence[Region]) -> Tensor:
    """(n, tools): one-hot."""
    marks = [[region.tool == name for name in names["instrument"]] for region in regions]
    return torch.tensor(marks, dtype=torch.float).view(len(regions), len(names["instrument"]))


def actions_of(regions: Sequence[Region]) -> Tensor:
    """(n, actions): 1 or 0, or −1 where the actions were not annotated."""
    marks = [
        [-1 if r.actions is None else a in r.actions for a in names["action"]] for r in regions
    ]
    return torch.tensor(marks, dtype=torch.float).view(len(regions), len(names["action"]))


# %%
def proposer_loss(_: float) -> Tensor:
    batch = [drawn[i] for i in run.rng.choice(len(drawn), proposer_batch)]
    return finder.loss(
        torch.cat([read(proposer, video, [key]) for video, key in batch]),
        [in_scene(video, covers(instances[video][key])) for video, key in batch],
        [tools_of(instances[video][key]).argmax(1).to(run.device) for video, key in batch],
    )


if "instrument" in heads:
    channels = read(proposer, videos[0], frames[videos[0]][:1]).shape[1]
    finder = run.model.restore("proposer", Proposer(proposer, channels, len(names["instrument"])))
    run.model.keep(proposer=finder.to(run.device).eval())
    if drawn := [(video, key) for video in teachers["instrument"] for key in region_keys[video]]:
        losses["Mask2Former"] = descend(
            finder, proposer_loss, proposer_steps, proposer_rate, "proposer"
        )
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
        yield key, instances[video][key], in_scene(video, covers(instances[video][key])), 1
    reach = np.median(np.diff(own)) / 2 if len(own) > 1 and interpolated_weight else 0
    near = abs(frames[video] - own[video.nearest(times[video], own)]) <= reach
    for stretch in stretches(video, region_keys[video], frames[video][near], mask_size, run.device):
        for i, frame in enumerate(stretch.frames):
            key, key_picture = list(stretch.keys.items())[stretch.distances[i].argmin()]
            if regions := instances[video][key]:
                to_key = estimate_flow(stretch.pictures[i][None], key_picture[None])
                moved = warp(covers(regions)[None], to_key)[0]
                stays = (moved.amax((1, 2)) > 0.5).tolist()
                regions = list(compress(regions, stays))
                yield frame, regions, in_scene(video, moved[stays]), interpolated_weight


# %%
@dataclass
class Regions:
    """One frame's cached regions."""

    embeddings: Tensor  # (n, E)
    boxes: Tensor | None = None  # (n, 4), in source pixels
    targets: dict[str, Tensor] | None = None  # (n, classes) for each head
    weight: float = 0


def best_regions(video: Video, scores: Tensor, planes: Tensor, embeddings: Tensor) -> Regions:
    """For predicting: the few proposals that score highest."""
    scores = scores * (planes.amax((1, 2)) > 0.5)
    best = scores.argsort(descending=True)[: min(regions_per_frame, (scores > 0.1).sum())]
    boxes = find_crop(video).restore_boxes(boxes_of(planes[best] > 0.5).cpu().numpy())
    return Regions(embeddings[best], torch.from_numpy(boxes).float())


def matched_regions(planes: Tensor, embeddings: Tensor, known: tuple) -> Regions:
    """For training: the proposals that match true instruments, with their labels."""
    regions, true_planes, weight = known
    queries, order = match_regions(planes, true_planes)
    targets = {"instrument": tools_of(regions)[order], "action": actions_of(regions)[order]}
    return Regions(embeddings[queries], None, targets, weight)


proposed, matched = {}, {}  # (video, frame): Regions
for video in progress(videos, "cache regions") if "instrument" in heads else ():
    known = {n: rest for n, *rest in region_truth(video)} if video in teachers["instrument"] else {}
    for batch in np.split(frames[video], range(32, len(frames[video]), 32)):
        with torch.no_grad():
            found = finder(read(proposer, video, batch), SIDE)
        for frame, scores, planes, embeddings in zip(batch.tolist(), *found, strict=True):
            proposed[video, frame] = best_regions(video, scores, planes, embeddings)
            if frame in known:
                matched[video, frame] = matched_regions(planes, embeddings, known[frame])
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
        queries = pad(pad_sequence(list(regions), batch_first=True), (0, 0, 0, 1))
        counts = torch.tensor([len(own) for own in regions], device=tokens.device)[:, None]
        slot = torch.arange(queries.shape[1], device=tokens.device)
        blank = slot >= counts.clamp(min=1)  # a frame without regions attends to one blank
        attended = self.attend(self.project(queries), tokens, tgt_key_padding_mask=blank)
        return self.classify(attended[slot < counts])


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

    def forward(self, batch: Sequence[tuple[Video, int]], regions: Sequence[Tensor]) -> dict:
        """Each head's logits, for (video, position in its frames) pairs."""
        tokens = self.backbone(torch.stack([clip(video, i) for video, i in batch]))
        return {
            task: head(tokens[:, 1:], regions) if task in REGIONAL else head(tokens[:, 0])
            for task, head in self.heads.items()
        }


def clip(video: Video, i: int) -> Tensor:
    """The sampled frames that were last seen at each of the clip's moments."""
    offsets = np.arange(clip_frames) - (clip_frames - 1 if causal else clip_frames // 2)
    seen = times[video].searchsorted(times[video][i] + clip_stride * offsets + 1e-3) - 1
    return read(video_model, video, frames[video][seen.clip(0)])


REGIONAL = ("instrument", "action")
lengths = [video.times[-1] for video in teachers["anticipation"]] or [0]
horizon = run.model.recall("horizon", horizon or max(1.0, round(float(np.median(lengths)) / 8)))
truth["anticipation"] = {
    v: countdowns(
        truth[anticipated][v] if v.whole else np.full(len(times[v]), -1),
        times[v],
        len(names[anticipated]),
        horizon,
    )
    for v in videos
}

# %% [markdown]
# The loss adds the five, with $w = 1$ on key frames and $0.03$ on interpolated ones:
#
# $$L = L_{\text{phase}} + L_{\text{step}} + L_{\text{anticipation}}
#   + w \, (L_{\text{action}} + 0.1 \, L_{\text{instrument}}). \qquad (4)$$
#
# Anticipation regresses $r_j / h$, helped by three logits: active, within the horizon, beyond it.


# %%
def mean_over(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum() / known.sum().clamp(min=1)


def task_loss(task: str, logits: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    if task == "instrument":
        return (
            0.1 * (weights * -(target * logits.log_softmax(1)).sum(1)).sum() / max(len(target), 1)
        )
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
def total_loss(_: float) -> Tensor:
    """Equation 4 on a random batch of labelled frames."""
    batch = [samples[i] for i in run.rng.choice(len(samples), batch_clips)]
    regions = [matched.get((video, frames[video][i]), nothing) for video, i in batch]
    weights = torch.tensor(
        [own.weight for own in regions for _ in own.embeddings], device=run.device
    )
    total = 0
    for task, logits in model(batch, [own.embeddings for own in regions]).items():
        if task in REGIONAL:
            target = torch.cat([own.targets[task] for own in regions])
        else:
            target = torch.from_numpy(np.stack([truth[task][video][i] for video, i in batch]))
        target = target.float() if target.is_floating_point() else target
        total += task_loss(task, logits, target.to(run.device), weights)
    return total


width = finder.width if "instrument" in heads else 0
no_targets = {"instrument": tools_of([]), "action": actions_of([])}
nothing = Regions(torch.zeros(0, width, device=run.device), torch.zeros(0, 4), no_targets)
samples = [
    (video, i)
    for video in training
    for i, frame in enumerate(frames[video])
    if max(truth["phase"][video][i], truth["step"][video][i]) >= 0 or (video, frame) in matched
]
if heads:
    model = run.model.restore("mvit", SurgMINT()).to(run.device).eval()
    run.model.keep(mvit=model)
if heads and samples:
    losses["MViT"] = descend(model, total_loss, steps, learning_rate, "five tasks", sgd)
run.lap("mvit")
relative = {name: np.divide(values, values[0]) for name, values in losses.items()}
show(curves("Training", relative, "step", "loss, over the first step's"))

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
        parts.append(model([(video, i) for i in batch], regions))
    return {task: torch.cat([part[task] for part in parts]).cpu() for task in heads}


logits = {video: predict(video) for video in progress(videos, "predict videos")} if heads else {}
judged = {task: [video for video in labelled[task] if video in scored] for task in heads}
run.lap("predict")

# %% [markdown]
# **Phases and steps** stand beside a guess from the position in the video.
#
# > **Ours.** The paper judges each clip alone, so its timeline flickers. A recorded operation can
# > be read whole: we pass the same chances through a hidden Markov model of the training videos'
# > order and durations. That looks at the future.


# %%
def recognise(task: str, video: Video, workflow: Workflow) -> dict[str, Tensor]:
    """Each method's (T, classes) chances."""
    paper = logits[video][task].softmax(1)
    support = ((paper + 0.01) / (workflow.shares + 0.01)).log()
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


for task in [task for task in ("phase", "step") if task in heads]:
    workflow = run.model.restore(task, Workflow(len(names[task])))
    whole = [video for video in teachers[task] if video.whole] or teachers[task]
    run.model.keep(**{task: workflow.count([torch.from_numpy(truth[task][v]) for v in whole])})
    guesses = {video: recognise(task, video, workflow) for video in videos}
    ribbons = {video.name: (times[video], {"truth": truth[task][video]}) for video in judged[task]}
    for method in ("position", "paper", "ours"):
        for video, own in guesses.items():
            run.predictions.timeline(task, method, video, frames[video], own[method], names[task])
        for video in judged[task]:
            ribbons[video.name][1][method] = guesses[video][method].argmax(1).numpy()
        if judged[task]:
            score_timelines(task, method, {video: guesses[video][method] for video in judged[task]})
    show(browse(f"{task.capitalize()}s in {run.data}", ribbons, names[task]))
run.scores.overview("phase", "step")

# %% [markdown]
# **Anticipation** stands beside a constant guess of half the horizon. Errors are in minutes.

# %%
if "anticipation" in heads:
    paper = {v: horizon * logits[v]["anticipation"][:, ::4].clamp(0, 1).numpy() for v in videos}
    waits = {"constant": {v: np.full_like(paper[v], horizon / 2) for v in videos}, "paper": paper}
    real = truth["anticipation"]
    for method, own in waits.items():
        for video in videos:
            columns = dict(zip(names[anticipated], own[video].T, strict=True))
            run.predictions.table("anticipation", method, video, frames[video], columns)
        scores = [
            (v, anticipation_scores(real[v], own[v], horizon)) for v in judged["anticipation"]
        ]
        run.scores.add("anticipation", method, scores)
    for video in judged["anticipation"][:1]:
        j = truth[anticipated][video][len(frames[video]) // 2]
        lines = {"truth": real[video][:, j], **{m: own[video][:, j] for m, own in waits.items()}}
        title = f"Countdown to {names[anticipated][j]} in {video.name}"
        show(curves(title, lines, "time (minutes)", "seconds to go", times[video] / 60))
run.scores.overview("anticipation")

# %% [markdown]
# **Instruments and actions** are scored by mAP at a box IoU of 0.5. The baseline, `commonest`,
# gives the same proposals each class's frequency in training, so the gap is what the head adds.


# %%
def detections(video: Video, chances: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """Each frame's boxes, with their rows of `chances`."""
    boxes = {frame: proposed[video, frame].boxes for frame in frames[video].tolist()}
    rows = chances.split([len(own) for own in boxes.values()])
    return {frame: (own, row) for (frame, own), row in zip(boxes.items(), rows, strict=True)}


def true_boxes(task: str, video: Video, frame: int) -> tuple[Tensor, Tensor]:
    regions = instances[video][frame]
    corners = torch.tensor([region.box for region in regions]).view(-1, 4).float()
    marks = tools_of(regions) if task == "instrument" else actions_of(regions)
    return corners * torch.tensor(video.size[::-1]).repeat(2), marks


found = {}
for task in [task for task in REGIONAL if task in heads]:
    seen = torch.cat([own.targets[task] for own in (nothing, *matched.values())]).clamp(min=0)
    frequency = torch.tensor(run.model.recall(f"{task} frequency", seen.mean(0).tolist()))
    paper = {
        v: x[task].softmax(1) if task == "instrument" else x[task].sigmoid()
        for v, x in logits.items()
    }
    commonest = {video: frequency.expand_as(paper[video]) for video in videos}
    for method, chances in (("commonest", commonest), ("paper", paper)):
        found[task] = {video: detections(video, chances[video]) for video in videos}
        for video in videos:
            run.predictions.coco(task, method, video, found[task][video])
        pairs = [
            (true_boxes(task, v, n), found[task][v][n]) for v in judged[task] for n in instances[v]
        ]
        annotated = [(true, guess) for true, guess in pairs if (true[1] >= 0).all()]
        run.scores.add_pooled(task, method, detection_map(annotated, names[task]))

# %%
for video in judged.get("instrument", [])[:1]:
    pictures = examples(run.study, video, np.array(list(instances[video])), 5)
    rows = {
        "truth": [boxed(p, *true_boxes("instrument", video, n)) for n, p in pictures.items()],
        "paper": [boxed(p, *found["instrument"][video][n]) for n, p in pictures.items()],
    }
    columns = [f"frame {n}" for n in pictures]
    show(gallery(f"Instruments in {video.name}", rows, columns, names["instrument"]))
run.lap("score")
show(score_bars(run.scores.headline(), run.data, "mask_fill", "phase", "step", *REGIONAL))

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
# - Nothing is augmented, and the schedules count steps rather than epochs.
#
# To try next: `interpolated_weight=0`, and `causal=false`.
#
# ## The answer

# %%
hidden = f"key_spacing={key_spacing}" if key_spacing else "every second mask hidden"
notes = [f"mask_fill is scored with {hidden}."] * bool(results)
if "anticipation" in heads:
    notes.append(f"{anticipated.capitalize()}s are anticipated {horizon:.0f} s ahead.")
run.finish(training, " ".join(notes))
