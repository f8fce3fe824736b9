# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Timestamp supervision
#
# **A surgeon clicks once in each phase. Can we label every other frame, and recognise the phases of
# the next operation?**
#
# After de Enciso García et al., *Timestamp Supervision for Surgical Phase Recognition Using
# Semi-Supervised Deep Learning* (Applied Sciences 15:12525), which builds on Ding et al.,
# *Less is More*. With features cached, expect under a minute on two CPU cores for the phantom.

# %%
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool1d, nll_loss, one_hot, pad
from torch.optim.lr_scheduler import CosineAnnealingLR, OneCycleLR, StepLR

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.evaluation.clicks import simulate_clicks
from sparsesurg.kernels.diffusion import diffuse, dropout_uncertainty, flanking
from sparsesurg.kernels.discriminant import evidence, moments, of_the_others
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.metrics.relaxed import relaxed_scores
from sparsesurg.metrics.timelines import confusion, frame_scores, pooled_scores, timeline_scores
from sparsesurg.models.descriptor import Descriptor, moving_average, standardise, standardise_so_far
from sparsesurg.models.encoder import Encoder
from sparsesurg.models.mstcn import MSTCN
from sparsesurg.models.sahc import SAHC
from sparsesurg.models.workflow import Workflow
from sparsesurg.pipeline import links
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.settings import Count, Positive, Several, Share, Temporal, Weight, Whole
from sparsesurg.progress import progress
from sparsesurg.speed.gpu import forget_gradients, replayed
from sparsesurg.study import labels
from sparsesurg.study.exports import export_timeline
from sparsesurg.study.splits import Fold, with_validation
from sparsesurg.study.video import Video
from sparsesurg.views.charts import confusions, curves, score_bars
from sparsesurg.views.pictures import gallery, glow
from sparsesurg.views.theme import show, slides
from sparsesurg.views.timelines import browse, ribbons, with_doubt

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("timestamps")
seed: Whole = 0
device: str = "auto"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: Positive = defaults.SAMPLE_RATE
folds: Count = 4  # of patients, if the study has no test video
merge_out_of_body: bool = False  # into the phase before it, rather than a phase of its own

# Simulated clicks, for videos that have no real ones
clicks_per_segment: Count = 1
clicks_per_video: Whole = 0  # a fixed total instead
missed_segments: Whole = 0  # in each video, never clicked
stray_clicks: Share = 0  # land in a neighbouring segment
mistyped_clicks: Share = 0  # name another phase
discovered: str = ""  # the OUT of a tasot run, to score clicks at its suggestions as well

# The paper's spatial study
fine_tuned: bool = False  # the temporal network reads this network, not the frozen encoder
cnn: str = ""  # a timm name or local file; by default, a copy of `encoder`
cnn_size: Count = 84
cnn_epochs: Whole = 4  # 0 skips the study
cnn_batch: Count = 8
cnn_rate: Positive = 2e-6
cnn_head_boost: Positive = 1000  # the classifier's rate, over the encoder's
cnn_one_cycle: bool = False  # rise to ten times the rate and fall, rather than halve
cnn_focus: Weight = 0  # γ of the focal loss; 0 is cross-entropy

# The paper's temporal study
temporal: Temporal = "mstcn"  # or sahc
causal: bool = False  # MS-TCN sees no later frame
width: Count = 64
layers: Whole = 0  # 0 is enough to see about half of a typical operation
stages: Count = 2
rounds: Whole = 3  # of diffusion
epochs: Count = 30  # in each round
learning_rate: Positive = 1e-3
smoothing: Weight = 0.015  # λ
confidence: Weight = 0.075  # κ
class_beta: Share = 0.99  # β
passes: Several = 10  # M, with dropout on
tau: Weight = 0.1  # τ
alternate: bool = True  # between clicked and pseudo-labelled batches
search: bool = False  # choose τ and β on validation clicks, at twelve times the cost

# Ours
glances: Count = 192  # how many independent looks a whole operation is worth
trust: Positive = 0.25  # in a linear model of other patients
drift: Share = 0.17  # of an operation; slower changes are set aside
onset: Weight = 2  # the weight of a sudden rise in evidence

# %% [markdown]
# ## The clicks
#
# A click is one frame with its phase. Real ones come from `timestamps/`, where the `annotate`
# notebook saves them. A video that has only a dense timeline gets simulated ones, from the central
# 80% of each segment. From here to the results, no cell reads `truth`: the methods get `clicks`.

# %%
run = Experiment("timestamps", globals())
frames = {video: video.sample(sample_rate) for video in run.study.videos if video.whole}
merged = labels.out_of_body(run.study) * run.model.shaped_by("merge_out_of_body", merge_out_of_body)
listed = labels.class_names(run.study, "phase")
phases = run.model.agree("phases", [name for c, name in enumerate(listed) if c not in merged])
discovered = discovered and links.earlier_run(discovered, "tasot", links.SUGGESTIONS)
flaws = {"missed": missed_segments, "stray": stray_clicks, "mistyped": mistyped_clicks}

truth, clicks, simulated = {}, {}, []
for video, own in frames.items():
    truth[video] = labels.timeline(run.study, video, "phase", own)
    marks = labels.clicks(run.study, video, own)
    for phase in merged:
        truth[video] = labels.without(truth[video], phase, dense=True)
        marks = labels.without(marks, phase, dense=False)
    if marks.max() < 0 <= truth[video].max():
        marks = simulate_clicks(
            truth[video], clicks_per_segment, seed, video.name, total=clicks_per_video, **flaws
        )
        simulated.append(video)
    if marks.max() >= 0:
        clicks[video] = run.send(marks)

