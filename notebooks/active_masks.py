# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Weak supervision and active learning
#
# **We know which tools appear in each clip. How good do their masks get if somebody corrects only
# a few?**
#
# After *Active Learning for Efficient Annotation of Surgical Videos with Weak Supervision*
# (IPCAI 2026). With features cached, expect three to six minutes on two CPU cores.

# %%
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from sparsesurg import defaults
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.ranking import frame_map
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.progress import progress
from sparsesurg.pipeline.settings import Count, Positive, Share, Weight, Whole
from sparsesurg.study.border import find_crop
from sparsesurg.study.clips import Clip, cut_clips
from sparsesurg.study.labels import class_names
from sparsesurg.study.masks import IGNORE, mask_files, read_mask, tool_ids
from sparsesurg.study.sampling import working_frames
from sparsesurg.study.video import Video
from sparsesurg.views.charts import counts, curves, heat, score_bars
from sparsesurg.views.pictures import examples, gallery, glow, overlay
from sparsesurg.views.theme import show

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("active_masks")
seed: Whole = 0
device: str = "auto"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: Positive = defaults.SAMPLE_RATE
clip_frames: Count = 29
folds: Count = 2  # of patients, if the study has no test video with masks

# The network; the paper profile has the full sizes
width: Count = 32
narrow: Whole = 48  # cut the features to this width first; 0 keeps them whole
top_space: Share = 0.05  # of a frame's patches, pooled
top_time: Share = 0.5  # of a clip's frames, pooled

# Training and the rounds
alpha: Weight = 0.1  # α, the weight of the masks
first_epochs: Count = 11
round_epochs: Count = 10
rounds: Whole = 7
clips_per_round: Count = 2
frames_per_epoch: Whole = 320  # 0 is every training frame
batch_clips: Count = 4
learning_rate: Positive = 1e-3

# From maps to masks
background: Positive = 0.25  # θ
crf_size: Count = 48  # pixels a side
crf_iterations: Whole = 5
crf_smooth_width: Positive = 0.006  # spatial widths are shares of the side
crf_smooth_weight: Weight = 3
crf_edge_width: Positive = 0.1
crf_colour_width: Positive = 5
crf_edge_weight: Weight = 10

# Ours
our_steps: Count = 500

# %% [markdown]
# ## The clips
#
# Videos are cut into clips of at most 29 frames and 29 seconds. At first, all that the network
# knows of a clip is which tools appear anywhere in it.

# %%
run = Experiment("active_masks", globals())
tools = run.model.agree("tools", class_names(run.study, "tool"))
ids = run.model.agree("tool ids", tool_ids(run.study))
frames = {video: working_frames(run.study, video, sample_rate) for video in run.study.videos}
clips = {v: cut_clips(run.study, v, frames[v], clip_frames, sample_rate) for v in frames}
masks = {video: mask_files(run.study, video) for video in frames}
labelled = {v: [clip for clip in clips[v] if (clip.tools >= 0).any()] for v in frames}

splits = run.folds([v for v in frames if labelled[v]], [v for v in frames if masks[v]])
if run.trains and not splits[-1].train:
    run.skip(
        "Add `tools/<video>.csv` for a training video: a `frame` or `time` column, then a column "
        "of 0 and 1 for each tool."
    )

run.features.prepare(frames, "patches")
_, dimensions, grid, _ = run.features.patches(
    run.study.videos[0], next(iter(frames.values()))[:1]
).shape
run.lap("features")

if known := [clip.tools == 1 for video in splits[-1].train for clip in labelled[video]]:
    show(counts(f"Training clips in {run.data}", tools, np.sum(known, 0), "clips"))

# %% [markdown]
# ## The paper's method
#
# ### Class maps
#
# Four $3 \times 3 \times 3$ convolutions turn the frozen patch features into $Z$. The classifier's
# own weights then give a map for each tool, and pooling that map gives the clip's logit:
#
# $$A_c(t, x) = \sum_d w_{cd} Z_d(t, x), \qquad
#   z_c = b_c + \text{top}_t \, \text{top}_x \, A_c(t, x). \qquad (1)$$
#
# > **Our choice.** The paper doesn't say how it pools. Here "top" is the mean of the largest 5% of
# > the patches, then of the largest half of the frames, because a tool fills little of a clip.


