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
#     key masks ─┬─ warp by optical flow ─┬─ fuse by confidence ── a mask on every frame
#                └─ train a segmenter ────┘                              │ labels
#     frame ── Mask2Former ── regions ─┬─ cross-attention ──────── instrument, action
#     clip ─── MViT ───────── tokens ──┴─ class token ──────────── phase, step, countdowns
#
# After *Surgical Video Understanding with Label Interpolation*. With features cached, expect a few
# minutes on two CPU cores for the phantom.

# %%
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from sparsesurg import defaults
from sparsesurg.evaluation import anticipation, previews, workflow
from sparsesurg.evaluation.boxed_clips import BoxedClips
from sparsesurg.evaluation.clip_loader import ClipLoader, RegionBatch
from sparsesurg.evaluation.detection import report_heads, report_ours
from sparsesurg.evaluation.instruments import Instances, Instruments, RegionCache
from sparsesurg.evaluation.key_masks import KeyMasks, as_fill, augmented
from sparsesurg.evaluation.mask_fill import MaskFilling, copy_nearest
from sparsesurg.evaluation.tasks import REGIONAL, Tasks
from sparsesurg.kernels.segmentation import dice_loss, soft_cross_entropy
from sparsesurg.kernels.warp import (
    close_gaps,
    flow_confidence,
    photometric_confidence,
    split_by_instance,
    warp,
)
from sparsesurg.methods.instruments.data import masked_frames
from sparsesurg.methods.mask_filler import MaskFiller
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.methods.sam_filler import track_tools
from sparsesurg.methods.training import optimiser_and_schedule, train
from sparsesurg.models.flow import Flow, load_flow
from sparsesurg.models.fpn import FPN
from sparsesurg.models.mvit import VideoBackbone
from sparsesurg.models.proposer import Proposer
from sparsesurg.models.sam import Tracker
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.settings import (
    Count,
    Fixed,
    Methods,
    Positive,
    RateOrAuto,
    Share,
    Weight,
    Whole,
)
from sparsesurg.progress import progress
from sparsesurg.speed.gpu import prefetched
from sparsesurg.study.context import clip_offsets
from sparsesurg.study.video import Video
from sparsesurg.views import charts
from sparsesurg.views.filling import moving_square
from sparsesurg.views.theme import show

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("surgmint")
seed: Whole = 0
device: str = "auto"
methods: Methods = "both"  # or paper, or ours
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: RateOrAuto = "auto"  # frames a second
learn: str = ""  # only these tasks, with commas between them; by default, all that have labels
timelines: str = ""  # the OUT of a timestamps run, to learn from the videos that it filled in
predict_all: bool = True  # false fills in only the masks that are scored
films: Whole = 1  # how many videos are exported with the predictions drawn on them
film_height: Whole = 360  # pixels; 0 keeps the source's
matched: bool = False  # also score the paper's timelines after a hidden Markov model, as ours has

# Augmentation, for all of the paper's networks
augmentation: Share = 1  # the strength of random crops and colours; 0 is none
flips: bool = False  # mirror too, unless a class means left or right

# Label interpolation; the paper profile has the full sizes
key_spacing: Whole = 0  # hide all but one mask in this many frames; 0 hides none
flow: str = "dis"  # or raft
mask_size: Fixed[Count] = 128  # pixels a side, for the flow and the FPN
fpn_encoder: str = "timm/resnet18.a1_in1k"
fpn_width: Fixed[Count] = 32
fpn_keys: Count = 600  # the most key frames that it trains on
fpn_steps: Count = 200
fpn_batch: Count = 8
fpn_rate: Positive = 8e-3
min_trust: Share = 0.5  # a fused pixel below it is ignored; 0 labels every pixel

# Our filling
fill_height: Fixed[Count] = 240  # pixels; a smaller video keeps its own
detail_steps: Count = 700  # on every video's keys
patient_steps: Whole = 80  # then on each patient's
sam: str = ""  # such as facebook/sam2.1-hiera-tiny, to fill with it too; seconds a frame on a CPU