source = f"Clicks: real in {len(clicks) - len(simulated)} videos, simulated in {len(simulated)}."
print(source)

# %%
splits = run.folds(list(clicks), [v for v in frames if truth[v].max() >= 0] or list(clicks))
if not frames or (run.trains and not splits[-1].train):
    run.skip(
        "Add `timestamps/<video>.csv` (columns `time,phase`, a row for each click) for a whole "
        "training video, or `phases/<video>.csv` to simulate the clicks from."
    )
temporal = run.model.shaped_by("temporal", temporal, "mstcn")
causal = run.model.shaped_by("causal", causal)
fine_tuned = run.model.shaped_by("fine_tuned", fine_tuned)
if fine_tuned:
    cnn, cnn_size = run.model.recall("cnn", (cnn, cnn_size))
if causal and temporal == "sahc":
    raise InputError("SAHC always looks ahead. For causal=true, use temporal=mstcn.")
validated = [with_validation(split, list(clicks), needed=search) for split in splits]

run.features.prepare(frames, "frames", "parts")
frozen = {video: run.features.frames(video, frames[video]) for video in frames}  # (T, D)
times = {video: video.time_of(frames[video]) for video in frames}
typical = np.median([len(own) for own in frames.values()])
layers = run.model.recall("layers", layers or max(2, round(np.log2(typical)) - 3))
run.lap("features")

# %% [markdown]
# The baseline never looks at the video: it puts each boundary midway between two clicks.


# %%
Timelines = dict[Video, Tensor]  # a row for each sampled frame


def midpoint(clicked: Tensor) -> Tensor:
    """Each frame takes the phase of the nearest click."""
    before, after = flanking(clicked)
    time = torch.arange(len(clicked), device=clicked.device)
    return clicked[before.where(time - before <= after - time, after)]


def marks_of(known: Tensor) -> Tensor:
    """(T, C): one-hot, and all zero where the phase is −1."""
    return one_hot(known + 1, len(phases) + 1)[:, 1:].float()


midpoint(torch.tensor([-1, 0, -1, -1, -1, -1, 1, -1]))

# %% [markdown]
# ## The paper's spatial study
#
# An image network is fine-tuned on the clicked frames alone. A phase with $n_c$ clicks has the
# weight $1/n_c$, and $\gamma > 0$ shifts the effort to the frames that are still wrong:
#
# $$L = -\frac{\sum_i (1 - p_{i,y_i})^\gamma \log p_{i,y_i} / n_{y_i}}{\sum_i 1 / n_{y_i}}.
#   \qquad (1)$$
#
# > **Our choice.** `laptop` shows this on a small scale: one fold, small pictures, and the frozen
# > encoder's own architecture. The temporal network reads the result only with `fine_tuned`.


# %%
class Spatial(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(cnn or encoder, cnn_size, "cnn")
        self.classify = nn.Linear(self.encoder.network.num_features, len(phases))
        self.pixels = replace(run.features, size=self.encoder.size)

    def pictures(self, video: Video, chosen: np.ndarray) -> Tensor:
        self.pixels.prepare({video: chosen}, "pixels")
        return self.pixels.read("pixels", video, chosen).movedim(1, -1)  # (N, S, S, 3)

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, D): the average of the last layer."""
        return self.encoder(pictures)[1].mean((1, 2))


def clicked_frames(network: Spatial, videos: Sequence[Video]) -> tuple[Tensor, Tensor]:
    """The pictures of these videos' clicks, and their phases."""
    at = {video: clicks[video].cpu().numpy() >= 0 for video in videos}
    pictures = [network.pictures(video, frames[video][at[video]]).byte() for video in videos]
    return torch.cat(pictures), torch.cat([clicks[video][at[video]] for video in videos])


def focal_loss(network: Spatial, pictures: Tensor, answers: Tensor, weights: Tensor) -> Tensor:
    """Equation 1."""
    log_p = network.classify(network(pictures)).log_softmax(1)
    return nll_loss((1 - log_p.exp()).clamp(min=1e-6) ** cnn_focus * log_p, answers, weights)


# %% [markdown]
# The paper has two schedules: the rate halves every five epochs (ResNet-50), or makes one cycle
# (Inception-v3 and Xception). Where there are validation clicks, their loss picks the epoch.


