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
#     frames → frozen encoder → 3D CNN → class maps ─┬→ pooling → which tools are in the clip
#                                 ↑                  └→ CRF → masks ─┐
#                                 └──── a few clips are corrected ←──┘
#
# After *Active Learning for Efficient Annotation of Surgical Videos with Weak Supervision*
# (IPCAI 2026). With features cached, expect about two minutes on two CPU cores for the phantom.

# %%
import functools
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sparsesurg import defaults
from sparsesurg.annotation.annotators import Oracle, open_oracle
from sparsesurg.evaluation.tool_masks.budgets import fit_budgets
from sparsesurg.evaluation.tool_masks.effort import report_effort
from sparsesurg.evaluation.tool_masks.scoring import MAIN, differences, evaluate
from sparsesurg.evaluation.tool_masks.task import ClipFold, FoldModels, Paper, Plan, ToolMasks
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.methods.instruments.probes import self_train
from sparsesurg.methods.losses import masked_bce
from sparsesurg.models.clip_cnn import ClipCNN
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.resume import SavedRounds
from sparsesurg.pipeline.settings import (
    Annotator,
    Count,
    Fixed,
    Methods,
    Positive,
    Selection,
    Settings,
    Share,
    Weight,
    Whole,
)
from sparsesurg.progress import progress
from sparsesurg.speed.gpu import prefetched
from sparsesurg.speed.threads import thread_map
from sparsesurg.views.charts import counts, heat, losses, score_bars
from sparsesurg.views.theme import show, slides
from sparsesurg.views.tool_masks import maps_figure, masks_figure, rounds_figure, stages_figure

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("active_masks")
methods: Methods = "both"  # or paper, or ours
seed: Whole = 0
device: str = "auto"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: Positive = defaults.SAMPLE_RATE
clip_frames: Fixed[Count] = 29
folds: Count = 2  # of patients, if the study has no test video with masks
predict_all: bool = True  # false writes masks only for the videos that are scored

# The rounds
annotator: Annotator = "simulated"  # or human
rounds: Whole = 7
clips_per_round: Count = 2
selection: Selection = "auto"  # which is minority; or uniform, or cover
state: str = ""  # where a person's rounds are kept; by default state/<study>
partial: bool = False  # go on although some of a round's frames are unreviewed
timings: str = ""  # another program's log, with the columns workflow and seconds or minutes

# The paper's network; the paper profile has the full sizes
width: Fixed[Count] = 16
narrow: Fixed[Whole] = 32  # project the features to this width first; 0 keeps them whole
top_space: Fixed[Share] = 0.05  # of a frame's patches, pooled
top_time: Fixed[Share] = 0.5  # of a clip's frames, pooled
alpha: Weight = 25  # α, the weight of the masks; the paper's is 0.1
frame_presence: Fixed[bool] = False  # true gives it each frame's tools, which `ours` has
first_epochs: Count = 3
round_epochs: Count = 1
repeats: Count = 10  # times that a corrected clip comes in an epoch
frames_per_epoch: Whole = 0  # on a large study, draw only so many besides those; 0 is all
batch_clips: Count = 4
learning_rate: Positive = 4e-3
control: bool = False  # also train a network that has the same masks from the start

# From the paper's maps to masks
background: Positive = 0.12  # θ
crf_size: Count = 224  # pixels a side
crf_iterations: Whole = 5
crf_smooth_width: Positive = 0.006  # spatial widths are shares of the side
crf_smooth_weight: Weight = 3
crf_edge_width: Positive = 0.1
crf_colour_width: Positive = 5
crf_edge_weight: Weight = 10

# Ours
our_steps: Count = 400  # from presence; masks get twice as many
our_frames: Count = 600  # the most masks that it learns from
our_size: Fixed[Count] = 308  # pixels a side; raise it if instruments are thin
sam: str = ""  # such as facebook/sam2.1-hiera-tiny, to redraw the masks; seconds a frame on a CPU
budgets: bool = False  # train again on fewer and on more masks, for the report

# %% [markdown]
# ## The clips
#
# Videos are cut into clips of at most `clip_frames` sampled frames. The supervision is *weak*: at
# first, all that the network knows of a clip is which tools appear anywhere in it. Masks come later
# from the *oracle*, who is a person, or a simulation that reveals the study's stored masks.

