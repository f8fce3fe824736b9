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
# (IPCAI 2026). With features cached, expect a few minutes on two CPU cores for the phantom.

# %%
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from functools import partial as bound  # `partial` is one of the settings
from itertools import chain, groupby
from operator import call, itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from IPython.display import display
from torch import Tensor, nn
from torch.nn.functional import (
    adaptive_avg_pool2d,
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    interpolate,
    max_pool2d,
    normalize,
)

from sparsesurg import defaults
from sparsesurg.annotation.rounds import instructions, open_round, private_folder, read_rounds
from sparsesurg.annotation.timings import FILE, compare_workflows, read_timings
from sparsesurg.evaluation.paired import paired_difference
from sparsesurg.features.cache import content_key, digest, video_key
from sparsesurg.files import csv_text, save
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.kernels.pieces import elect, pieces, rim
from sparsesurg.methods.training import descend
from sparsesurg.metrics.masks import among, mask_scores
from sparsesurg.metrics.ranking import frame_map
from sparsesurg.metrics.scores import Scores
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.models.fovea import Fovea
from sparsesurg.models.sam import Redrawer
from sparsesurg.models.tools import Namer, Outliner
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.resume import resume, suspend
from sparsesurg.pipeline.settings import Annotator, Count, Positive, Selection, Share, Weight, Whole
from sparsesurg.progress import progress
from sparsesurg.speed.device import batch_for
from sparsesurg.speed.gpu import prefetched
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop
from sparsesurg.study.clips import Clip, cut_clips
from sparsesurg.study.labels import class_names, in_body
from sparsesurg.study.masks import IGNORE, mask_files, read_mask, tool_ids
from sparsesurg.study.regions import read_regions
from sparsesurg.study.sampling import working_frames
from sparsesurg.study.video import Video
from sparsesurg.views.charts import counts, curves, heat, score_bars
from sparsesurg.views.pictures import examples, gallery, glow, overlay
from sparsesurg.views.theme import show, slides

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
predict_all: bool = True  # false writes masks only for the videos that are scored

# The rounds
annotator: Annotator = "simulated"  # or human
rounds: Whole = 7
clips_per_round: Count = 2
selection: Selection = "auto"  # minority for paper and cover for ours; or uniform, or one of those
state: str = ""  # where a person's rounds are kept; by default state/<study>
partial: bool = False  # go on although some of a round's frames are unreviewed
timings: str = ""  # another program's log, with the columns workflow and seconds or minutes

# The paper's network; the paper profile has the full sizes
width: Count = 32
narrow: Whole = 48  # cut the features to this width first; 0 keeps them whole
top_space: Share = 0.05  # of a frame's patches, pooled
top_time: Share = 0.5  # of a clip's frames, pooled
alpha: Weight = 0.1  # α, the weight of the masks
first_epochs: Count = 11
round_epochs: Count = 10
frames_per_epoch: Whole = 320  # or an eighth of the frames, if that is fewer; 0 is all of them
batch_clips: Count = 4
learning_rate: Positive = 1e-3
control: bool = False  # also train a network that has the same masks from the start

# From maps to masks
background: Positive = 0.25  # θ
crf_size: Count = 112  # pixels a side
crf_iterations: Whole = 5
crf_smooth_width: Positive = 0.006  # spatial widths are shares of the side
crf_smooth_weight: Weight = 3
crf_edge_width: Positive = 0.1
crf_colour_width: Positive = 5
crf_edge_weight: Weight = 10

# Ours
our_steps: Count = 400
our_frames: Count = 600  # the most corrected frames that get a second look
focus: Share = 0.25  # of a frame, which gets that look
sam: str = ""  # such as facebook/sam2.1-hiera-tiny, to redraw the masks; seconds a frame on a CPU
budgets: bool = True  # also learn from fewer and from more masks, for the report

# %% [markdown]
# ## The clips
#
# Videos are cut into clips of at most `clip_frames` sampled frames. At first, all that the network
# knows of a clip is which tools appear anywhere in it.

# %%
run = Experiment("active_masks", globals())
run.need_pictures()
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

folder, human = run.state, annotator == "human" and run.trains
asked = read_rounds(run.study, folder)[:rounds] if human else []
if asked and asked[-1].waiting(run.study) and not partial:
    run.skip(instructions(run.study, folder, asked[-1]), "waiting")
logs = [folder / FILE] * (human and (folder / FILE).is_file())
logged = read_timings(*logs, *[Path(timings).expanduser()] * bool(timings))

# %%
run.features.prepare(frames, "patches")
first = run.study.videos[0]
_, dimensions, grid, _ = run.features.patches(first, frames[first][:1]).shape
legend = dict(zip(ids, tools, strict=True))
trainings = [[clip for video in split.train for clip in labelled[video]] for split in splits]
run.lap("features")

frequency = sum((clip.tools == 1 for clip in trainings[-1]), np.zeros(len(tools)))
minority = [tool for tool, n in zip(tools, frequency, strict=True) if n < frequency.mean()]
minority = run.model.recall("minority", minority)
if trainings[-1]:
    show(counts(f"Training clips in {run.data}", tools, frequency, "clips"))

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
# > **Our choice.** The paper doesn't say how it pools. Here "top" is the mean of the largest
# > `top_space` of the patches, then of the largest `top_time` of the frames, because a tool fills
# > little of a clip.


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


def dual_loss(network: ClipCNN, batch: dict[Clip, Tensor], corrected: Sequence[Clip]) -> Tensor:
    """Equation 2, averaged over a batch of clips with their patches."""
    total = 0
    for clip, maps in zip(batch, network(list(batch.values())), strict=True):
        maps = maps + network.bias[:, None, None]
        total += bce(pool(maps), run.send(clip.tools).float())
        if clip in corrected:
            total += alpha * grid**2 * bce(maps[run.send(clip.masked)], correction(clip))
    return total / len(batch)