# Region proposals
proposer: str = "small"  # or a pretrained Mask2Former
proposer_steps: Count = 400
proposer_batch: Count = 8
proposer_rate: Positive = 2e-3
regions_per_frame: Count = 5

# Our detector
our_size: Fixed[Count] = 308  # pixels a side, for its segmenter
our_steps: Count = 400  # of that, from presence; masks get twice as many
box_steps: Count = 600

# The five tasks
video_model: str = "small"  # or mvit_v1_b
clip_frames: Fixed[Count] = 4
clip_stride: Fixed[Positive] = 2.0  # seconds
causal: Fixed[bool] = True  # a clip ends at its frame; false centres it, as the paper does
horizon: Fixed[Weight] = 0  # seconds; 0 is an eighth of the typical operation
interpolated_weight: Weight = 0.03  # w; 0 is no interpolation
frames_per_key: Whole = 2  # that get interpolated labels, besides the sampled ones
steps: Count = 400
batch_clips: Count = 16
learning_rate: Positive = 1e-3
sgd: bool = False  # AdamW suits a network that starts from nothing

# %% [markdown]
# ## The labels
#
# Each task is trained wherever its labels exist, and one patient split serves them all. The test
# patients are held out; a task that has none gives up a quarter of its own. A training video that
# has only clicks can take the timeline that `timestamps` filled in, which is never scored.

# %%
run = Experiment("surgmint", globals())
settings = run.settings
run.need_pictures()
tasks = Tasks(run)
filling = MaskFilling(tasks)
print(tasks)
show(previews.key_frames(filling))

# %% [markdown]
# ## Part one: label interpolation
#
# ### Warp the key's mask
#
# The optical flow $f$ runs from a target frame to its nearest key frame, so each target pixel can
# fetch its label from the key's one-hot mask $Y$. With $b$ the flow back, the confidence $c$ is a
# forward-backward check: it is high where the round trip returns to its start.
#
# $$W(x) = Y(x + f(x)), \qquad
#   c(x) = 2^{-|f + b|^2 / (0.01 (|f|^2 + |b|^2) + 0.5)}. \qquad (1)$$