# %%
run = Experiment("active_masks", globals())
settings = run.settings
oracle = open_oracle(run)
task = ToolMasks(run)
if run.trains:
    show(counts(f"Training clips in {run.data}", task.tools, task.clip_counts, "clips"))

# %% [markdown]
# ## The paper's method
#
# ### Class activation maps
#
# In `ClipCNN`, four $3 \times 3 \times 3$ convolutions turn the frozen patch features into $Z$. The
# classifier's own weights then give a map for each tool, and pooling it gives the clip's logit:
#
# $$A_c(t, x) = \sum_d w_{cd} Z_d(t, x), \qquad
#   z_c = b_c + \text{top}_t \, \text{top}_x \, A_c(t, x). \qquad (1)$$
#
# > **Our choice.** The paper doesn't say how it pools. Here "top" is the mean of the largest
# > `top_space` of the patches, then of the largest `top_time` of the frames (top-k pooling),
# > because a tool fills little of a clip. With `frame_presence`, time is not pooled, and each frame
# > has its own logits and labels: that matches the supervision of `ours`.


# %%
def top_mean(values: Tensor, share: float, dim: int) -> Tensor:
    """The mean of the largest `share` of the values."""
    return values.topk(max(1, round(share * values.shape[dim])), dim).values.mean(dim)


def pool(maps: Tensor, settings: Settings) -> Tensor:
    """Equation 1: (T, C, h, w) to (C,), or with `frame_presence` to (T, C)."""
    by_frame = top_mean(maps.flatten(2), settings.top_space, 2)
    return by_frame if settings.frame_presence else top_mean(by_frame, settings.top_time, 0)


# %% [markdown]
# ### The dual loss
#
# Every clip has a binary cross-entropy (BCE) for its tools $y$. A corrected clip ($g = 1$) also has
# one for each patch, against the share $M$ of that patch which the tool's mask covers:
#
# $$L = \text{BCE}(z, y) + \alpha \, g \, \text{BCE}(A + b, M). \qquad (2)$$
#
# Whatever nobody annotated is $-1$ in $y$ or $M$, and `masked_bce` leaves it out.
#
# > **Our choice.** The paper gives neither term's form. Both are means, so $\alpha$ is their ratio
# > at any resolution. At the paper's 0.1, a short training hardly learns the corrections, since
# > tools cover so few patches. `laptop` therefore has 25, which is 0.1 for each of 256 patches.


# %%
def dual_loss(logits: Tensor, tools: Tensor, masks: Tensor | None, settings: Settings) -> Tensor:
    """Equation 2, for one clip. `logits` is A + b, and both it and `masks` are (T, C, h, w)."""
    loss = masked_bce(pool(logits, settings), tools)
    if masks is not None:
        loss = loss + settings.alpha * masked_bce(logits, masks)
    return loss


# %% [markdown]
# ### Choosing clips
#
# Each round picks a few clips at random, favouring those with a minority tool.
#
# > **Our choice.** The paper has no formula. A clip's weight is the largest $1/n_c$ among its
# > tools, where $n_c$ clips show tool $c$. Sorting by exponential draws over the weights is
# > sampling without replacement, so every round can continue down one list.


# %%
def sample_clips(
    rng: np.random.Generator, uniform: bool, clips: list[VideoClip], offered: list, count: int
) -> list[VideoClip]:
    """The next of the `offered` clips to correct."""
    present = np.array([clip.tools == 1 for clip in clips])  # (clips, C)
    weights = (present / present.sum(0).clip(1)).max(1).clip(1 / len(clips))
    draws = rng.exponential(size=len(clips))
    keys = dict(zip(clips, draws if uniform else draws / weights, strict=True))
    return sorted(offered, key=keys.get)[:count]


# %% [markdown]
# ### The loop
#
# First come `first_epochs` on presence alone, then a round of corrections every `round_epochs`.
# The weights and the optimiser carry over. A person's rounds are days apart, so both are saved.
#
# > **Our choice.** The paper has ten epochs to a round, so it sees even the last corrections ten
# > times. `laptop` can afford one, and shows each corrected clip `repeats` times in it.