# %% [markdown]
# ### Choosing clips
#
# Each round picks a few clips at random, favouring those with a rare tool: a clip's weight is the
# largest $1/n_c$ among its tools, where $n_c$ clips show tool $c$. The **simulated** annotator
# reveals the study's stored masks, so it can only take training clips that have some. A person gets
# clips that have none.


# %%
def on_offer(training: Sequence[Clip]) -> list[Clip]:
    if not human:
        return [clip for clip in training if len(clip.masked)]
    closed = {(video, n) for one in asked for video, own in one.clips for n in own}
    safe = {v: in_body(run.study, v, frames[v]) for v in {clip.video for clip in training}}
    bare = [c for c in training if not len(c.masked) and c.key not in closed]
    return [clip for clip in bare if np.isin(clip.frames, safe[clip.video]).all()]


def at_random(training: Sequence[Clip], count: int) -> list[Clip]:
    """The next clips to correct."""
    rarity, offered = 1 / np.sum([c.tools == 1 for c in training], 0).clip(1), on_offer(training)
    weights = np.array([rarity[c.tools == 1].max(initial=1 / len(training)) for c in offered])
    draws = np.random.default_rng([seed, len(asked)]).exponential(size=len(offered))
    order = np.argsort(draws if selection == "uniform" else draws / weights)  # a weighted shuffle
    return [offered[i] for i in order[:count]]


def stored_mask(video: Video, frame: int) -> np.ndarray:
    return read_mask(run.study, video, masks[video][frame])


def cover_of(clip: Clip, position: int, side: int) -> Tensor:
    """(C, side, side): the share of each cell that a tool covers; −1 if unknown."""
    planes = np.float32(stored_mask(clip.video, clip.frames[position])[..., None] == [*ids, IGNORE])
    cover = run.send(find_crop(clip.video).cut(planes, side)).movedim(-1, 0)
    return cover[:-1].masked_fill(cover[-1:] > 0.5, -1)


@cache
def correction(clip: Clip) -> Tensor:
    """M, for the clip's masked frames."""
    return torch.stack([cover_of(clip, position, grid) for position in clip.masked])


# %% [markdown]
# ### The loop
#
# First come `first_epochs` on presence alone, then a round of corrections every `round_epochs`. The
# baseline, `weak_only`, trains just as long on the same batches and never gets a mask. The
# `control` has all of the same masks from the start, so only their timing differs.


# %%
def epoch(training: Sequence[Clip], rng: np.random.Generator) -> Iterator[list[Clip]]:
    """Shuffled batches, until the epoch's frames are spent."""
    total = sum(len(clip.frames) for clip in training)
    left = min(frames_per_epoch, total / 8) or total
    for start in range(0, len(order := rng.permutation(len(training))), batch_clips):
        yield (batch := [training[i] for i in order[start : start + batch_clips]])
        if (left := left - sum(len(clip.frames) for clip in batch)) <= 0:
            return


def loaded(batch: Sequence[Clip]) -> dict[Clip, Tensor]:
    return {clip: patches(clip) for clip in batch}


@dataclass
class Learner:
    network: ClipCNN
    after: list[ClipCNN] = field(default_factory=list)  # a copy from the end of each round

    def __post_init__(self) -> None:
        weights = self.network.parameters()
        self.optimiser = torch.optim.AdamW(weights, learning_rate, weight_decay=1e-4, fused=True)

    def train(self, training: Sequence[Clip], corrected: Sequence[Clip], number: int) -> None:
        rng = np.random.default_rng([seed, number])  # so a round is the same whenever it is run
        epochs = [epoch(training, rng) for _ in range(round_epochs if number else first_epochs)]
        for batch in prefetched(loaded, chain(*epochs), run.device, threads=4):
            self.optimiser.zero_grad()
            dual_loss(self.network.train(), batch, corrected).backward()
            self.optimiser.step()


# %% [markdown]
# With a person in the loop, the networks and their optimisers are saved after each round, under a
# name made from all that went into them. The next process picks them up. Had an earlier mask or a
# setting changed since, the name would differ, and those rounds would be trained again.


# %%
def saved_as(training: Sequence[Clip], corrected: Sequence[Clip], number: int) -> Path:
    shaping = (seed, run.features.identity, image_size, width, narrow, top_space, top_time, alpha)
    pace = (first_epochs, round_epochs, frames_per_epoch, batch_clips, learning_rate, start_from)
    videos = [video_key(video) for video in dict.fromkeys(clip.video for clip in training)]
    taught = [(clip.frames.tolist(), clip.tools.tolist()) for clip in training]
    drawn = content_key([masks[c.video][n] for c in corrected for n in c.frames[c.masked]])
    name = digest(shaping, pace, videos, taught, drawn, number)
    return private_folder(folder) / "learners" / f"{name}.safetensors"


def active_learning(training: Sequence[Clip], plan: list[list[Clip]]) -> dict[str, Learner]:
    """`plan` lists each round's corrected clips."""
    methods = ["weak_only", "paper", *["control"] * (control and run.trains)]
    torch.manual_seed(seed)
    fresh = ClipCNN(dimensions, len(tools), width, narrow).to(run.device)
    learners = {
        m: Learner(run.model.restore(m.replace("control", "paper"), deepcopy(fresh)))
        for m in methods
    }
    states = {method: (one.network, one.optimiser) for method, one in learners.items()}
    pair = {method: states[method] for method in methods[:2]}
    for number in progress(range(len(plan) + 1), "paper: rounds") if training else ():
        corrected = [*chain(*plan[:number])]
        given = {"weak_only": [], "paper": corrected, "control": [*chain(*plan)]}
        path = human and saved_as(training, corrected, number)
        resumed = path and resume(path, pair)
        jobs = [
            bound(learners[method].train, training, given[method], number)
            for method in methods[2 if resumed else 0 :]
        ]
        list(thread_map(call, jobs, len(jobs)))
        if path and not resumed:
            suspend(path, pair)
        for learner in learners.values():
            learner.after.append(deepcopy(learner.network))
    return learners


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
def enlarge(maps: Tensor, side: int) -> Tensor:
    return interpolate(maps, side, mode="bilinear")