# %%
def warp_key(flow: Flow, pictures: Tensor, keys: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 1 for (N, 3, S, S) targets and keys, and (N, J, S, S) labels: W and c."""
    to_key, from_key = flow(pictures, keys), flow(keys, pictures)
    return close_gaps(warp(labels, to_key)), flow_confidence(to_key, from_key)


# %% [markdown]
# On a toy, a textured square moves to the right over a still background, and its mask $W$ follows.
# The confidence should fall where the square uncovers something that the key never showed. Move
# the slider until the flow loses the square, and see whether the confidence notices.


# %%
def toy_warp(flow: Flow, *toy: Tensor) -> dict[str, Tensor]:
    warped, confidence = warp_key(flow, *toy)
    return {"W": warped[:, 1], "c": confidence}


optical_flow = load_flow(settings.flow, run.device)
show(moving_square("Equation 1 on a toy", partial(toy_warp, optical_flow), run.device))

# %% [markdown]
# Equation 1 needs no training, so here is a draft on the study's own frames. If the warped masks
# lie beside their tools even next to a key, check the masks' frame numbers before training.

# %% tags=["draft"]
warp_nearest = partial(warp_key, optical_flow)
drafts = {"copy": copy_nearest, "warp": as_fill(filling, lambda *inputs: warp_nearest(*inputs)[0])}
for video in filling.videos:
    show(previews.filled_masks(filling, video, drafts, warp_nearest))

# %% [markdown]
# ### A segmenter for what the flow misses
#
# A small feature pyramid network (FPN) predicts class probabilities $S$ from the picture alone. It
# learns from the keys' masks by cross-entropy (CE) and Dice and, with a weight $\lambda$ that rises
# to 1, from their warps into nearby frames:
#
# $$L = \text{CE}(S, Y) + \text{Dice}(S, Y)
#   - \lambda \, \frac{\sum_x c(x) \sum_j W_j(x) \log S_j(x)}{\sum_x c(x)}. \qquad (2)$$
#
# The last term is again a cross-entropy, whose soft targets are $c \, W$. Like all of the paper's
# networks, it trains on random crops in random colours.


# %%
def fpn_loss(logits: Tensor, labels: Tensor, warped: Tensor, ramp: Tensor | float) -> Tensor:
    """Equation 2. The logits are those of the keys with `labels`, then of the frames with c·W."""
    on_keys, on_neighbours = logits.log_softmax(1).split([len(labels), len(warped)])
    supervised = soft_cross_entropy(on_keys, labels) + dice_loss(on_keys, labels)
    return supervised + ramp * soft_cross_entropy(on_neighbours, warped)


def train_fpn(fpn: FPN, masks: KeyMasks, flow: Flow, rng: np.random.Generator) -> list[float]:
    """A quarter of each batch is neighbours, and λ rises over the first fifth of the steps."""
    keys, neighbours = masks.samples(lambda *pair: torch.mul(*warp_key(flow, *pair)), rng)  # Y; c·W
    run, settings = masks.run, masks.run.settings
    neighbour_count = settings.fpn_batch // 4 if neighbours else 0
    key_count = settings.fpn_batch - neighbour_count

    def batch(done: float) -> list[Tensor]:
        samples = [keys[i] for i in rng.choice(len(keys), key_count)]
        samples += [neighbours[i] for i in rng.choice(len(neighbours), neighbour_count)]
        return [*augmented(run, samples, rng), run.send(min(1.0, 5 * done))]

    def loss(pictures: Tensor, targets: Tensor, ramp: Tensor) -> Tensor:
        return fpn_loss(fpn(pictures), targets[:key_count], targets[key_count:], ramp)

    return train(fpn, batch, loss, settings.fpn_steps, settings.fpn_rate, "FPN")


# %% [markdown]
# Scoring needs masks that no method saw: those that `key_spacing` hides or, without it, every
# second mask of a held-out patient. The other keys are this task's input, held out or not, so the
# segmenter learns from them.

# %%
if filling.runs("paper"):
    filling.begin()
    rng = run.random_stream("paper", "mask_fill")
    fpn = FPN(settings.fpn_encoder, len(filling.class_ids), settings.fpn_width)
    run.model.keep(fpn=run.model.restore("fpn", fpn).to(run.device).eval())
    if tasks.train["mask_fill"]:
        run.losses["paper FPN"] = train_fpn(fpn, filling, optical_flow, rng)
    run.lap("fpn")

# %% [markdown]
# ### Fusion
#
# The paper takes the warp where the flow is confident, and the segmenter elsewhere. With $s$ the
# segmenter's certainty over $J$ classes, a pixel whose trust $q$ is below `min_trust` is ignored:
#
# $$P = c \, W + (1 - c) \, S, \qquad q = c + (1 - c) \, s, \qquad
#   s = 1 - \frac{\text{entropy}(S)}{\log J}. \qquad (3)$$


# %%
def fuse(
    fpn: FPN, flow: Flow, min_trust: float, pictures: Tensor, keys: Tensor, labels: Tensor
) -> Tensor:
    """Equation 3: (N, J, S, S) class probabilities, which are all 0 where a pixel is ignored."""
    warped, confidence = warp_key(flow, pictures, keys, labels)
    segmented = fpn(pictures).softmax(1)
    entropy = torch.special.entr(segmented).sum(1, keepdim=True) / np.log(segmented.shape[1])
    trust = confidence + (1 - confidence) * (1 - entropy).clamp(min=0)
    return (confidence * warped + (1 - confidence) * segmented) * (trust >= min_trust)


def paper_branches(fpn: FPN, flow: Flow, min_trust: float) -> dict[str, Callable[..., Tensor]]:
    """Each branch alone, and their fusion."""
    return {
        "warp": lambda *inputs: warp_key(flow, *inputs)[0],
        "fpn": lambda pictures, *_: fpn(pictures).softmax(1),
        "paper": partial(fuse, fpn, flow, min_trust),
    }


# %% [markdown]
# ### Ours: `MaskFiller`
#
# Between keys, the picture hardly changes: it only moves. A segmenter can therefore overfit each
# patient on purpose, and should spend its effort on edges. Ours trains on small crops at full
# resolution, most of them from a tool's outline: first from every key, then from one patient's.
#
# The flow is estimated on how **red** each pixel is, since tools are grey and tissue is not, and on
# the segmenter's tools. Its confidence is photometric, with $e$ the relative difference between the
# warped key and the target nearby. The segmenter's error on a key, which we know, is carried along
# and taken off again. Each of the keys on **both** sides, $d$ frames away, then adds
#
# $$\frac{c + 0.01}{d} \left( c \, W + (1 - c) \, S + \frac{c}{2} (S - \text{warp} \, S_\text{key})
#   \right), \qquad c = \exp(-16 e^2). \qquad (4)$$
#
# Of five consecutive frames that look alike, only the middle one is fused, and the flow carries
# its mask to the others.
#
# On the toy, compare the two confidences at the square's edges. A wrong flow can agree with its own
# return, but the warped key then still does not look like the target.


# %%
def toy_confidences(flow: Flow, target: Tensor, key: Tensor, mask: Tensor) -> dict[str, Tensor]:
    photometric = photometric_confidence(warp(key, flow(target, key)), target, radius=1)
    return {"c in (1)": warp_key(flow, target, key, mask)[1], "c in (4)": photometric}


show(moving_square("Two confidences", partial(toy_confidences, optical_flow), run.device))

# %%
if filling.runs("ours"):
    filling.begin()
    rng = run.random_stream("ours", "mask_fill")
    ids = {"class_ids": filling.class_ids, "tool_ids": filling.tool_ids}
    filler = MaskFiller(settings.into(MaskFiller.Config, **ids))
    run.model.keep(mask_filler=run.model.restore("mask_filler", filler).to(run.device))
    if tasks.train["mask_fill"]:
        run.losses["ours segmenter"] = filler.fit(filling.training_keys(), rng)
    run.lap("train ours")

# %% [markdown]
# ### Filling in
#
# Every frame of a video with keys gets a mask, and a key keeps its own. The baseline, `copy`,
# repeats the nearest key. With `sam` set, SAM 2 is one more method: it tracks that key's tools.
# The masks are then split into instruments, which are tracked from frame to frame: see `tracks/`.

# %%
filling.begin()
fills, hidden_masks = {"copy": copy_nearest}, []
if filling.runs("paper"):
    branches = paper_branches(fpn, optical_flow, settings.min_trust)
    fills |= {name: as_fill(filling, branch) for name, branch in branches.items()}
if settings.sam and filling.videos:
    fills["sam2"] = partial(track_tools, Tracker(settings.sam, run.device), filling.tool_ids)
for patient, videos in progress(filling.by_patient().items(), "fill", hidden=not filling.videos):
    if filling.runs("ours"):
        keys, rng = filling.training_keys(patient), run.random_stream("ours", "mask_fill", patient)
        tuned = filler.fine_tuned(keys, rng) if run.trains else filler
        fills["ours"] = partial(tuned.predict, flow=optical_flow)
        run.lap("train ours")
    for video in videos:
        hidden_masks += filling.fill(video, fills)
        show(previews.filled_masks(filling, video, fills, warp_nearest))
show(previews.fill_by_distance(filling, hidden_masks))
filling.add_scores(hidden_masks)

# %% [markdown]
# ## Part two: five tasks in one model
#
# ### Region proposals
#
# A Mask2Former learns the instruments of the key frames, is frozen, and from then on describes each
# frame by a few regions: a mask, a score and an embedding. Where only boxes were drawn, it learns
# the boxes. `small` networks read the frozen encoder's patches; pretrained ones read pixels.

# %%
instruments = Instruments(tasks) if tasks.regional else None
if tasks.region_heads:
    tasks.begin(*tasks.heads)
    rng = run.random_stream("paper", "proposer")
    mask2former = Proposer(settings.proposer, instruments.channels, len(tasks.names["instrument"]))
    run.model.keep(proposer=run.model.restore("proposer", mask2former).to(run.device).eval())
    if instruments.train:
        run.losses["paper Mask2Former"] = train(
            mask2former,
            lambda _: instruments.training_batch(settings.proposer_batch, rng),
            mask2former.loss,
            settings.proposer_steps,
            settings.proposer_rate,
            "proposer",
            same_shapes=False,
        )
    run.lap("proposer")

# %% [markdown]
# ### Labels for the regions
#
# Here the two parts meet. Part one runs on the instruments of the training videos: equation 3 gives
# the frames near a key their classes, and each pixel goes to the nearest warped instrument of its
# class, which keeps its action. Such a frame counts with a small weight $w$. The segmenter is a new
# one, since the first has seen held-out patients' keys, and may have other classes.


# %%
@torch.no_grad()
def interpolate_instances(
    instruments: Instruments, fpn: FPN, flow: Flow, video: Video
) -> Iterator[tuple[int, Instances]]:
    """The frames near a key, each with that key's instruments under their fused masks."""
    settings = instruments.run.settings
    for interval in instruments.to_interpolate(video):
        pictures, keys, labels = instruments.tensors(interval)
        fused = fuse(fpn, flow, settings.min_trust, pictures, keys, labels).cpu()
        to_key = flow(pictures, keys).cpu()
        for i, frame in enumerate(interval.frames):
            key = instruments.annotated(video, interval.nearest[i].frame)
            (warped,) = warp(key.masks[None], to_key[i, None])
            masks = split_by_instance(fused[i], warped, key.tools + 1)
            yield frame, key.moved_to(masks, settings.interpolated_weight)


interpolated = {}
if tasks.region_heads and settings.interpolated_weight and instruments.can_interpolate:
    rng = run.random_stream("paper", "interpolation")
    tool_fpn = FPN(settings.fpn_encoder, len(instruments.class_ids), settings.fpn_width)
    tool_fpn.to(run.device)
    run.losses["paper tool FPN"] = train_fpn(tool_fpn, instruments, optical_flow, rng)
    interpolate = partial(interpolate_instances, instruments, tool_fpn, optical_flow)
    interpolated = {video: dict(interpolate(video)) for video in instruments.given}
    run.lap("interpolate")

# %% [markdown]
# For training, proposals are matched one to one with a frame's instruments (Hungarian matching on
# mask IoU), and inherit their labels. For predicting, those with the highest scores are kept.


# %%
def best_proposals(count: int, scores: Tensor, masks: Tensor) -> Tensor:
    """The indices of at most `count` of the (Q,) scores, above 0.1 and with a mask."""
    scores = scores * (masks.amax((1, 2)) > 0.5)
    return scores.argsort(descending=True)[: min(count, (scores > 0.1).sum())]


region_cache = RegionCache()
if tasks.region_heads:
    select = partial(best_proposals, settings.regions_per_frame)
    region_cache = instruments.cache_regions(mask2former, select, interpolated)
    run.lap("regions")

# %% [markdown]
# ### One MViT, five heads
#
# A multiscale vision transformer (MViT) reads a short clip. Its class token feeds the phase, the
# step and a countdown to each class, up to a horizon $h$:
# $r_j = \min(h, \text{time until } j \text{ is next active})$. For instruments and actions, each
# region's embedding attends to all of the clip's other tokens.


# %%
class RegionHead(nn.Module):
    def __init__(self, embedding_width: int, width: int, classes: int) -> None:
        super().__init__()
        self.project = nn.Linear(embedding_width, width)
        self.attend = nn.TransformerDecoderLayer(width, 8, width * 8 // 3, batch_first=True)
        self.classify = nn.Linear(width, classes)

    def forward(self, tokens: Tensor, regions: RegionBatch) -> Tensor:
        """(regions of all the clips, classes), from (B, tokens, width)."""
        queries = self.project(regions.embeddings)
        attended = self.attend(queries, tokens, tgt_key_padding_mask=regions.padding)
        return self.classify(attended[regions.real])


class SurgMINT(nn.Module):
    def __init__(self, backbone: VideoBackbone, classes: Mapping[str, int], embedding: int) -> None:
        super().__init__()
        self.backbone, self.heads = backbone, nn.ModuleDict()
        for task, count in classes.items():
            if task in REGIONAL:
                self.heads[task] = RegionHead(embedding, backbone.width, count)
            else:
                outputs = 4 * count if task == "anticipation" else count
                self.heads[task] = nn.Sequential(
                    nn.Dropout(0.5), nn.Linear(backbone.width, outputs)
                )

    def forward(self, clips: Tensor, regions: RegionBatch | None) -> dict[str, Tensor]:
        """Each head's logits, for (B, T, C, H, W) clips."""
        tokens = self.backbone(clips)
        return {
            task: head(tokens[:, 1:], regions) if task in REGIONAL else head(tokens[:, 0])
            for task, head in self.heads.items()
        }


# %% [markdown]
# The loss adds the five, with $w = 1$ on key frames and `interpolated_weight` on the others:
#
# $$L = L_{\text{phase}} + L_{\text{step}} + L_{\text{anticipation}}
#   + w \, (L_{\text{action}} + 0.1 \, L_{\text{instrument}}). \qquad (5)$$
#
# Anticipation regresses $r_j / h$, helped by three logits: active, within the horizon, beyond it.
# A frame or region without a task's label adds nothing to that task.


# %%
def masked_mean(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum() / known.sum().clamp(min=1)


def anticipation_loss(outputs: Tensor, remaining: Tensor) -> Tensor:
    """For (B, 4 C) outputs and (B, C) values of r / h, which are NaN where unknown."""
    outputs, r = outputs.unflatten(1, (-1, 4)), remaining.nan_to_num()
    state = (r > 0).long() + (r >= 1).long()
    regression = smooth_l1_loss(outputs[..., 0], r, reduction="none")
    classification = cross_entropy(outputs[..., 1:].mT, state, reduction="none")
    return r.shape[1] * masked_mean(regression + 0.01 * classification, ~remaining.isnan())


def task_loss(task: str, logits: Tensor, target: Tensor, w: Tensor, horizon: float) -> Tensor:
    """One term of equation 5. `w` has a weight for each region, and −1 is an unknown target."""
    if task == "anticipation":
        return anticipation_loss(logits, target / horizon)
    if task == "instrument":
        loss = -(target * logits.log_softmax(1)).sum(1)
        return 0.1 * (w * loss).sum() / max(len(target), 1)
    if task == "action":
        loss = binary_cross_entropy_with_logits(logits, target.clamp(min=0), reduction="none")
        return masked_mean(w[:, None] * loss, target >= 0)
    return masked_mean(cross_entropy(logits, target.clamp(min=0), reduction="none"), target >= 0)


def train_heads(
    model: SurgMINT, batches: Iterable[tuple], steps: int, rate: float, sgd: bool, horizon: float
) -> list[float]:
    """Minimise equation 5, and give the loss of each step."""
    optimiser, schedule = optimiser_and_schedule(model.train().parameters(), rate, steps, sgd)
    losses = next(model.parameters()).new_zeros(steps)
    for step, (clips, regions, targets, w) in enumerate(progress(batches, "five tasks", steps)):
        logits = model(clips, regions)
        loss = sum(task_loss(task, logits[task], targets[task], w, horizon) for task in logits)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        losses[step] = loss.detach()
    model.eval()
    return losses.tolist()


# %% [markdown]
# A causal clip ends at its frame, so its answers are **live**: they could be given during the
# operation. A centred clip, as in the paper, also sees later frames, and is scored as **offline**.

# %%
paper = {}  # each whole-frame head's (T, C) answers, by video
if tasks.heads:
    tasks.begin(*tasks.heads)
    kind, (channels, side, _) = tasks.inputs_of(settings.video_model)
    offsets = clip_offsets(settings.clip_frames, settings.clip_stride, settings.causal)
    loader = ClipLoader(tasks, kind, offsets, region_cache)

    rng = run.random_stream("paper", "heads")
    backbone = VideoBackbone(settings.video_model, channels, settings.clip_frames, side)
    classes = {task: len(tasks.names[task]) for task in tasks.heads}
    model = SurgMINT(backbone, classes, mask2former.width if tasks.region_heads else 0)
    run.model.keep(mvit=run.model.restore("mvit", model).to(run.device).eval())
    if loader.samples:
        sizes = [settings.batch_clips] * settings.steps
        batches = prefetched(partial(loader.training_batch, rng=rng), sizes, run.device)
        run.losses["paper MViT"] = train_heads(
            model, batches, settings.steps, settings.learning_rate, settings.sgd, tasks.horizon
        )
    run.lap("mvit")
    logits, oracle_logits = loader.predict(model), loader.predict_oracle(model)
    paper = loader.answers(logits)
    run.lap("predict")
show(charts.losses(run.losses))

# %% [markdown]
# ### Ours: `PhaseRecogniser`
#
# The paper judges each clip alone, so its timeline flickers, and its countdown can't know how long
# the current phase has lasted. Ours is the recogniser of the `timestamps` notebook, which explains
# it, here with dense labels in place of clicks. It reads each video twice: **offline**, from the
# whole recording, and **live**, from past frames only. The countdowns are the live reading's.

# %%
readings = {}
for task in tasks.timelines if "ours" in run.methods else ():
    tasks.begin(task, "anticipation")
    run.features.prepare_recordings(tasks.sampled)
    run.random_stream("ours", task)
    recogniser = workflow.restore(tasks, task, PhaseRecogniser.Config(len(tasks.names[task])))
    if videos := tasks.operations(task):
        recordings = [run.features.recording(video, tasks.sampled[video]) for video in videos]
        labels = [run.send(tasks.labels(task, video, tasks.sampled[video])) for video in videos]
        recogniser.fit(recordings, labels, [video.patient for video in videos])
    readings[task] = workflow.read_videos(tasks, recogniser)
    run.lap("recogniser")

# %% [markdown]
# ### Ours: `InstrumentDetector`
#
# A few hundred boxes are too few to learn what an instrument looks like. Ours therefore starts with
# the `ToolSegmenter` of the `active_masks` notebook, which explains it. That learns outlines and
# tools from every training video's presence labels and masks. A small head then only has to say
# which part of an outline people box: each patch near a box's middle predicts its four edges. With
# $v$ the segmenter's votes inside a box, and $p$ and $a$ the head's own tools and actions,
#
# $$P(\text{tool } c) \propto e^{v_c} \sqrt{p_c}, \qquad P(\text{action } k) =
#   \sqrt{a_k \sum_c P(\text{tool } c) \, H_{ck}}, \qquad (6)$$
#
# where $H_{ck}$ is how often tool $c$ does action $k$ in training.

# %%
detector = None
if tasks.regional and "ours" in run.methods:
    tasks.begin(*tasks.regional)
    clips, rng = BoxedClips(instruments), run.random_stream("ours", "detector")
    detector = clips.detector()
    if instruments.train:
        detector.segmenter.fit(clips.training, rng)
        detector.segmenter.fit_masks(masked_frames(clips.training), clips.training, rng)
        run.losses["ours boxes"] = detector.fit(clips.boxed(), rng)
    run.lap("detector")

# %% [markdown]
# ## Results
#
# **Phases and steps** are scored at every labelled frame, beside a guess from the `position` in the
# video. That knows the video's length, so among the live methods the baseline is the `clock`.
# With `matched`, `paper_matched` is the paper's head under a hidden Markov model, which ours has.

# %%
timeline_probs = {}
for task in [task for task in tasks.timelines if task in tasks.learned]:
    timeline_probs[task] = workflow.report_timelines(tasks, task, paper, readings)
    show(previews.ribbons(tasks, task, timeline_probs[task]))
run.scores.overview(*workflow.TASKS, variants=[""]).filter(workflow.MAIN_SCORES)

# %% [markdown]
# **Anticipation** stands beside a constant guess of half the horizon. The mean absolute errors are
# in minutes: inside the horizon (`mae_in`), in its last tenth (`mae_e`), and beyond it (`mae_out`).
# `wmae` is the mean of the first and the last.
#
# The paper's centred clips see seven seconds past the moment that they are asked about. To show
# what that is worth, a linear countdown is fitted twice on its network's class token: on causal
# clips, and on clips that end seven seconds later.

# %%
countdowns = {}
if "anticipation" in tasks.learned:
    countdowns = anticipation.report_countdowns(tasks, paper, readings)
    if tasks.heads:
        anticipation.score_lookahead(loader, model.backbone)
    show(previews.countdown(tasks, countdowns))
run.scores.overview("anticipation")

# %% [markdown]
# **Instruments and actions** are scored by mean average precision (mAP) at a box IoU of 0.5. The
# baseline, `commonest`, gives the first method's boxes each class's frequency in training, so the
# gap is what naming adds. The **oracle** gives the paper's heads the true boxes instead, so only
# their labels can be wrong. Where instruments were outlined, and not just boxed, the proposals'
# **masks** are scored too, at the proposer's resolution.

# %%
detections = {}
tasks.begin(*tasks.regional)
if tasks.region_heads:
    detections["paper"] = report_heads(instruments, region_cache, logits, oracle_logits)
if detector:
    detections["ours"] = report_ours(instruments, clips.predict(detector))
if detections:
    show(previews.instrument_boxes(instruments, detections))
run.scores.overview(*REGIONAL).filter(["map", "mask_map", "miou", "tool_iou", "mciou"])

# %% [markdown]
# Last, a chart for each task, and in `exports/films` a video with all of it drawn on: the filled
# masks, the phase and step, the countdown to whatever comes next, and each instrument's action.

# %%
for task in run.scores.table().task.unique():
    show(charts.score_bars(run.scores.headline(), run.data, task))
run.lap("score")
filling.write_motion(timeline_probs)
previews.write_films(tasks, filling, timeline_probs, countdowns, detections, settings.film_height)

# %% [markdown]
# **Reported, on other data.** On MISAW, with all five tasks and interpolation, the paper reports an
# mAP of 0.974 for phases, 0.856 for steps, 0.703 for instruments and 0.262 for actions.
#
# ## Where we depart from the paper
#
# - It gives no constants for the confidence, the morphology, the FPN or the fusion; equations 1 to
#   3 are our reading. An ignored pixel is written as 255, and scored as no tool.
# - It interpolates every frame. `laptop` adds only `frames_per_key` to the sampled ones. A tool
#   that the nearest key doesn't show gets no label, and an action is always the key's.
# - Its heads and Mask2Former settings are taken to be those of TAPIS, on which it builds.
# - Its clips are centred, so its anticipation sees seven seconds ahead. So are the `paper`
#   profile's, but `laptop`'s are causal.
# - `laptop` uses dense inverse search (DIS) for RAFT's flow, and small Mask2Former and MViT
#   networks on frozen patch features, which are cropped but can't be recoloured.
# - The schedules count steps, not epochs, so interpolated frames add no training time.
#
# To try next: the paper's comparison, which `make experiments` runs: `learn=phase` and the other
# single tasks, `learn=phase,step`, then with anticipation, then all with `interpolated_weight=0`.
#
# ## The answer

# %%
run.finish(tasks.training, " ".join([*filling.remarks(), *tasks.remarks()]))