# %%
def epoch(clips: list, corrected: dict, rng: np.random.Generator, settings: Settings) -> list:
    """Shuffled batches that hold each clip once, and each corrected one `repeats` times."""
    order = rng.permutation([clip for clip in clips if clip not in corrected])
    if settings.frames_per_epoch:
        frames = np.cumsum([len(clip.frames) for clip in order])
        order = order[: 1 + frames.searchsorted(settings.frames_per_epoch)]
    order = rng.permutation([*order, *list(corrected) * settings.repeats])
    return np.split(order, range(settings.batch_clips, len(order), settings.batch_clips))


def load(batch: Sequence[VideoClip]) -> list[tuple[VideoClip, Tensor]]:
    return [(clip, clip.patches()) for clip in batch]  # each (T, D, h, w), from disk


def active_learning(
    network: nn.Module,
    clips: list[VideoClip],
    corrections: Iterable[dict[VideoClip, Tensor | None]],  # the masks that come before each round
    saved: SavedRounds,
    settings: Settings,
) -> Iterator[nn.Module]:
    """A copy of the network after each round."""
    weights = network.train().parameters()
    optimiser = torch.optim.AdamW(weights, settings.learning_rate, weight_decay=1e-4, fused=True)
    masks = {}
    for number, new_masks in enumerate(corrections):
        masks |= new_masks
        if not saved.resume(number, network, optimiser):
            rng = np.random.default_rng([settings.seed, number])
            epochs = settings.round_epochs if number else settings.first_epochs
            batches = chain(*(epoch(clips, masks, rng, settings) for _ in range(epochs)))
            for batch in prefetched(load, batches, network.bias.device, threads=4):
                loss, class_maps = 0, network([patches for _, patches in batch])
                for (clip, _), maps in zip(batch, class_maps, strict=True):
                    logits = maps + network.bias[:, None, None]
                    tools = clip.labels(settings.frame_presence)
                    loss += dual_loss(logits, tools, masks.get(clip), settings)
                optimiser.zero_grad()
                (loss / len(batch)).backward()
                optimiser.step()
            saved.save(number, network, optimiser)
        yield deepcopy(network).eval()


# %% [markdown]
# Up to three networks start from the same weights. The baseline, `weak_only`, sees the same batches
# as `paper` but never a mask. The `control` has all of the masks of `paper` from the start.


# %%
def fit_paper(task: ToolMasks, oracle: Oracle, clips: list[VideoClip], plan: Plan) -> dict:
    """Each network, after each round."""
    run, settings = task.run, task.run.settings
    run.random_stream("paper")
    initial = ClipCNN(task.feature_size, len(task.tools), settings.width, settings.narrow)
    networks = task.starting_networks(initial)
    if not run.trains:
        return {name: [network.eval()] for name, network in networks.items()}

    masks = {clip: clip.coverage(task.grid_size) for clip in chain(*plan)}
    corrections = {
        "weak_only": [{}] + [dict.fromkeys(chosen) for chosen in plan],
        "paper": [{}] + [{clip: masks[clip] for clip in chosen} for chosen in plan],
        "control": [masks] + [{}] * len(plan),
    }
    saved = {name: oracle.saved_rounds(name, clips, plan) for name in networks}

    def train(name: str) -> list[nn.Module]:
        rounds = progress(corrections[name], f"{name}: rounds")
        return list(active_learning(networks[name], clips, rounds, saved[name], settings))

    return dict(zip(networks, thread_map(train, networks), strict=True))


# %% [markdown]
# ### From maps to masks
#
# Tools that the classifier rejects are dropped. The other maps are rectified, enlarged, and divided
# by their maximum over the **whole clip**, since a maximum per frame would invent a tool in every
# frame. That gives $N$, and the probability $p = N / (N + \theta)$.
#
# A dense conditional random field (CRF) then lets pixels that are close in place and colour vote
# for each other, through Gaussian kernels $K_m$. That moves the blurred outline onto the edges:
#
# $$\text{logit} \, Q \leftarrow \text{logit} \, p + \sum_m w_m K_m (2Q - 1). \qquad (3)$$