def squares(video: Video, chosen: Sequence[int], side: int) -> Tensor:
    """(N, side, side, 3): these frames, cropped as the encoder saw them."""
    cut = [find_crop(video).cut(picture, side) for picture in video.read(chosen)]
    return run.send(np.stack(cut))


@torch.no_grad()
def paper_chances(network: ClipCNN, clip: Clip) -> tuple[Tensor, Tensor]:
    """(C,) chances that each tool is in the clip, and (T, C, S, S) chances for each pixel."""
    (maps,) = network.eval()([patches(clip)])
    present = (pool(maps) + network.bias).sigmoid()
    level = enlarge(maps.relu(), crf_size) * (present >= 0.5)[:, None, None]
    level = level / (level.amax((0, 2, 3), keepdim=True) + 1e-6)
    return present, level / (level + background)


def refine(chances: Tensor, picture: Tensor, steps: int = crf_iterations) -> Tensor:
    """Equation 3, for the (C, S, S) chances of one frame."""
    if not (alive := chances.amax((1, 2)) > 0.01).any():
        return chances
    logits = dense_crf(
        chances[alive],
        picture,
        smooth_width=crf_smooth_width,
        smooth_weight=crf_smooth_weight,
        edge_width=crf_edge_width,
        colour_width=crf_colour_width,
        edge_weight=crf_edge_weight,
        iterations=steps,
    )
    return chances.index_put((alive,), logits.sigmoid())


# %% [markdown]
# On a toy, a round and blurred guess snaps to the bright bar that it mostly lies on.

# %%
y, x = torch.meshgrid(*[torch.linspace(-1, 1, crf_size)] * 2, indexing="ij")
bar, guess = ((y - x / 3).abs() < 0.25).float(), 0.35 + 0.6 * (-8 * (x**2 / 4 + y**2)).exp()
picture = 255 * bar.expand(3, -1, -1)
figures = {}
for n in (1, 2, 5):
    panels = {"picture": bar, "p": guess, "Q": refine(guess[None], picture, n)[0]}
    figures[str(n)] = heat("The CRF on a toy", panels, "x (pixels)", "y (pixels)")
show(slides(figures, "steps: "))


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
# A class map lights up what tells one tool from another, which is its tip. A mask wants the shaft
# too, and all shafts look alike. So we ask two questions apart: **where is an instrument**, and
# **which one is it**?
#
# ### Where, without a single mask
#
# In the encoder's features, instruments are a minority that lies far out in one direction. We start
# from the direction that best predicts how many tools a frame shows. Then, again and again, we mark
# the patches that lie far out along it, and fit a linear discriminant to those marks:
#
# $$m = [\,w \cdot x > 1.5 \, \text{sd}\,], \qquad
#   w \leftarrow (\Sigma + \epsilon I)^{-1} \, \text{cov}(x, m). \qquad (4)$$


# %%
Frame = tuple[Clip, int]  # a clip, and a position in it


def some_frames(among: Sequence[Clip], count: int, busy: bool = False) -> list[Frame]:
    """Frames with known tools, or `busy` ones that show a tool. Long clips count for less."""
    rows = [np.flatnonzero(clip.presence.max(1) >= busy) for clip in among]
    weights = np.array([len(own) for own in rows]) ** 0.7
    drawn = run.rng.choice(len(among), count, p=weights / weights.sum()) if weights.any() else []
    return [(among[i], run.rng.choice(rows[i])) for i in drawn]


def grids(chosen: Sequence[Frame]) -> Tensor:
    """(N, h, h, D): their patch features."""
    each = (run.features.patches(clip.video, clip.frames[[i]]) for clip, i in chosen)
    return torch.cat([one.movedim(1, -1) for one in each])


def shown(chosen: Sequence[Frame]) -> Tensor:
    """(N, C): their tools."""
    return run.send(np.stack([clip.presence[i] for clip, i in chosen]))


def ridge(covariance: Tensor, amount: float) -> Tensor:
    return (amount * covariance.diagonal().mean() + 1e-9).expand(len(covariance)).diag()


# %%
@torch.no_grad()
def find_instruments(probe: nn.Linear, chosen: Sequence[Frame]) -> None:
    """Equation 4. The probe then gives a patch's distance along w, in deviations."""
    points, means = [], []
    for batch in (grids(chosen[i : i + 100]).flatten(1, 2) for i in range(0, len(chosen), 100)):
        points.append(batch[:, torch.randperm(batch.shape[1])[:32]].flatten(0, 1))
        means.append(batch.mean(1))
    centre, number = torch.cat(points).mean(0), (shown(chosen) == 1).sum(1).float()
    x, means = torch.cat(points) - centre, torch.cat(means) - centre
    spread = x.T @ x / len(x)
    w = means.T @ (number - number.mean() + 1e-3 * torch.randn_like(number))
    w = torch.linalg.solve(means.T @ means / len(means) + 0.1 * spread + ridge(spread, 0.01), w)
    whiten = torch.linalg.inv(spread + ridge(spread, 0.1))
    for _ in range(15):
        w = whiten @ (x.T @ (x @ w > 1.5 * (x @ w).std()).float())
        w /= (x @ w).std() + 1e-9
    probe.weight[0], probe.bias[0] = w, -centre @ w


# %% [markdown]
# ### A second look
#
# A patch is wider than a thin instrument, and its feature spills into its neighbours. So the
# encoder looks again at twice the resolution, but only at the share `focus` of the frame that the
# probe likes best. A quarter costs no more than the first look.
# The same self-training gives a probe for these finer patches, and the CRF moves its outline onto
# the picture's edges.


# %%
fovea, SIDE = Fovea(encoder, image_size, focus).to(run.device), image_size // 2