# %%
def fine_tune(split: Fold) -> Spatial:
    network = run.model.restore("cnn", Spatial(), optional=True).to(run.device)
    if not split.train:
        return network.eval()
    pictures, answers = clicked_frames(network, split.train)
    weights = 1 / marks_of(answers).sum(0).clamp(min=1)
    parts = {network.encoder: cnn_rate, network.classify: cnn_rate * cnn_head_boost}
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in parts.items()]
    optimiser = torch.optim.Adam(groups, weight_decay=1e-2, fused=True)
    batches = -(-len(answers) // cnn_batch)
    if cnn_one_cycle:
        peaks, steps = [10 * rate for rate in parts.values()], max(cnn_epochs * batches, 20)
        schedule = OneCycleLR(optimiser, peaks, steps, pct_start=0.1, div_factor=10)
    else:
        schedule = StepLR(optimiser, 5 * batches, 0.5)
    best, lowest = network, torch.inf
    for _ in range(cnn_epochs):
        for batch in run.send(torch.randperm(len(answers))).split(cnn_batch):
            optimiser.zero_grad()
            focal_loss(network.train(), pictures[batch], answers[batch], weights).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            paid = [
                focal_loss(network.eval(), *clicked_frames(network, [v]), weights)
                for v in split.val
            ]
        if paid and sum(paid) < lowest:
            best, lowest = deepcopy(network, {id(network.pixels): network.pixels}), sum(paid)
    return best.eval()


shown = bool(cnn_epochs and splits[0].train and not run.study.videos[0].precomputed)
spatials = [fine_tune(split) for split in (validated if fine_tuned else validated[:shown])]
run.lap("fine-tune")

# %% [markdown]
# Grad-CAM shows where it looks. With $A$ the last layer and $z_c$ a phase's logit, the map is
# $\max(0, \sum_d A_d \, \text{mean}_x \, \partial z_c / \partial A_d)$.


# %%
def grad_cam(network: Spatial, pictures: Tensor, answers: Tensor) -> Tensor:
    layer = network.encoder(pictures)[1].detach().requires_grad_()  # (N, h, w, D)
    logits = network.classify(layer.mean((1, 2))).take_along_dim(answers[:, None], 1)
    (slopes,) = torch.autograd.grad(logits.sum(), layer)
    maps = (layer.detach() * slopes.mean((1, 2), keepdim=True)).sum(-1).relu()
    return maps / (maps.amax((1, 2), keepdim=True) + 1e-12)


for video in [v for v in [*splits[0].test, *clicks] if v in clicks and spatials][:1]:
    safe = np.isin(frames[video], labels.in_body(run.study, video, frames[video]))
    if len(at := np.flatnonzero(safe & (clicks[video].cpu().numpy() >= 0))[:7]):
        pictures = spatials[0].pictures(video, frames[video][at])
        maps = grad_cam(spatials[0], pictures, clicks[video][at]).cpu().numpy()
        rows = {"click": list(pictures.byte().cpu().numpy())}
        rows["Grad-CAM"] = [glow(*pair) for pair in zip(maps, rows["click"], strict=True)]
        show(gallery(f"{video.name} in {run.data}", rows, [phases[c] for c in clicks[video][at]]))

# %% [markdown]
# ## The paper's temporal study
#
# ### The network and its loss
#
# MS-TCN reads the frame features of a whole operation, and each of its stages refines the one
# before. SAHC pools them into ever longer segments, to which the frames attend. With $\ell$ the
# log-probabilities of a stage or level, labelled frames pay a class-balanced cross-entropy, and all
# frames pay for flickering. Between clicks on $a$ and then $b$, $a$ should only fall and $b$ rise:
#
# $$L = -\frac{\sum_t w_{y_t} \ell_{t,y_t}}{\sum_t w_{y_t}}
#   + \lambda \, \text{mean}_{t,c} \min(\Delta_{t,c}^2, 16)
#   + \kappa \, \text{mean}_t \, (\Delta_{t,a}^+ + \Delta_{t,b}^-), \qquad (2)$$
#
# where $\Delta_t = \ell_{t+1} - \ell_t$, and $w_c = (1 - \beta) / (1 - \beta^{n_c})$.


# %%
def wavering(ell: Tensor, clicked: Tensor) -> Tensor:
    """The last term of equation 2, for (T, C) log-probabilities."""
    before, after = flanking(clicked)
    a, b = clicked[before[:-1], None], clicked[after[1:], None]
    delta = ell.diff(dim=0)
    paid = (delta.take_along_dim(a, 1).relu() + (-delta.take_along_dim(b, 1)).relu()) * (a != b)
    return paid.sum() / (a != b).sum().clamp(min=1)


def loss(outputs: Sequence[Tensor], known: Tensor, clicked: Tensor, beta: float) -> Tensor:
    """Equation 2, summed over the stages or levels."""
    total = 0
    for ell in (logits[0].log_softmax(-1) for logits in outputs):
        marks = marks_of(known)
        if len(ell) < len(known):  # a coarse cell is labelled if its labelled frames agree
            marks = adaptive_max_pool1d(marks.T, len(ell)).T
            marks = marks * (marks.sum(1, keepdim=True) == 1)
        elif confidence:
            total += confidence * wavering(ell, clicked)
        counts = marks.sum(0).clamp(min=1)
        marks = marks * ((1 - beta) / (1 - beta**counts) if beta < 1 else 1 / counts)
        flicker = (ell[1:] - ell[:-1].detach()).square().clamp(max=16).sum() / ell.numel()
        total += smoothing * flicker - (marks * ell).sum() / marks.sum().clamp(min=1e-6)
    return total


# %%
@dataclass
class Paper:
    """The paper's method, on one fold."""

    split: Fold
    inputs: Timelines  # (T, D), standardised
    tau: float
    beta: float
    network: nn.Module | None = None
    merit: float = -1  # the network's accuracy on the validation clicks
    history: list[dict[Video, tuple[Tensor, Tensor]]] = field(default_factory=list)

    def new_network(self) -> nn.Module:
        shape = (next(iter(self.inputs.values())).shape[1], len(phases), width, layers)
        network = SAHC(*shape) if temporal == "sahc" else MSTCN(*shape, stages, causal)
        return run.model.restore("paper", network).to(run.device)

    @torch.no_grad()
    def predict(self, network: nn.Module, video: Video, dropout_passes: int = 0) -> Tensor:
        """(passes, T, C) probabilities; one pass without dropout unless some are asked for."""
        batch = self.inputs[video].expand(max(dropout_passes, 1), -1, -1)
        return network.train(dropout_passes > 0)(batch)[-1].softmax(-1)

    def offer(self, network: nn.Module) -> None:
        """Keep this network, unless an earlier one got more validation clicks right."""
        hits = [click_accuracy(self.predict(network, v)[0], v) for v in self.split.val]
        if (merit := np.mean(hits or 0)) >= self.merit:
            self.network, self.merit = deepcopy(network) if hits else network, merit


def click_accuracy(chances: Tensor, video: Video) -> float:
    return (chances.argmax(1) == clicks[video])[clicks[video] >= 0].float().mean().item()


# %%
def train(paper: Paper, known: Timelines, in_turns: bool = False) -> nn.Module:
    """A fresh network, fitted to partial timelines, one patient to a batch."""
    network, patients = paper.new_network(), sorted({video.patient for video in known})
    optimiser = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
    schedule = CosineAnnealingLR(optimiser, epochs)

    def visit(video: Video, clicks_only: bool) -> Tensor:
        outputs, target = network(paper.inputs[video][None]), clicks if clicks_only else known
        (paid := loss(outputs, target[video], clicks[video], paper.beta)).backward()
        return paid.detach()

    step = replayed(visit, run.device)
    for epoch in range(epochs if known else 0):
        network.train()
        for turn, patient in enumerate(run.rng.permutation(patients), start=epoch * len(patients)):
            forget_gradients(optimiser, run.device)
            for video in (video for video in known if video.patient == patient):
                step(video, in_turns and turn % 2 == 1)
            optimiser.step()
        schedule.step()
        if (epoch + 1) % 5 == 0:
            paper.offer(network)
    paper.offer(network)
    return network


# %% [markdown]
# > **Our choices.** The paper does not name its MS-TCN; this is Ding et al.'s. Each video's
# > features are standardised, for a causal network by the frames so far. Ten layers and their
# > code's $\lambda = 0.15$ suit dozens of long operations. On a few short ones the network learns
# > the clock and smooths phases away, so `laptop` scales the depth to the videos, and $\lambda$ is
# > their paper's. The $\kappa$ term is our reading of the paper's "confidence masks".
#
# ### Uncertainty-aware diffusion
#
# Run the network $M$ times with dropout on. A frame's guess is its likeliest phase, and its
# uncertainty is how much that phase's probability varies between the passes:
#
# $$\hat y_t = \text{argmax}_c \, \text{mean}_m \, p^{(m)}_{t,c},
#   \qquad u_t = \text{sd}_m \, p^{(m)}_{t, \hat y_t}. \qquad (3)$$
#
# Each click then spreads both ways while $\hat y_t$ agrees with it and $u_t < \tau$. In this toy,
# the first click is stopped by doubt, and the second by disagreement.

# %%
diffuse(
    clicks=torch.tensor([-1, 0, -1, -1, -1, -1, -1, 1]),
    guess=torch.tensor([0, 0, 0, 0, 0, 0, 1, 1]),
    uncertainty=torch.tensor([0, 0, 0, 0.3, 0, 0, 0, 0]),
    tau=0.1,
)


# %%
def doubts(paper: Paper, network: nn.Module, video: Video) -> tuple[Tensor, Tensor]:
    """Equation 3, with the M passes in one batch."""
    return dropout_uncertainty(paper.predict(network, video, passes))


def learn_paper(paper: Paper) -> Paper:
    """Train on the clicks, then in turns spread them and train again."""
    known = {video: clicks[video] for video in paper.split.train}
    network = train(paper, known)
    for _ in range(rounds if known else 0):
        paper.history.append({video: doubts(paper, network, video) for video in known})
        known = {v: diffuse(clicks[v], *paper.history[-1][v], paper.tau) for v in known}
        network = train(paper, known, alternate)
    return paper


@torch.no_grad()
def inputs_of(fold: int) -> Timelines:
    """Each video's standardised features, from this fold's fine-tuned network or the frozen one."""

    def encode(video: Video) -> Tensor:
        spatials[fold].pixels.prepare({video: frames[video]}, "pixels")
        batches = np.array_split(frames[video], 1 + len(frames[video]) // 64)
        return torch.cat([spatials[fold](spatials[fold].pictures(video, b)) for b in batches])

    scale = standardise_so_far if causal else standardise
    return {video: scale(encode(video) if fine_tuned else frozen[video]) for video in frames}


# %% [markdown]
# Each held-out patient gets a network that never saw their clicks. The last one learns from every
# training video, and is the one that is saved. The clicks of `val` videos choose its round and
# epoch and, with `search`, its $\tau$ and $\beta$ from the paper's grid. If the study has no `val`
# video, `search` sets a fifth of the training patients aside.

# %%
GRID = list(product((0.02, 0.1, 0.2), (0.9, 0.95, 0.98, 0.99)))
papers = []
for fold, split in enumerate(progress(validated, "paper: folds")):
    inputs, grid = inputs_of(fold), GRID if search and split.val else [(tau, class_beta)]
    tried = [learn_paper(Paper(split, inputs, *pair)) for pair in grid]
    papers.append(max(tried, key=lambda paper: paper.merit))
run.lap("paper")

paper = papers[-1]
searched = pd.DataFrame(
    [(one.tau, one.beta, one.merit) for one in tried], columns=["τ", "β", "merit"]
)
searched.pivot_table("merit", "τ", "β").round(3) if paper.split.val else None

# %% [markdown]
# Move the first slider to watch the labels spread round by round, and the second to see what
# $\tau$ lets through in the last round.


# %%
def spreading(video: Video, guess: Tensor, doubt: Tensor, limit: float) -> object:
    rows = {
        "clicks": clicks[video],
        "guess": guess,
        "spread": diffuse(clicks[video], guess, doubt, limit),
    }
    rows = {name: row.cpu() for name, row in rows.items()}
    figure = ribbons(f"Labels spreading in {video.name}", times[video], rows, phases)
    return with_doubt(figure, times[video], doubt.cpu().numpy(), limit)


for video in paper.split.train[: bool(paper.history)]:
    seen = {str(n): one[video] for n, one in enumerate(paper.history, start=1)}
    last = paper.history[-1][video]
    show(slides({n: spreading(video, *own, paper.tau) for n, own in seen.items()}, "round "))
    show(slides({str(t): spreading(video, *last, t) for t in (0.02, 0.05, 0.1, 0.2)}, "τ = "))

# %% [markdown]
# > **Our choice.** Diffusion leaves gaps. To fill a timeline, each frame takes whichever of its two
# > neighbouring clicks' phases the final network prefers.


# %%
def fill_paper(paper: Paper, video: Video) -> Tensor:
    before, after = (marks_of(clicks[video][side]) for side in flanking(clicks[video]))
    chances = (paper.predict(paper.network, video)[0] + 1e-9) * before.maximum(after)
    return chances / chances.sum(1, keepdim=True)


# %% [markdown]
# ## Ours
#
# A network with a wide view can fit a few clicks by any accident of its own video, and diffusion
# then spreads what it fitted. We take the evidence from **other patients** instead, and use what
# the clicks already say: the order of the segments.
#
# ### Placing the boundaries
#
# Suppose each frame has evidence $e_{t,c} = \log p(c \mid x_t) / p(c)$ for each phase. We sum over
# all placings of the boundaries. A segment of phase $c$ from $s$ to $s + \ell$ has the log-weight
#
# $$\log p(\ell \mid c) + \sum_{s \le t < s + \ell} e_{t,c} + \omega \, r_{s,c}. \qquad (4)$$
#
# The last term is there because a phase tends to start with an event, such as a new instrument:
# $r_{s,c}$ is how sharply the evidence for $c$ rises at $s$, in standard deviations.


# %%
def rises(support: Tensor) -> Tensor:
    """(T, C): ωr, as the log of how much likelier than the average each start is."""
    reach = max(1, round(len(support) / 80))
    ahead = pad(support, (0, 0, reach, reach)).unfold(0, reach, 1).sum(-1)
    rise = onset * standardise(ahead[reach:-1] - ahead[: -reach - 1])
    return rise.log_softmax(0) + np.log(len(rise))


# %% [markdown]
# People slip. So a click is strong evidence, but not a certainty; and a phase that has no click in
# this video may still take its usual place, if the pictures ask for it.

# %%
CLICK, ABSENCE = 15, 1.5  # the log-odds of a click being right, and of an unclicked phase's absence


def expected_order(clicked: list[int], workflow: Workflow) -> tuple[list[int], list[bool]]:
    """The clicked phases, with the unclicked ones put in; and which of them were clicked."""
    order, sure, usual = list(clicked), [True] * len(clicked), workflow.moments.tolist()
    for phase in (workflow.shares > 1e-4).nonzero()[:, 0].tolist():
        if phase not in clicked:
            place = np.argmax(np.cumsum([0, *(np.sign(usual[phase] - usual[c]) for c in order)]))
            order.insert(place, phase)
            sure.insert(place, False)
    return order, sure


def place_boundaries(
    clicked: Tensor, support: Tensor, workflow: Workflow, faith: float = 1
) -> Tensor:
    """(T, C) soft labels by equation 4, with one segment for each run of clicks."""
    at = (clicked >= 0).nonzero()[:, 0]
    runs, segment = clicked[at].cpu().unique_consecutive(return_inverse=True)
    order, sure = map(clicked.new_tensor, expected_order(runs.tolist(), workflow))
    gains, marks = faith * support[:, order], one_hot(order, support.shape[1]).float()
    gains[at, sure.nonzero()[segment, 0]] += CLICK
    durations = (workflow.shares.clamp(min=1e-3) * len(clicked) / marks.sum(0))[order]
    absence = torch.where(sure > 0, -1e4, ABSENCE)
    return ordered_posterior(gains, durations, faith * rises(support)[:, order], absence)[0] @ marks


toy = torch.tensor([[2.0, 0], [2, 0], [0, 0], [0, 2], [0, 2], [0, 2]])  # frame 2 could be either
place_boundaries(torch.tensor([0, -1, -1, -1, -1, 1]), toy, Workflow(2)).round(decimals=2)

# %% [markdown]
# ### Learning the evidence
#
# 1. Describe each frame by its feature and by the visual words among its parts, learned without
#    labels, and average over a few seconds.
# 2. Fit a linear discriminant to the current soft labels of the **other** videos.
# 3. Place the boundaries, which gives new soft labels. Return to step 2.
#
# Anatomy changes slowly, and in the same way in every patient. A model that can see it will confirm
# any boundary that all the videos misplace alike. So the loop runs on what changes quickly, such as
# the instruments: each description minus its moving average. Only the last pass sees everything.


# %%
@cache
def described(descriptor: Descriptor, video: Video) -> Tensor:
    """Step 1."""
    points = descriptor(*run.features.seen(video, frames[video]))
    return moving_average(points, max(1, round(len(points) / glances)))


class Recogniser(nn.Module):
    """A descriptor, the moments of a linear discriminant, and the order of the phases."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptor = Descriptor(next(iter(frozen.values())).shape[1])
        self.workflow = Workflow(len(phases))
        self.register_buffer("summed", torch.zeros((self.descriptor.width + len(phases),) * 2))

    def describe(self, video: Video) -> Tensor:
        return described(self.descriptor, video)

    def support(self, points: Tensor, summed: Tensor | None = None) -> Tensor:
        """Each frame's evidence. Neighbouring glances overlap, so each counts as half of one."""
        summed = self.summed if summed is None else summed
        return evidence(points, summed, trust) * glances / len(points) / 2

    def recognise(self, video: Video) -> Tensor:
        """(T, C) chances in a video without clicks."""
        return self.workflow.decode(self.support(self.describe(video)) / 2)

    def add(self, points: Timelines, soft: Timelines) -> None:
        self.summed += sum(moments(points[video], soft[video]) for video in soft)
        self.workflow.count([own.argmax(1).where(own.any(1), -1) for own in soft.values()])


# %%
def learn_evidence(model: Recogniser, marks: Timelines) -> tuple[Timelines, Timelines]:
    """Steps 2 and 3, from these clicks. Gives the videos' soft labels, and the others' evidence."""
    points = {video: model.describe(video) for video in marks}
    quick = {v: own - moving_average(own, round(drift * len(own))) for v, own in points.items()}
    soft = {video: marks_of(midpoint(own)) for video, own in marks.items()}
    for view, earlier in [(quick, 0)] * 10 + [(points, model.summed)]:
        others = of_the_others(torch.stack([moments(view[v], soft[v]) for v in marks])) + earlier
        support = {v: model.support(view[v], m) for v, m in zip(marks, others, strict=True)}
        workflow = deepcopy(model.workflow).count([own.argmax(1) for own in soft.values()])
        soft = {v: place_boundaries(own, support[v], workflow) for v, own in marks.items()}
    model.add(points, soft)
    return soft, support


def learn_ours(videos: Sequence[Video]) -> tuple[Recogniser, Timelines, Timelines]:
    model = run.model.restore("ours", Recogniser()).to(run.device)
    if not videos:
        return model, {}, {}
    if not start_from:
        model.descriptor.fit(lambda v: run.features.seen(v, frames[v]), videos, glances)
    return model, *learn_evidence(model, {video: clicks[video] for video in videos})


recognisers = [learn_ours(split.train) for split in splits]
run.lap("ours")

# %% [markdown]
# A new operation has no clicks. There the same evidence, at half weight, goes through a hidden
# Markov model of the training videos' order; the baseline guesses from the position in the video.
# In a filled timeline, a clicked frame always keeps its phase.


# %%
def by_the_clock(clock: Workflow, video: Video) -> Tensor:
    return clock.by_position(torch.linspace(0, 1, len(frames[video]), device=run.device))


guesses = {"phase_fill": {}, "phase": {}}  # task: video: method: (T, C) chances
foreign = {}  # video: the evidence and workflow of a model that never saw its patient
for split, paper, (model, soft, supports) in zip(splits, papers, recognisers, strict=True):
    final = split is splits[-1]
    clock = run.model.restore("position", Workflow(len(phases))).to(run.device)
    clock.count([midpoint(clicks[video]) for video in split.train])
    for video in frames if final else split.test:
        if video not in split.train:
            supports[video] = model.support(model.describe(video))
        if video not in split.train and video not in guesses["phase"]:
            foreign[video] = supports[video], model.workflow
            guesses["phase"][video] = {
                "position": by_the_clock(clock, video),
                "paper": paper.predict(paper.network, video)[0],
                "ours": model.recognise(video),
            }
        if final and video in clicks:
            if video not in soft:
                soft[video] = place_boundaries(clicks[video], supports[video], model.workflow)
            guesses["phase_fill"][video] = {
                "midpoint": marks_of(midpoint(clicks[video])),
                "paper": fill_paper(paper, video),
                "ours": soft[video].where(clicks[video][:, None] < 0, marks_of(clicks[video])),
            }
run.model.keep(paper=paper.network, ours=model, position=clock)
if fine_tuned:
    run.model.keep(cnn=spatials[-1])

# %% [markdown]
# ### Where to click next
#
# The best place is in the middle of the longest stretch of doubt. The evidence is weakened first,
# since the model is surer than it should be. `suggestions.csv` lists three places in each video,
# and any click that the pictures contradict; `annotate` shows both.


# %%
def suggest(clicked: Tensor, support: Tensor, workflow: Workflow) -> tuple[int, int]:
    """The position to ask about, and the likeliest answer."""
    sure, likeliest = place_boundaries(clicked, support, workflow, faith=0.15).max(1)
    doubt = moving_average(1 - sure[:, None], round(len(sure) / 100))[:, 0] + (1 - sure) / 10
    position = int(doubt.where(clicked < 0, -1).argmax())
    return position, int(likeliest[position])


advice = []
for video, clicked in ((video, own.clone()) for video, own in clicks.items()):
    disputed = ((clicked >= 0) & (soft[video].argmax(1) != clicked)).nonzero()[:, 0]
    advice += [(video, frames[video][i], "check") for i in disputed.tolist()]
    for _ in range(3):
        i, likeliest = suggest(clicked, supports[video], model.workflow)
        clicked[i] = likeliest
        advice.append((video, frames[video][i], "click"))
links.write_suggestions(run.out, advice).head(6)

# %% [markdown]
# ## Results
#
# `timelines/` gets each video's timeline from `ours`, as segments, as a Cholec80 phase file and as
# WebVTT chapters. `surgmint` can learn from the filled ones.

# %%
for task, own in guesses.items():
    for video, methods in own.items():
        for method, chances in methods.items():
            run.predictions.timeline(task, method, video, frames[video], chances, phases)
for video, methods in (guesses["phase"] | guesses["phase_fill"]).items():
    best = methods["ours"].argmax(1).cpu().numpy()
    export_timeline(run.out / "timelines", video, frames[video], best, phases)
taught = {*paper.split.train, *paper.split.val, *(frames.keys() - run.unseen(frames))}
links.write_origins(run.out, list(frames), clicks, taught)
run.lap("predict")

# %% [markdown]
# From here on, the cells read `truth`. First the **ceiling**: both methods, trained on every
# frame's label. They are scored, but neither saved nor exported.

# %%
for split, paper, (model, *_) in zip(splits, papers, recognisers, strict=True):
    dense = {v: clicks[v].new_tensor(truth[v]) for v in split.train if truth[v].max() >= 0}
    if dense and split.test:
        full = replace(paper, merit=-1)
        train(full, {video: dense[video] for video in dense if video not in paper.split.val})
        ceiling = run.model.restore("ours", Recogniser()).to(run.device)
        ceiling.descriptor = model.descriptor
        ceiling.add({v: model.describe(v) for v in dense}, {v: marks_of(dense[v]) for v in dense})
        for video in split.test:
            guesses["phase"][video] |= {
                "paper_dense": full.predict(full.network, video)[0],
                "ours_dense": ceiling.recognise(video),
            }
run.lap("ceiling")

# %% [markdown]
# `phase_fill` scores the clicked videos, filled in. `phase` scores patients whose clicks the model
# never saw. Scores are strict and per video, skip the phases that a video lacks, and are then
# averaged over videos. `scores.csv` also has them pooled over all frames, and with Cholec80's
# relaxed boundaries, both as its standard script computes them (`legacy`) and as intended.


# %%
def score(task: str, method: str, guessed: dict[Video, np.ndarray]) -> None:
    run.scores.add(
        task, method, [(v, timeline_scores(truth[v], g, phases)) for v, g in guessed.items()]
    )
    pairs = [(truth[video], guess) for video, guess in guessed.items()]
    run.scores.add_pooled(task, method, pooled_scores(pairs, phases), "pooled")
    rates = {v: (len(times[v]) - 1) / max(np.ptp(times[v]), 1) for v in guessed}
    for variant, legacy in (("relaxed", False), ("relaxed legacy", True)):
        each = [
            (v, relaxed_scores(truth[v], g, phases, rates[v], legacy)) for v, g in guessed.items()
        ]
        run.scores.add(task, method, each, variant)


held_out = [video for split in splits for video in split.test]
best = {
    task: {v: {m: c.argmax(1).cpu().numpy() for m, c in own[v].items()} for v in own}
    for task, own in guesses.items()
}
for task, scored in (("phase_fill", run.unseen(clicks)), ("phase", held_out)):
    for method in dict.fromkeys(method for video in scored for method in best[task][video]):
        score(task, method, {v: best[task][v][method] for v in scored if method in best[task][v]})
    drawn = {v.name: (times[v], {"truth": truth[v]} | own) for v, own in best[task].items()}
    show(browse(f"{task} on {run.data}", drawn, phases))

show(score_bars(run.scores.headline(), run.data, "phase_fill", "phase"))
run.scores.overview("phase_fill", "phase", variants=[""])

# %%
if judged := [video for video in held_out if truth[video].max() >= 0]:
    counted = {
        method: sum(confusion(truth[v], best["phase"][v][method], len(phases)) for v in judged)
        for method in ("position", "paper", "ours")
    }
    show(confusions(f"What each true phase is taken for, in {run.data}", counted, phases))
run.scores.overview("phase", variants=["relaxed", "relaxed legacy"])

# %% [markdown]
# **Held-out clicks** are a test that needs no dense labels. They also score the spatial network,
# which sees single frames, beside the commonest phase, on the folds that have one.

# %%
tested = [video for video in held_out if video in clicks]
for method in ("position", "paper", "ours"):
    each = [(v, {"click_accuracy": click_accuracy(guesses["phase"][v][method], v)}) for v in tested]
    run.scores.add("phase", method, each, "clicks")
single = {"commonest": [], "cnn": []}
for split, network in zip(splits, spatials, strict=False):
    seen = sum(marks_of(clicks[video]).sum(0) for video in split.train or clicks)
    for video in [video for video in split.test if video in clicks]:
        pictures, answers = clicked_frames(network, [video])
        with torch.no_grad():
            said = {
                "commonest": seen.argmax(),
                "cnn": network.classify(network(pictures)).argmax(1),
            }
        for method, guess in said.items():
            right = (guess == answers).float().mean().item()
            single[method].append((video, {"click_accuracy": right}))
for method, each in single.items():
    run.scores.add("phase", method, each, "clicks")
run.scores.overview("phase", variants=["clicks"])

# %% [markdown]
# **Do the suggestions help?** A simulated surgeon answers them from the truth, in held-out videos,
# with the model left as it is. Random clicks are the baseline.


# %%
def keep_clicking(video: Video, advised: bool) -> list[float]:
    """The accuracy of the filled timeline after 0, 1, … MORE further clicks."""
    clicked, real, accuracies = clicks[video].clone(), clicks[video].new_tensor(truth[video]), []
    for random in np.resize(run.rng.permutation(len(real)), MORE + 1):
        guess = place_boundaries(clicked, *foreign[video]).argmax(1).where(clicked < 0, clicked)
        accuracies.append((guess == real)[real >= 0].float().mean().item())
        i = suggest(clicked, *foreign[video])[0] if advised else random
        clicked[i] = real[i].where(real[i] >= 0, guess[i])
    return accuracies


MORE, lines = 10, {}
if asked := [video for video in judged if video in clicks]:
    for method in ("random", "suggested"):
        accuracies = np.array([keep_clicking(video, method == "suggested") for video in asked])
        lines[method] = accuracies.mean(0)
        for n, column in enumerate(accuracies.T):
            each = [(v, {"filled": value}) for v, value in zip(asked, column, strict=True)]
            run.scores.add("phase_fill", method, each, f"{n} more clicks")
run.lap("score")
axes = ("further clicks in each video", "accuracy (fraction)", np.arange(MORE + 1))
show(curves(f"Filling in held-out videos of {run.data}", lines, *axes))

# %% [markdown]
# **What does a click buy?** Where the training videos have timelines, we simulate other budgets
# and fit `ours` again. Finding every segment means watching the whole video, so one budget clicks
# only where `tasot` suggests, beside as many clicks at even steps. The report's first page plots
# these. A dense timeline counts as a click on every sampled frame.


# %%
def answered(video: Video, positions: Sequence[int]) -> np.ndarray:
    return np.where(np.isin(np.arange(len(frames[video])), positions), truth[video], -1)


def budgets_for(video: Video) -> dict[str, np.ndarray]:
    """A simulated surgeon's clicks under each budget."""
    ways = {each_segment(n): simulate_clicks(truth[video], n, seed, video.name) for n in (1, 2, 5)}
    if discovered and (advised := links.read_suggestions(discovered, video, frames[video])):
        even = (np.arange(len(advised)) + 0.5) * len(frames[video]) // len(advised)
        ways["clicks where tasot suggests"] = answered(video, [position for position, _ in advised])
        ways["evenly spaced clicks"] = answered(video, even)
    return {budget: marks for budget, marks in ways.items() if marks.max() >= 0}


def each_segment(count: int) -> str:
    return f"{count} click{'s' * (count > 1)} a segment"


def reached(marks: Timelines) -> dict[str, Timelines]:
    """Each held-out video's chances, from these clicks in the other patients' videos."""
    said = {"position": {}, "ours": {}}
    for split, (trained, *_) in zip(splits, recognisers, strict=True):
        if split.test:
            model = run.model.restore("ours", Recogniser()).to(run.device)
            model.descriptor = trained.descriptor
            learn_evidence(model, {video: marks[video] for video in split.train})
            clock = Workflow(len(phases)).to(run.device)
            clock.count([midpoint(marks[video]) for video in split.train])
            for video in split.test:
                said["position"][video] = by_the_clock(clock, video)
                said["ours"][video] = model.recognise(video)
    return said


# %%
def spent(budget: str, marks: Timelines, said: dict[str, Timelines]) -> None:
    amount = np.mean([int((own >= 0).sum()) for own in marks.values()])
    for method, own in said.items():
        each = [(v, frame_scores(truth[v], own[v].argmax(1).cpu().numpy(), phases)) for v in own]
        run.budgets.add("phase", budget, amount, method, each)


def guessed_by(*methods: str) -> dict[str, Timelines]:
    own = guesses["phase"]
    return {
        m.removesuffix("_dense"): {v: own[v][m] for v in judged if m in own[v]} for m in methods
    }


if judged and (teachers := splits[-1].train):
    plain = set(teachers) <= set(simulated) and not any([clicks_per_video, *flaws.values()])
    own_budget = each_segment(clicks_per_segment) if plain else "this run's clicks"
    spent(own_budget, {v: clicks[v] for v in teachers}, guessed_by("position", "paper", "ours"))
    if all(truth[video].max() >= 0 for video in teachers):
        offered = {video: budgets_for(video) for video in teachers}
        for budget in offered[teachers[0]]:
            if budget != own_budget and all(budget in own for own in offered.values()):
                marks = {video: run.send(own[budget]) for video, own in offered.items()}
                spent(budget, marks, reached(marks))
        every = {video: run.send(truth[video]) for video in teachers}
        spent("every frame", every, guessed_by("paper_dense", "ours_dense"))
run.lap("budgets")
run.budgets.overview()

# %% [markdown]
# **Reported, on other data.** On pituitary surgery with seven phases, the paper reports accuracy
# 0.50 and F1 0.39 for MS-TCN, and 0.70 and 0.60 for SAHC. On Cholec80, with 40 training operations
# and a fine-tuned encoder, Ding et al. report accuracy 0.919 and Jaccard 0.799 offline.
#
# ## Where we depart from the paper
#
# - It gates on a variance, without saying of what; we use Ding et al.'s deviation (equation 3).
# - It mentions a weighting by proximity, but never defines one. There is none here.
# - Its frames are centre-cropped; ours are cut to the endoscope's picture.
# - SAHC is often called online, but it looks ahead. So does `ours`, whatever `causal` says.
#
# To try next: `temporal=sahc`, `clicks_per_segment=2` and `stray_clicks=0.1`.
#
# ## The answer

# %%
if search and paper.split.val:
    source += f" The search chose τ = {paper.tau} and β = {paper.beta}."
run.finish([*paper.split.train, *paper.split.val], source)