# %%
@torch.no_grad()
def predict(network: nn.Module, patches: Tensor, settings: Settings) -> tuple[Tensor, ...]:
    """A clip's (C,) presence, its (T, C, h, w) maps, and (T, C, S, S) probabilities p."""
    (maps,) = network([patches])
    presence = (pool(maps, settings) + network.bias).sigmoid()
    enlarged = interpolate(maps.relu(), settings.crf_size, mode="bilinear")
    enlarged = enlarged * (presence >= 0.5)[..., None, None]
    normalised = enlarged / (enlarged.amax((0, 2, 3), keepdim=True) + 1e-6)
    probs = normalised / (normalised + settings.background)
    return torch.atleast_2d(presence).amax(0), maps, probs


def refine(probs: Tensor, picture: Tensor, settings: Settings, iterations: int) -> Tensor:
    """Equation 3, for one frame's (C, S, S) probabilities and (3, S, S) picture."""
    present = probs.amax((1, 2)) > 0.01
    if not present.any():
        return probs
    logits = dense_crf(
        probs[present],
        picture,
        smooth_width=settings.crf_smooth_width,
        smooth_weight=settings.crf_smooth_weight,
        edge_width=settings.crf_edge_width,
        colour_width=settings.crf_colour_width,
        edge_weight=settings.crf_edge_weight,
        iterations=iterations,
    )
    return probs.index_put((present,), logits.sigmoid())


paper = Paper(
    sample_clips,
    functools.partial(predict, settings=settings),
    functools.partial(refine, settings=settings, iterations=settings.crf_iterations),
)

# %% [markdown]
# On a toy, a round and blurred guess snaps to the bright bar that it mostly lies on.

# %%
y, x = torch.meshgrid([torch.linspace(-1, 1, 64)] * 2, indexing="ij")
bar, guess = ((y - x / 3).abs() < 0.25).float(), 0.35 + 0.6 * (-8 * (x**2 / 4 + y**2)).exp()
figures = {}
for n in (1, 2, 5):
    (refined,) = refine(guess[None], 255 * bar.expand(3, -1, -1), settings, n)
    panels = {"picture": bar, "p": guess, "Q": refined}
    figures[str(n)] = heat("The CRF on a toy", panels, "x (pixels)", "y (pixels)")
show(slides(figures, "iterations: "))

# %% [markdown]
# ## Ours
#
# A class map lights up what tells one tool from another, which is its tip. A mask needs the shaft
# too, and all shafts look alike. So `ToolSegmenter` asks two questions apart.
#
# **Where is an instrument?** Presence can't say, if a tool is nearly always in view. So we draw
# synthetic instruments on the study's own frames. Among the encoder's features $x$, they point to
# a direction $w$, and real instruments lie near it. Self-training then alternates pseudo-labels $m$
# with linear discriminant analysis, cutting at the midpoint $\bar s$ of the two groups' scores:
#
# $$w \leftarrow (\Sigma + \epsilon I)^{-1} \, \text{cov}(x, m), \qquad
#   m \leftarrow [\,w \cdot x > \bar s\,]. \qquad (4)$$
#
# A CRF draws $m$ to the picture's edges. On these masks we fine-tune three of the encoder's blocks
# and a small decoder, with turned and tinted crops, and instruments pasted from frame to frame.
# Corrected masks fine-tune it further, and it then labels the other frames anew for itself. It
# learns only "instrument or not", so masks of two tools improve all outlines. Any tissue classes
# get a head of their own.
#
# **Which tool is it?** This is multiple-instance learning. Each likely instrument patch must name
# one of its frame's tools $Y$, and each of those must be named by some patch. With $g$ the
# probability that a patch is an instrument, and $p$ its probabilities of the tools,
#
# $$L = -\frac{\sum_i g_i \log \sum_{c \in Y} p_{i,c}}{2 \sum_i g_i}
#   + 3 \, \text{BCE}(\text{top}_i \, g_i \, p_{i,c}, \; y_c). \qquad (5)$$
#
# Each connected component of the outline takes the tool that its patches vote for. On a toy, where
# a bar of patches stands out in one of eight features, equation 4 recovers from a poor start:

# %%
toy_patches = torch.randn(64 * 64, 8, generator=torch.Generator().manual_seed(0))
thin_bar = ((y - x / 3).abs() < 0.1).float()
toy_patches[:, 0] += 5 * thin_bar.flatten()
toy_patches -= toy_patches.mean(0)
panels = {"truth": thin_bar}
start = toy_patches @ torch.tensor([0.3, 1, 1, 1, 1, 1, 1, 1])
for n in (1, 2, 6):
    panels[f"m, step {n}"] = (self_train(toy_patches, start, rounds=n) > 0).view(64, 64).float()