# %%
def top(values: Tensor, share: float, dim: int) -> Tensor:
    """The mean of the largest `share` of the values."""
    return values.topk(max(1, round(share * values.shape[dim])), dim).values.mean(dim)


def pool(maps: Tensor) -> Tensor:
    """Equation 1: (T, C, h, w) to (C,)."""
    return top(top(maps.flatten(2), top_space, 2), top_time, 0)


def patches(clip: Clip) -> Tensor:
    return run.features.patches(clip.video, clip.frames)  # (T, D, h, w), read from disk


# %% [markdown]
# ### The dual loss
#
# Every clip pays for getting its tools $y$ wrong. A corrected clip ($g = 1$) also pays for each
# patch at which the maps differ from its masks $M$:
#
# $$L = \text{BCE}(z, y) + \alpha \, g \, \text{BCE}(A + b, M). \qquad (2)$$
#
# Whatever nobody annotated is $-1$ in $y$ or $M$, and costs nothing.
#
# > **Our choice.** The paper gives neither term's form. The mask term is summed over a frame's
# > patches, then averaged over frames and tools. Averaged over the patches too, it would be so
# > small at the paper's $\alpha$ that corrections changed nothing.


# %%
def bce(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean binary cross-entropy over the targets that are known."""
    known = (targets >= 0).float()
    total = binary_cross_entropy_with_logits(logits, targets.clamp(min=0), known, reduction="sum")
    return total / known.sum().clamp(min=1)


def dual_loss(network: ClipCNN, batch: Sequence[Clip], corrected: Sequence[Clip]) -> Tensor:
    """Equation 2, averaged over a batch."""
    total = 0
    for clip, maps in zip(batch, network([patches(clip) for clip in batch]), strict=True):
        maps = maps + network.bias[:, None, None]
        total += bce(pool(maps), torch.from_numpy(clip.tools).to(maps))
        if clip in corrected:
            total += alpha * grid**2 * bce(maps[clip.masked], correction(clip, grid))
    return total / len(batch)


# %% [markdown]
# ### The annotator
#
# Each round picks a few clips at random, favouring those with a rare tool: a clip's weight is the
# largest $1/n_c$ among its tools, where $n_c$ clips show tool $c$. The annotator is **simulated**:
# it reveals the study's stored masks, so it can only pick training clips that have some.


# %%
def choose(training: Sequence[Clip], corrected: Sequence[Clip]) -> list[Clip]:
    """The next round's clips."""
    rarity = 1 / np.sum([clip.tools == 1 for clip in training], 0).clip(1)
    offered = [clip for clip in training if len(clip.masked) and clip not in corrected]
    if len(offered) <= clips_per_round:
        return offered
    weights = np.array([rarity[c.tools == 1].max(initial=1 / len(training)) for c in offered])
    return list(run.rng.choice(offered, clips_per_round, False, weights / weights.sum()))


def stored_mask(video: Video, frame: int) -> np.ndarray:
    return read_mask(run.study, video, masks[video][frame])


@cache
def correction(clip: Clip, side: int) -> Tensor:
    """(masked frames, C, side, side): the share of each cell that a tool covers; −1 if unknown."""
    crop, covers = find_crop(clip.video), []
    for frame in clip.frames[clip.masked]:
        planes = stored_mask(clip.video, frame)[..., None] == [*ids, IGNORE]
        covers.append(crop.cut(planes.astype(np.float32), side))
    cover = torch.from_numpy(np.stack(covers)).to(run.device).movedim(-1, 1)
    return cover[:, :-1].masked_fill(cover[:, -1:] > 0.5, -1)


# %% [markdown]
# ### The loop
#
# Eleven epochs on presence alone, then a round of corrections every ten. The baseline, `weak_only`,
# is a copy of the network that trains just as long and never gets a mask.


# %%
def epoch(training: Sequence[Clip]) -> Iterator[list[Clip]]:
    """Shuffled batches, until the epoch's frames are spent."""
    shuffled, spent = list(run.rng.permutation(training)), 0
    while shuffled and spent < (frames_per_epoch or np.inf):
        batch, shuffled = shuffled[:batch_clips], shuffled[batch_clips:]
        spent += sum(len(clip.frames) for clip in batch)
        yield batch


@dataclass
class Learner:
    network: ClipCNN
    corrected: list[Clip] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        weights = self.network.parameters()
        self.optimiser = torch.optim.AdamW(weights, learning_rate, weight_decay=1e-4)

    def step(self, loss: Tensor) -> Tensor:
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def train(self, training: Sequence[Clip], epochs: int) -> None:
        for _ in range(epochs):
            paid = [self.step(dual_loss(self.network, b, self.corrected)) for b in epoch(training)]
            self.losses.append(torch.stack(paid).mean().item())


# %%
def new_learner(name: str, **shape: int) -> Learner:
    network = ClipCNN(dimensions, len(tools), width, narrow, **shape)
    return Learner(run.model.restore(name, network).to(run.device))


def active_learning(training: Sequence[Clip]) -> dict[str, Learner]:
    if not training:
        return {name: new_learner(name) for name in ("weak_only", "paper")}
    paper = new_learner("paper")
    paper.train(training, first_epochs)
    weak = new_learner("weak_only") if start_from else deepcopy(paper)
    weak.train(training, first_epochs if start_from else 0)
    for _ in progress(range(rounds), "paper: rounds"):
        paper.corrected += choose(training, paper.corrected)
        paper.train(training, round_epochs)
        weak.train(training, round_epochs)
    return {"weak_only": weak, "paper": paper}


trainings = [[clip for video in split.train for clip in labelled[video]] for split in splits]
learners = [active_learning(training) for training in trainings]
run.lap("paper")
show(curves("The dual loss", {m: one.losses for m, one in learners[-1].items()}, "epoch", "loss"))

# %% [markdown]
# ### From maps to masks
#
# Tools that the clip's classifier rejects are dropped. The other maps are rectified, enlarged, and
# divided by their maximum over the **whole clip**, since a maximum per frame would invent a tool in
# every frame. That gives $N$, and the chance $p = N / (N + \theta)$.
#
# A dense CRF then lets pixels that are close in place and colour vote for each other, which moves
# the blurred outline onto the picture's edges:
#
# $$\text{logit} \, Q \leftarrow \text{logit} \, p + \sum_m w_m K_m (2Q - 1). \qquad (3)$$


# %%
def enlarge(maps: Tensor) -> Tensor:
    return interpolate(maps, crf_size, mode="bilinear")


@torch.no_grad()
def paper_chances(network: ClipCNN, clip: Clip) -> tuple[Tensor, Tensor]:
    """(C,) chances that each tool is in the clip, and (T, C, S, S) chances for each pixel."""
    (maps,) = network.eval()([patches(clip)])
    present = (pool(maps) + network.bias).sigmoid()
    level = enlarge(maps.relu()) * (present >= 0.5)[:, None, None]
    level = level / (level.amax((0, 2, 3), keepdim=True) + 1e-6)
    return present, level / (level + background)


def refine(chances: Tensor, picture: Tensor) -> Tensor:
    """Equation 3, for the (C, S, S) chances of one frame."""
    alive = chances.amax((1, 2)) > 0.01
    logits = dense_crf(
        chances[alive],
        picture,
        smooth_width=crf_smooth_width,
        smooth_weight=crf_smooth_weight,
        edge_width=crf_edge_width,
        colour_width=crf_colour_width,
        edge_weight=crf_edge_weight,
        iterations=crf_iterations,
    )
    return chances.index_put((alive,), logits.sigmoid())


# %% [markdown]
# On a toy, a round and blurred guess snaps to the bright bar that it mostly lies on.

# %%
y, x = torch.meshgrid(*[torch.linspace(-1, 1, crf_size)] * 2, indexing="ij")
bar, guess = ((y - x / 3).abs() < 0.25).float(), 0.35 + 0.6 * (-8 * (x**2 / 4 + y**2)).exp()
panels = {"picture": bar, "p": guess, "Q": refine(guess[None], 255 * bar.expand(3, -1, -1))[0]}
show(heat("The CRF on a toy", panels, "x", "y"))


# %%
def to_mask(video: Video, chances: Tensor) -> np.ndarray:
    """Each source pixel's likeliest tool, or 0 where none passes one half."""
    alive = (chances.amax((1, 2)) > 0.5).cpu().numpy()
    mask, best = np.zeros(video.size, np.uint8), np.full(video.size, 0.5, np.float32)
    planes = find_crop(video).restore(chances.cpu().numpy()[alive])
    for tool, plane in zip(np.array(ids)[alive], planes, strict=True):
        mask[plane > best], best = tool, np.maximum(best, plane)
    return mask


# %% [markdown]
# ## Ours
#
# The paper's loss wastes what it is given. Presence is annotated for each frame, yet pooled over
# the clip; and a corrected clip comes up rarely. With the **same corrected
# clips**, we train a smaller network that sees one frame at a time:
#
# - each frame's maps are pooled against that frame's own tools;
# - every batch has corrected frames, whose masks are compared at the CRF's finer resolution, with a
#   Dice term so that a small tool counts as much as a large one;
# - the maps are then chances as they stand, and need no threshold $\theta$.


# %%
def dice(chances: Tensor, targets: Tensor) -> Tensor:
    """One minus the soft Dice overlap, averaged over the tools in (N, C, S, S) targets."""
    chances, targets = chances * (targets >= 0), targets.clamp(min=0)
    shared, total = (chances * targets).sum((0, 2, 3)), (chances + targets).sum((0, 2, 3))
    seen = targets.sum((0, 2, 3)) > 0
    return ((1 - 2 * shared / (total + 1)) * seen).sum() / seen.sum().clamp(min=1)


def our_loss(network: ClipCNN, training: Sequence[Clip], corrected: Sequence[Clip]) -> Tensor:
    weak = [(clip, run.rng.integers(len(clip.frames))) for clip in run.rng.choice(training, 24)]
    drawn = [
        (c, run.rng.integers(len(c.masked))) for c in run.rng.choice(corrected, 8 * any(corrected))
    ]
    picks = weak + [(clip, clip.masked[i]) for clip, i in drawn]
    batch = torch.cat([run.features.patches(c.video, c.frames[i : i + 1]) for c, i in picks])
    maps = network([batch])[0] + network.bias[:, None, None]
    present = torch.from_numpy(np.stack([clip.presence[i] for clip, i in picks])).to(maps)
    loss = bce(top(maps.flatten(2), top_space, 2), present)
    if drawn:
        targets = torch.stack([correction(clip, crf_size)[i] for clip, i in drawn])
        logits = enlarge(maps[len(weak) :])
        loss = loss + 5 * bce(logits, targets) + dice(logits.sigmoid(), targets)
    return loss


# %%
@torch.no_grad()
def our_chances(network: ClipCNN, clip: Clip) -> tuple[Tensor, Tensor]:
    maps = network.eval()([patches(clip)])[0] + network.bias[:, None, None]
    present = top(maps.flatten(2), top_space, 2).sigmoid()  # (T, C)
    return present.amax(0), enlarge(maps).sigmoid() * (present >= 0.5)[..., None, None]


for training, methods in zip(trainings, learners, strict=True):
    ours = methods["ours"] = new_learner("ours", blocks=2, span=1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(ours.optimiser, 5 * learning_rate, our_steps + 1)
    for _ in progress(range(our_steps), "ours") if training else ():
        ours.step(our_loss(ours.network, training, methods["paper"].corrected))
        schedule.step()
run.model.keep(**{method: learner.network for method, learner in learners[-1].items()})
run.lap("ours")

# %% [markdown]
# ## Results
#
# Every sampled frame of every video gets a mask from each method. A held-out video's comes from
# networks that never saw its patient, and from no label of its own.

# %%
CHANCES = {"weak_only": paper_chances, "paper": paper_chances, "ours": our_chances}
held_out = {v: methods for split, methods in zip(splits, learners, strict=True) for v in split.test}
results, presence = {}, {}


def predict(video: Video, methods: dict[str, Learner]) -> None:
    """Write one video's masks, and score those of a held-out one with and without the CRF."""
    pictures = video.read(frames[video])
    for clip in clips[video]:
        present, chances = zip(
            *(CHANCES[m](methods[m].network, clip) for m in CHANCES), strict=True
        )
        for method, chance in zip(CHANCES, present, strict=True):
            presence.setdefault(method, {})[clip] = chance.cpu().numpy()
        for frame, raw in zip(
            clip.frames, torch.stack(chances, 1), strict=True
        ):  # (methods, C, S, S)
            picture = torch.from_numpy(find_crop(video).cut(next(pictures), crf_size))
            refined = refine(raw.flatten(0, 1), picture.to(raw).movedim(-1, 0)).view_as(raw)
            for method, before, after in zip(CHANCES, raw, refined, strict=True):
                mask = to_mask(video, after)
                run.predictions.mask("mask", method, video, frame, mask)
                if video in held_out and frame in masks[video]:
                    for variant, guess in (("", mask), ("no_crf", to_mask(video, before))):
                        scores = mask_scores(stored_mask(video, frame), guess, legend)
                        results.setdefault((method, variant), []).append((video, scores))


legend = dict(zip(ids, tools, strict=True))
for video in progress(frames, "predict videos"):
    predict(video, held_out.get(video, learners[-1]))
run.lap("predict")

# %%
video = max(held_out or frames, key=lambda video: len(masks[video]))
pictures = examples(run.study, video, np.array(list(masks[video]) or frames[video]), 5)
rows = {
    "truth": [
        overlay(p, stored_mask(video, n), legend) for n, p in pictures.items() if masks[video]
    ]
}
network, rows["paper's chances"] = held_out.get(video, learners[-1])["paper"].network, []
for frame, picture in pictures.items():
    clip = next(clip for clip in clips[video] if frame in clip.frames)
    chances = paper_chances(network, clip)[1][clip.frames.searchsorted(frame)].amax(0, True)
    rows["paper's chances"].append(
        glow(find_crop(video).restore(chances.cpu().numpy())[0], picture)
    )
for method in CHANCES:
    guesses = {n: run.predictions.read_mask("mask", method, video, n) for n in pictures}
    rows[method] = [overlay(pictures[n], guess, legend) for n, guess in guesses.items()]
show(gallery(f"{video.name} in {run.data}", rows, [f"frame {n}" for n in pictures], tools))

# %% [markdown]
# `tool_iou` averages over the tools in a frame's truth or prediction, then over frames. `corloc` is
# the share of true tools whose box is found with IoU 0.5 or more. `presence_map` ranks the held-out
# clips by each tool's chance; `prevalence` is what that gives with no model at all.

# %%
for (method, variant), scores in results.items():
    run.scores.add("mask", method, scores, variant)
tested = [v for v in run.unseen(frames) if v in held_out or v.split == "test"]
if judged := [clip for video in tested for clip in labelled[video]]:
    truth = np.stack([clip.tools for clip in judged])
    guesses = {method: np.stack([presence[method][clip] for clip in judged]) for method in CHANCES}
    for method, chances in {"prevalence": np.zeros(truth.shape), **guesses}.items():
        run.scores.add_pooled("mask", method, frame_map(truth, chances, tools, "presence_map"))

show(score_bars(run.scores.headline(), run.data, "mask"))
run.scores.overview("mask")

# %% [markdown]
# **Reported, on other data.** With DINOv3 and 6,100 Cholec80 clips, the paper reports a mean CorLoc
# of 0.42 after 14 corrected clips and 0.43 after 70 ($\alpha = 0.1$), at an overlap that it does
# not state, and a late IoU of 0.22 to 0.23 ($\alpha = 0.01$).
#
# ## Where we depart from the paper
#
# - The annotator is simulated, so nothing here measures a person's time.
# - The paper gives no width, pooling, loss form, optimiser, threshold, CRF setting or selection
#   formula. Ours are in the parameters cell; the CRF's are those of IRN (Ahn et al., CVPR 2019).
# - The CRF joins all pairs of pixels, but at `crf_size`, which can erase a thin tool.
# - `laptop` narrows the features and the network, shortens the epochs, and halves the CRF's steps.
#
# To try next: `rounds=0` for presence alone, and `clips_per_round=5`.
#
# ## The answer

# %%
corrected = learners[-1]["paper"].corrected
drawn = sum(len(clip.masked) for clip in corrected)
note = f"A simulated annotator corrected {len(corrected)} clips ({drawn} masks)."
run.finish(splits[-1].train, note if run.trains else "")