def look(model: "Ours", clip: Clip, at: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """Of some of a clip's frames: (N, h, h, D) and (N, 2h, 2h, D) patches, and small pictures."""
    coarse = run.features.patches(clip.video, clip.frames[at]).movedim(1, -1)
    pictures = squares(clip.video, clip.frames[at], 2 * image_size)
    interest, size = model.coarse(coarse)[..., 0].detach(), batch_for(run.device)
    fine = list(map(fovea, pictures.split(size), interest.split(size)))
    small = adaptive_avg_pool2d(pictures.movedim(-1, 1).float(), SIDE).movedim(1, -1)
    return coarse, torch.cat(fine).half(), small


def look_at(model: "Ours", chosen: Sequence[Frame]) -> tuple[Tensor, ...]:
    """The same, for frames that are sorted by clip and position."""
    groups = [(c, np.array([i for _, i in own])) for c, own in groupby(chosen, itemgetter(0))]
    seen = thread_map(lambda group: look(model, *group), groups)
    return tuple(map(torch.cat, zip(*seen, strict=True)))


@torch.no_grad()
def sharpen(model: "Ours", coarse: Tensor, fine: Tensor) -> None:
    """Fit the fine probe. It gives −2 on average for tissue, and 2 for instruments."""
    seen = fine.any(-1)
    marks = enlarge(model.coarse(coarse).movedim(-1, 1), 2 * grid)[:, 0][seen] > 1.5
    x = fine[seen].float() - (centre := fine[seen].float().mean(0))
    whiten = torch.linalg.inv((spread := x.T @ x / len(x)) + ridge(spread, 0.1))
    for _ in range(4):
        w = whiten @ (x.T @ marks.float()) / len(x)
        high, low = ((x @ w)[side].sum() / side.sum().clamp(min=1) for side in (marks, ~marks))
        w, middle = (4 * value / (high - low + 1e-9) for value in (w, (high + low) / 2))
        marks = x @ w > middle
    model.fine.weight[0], model.fine.bias[0] = w, -centre @ w - middle


# %% [markdown]
# ### Where, with corrections
#
# Corrected frames train a small network that reads both looks and the picture itself. Since it
# learns only "instrument or not", masks of two tools improve the outlines of all of them.


# %%
def turned(lessons: Sequence[Tensor], _: float) -> list[Tensor]:
    """A random batch, turned and mirrored at random."""
    rows, (turns, mirror) = run.send(run.rng.choice(len(lessons[0]), 8)), run.rng.integers([4, 2])
    return [part[rows].rot90(turns, (1, 2)).flip([1] * mirror).float() for part in lessons]


def outline_loss(outliner: Outliner, *batch: Tensor) -> Tensor:
    """Cross-entropy and Dice, with the pictures tinted at random."""
    coarse, fine, pictures, target = batch
    light, hue = (torch.randn_like(pictures[:, :1, :1, :n]) for n in (1, 3))
    tinted = (pictures * (0.25 * light + 0.06 * hue).exp()).clamp(max=255)
    rough, logits = outliner(coarse, fine, tinted)
    chances, true = logits.sigmoid() * (target >= 0), target.clamp(min=0)
    dice = (2 * (chances * true).sum((1, 2)) + 10) / ((chances + true).sum((1, 2)) + 10)
    cells, unknown = (adaptive_avg_pool2d(x, 2 * grid) for x in (true, target - true))
    return 3 * bce(logits, target) + (1 - dice).mean() + bce(rough, cells.where(unknown == 0, -1))


# %% [markdown]
# ### Which tool
#
# Only the likeliest instrument patches are asked, and presence is all the teaching they need. Each
# must name one of its frame's tools $Y$, and each of those tools must be named by some patch. With
# $g$ the chance that a patch is an instrument and $p$ its chances of the tools,
#
# $$L = -\frac{\sum_i g_i \log \sum_{c \in Y} p_{i,c}}{2 \sum_i g_i}
#   + 3 \, \text{BCE}(\text{top}_i \, g_i \, p_{i,c}, \; y_c). \qquad (5)$$


# %%
def ask(model: "Ours", coarse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For the best K patches of (N, h, h, D): their (N, K) numbers, g, and (N, K, C) log p."""
    scores, best = model.coarse(coarse).detach().flatten(1).topk(max(3, grid**2 * 5 // 32))
    places = torch.stack([best % grid, best // grid], -1) * 4 / grid - 2
    logits = model.namer(coarse.flatten(1, 2).take_along_dim(best[..., None], 1), places)
    return best, (3 * (scores - 1.5)).sigmoid(), logits.log_softmax(-1)


def named(g: Tensor, log_p: Tensor) -> Tensor:
    """(N, C): the chance that each tool is in the frame."""
    return (g[..., None] * log_p.exp()).topk(3, 1).values.mean(1).clamp(1e-4, 1 - 1e-4)


def naming_loss(model: "Ours", coarse: Tensor, y: Tensor) -> Tensor:
    """Equation 5."""
    _, g, log_p = ask(model, coarse)
    allowed = (log_p.exp() * (y == 1)[:, None]).sum(-1) + 0.02
    found = binary_cross_entropy(named(g, log_p), (y == 1).float(), (y >= 0).float())
    return 3 * found - (g * allowed.log()).sum() / (2 * g.sum())


# %% [markdown]
# ### Which clips to correct
#
# Masks teach outlines, so the best clips are those whose instruments stand in for all the others.
# Each next clip is the one that most raises every clip's likeness to its nearest corrected one.


# %%
@torch.no_grad()
def by_cover(
    model: "Ours", training: Sequence[Clip], count: int, done: Sequence[Clip]
) -> list[Clip]:
    offered = on_offer(training)
    candidates = [clip for clip in offered if (clip.tools == 1).any()] or offered
    if not candidates:
        return []
    looks = []
    for clip in [*candidates, *done]:
        x = run.features.patches(clip.video, clip.frames[::4]).movedim(1, -1).flatten(0, 2)
        marks = (model.coarse(x) > 1.5).float()
        looks.append((marks * x).sum(0) / (marks.sum() + 1))
    looks = normalize(torch.stack(looks) - torch.stack(looks).mean(0))
    likeness, chosen = looks @ looks[: len(candidates)].T, []
    nearest = torch.cat([-torch.ones_like(likeness[:1]), likeness[len(candidates) :]]).amax(0)
    for _ in range(min(count, len(candidates))):
        gains = likeness[: len(candidates)].maximum(nearest).sum(1)
        gains[chosen] = -torch.inf
        chosen.append(int(gains.argmax()))
        nearest = nearest.maximum(likeness[chosen[-1]])
    return [candidates[i] for i in chosen]


# %%
class Ours(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.coarse, self.fine = nn.Linear(dimensions, 1), nn.Linear(dimensions, 1)
        self.outliner, self.namer = Outliner(dimensions), Namer(dimensions, len(tools))
        self.register_buffer("corrected", torch.tensor(False))  # whether the outliner has learned


def learn_from_presence(training: Sequence[Clip]) -> Ours:
    model = run.model.restore("instruments", Ours(), optional=True).to(run.device).eval()
    if busy := some_frames(training, 32 * our_steps, busy=True):
        if not run.model.holds("instruments"):  # a probe must stay as its networks know it
            find_instruments(model.coarse, some_frames(training, 6 * our_steps))
            sharpen(model, *look_at(model, in_order(busy[: 1 + our_steps // 6]))[:2])
        run.lap("ours")
        batches = ((grids(own), shown(own)) for own in zip(*[iter(busy)] * 32, strict=True))
        loss = bound(naming_loss, model)
        descend(model.namer, lambda _: next(batches), loss, our_steps, 3e-3, "namer")
        run.lap("namer")
    return model


def masks_in(corrected: Sequence[Clip]) -> list[Frame]:
    return [(clip, i) for clip in corrected for i in clip.masked]


def learn_from_masks(model: Ours, drawn: Sequence[Frame], lap: str = "") -> int:
    """Fit the outliner, and say on how many frames."""
    outliner = model.outliner
    if chosen := in_order([drawn[i] for i in run.rng.permutation(len(drawn))[:our_frames]]):
        covers = [cover_of(clip, i, SIDE).sum(0) for clip, i in chosen]
        batch = bound(turned, (*look_at(model, chosen), torch.stack(covers).clamp(-1, 1)))
        run.lap(lap or "ours")
        descend(outliner, batch, bound(outline_loss, outliner), our_steps, 6e-3, "outliner")
        run.lap(lap or "outliner")
        model.corrected.fill_(True)
    return len(chosen)


def in_order(chosen: Sequence[Frame]) -> list[Frame]:
    return sorted(set(chosen), key=lambda frame: (frame[0].video.name, frame[0].frames[frame[1]]))


# %% [markdown]
# ### Putting the two together
#
# Each connected piece of the outline takes the name that its patches vote for, helped by what the
# whole clip shows. Instruments come in from outside, so a small piece in mid-view is dropped.


# %%
def outline(model: Ours, coarse: Tensor, fine: Tensor, picture: Tensor) -> Tensor:
    """(S, S) logits of one frame's instruments."""
    rough = model.fine(fine.float())[..., 0].where(fine.any(-1), -3)
    settings = {"smooth_width": 0.01, "smooth_weight": 1, "edge_width": 0.1, "edge_weight": 5}
    chance = enlarge(rough[None, None], SIDE)[0].sigmoid()
    logits = dense_crf(chance, picture.movedim(-1, 0), colour_width=10, iterations=5, **settings)[0]
    if model.corrected:
        learned = model.outliner(coarse[None], fine[None].float(), picture[None])[1][0]
        return learned.clamp(-6, 6) + logits.clamp(-6, 6) / 2
    return logits


@torch.no_grad()
def votes(model: Ours, clip: Clip) -> tuple[Tensor, Tensor]:
    """(C,) chances that each tool is in the clip, and each patch's (T, C, h, h) votes."""
    best, g, log_p = ask(model, patches(clip).movedim(1, -1))
    present = named(g, log_p)
    said = g[..., None] * (log_p.clamp(min=-5) + (present.mean(0) + 0.02).log() + 9)
    maps = said.new_zeros(len(best), grid**2, len(tools))
    maps.scatter_(1, best[..., None].expand_as(said), said)
    return top(present, 0.25, 0), maps.mT.unflatten(2, (grid, grid))


@torch.no_grad()
def our_chances(
    model: Ours, clip: Clip, seen: Sequence[Tensor], at: np.ndarray
) -> Iterator[Tensor]:
    """The (C, S, S) chances at some positions, given `look` at the whole clip."""
    voted = enlarge(votes(model, clip)[1], SIDE).cpu().numpy()
    for maps, *frame in ([part[i] for part in (voted, *seen)] for i in at):
        logits, edge = outline(model, *frame), rim(frame[-1].cpu().numpy())
        owners = np.full((SIDE, SIDE), -1)
        for piece in pieces(logits.cpu().numpy() > 0):
            if not model.corrected or edge[piece].any() or piece.mean() > 0.03:
                owners[piece] = elect(piece, maps)
        owned = logits.new_tensor(owners == np.arange(len(tools))[:, None, None])
        yield logits.sigmoid() * owned.where(owned.any(0), max_pool2d(owned, 3, 1, 1))


# %% [markdown]
# ## The rounds
#
# The simulated annotator does all its rounds at once, and each method chooses its own clips. A
# person corrects one set of clips, which all the methods share; `ours` also learns from any other
# masks that the training videos have. A held-out patient's clips never teach that fold.


# %%
def choose(method: str, model: Ours, training: Sequence[Clip], count: int) -> list[Clip]:
    if selection == "cover" or (selection, method) == ("auto", "ours"):
        return by_cover(model, training, count, [c for c in training if human and len(c.masked)])
    return at_random(training, count) if training else []


def plan_for(method: str, model: Ours, training: Sequence[Clip]) -> list[list[Clip]]:
    """Each round's corrected clips."""
    if human:
        drawn = [{(video, n) for video, own in one.clips for n in own} for one in asked]
        return [
            [c for c in training if any((c.video, n) in own for n in c.frames[c.masked])]
            for own in drawn
        ]
    chosen = choose(method, model, training, rounds * clips_per_round) if rounds else []
    return [chosen[n * clips_per_round :][:clips_per_round] for n in range(rounds * bool(training))]


class Learned(NamedTuple):
    learners: dict[str, Learner]
    model: Ours
    plans: dict[str, list[list[Clip]]]
    uncorrected: Ours  # as it was before it saw a mask
    used: int  # masks


def learn(training: Sequence[Clip]) -> Learned:
    run.reseed()  # a fold is the same whichever others came before it
    model = learn_from_presence(training)
    plans = {method: plan_for(method, model, training) for method in ("paper", "ours")}
    uncorrected = deepcopy(model)
    used = learn_from_masks(model, masks_in(training if human else [*chain(*plans["ours"])]))
    learners = active_learning(training, plans["paper"])
    run.lap("paper")
    return Learned(learners, model, plans, uncorrected, used)


final = learners, model, plans, *_ = learn(trainings[-1])

# %% [markdown]
# If a person has more rounds to go, the notebook exports the next clips with the masks that `ours`
# predicts for them, and stops here.


# %%
redrawer = Redrawer(sam, run.device) if sam else None


def our_masks(model: Ours, clip: Clip, seen: Sequence[Tensor]) -> Iterator[np.ndarray]:
    pictures = squares(clip.video, clip.frames, 2 * image_size) if sam else seen[-1]
    for picture, chances in zip(pictures, our_chances(model, clip, seen, whole(clip)), strict=True):
        redrawn = redrawer.redraw(picture.movedim(-1, 0), chances) if sam else chances
        yield to_mask(clip.video, redrawn)


def whole(clip: Clip) -> np.ndarray:
    return np.arange(len(clip.frames))


more_to_go = human and len(asked) < rounds
if more_to_go and (chosen := choose("ours", model, trainings[-1], clips_per_round)):
    guesses = chain(*(our_masks(model, clip, look(model, clip, whole(clip))) for clip in chosen))
    wanted = [(clip.video, clip.frames.tolist()) for clip in chosen]
    current = open_round(folder, len(asked) + 1, wanted, guesses, legend)
    run.skip(instructions(run.study, folder, current), "waiting")

learned = [*map(learn, trainings[:-1]), final]
run.model.keep(**{method: learners[method].network for method in ("weak_only", "paper")})
earlier = None  # the first release's `ours`, which a checkpoint may hold instead
if run.model.holds("ours"):
    earlier = run.model.restore("ours", ClipCNN(dimensions, len(tools), width, narrow, 2, 1))
    run.model.keep(ours=earlier.to(run.device).eval())
if run.trains or run.model.holds("instruments"):
    run.model.keep(instruments=model)
    earlier = None

# %% [markdown]
# Here is what `ours` has learned, stage by stage. The two looks needed no mask. The second is dark
# where the encoder did not look again.


# %%
@torch.no_grad()
def stages_of(clip: Clip, at: np.ndarray) -> dict[str, np.ndarray]:
    coarse, fine, small = (part[0] for part in look(model, clip, at))
    stages = {
        "first look": (model.coarse(coarse)[..., 0] - 1.5).sigmoid(),
        "second look": model.fine(fine.float())[..., 0].sigmoid() * fine.any(-1),
        "outline": outline(model, coarse, fine, small).sigmoid(),
    }
    picture = small.byte().cpu().numpy()
    return {"picture": picture} | {
        name: glow(p.cpu().numpy(), picture) for name, p in stages.items()
    }


rows = defaultdict(list)
for video in sorted(frames, key=lambda video: -len(masks[video]))[: not earlier]:
    for frame in examples(run.study, video, frames[video], 5):
        clip = next(clip for clip in clips[video] if frame in clip.frames)
        for name, picture in stages_of(clip, np.flatnonzero(clip.frames == frame)).items():
            rows[name].append(picture)
    show(gallery(f"Where is an instrument, in {video.name}?", rows))

# %% [markdown]
# ### What does a mask buy?
#
# For the report's first page, `ours` also learns from other budgets: no mask, one key frame from
# the middle of each training clip, and all the masks that those clips have, up to `our_frames`.


# %%
def rivals_of(fold: Learned, training: Sequence[Clip]) -> dict[str, tuple[int, Ours]]:
    """Each budget's number of masks, and its model."""
    keys = [(clip, clip.masked[len(clip.masked) // 2]) for clip in training if len(clip.masked)]
    rivals = {"presence only": (0, fold.uncorrected)}
    for budget, drawn in {"a key frame a clip": keys, "all masks": masks_in(training)}.items():
        if used := learn_from_masks(model := deepcopy(fold.uncorrected), drawn, "budgets"):
            rivals[budget] = used, model
    return rivals


rivals = {}  # held-out video: budget: (masks, model)
for split, training, fold in zip(splits, trainings, learned, strict=True):
    if budgets and training and split.test:
        run.reseed()
        rivals |= dict.fromkeys(split.test, rivals_of(fold, training))

# %% [markdown]
# ## Results
#
# Every sampled frame of every video gets a mask from each method. A held-out video's comes from
# networks that never saw its patient, and from no label of its own.


# %%
def masks_of(clip: Clip, fold: Learned, seen: Sequence[Tensor]) -> dict[str, list[np.ndarray]]:
    """Each method's mask for each frame."""
    chances = {m: paper_chances(one.network, clip)[1] for m, one in fold.learners.items()}
    if earlier:
        with torch.no_grad():
            maps = earlier([patches(clip)])[0] + earlier.bias[:, None, None]
        present = top(maps.flatten(2), top_space, 2)[..., None, None] >= 0
        chances["ours"] = enlarge(maps, crf_size).sigmoid() * present
    pictures, found = enlarge(seen[-1].movedim(-1, 1), crf_size), {method: [] for method in chances}
    for picture, raw in zip(pictures, torch.stack([*chances.values()], 1), strict=True):
        refined = refine(raw.flatten(0, 1), picture).view_as(raw)
        for method, own in zip(chances, refined, strict=True):
            found[method].append(to_mask(clip.video, own))
    return found if earlier else found | {"ours": list(our_masks(fold.model, clip, seen))}


def judge(clip: Clip, position: int, mask: np.ndarray) -> tuple[Video, Scores]:
    return clip.video, mask_scores(stored_mask(clip.video, clip.frames[position]), mask, legend)


def predict(clip: Clip) -> tuple[dict[str, list], dict[str, list]]:
    """Write a clip's masks. Gives their scores by method, and those of the other budgets."""
    fold, scored = held_out.get(clip.video, final), clip.masked if clip.video in held_out else []
    seen = look(fold.model, clip, whole(clip))
    found = masks_of(clip, fold, seen)
    for method, own in found.items():
        for frame, mask in zip(clip.frames, own, strict=True):
            run.predictions.mask("mask", method, clip.video, frame, mask)
    others = {
        budget: [
            judge(clip, i, to_mask(clip.video, chances))
            for i, chances in zip(scored, our_chances(rival, clip, seen, scored), strict=True)
        ]
        for budget, (_, rival) in rivals.get(clip.video, {}).items()
    }
    methods = {method: [judge(clip, i, own[i]) for i in scored] for method, own in found.items()}
    return methods, others


# %%
held_out = {v: fold for split, fold in zip(splits, learned, strict=True) for v in split.test}
predicted = list(frames if predict_all else held_out)
results = defaultdict(list)  # (method, variant): (video, scores) for each frame or clip
bought = defaultdict(list)  # the same, by budget
every = [clip for video in predicted for clip in clips[video]]
for methods, others in progress(thread_map(predict, every), "predict clips", len(every)):
    for method, units in methods.items():
        results[method, ""] += units
    for budget, units in others.items():
        bought[budget] += units
run.lap("predict")

# %%
for video in sorted(held_out or predicted, key=lambda video: -len(masks[video]))[:1]:
    pictures = examples(run.study, video, np.array(list(masks[video]) or frames[video]), 5)
    true = [overlay(p, stored_mask(video, n), legend) for n, p in pictures.items() if masks[video]]
    rows = {"truth": true, "paper's chances": []}
    network = held_out.get(video, final).learners["paper"].network
    for frame, picture in pictures.items():
        clip = next(clip for clip in clips[video] if frame in clip.frames)
        chances = paper_chances(network, clip)[1][clip.frames.searchsorted(frame)]
        best = find_crop(video).restore(chances.amax(0, True).cpu().numpy())[0]
        rows["paper's chances"].append(glow(best, picture))
    for method in ("weak_only", "paper", "ours"):
        guesses = {n: run.predictions.read_mask("mask", method, video, n) for n in pictures}
        rows[method] = [overlay(pictures[n], guess, legend) for n, guess in guesses.items()]
    show(gallery(f"{video.name} in {run.data}", rows, [f"frame {n}" for n in pictures], tools))

# %% [markdown]
# Three more tests. Each round's network is scored without the CRF. Each held-out clip's tools are
# classified, beside their `prevalence` in training. And where tips have boxes, `pointing` asks
# whether a tool's map peaks inside one; its baseline always points at the `centre`.


# %%
def point(method: str, clip: Clip, maps: Tensor) -> None:
    """Score the peaks of (T, C, h, w) maps."""
    peaks, crop = maps.flatten(2).argmax(2).cpu().numpy(), find_crop(clip.video)
    side = maps.shape[-1]
    places = (np.stack([peaks % side, peaks // side] * 2, -1) + 0.5) / side
    places = crop.restore_boxes(places)[..., :2] / crop.size[::-1]
    for frame, own in zip(clip.frames, places, strict=True):
        regions = read_regions(run.study, clip.video).get(frame, [])
        for tool, (x, y) in zip(tools, own, strict=True):
            if boxes := [region.box for region in regions if region.tool == tool]:
                hit = any(left <= x <= right and up <= y <= down for left, up, right, down in boxes)
                scores = {"pointing": float(hit), ("pointing", tool): float(hit)}
                results[method, "boxes"].append((clip.video, scores))


def classify(method: str, variant: str, clip: Clip, chances: np.ndarray) -> None:
    right = zip(tools, clip.tools, (chances >= 0.5) == clip.tools, strict=True)
    scores = {("presence_accuracy", tool): float(hit) for tool, real, hit in right if real >= 0}
    results[method, variant].append((clip.video, among(scores, tools) | scores))
    if not variant:
        presence.setdefault(method, []).append((clip.tools, chances))


# %%
presence = {}
prevalence = (frequency / max(len(trainings[-1]), 1)).tolist()
prevalence = np.array(run.model.recall("prevalence", prevalence))
for video in (v for v in run.unseen(frames) if v in held_out or v.split == "test"):
    own_learners, own_model, *_ = held_out.get(video, final)
    for clip in clips[video]:
        classify("prevalence", "", clip, prevalence)
        point("centre", clip, torch.ones(len(clip.frames), len(tools), 1, 1))
        for method, learner in own_learners.items():
            classify(method, "", clip, paper_chances(learner.network, clip)[0].cpu().numpy())
            with torch.no_grad():
                point(method, clip, learner.network([patches(clip)])[0])
            stages = {f"round {n}": one for n, one in enumerate(learner.after) if method == "paper"}
            for variant, network in ({"no_crf": learner.network} | stages).items():
                present, chances = paper_chances(network, clip)
                classify(method, variant, clip, present.cpu().numpy())
                for i in clip.masked if video in held_out else ():
                    results[method, variant].append(judge(clip, i, to_mask(video, chances[i])))
        if not earlier:
            present, maps = votes(own_model, clip)
            classify("ours", "", clip, present.cpu().numpy())
            point("ours", clip, maps)
run.lap("score")

# %% [markdown]
# `tool_iou` averages over the tools in a frame's truth or prediction, then over frames. `corloc` is
# the share of true tools whose box is found with IoU 0.5 or more. The `minority` tools are those in
# fewer training clips than the average tool. `scores.csv` also has each tool on its own.

# %%
for (method, variant), units in results.items():
    run.scores.add("mask", method, units, variant)
    if not variant:
        run.scores.add("mask", method, [(v, among(s, minority)) for v, s in units], "minority")
for method, pairs in presence.items():
    truth, chances = map(np.stack, zip(*pairs, strict=True))
    run.scores.add_pooled("mask", method, frame_map(truth, chances, tools, "presence_map"))

show(score_bars(run.scores.headline(), run.data, "mask"))
MAIN = ["tool_iou", "dice", "corloc", "presence_accuracy", "presence_map", "pointing"]
run.scores.overview("mask", variants=["", "no_crf", "minority", "boxes"]).filter(MAIN)

# %%
table = run.scores.table().query("method == 'paper' and `class` == ''")
table = table[table.variant.str.startswith("round")]
table = table.pivot_table("value", "variant", "metric", sort=False)
lines = {metric: table[metric] for metric in MAIN if metric in table}
title = f"paper, round by round, on {run.data}"
show(curves(title, lines, "round", "score without the CRF (fraction)", np.arange(len(table))))

# %% [markdown]
# Two methods are compared on the same patients, with BCa intervals from 10,000 resamples. With a
# handful of patients, these are rough.

# %%
differences = {
    (f"{a} − {b}", metric): paired_difference(results[a, ""], results[b, ""], metric)
    for a, b in (("paper", "weak_only"), ("paper", "control"), ("ours", "paper"))
    for metric in ("tool_iou", "corloc")
    if any(metric in scores for _, scores in results.get((b, ""), ()))
}
for (pair, metric), interval in differences.items():
    run.scores.rows["mask", pair, "paired", "", f"{metric}_difference"] = interval
pd.DataFrame(differences, ["difference", "low", "high"]).T.round(3)

# %% [markdown]
# ### The effort
#
# A simulated annotator takes no time, so it reports the pixels that it changed in `paper`'s masks.
# Minutes come only from times that a person logged, in `annotate` or in another program.

# %%
effort = []
for number, own in enumerate(plans["paper"], start=1):
    effort.append({"round": number, "clips": len(own), "masks": sum(len(c.masked) for c in own)})
    changed = 0
    for clip in () if human else own:
        chances = paper_chances(learners["paper"].after[number - 1], clip)[1]
        for i in clip.masked:
            real = stored_mask(clip.video, clip.frames[i])
            wrong = to_mask(clip.video, chances[i]) != real * np.isin(real, ids)
            changed += (wrong & (real != IGNORE)).sum()
    effort[-1] |= {} if human else {"corrected_pixels": changed}
tables = {"rounds": pd.DataFrame(effort)}
if len(logged):
    minutes = (logged.seconds / 60).groupby([logged["round"], logged.workflow])
    tables["minutes"] = minutes.agg(clips="count", minutes_a_clip="mean").reset_index()
    tables["workflows"] = compare_workflows(logged)
for name, table in tables.items():
    if len(table):
        save(run.out / "effort" / f"{name}.csv", csv_text(table.round(4)))
        display(table.round(3))

# %%
for budget, units in bought.items():
    amount = np.mean([own[budget][0] for own in rivals.values() if budget in own])
    run.budgets.add("mask", budget, amount, "ours", units)
if run.trains and held_out:
    run.budgets.add("mask", "presence only", 0, "weak_only", results["weak_only", ""])
    drawn = [len(masks_in([*chain(*fold.plans["paper"])])) for fold in held_out.values()]
    amounts = {"paper": np.mean(drawn), "ours": np.mean([f.used for f in held_out.values()])}
    for method, amount in amounts.items():
        if amount:
            run.budgets.add("mask", "corrected clips", amount, method, results[method, ""])
run.budgets.overview()

# %% [markdown]
# **Reported, on other data.** With DINOv3 and 6,100 Cholec80 clips, the paper reports a mean CorLoc
# of 0.42 after 14 corrected clips and 0.43 after 70 ($\alpha = 0.1$), at an overlap that it does
# not state, and a late IoU of 0.22 to 0.23 ($\alpha = 0.01$). Correcting a clip took 3.95 minutes,
# and drawing it by hand 6.34.
#
# ## Where we depart from the paper
#
# - It gives no width, pooling, loss form, optimiser, threshold, CRF setting or selection formula.
#   Ours are in the parameters cell; the CRF's are those of IRN (Ahn et al., CVPR 2019).
# - Its intervals resample test clips; ours resample patients, and are wider.
# - A person corrects the masks of `ours`, not of `paper`, since they leave less to do.
# - `laptop` narrows the features and the network, shortens the epochs, and halves the CRF's steps.
#
# To try next: `rounds=0` for presence alone, `control=true`, and `annotator=human`.
#
# ## The answer

# %%
done = {method: [*chain(*plan)] for method, plan in plans.items()}
sizes = {
    m: f"{len(own)} clips ({sum(len(c.masked) for c in own)} masks)" for m, own in done.items()
}
note = f"A simulated annotator corrected {sizes['paper']} for paper, and {sizes['ours']} for ours."
note = f"A person corrected {sizes['paper']} in {len(asked)} rounds." if human else note
run.finish(splits[-1].train, note if run.trains else "")