show(heat("Self-training on a toy", panels, "x (patches)", "y (patches)"))

# %% [markdown]
# ## Fitting both
#
# Both methods get the same corrected clips. If a person corrects them and a round is still to
# come, the notebook exports its clips and stops here.


# %%
def fit(task: ToolMasks, oracle: Oracle, paper: Paper, fold: ClipFold) -> FoldModels:
    """The methods that were asked for, on one fold's clips."""
    run, models = task.run, FoldModels(fold)
    if "ours" in run.methods:
        rng = run.random_stream("ours")
        ours = models.ours = task.new_segmenter()
        losses = ours.fit(fold.clips, rng) if run.trains else {}
        run.lap("ours: presence")
        plan = models.plans["ours"] = oracle.plan("ours", models, paper)
        models.presence_only, models.masks = deepcopy(ours), oracle.masks(fold.clips, plan)
        if models.masks:
            losses |= ours.fit_masks(models.masks, fold.clips, run.random_stream("ours", "masks"))
        models.losses = {f"ours: {network}": values for network, values in losses.items()}
        run.lap("ours: masks")
    if "paper" in run.methods:
        plan = models.plans["paper"] = oracle.plan("paper", models, paper)
        models.networks = fit_paper(task, oracle, fold.clips, plan)
        run.lap("paper")
    return models


# %%
run.begin("mask")
final = fit(task, oracle, paper, task.folds[-1])
oracle.ask(task, final, paper)
fitted = [fit(task, oracle, paper, fold) for fold in task.folds[:-1]] + [final]
task.keep(final)
other_budgets = fit_budgets(task, fitted)
show(losses(run.losses))

# %% [markdown]
# Here are the paper's maps before and after its corrections, and the stages of `ours`. Its probe
# and its first network needed no mask.

# %%
example, models = task.example(fitted)
if models.networks:
    show(maps_figure(run, example, models.networks["paper"], paper.predict))
if models.ours:
    show(stages_figure(run, example, models.presence_only, models.ours))

# %% [markdown]
# ## Results
#
# A held-out video's masks come from models that never saw its patient. `tool_iou` is intersection
# over union, averaged over the tools in a frame's truth or prediction, then over frames. `corloc`
# is the share of true tools whose box is found with IoU 0.5 or more. The `minority` tools are in
# fewer training clips than the average tool. Where tips have boxes, `pointing` asks whether a
# tool's map peaks inside one. Three baselines see no picture: the `mean_mask` of any training
# masks, the tools' `prevalence` in training, and pointing at the `centre`.

# %%
overview = evaluate(task, fitted, paper, other_budgets)
show(masks_figure(run, example, task.legend))
show(score_bars(run.scores.headline(), run.data, "mask"))
show(rounds_figure(run.scores.table(), MAIN, run.data))
overview

# %% [markdown]
# Pairs of methods are compared on the same patients, with a bootstrap interval if there are six.

# %%
differences(task)

# %% [markdown]
# ### What does a mask buy?
#
# `ours` is scored before it saw a mask too and, with `budgets`, after one in each training clip and
# after all of them, up to `our_frames`. A simulated oracle takes no time, so its effort is the
# pixels that it changed in the masks of `paper`. Minutes come only from times that a person logged.

# %%
report_effort(task, final, paper, oracle.times())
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
#   Ours are in the parameters cell; the CRF's are those of IRN (Ahn et al., CVPR 2019). α and θ
#   were chosen on the masks of training patients.
# - `laptop` narrows the features and the network, has 10 epochs for 81 but repeats the corrected
#   clips, weighs their masks more and learns faster, and halves the CRF's steps.
# - Its intervals resample test clips; ours resample patients, and are wider.
# - A person corrects the masks of `ours` if it runs, since they leave less to do.
# - `ours` also gets each frame's tools, and more pixels. `frame_presence=true our_size=224` gives
#   both methods the same.
#
# To try next: `rounds=0` for presence alone, `control=true`, and `annotator=human`.
#
# ## The answer

# %%
run.finish(task.train_videos, oracle.summary(final.plans))
