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
#     clicks ─► temporal network ─► labels spread from the clicks ─► timeline
#                      ▲                         │
#                      └───── train again ◄──────┘
#
# After de Enciso García et al., *Timestamp Supervision for Surgical Phase Recognition Using
# Semi-Supervised Deep Learning* (Applied Sciences 15:12525), which builds on Ding et al.,
# *Less is More*. With features cached, expect under a minute on two CPU cores for the phantom.

# %%
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from IPython.display import display
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool1d, nll_loss, normalize, pad
from torch.optim.lr_scheduler import CosineAnnealingLR, OneCycleLR, StepLR

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.evaluation.baselines import midpoint, one_hot_labels
from sparsesurg.evaluation.click_budgets import FURTHER, further_clicks, score_budgets
from sparsesurg.evaluation.clicked import ClickedVideo, ClickedVideos, Pictures, click_accuracy
from sparsesurg.evaluation.fitted import Fitted, OurFold
from sparsesurg.evaluation.matched import MatchedRecognition
from sparsesurg.evaluation.recognition import Recognition
from sparsesurg.evaluation.robustness import score_odd_operations
from sparsesurg.features.recording import Recording
from sparsesurg.kernels.diffusion import diffuse, dropout_uncertainty, flanking
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.models.frame_classifier import FrameClassifier
from sparsesurg.models.mstcn import MSTCN
from sparsesurg.models.sahc import SAHC
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.settings import (
    Count,
    Fixed,
    Methods,
    Positive,
    RateOrAuto,
    Settings,
    Several,
    Share,
    Weight,
    Whole,
)
from sparsesurg.pipeline.wording import task_words
from sparsesurg.progress import progress
from sparsesurg.views.charts import confusions, curves, losses, score_bars
from sparsesurg.views.clicks import click_map, saliency, spreading
from sparsesurg.views.theme import show
from sparsesurg.views.timelines import browse, ribbons

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("timestamps")
seed: Whole = 0
device: str = "auto"
methods: Methods = "both"  # or paper; or ours, which trains only the model that you will use
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model
causal: Fixed[bool] = False  # live: no method sees a later frame of a new operation

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: RateOrAuto = "auto"  # frames a second
folds: Count = 4  # of patients, if the study has no test video
merge_out_of_body: Fixed[bool] = False  # into the phase before it, rather than a phase of its own

# Simulated clicks, for videos that have no real ones
clicks_per_segment: Count = 1
clicks_per_video: Whole = 0  # a fixed total instead
click_margin: Share = 0.1  # of a segment at each end, where no click falls
missed_segments: Whole = 0  # in each video, never clicked
stray_clicks: Share = 0  # land in a neighbouring segment
mistyped_clicks: Share = 0  # name another phase
budgets: bool = True  # with both methods, also learn from more labels, for comparison
matched: bool = False  # also score other methods on the paper's features
odd_operations: bool = False  # also score ours on held-out videos that are stretched or cut
discovered: str = ""  # the OUT of a tasot run, to score clicks at its suggestions as well

# The paper's spatial study
fine_tuned: Fixed[bool] = False  # the temporal network reads this network, not the frozen encoder
cnn: Fixed[str] = ""  # a timm name or local file; by default, a copy of `encoder`
cnn_size: Fixed[Count] = 84
cnn_epochs: Whole = 4  # 0 skips the study
cnn_batch: Count = 8
cnn_rate: Positive = 2e-6
cnn_head_boost: Positive = 1000  # the classifier's rate, over the encoder's
cnn_one_cycle: bool = False  # rise to ten times the rate and fall, rather than halve
cnn_focus: Weight = 0  # γ of the focal loss; 0 is cross-entropy

# The paper's temporal study
temporal: Fixed[str] = "mstcn"  # or sahc, or one that you add to NETWORKS below
width: Fixed[Count] = 64
layers: Fixed[Whole] = 0  # 0 is enough to see about half of a typical operation
stages: Fixed[Count] = 2
rounds: Whole = 3  # of diffusion
epochs: Count = 30  # in each round
learning_rate: Positive = 1e-3
smoothing: Weight = 0.015  # λ
transition_weight: Weight = 2  # η, of the confidence masks
confidence: Weight = 0  # κ, of Li et al.'s confidence loss; theirs is 0.075
class_beta: Share = 0.99  # β
passes: Several = 10  # M, with dropout on
tau: Weight = 0.1  # τ
alternate: bool = True  # between clicked and pseudo-labelled batches
search: bool = False  # choose τ and β on validation clicks, at twelve times the cost

# %% [markdown]
# ## The clicks
#
# A click, or *timestamp*, is one frame with its phase. Real ones come from `timestamps/`, where
# `sparsesurg annotate` saves them. A video that has only a dense timeline gets simulated ones.
# The methods are given the clicks alone, with $-1$ on every other frame. The baseline, `midpoint`,
# never looks at the video: it puts each boundary midway between two clicks.

# %%
run = Experiment("timestamps", globals())
settings, data = run.settings, ClickedVideos(run)
print(data.source)
show(click_map(run.data, data.times, data.clicks, data.phases))

# %% [markdown]
# ## The paper's spatial study
#
# An image network is fine-tuned on the clicked frames alone, with the **focal loss**. A phase with
# $n_c$ clicks has the weight $1/n_c$, and $\gamma > 0$ favours the frames that are still wrong:
#
# $$L = -\frac{\sum_i (1 - p_{i,y_i})^\gamma \log p_{i,y_i} / n_{y_i}}{\sum_i 1 / n_{y_i}}.
#   \qquad (1)$$


# %%
def focal_loss(logits: Tensor, labels: Tensor, class_weights: Tensor, gamma: float) -> Tensor:
    """Equation 1."""
    log_probs = logits.log_softmax(1)
    focus = (1 - log_probs.exp()).clamp(min=1e-6) ** gamma
    return nll_loss(focus * log_probs, labels, class_weights)


# %% [markdown]
# The paper has two schedules: the rate halves every five epochs (ResNet-50), or makes one cycle
# (Inception-v3 and Xception). Where there are validation clicks, their loss picks the epoch.


# %%
def fine_tune(
    network: FrameClassifier, train: Pictures, val: Pictures | None, settings: Settings
) -> FrameClassifier:
    counts = one_hot_labels(train.labels, network.classify.out_features).sum(0)
    loss = partial(focal_loss, class_weights=1 / counts.clamp(min=1), gamma=settings.cnn_focus)
    rates = [settings.cnn_rate, settings.cnn_rate * settings.cnn_head_boost]
    parts = zip((network.encoder, network.classify), rates, strict=True)
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in parts]
    optimiser = torch.optim.Adam(groups, weight_decay=1e-2, fused=True)
    batches = -(-len(train.labels) // settings.cnn_batch)
    if settings.cnn_one_cycle:
        peaks, steps = [10 * rate for rate in rates], max(settings.cnn_epochs * batches, 20)
        schedule = OneCycleLR(optimiser, peaks, steps, pct_start=0.1, div_factor=10)
    else:
        schedule = StepLR(optimiser, 5 * batches, 0.5)
    best, lowest = network, torch.inf
    for _ in range(settings.cnn_epochs):
        order = torch.randperm(len(train.labels), device=train.labels.device)
        for batch in order.split(settings.cnn_batch):
            optimiser.zero_grad()
            loss(network.train()(train.pixels[batch]), train.labels[batch]).backward()
            optimiser.step()
            schedule.step()
        if val and (val_loss := loss(val.apply(network.eval()), val.labels)) < lowest:
            best, lowest = deepcopy(network), val_loss
    return best.eval()


# %% [markdown]
# > **Our choice.** `laptop` shows this on a small scale: one fold, small pictures, and the frozen
# > encoder's own architecture. The temporal network reads the result only with `fine_tuned`.
# > Grad-CAM, the last layer weighted by its gradients, shows where the network looks.

# %%
run.begin(*data.tasks)
classifiers = []
for number, fold in enumerate(data.spatial_folds()):
    run.random_stream("cnn", number)
    cnn_name = settings.cnn or settings.encoder
    classifier = FrameClassifier(cnn_name, settings.cnn_size, len(data.phases))
    classifier = run.model.restore("cnn", classifier).to(run.device).eval()
    if fold.train:
        pictures = (data.pictures(v, classifier.encoder.size) for v in (fold.train, fold.val))
        classifier = fine_tune(classifier, *pictures, settings)
    classifiers.append(classifier)
    if settings.fine_tuned:
        run.model.keep(cnn=classifier)
run.lap("fine-tune")

if classifiers and data.clicks:
    video = next(iter(data.clicks))
    show(
        saliency(run.study, video, data.frames[video], data.clicks[video], data.phases, classifier)
    )

# %% [markdown]
# ## The paper's temporal study
#
# ### The networks
#
# The multi-stage temporal convolutional network (MS-TCN) reads the frame features of a whole
# operation, and each of its stages refines the one before. The segment-attentive hierarchical
# consistency network (SAHC) pools them into ever longer segments, to which the frames attend. Any
# network will do that takes (1, T, D) features to a list of (1, T, C) logits, the last its answer.


# %%
def mstcn(inputs: int, classes: int, layers: int, settings: Settings) -> nn.Module:
    return MSTCN(inputs, classes, settings.width, layers, settings.stages, settings.causal)


def sahc(inputs: int, classes: int, layers: int, settings: Settings) -> nn.Module:
    if settings.causal:
        raise InputError("SAHC always looks ahead. For causal=true, use temporal=mstcn.")
    return SAHC(inputs, classes, settings.width, layers)


NETWORKS = {"mstcn": mstcn, "sahc": sahc}

# %% [markdown]
# ### The loss
#
# With $\ell$ the log-probabilities and $\Delta_t = \ell_{t+1} - \ell_t$, a **class-balanced
# cross-entropy** covers the labelled frames, with $w_c = (1 - \beta) / (1 - \beta^{n_c})$. A
# **confidence mask** $m_t = 1 + \eta \, e^{-d_t / \sigma}$ favours those at a small distance $d_t$
# from a transition. A **smoothing loss** penalises changes between neighbouring frames:
#
# $$L = -\frac{\sum_t m_t w_{y_t} \ell_{t,y_t}}{\sum_t m_t w_{y_t}}
#   + \lambda \, \text{mean}_{t,c} \min(\Delta_{t,c}^2, 16)
#   + \kappa \, \text{mean}_t \, (\Delta_{t,a}^+ + \Delta_{t,b}^-). \qquad (2)$$
#
# > **Our choice.** The paper gives no formula for the mask. A transition lies midway between
# > different labels, and $\sigma$ is a quarter of a mean segment. The last term, off by default, is
# > Li et al.'s: between clicks on $a$ and then $b$, $a$ should only fall and $b$ rise.


# %%
def confidence_mask(labels: Tensor, eta: float) -> Tensor:
    """(T, 1)."""
    starts = pad(midpoint(labels).diff() != 0, (1, 0))  # of every segment but the first
    time = torch.arange(len(labels), device=labels.device) + 0.5
    distance = (torch.stack(flanking(starts.long() - 1)) - time).abs().amin(0)
    sigma = len(labels) / (starts.sum() + 1) / 4
    return 1 + eta * starts.any() * (-distance[:, None] / sigma).exp()


def balanced_cross_entropy(log_probs: Tensor, one_hot: Tensor, beta: float, mask: Tensor) -> Tensor:
    counts = one_hot.sum(0).clamp(min=1)
    weights = mask * one_hot * ((1 - beta) / (1 - beta**counts) if beta < 1 else 1 / counts)
    return -(weights * log_probs).sum() / weights.sum().clamp(min=1e-6)


def smoothing_loss(log_probs: Tensor) -> Tensor:
    changes = log_probs[1:] - log_probs[:-1].detach()
    return changes.square().clamp(max=16).sum() / log_probs.numel()


def monotonicity_loss(log_probs: Tensor, clicks: Tensor) -> Tensor:
    before, after = flanking(clicks)
    a, b = clicks[before[:-1], None], clicks[after[1:], None]
    delta = log_probs.diff(dim=0)
    wrong_way = delta.take_along_dim(a, 1).relu() + (-delta.take_along_dim(b, 1)).relu()
    return (wrong_way * (a != b)).sum() / (a != b).sum().clamp(min=1)


def temporal_loss(
    outputs: list[Tensor], labels: Tensor, clicks: Tensor, beta: float, settings: Settings
) -> Tensor:
    """Equation 2, summed over the stages or levels."""
    total, mask = 0, confidence_mask(labels, settings.transition_weight)
    for logits in outputs:
        log_probs = logits[0].log_softmax(-1)  # (T, C)
        one_hot = one_hot_labels(labels, log_probs.shape[1])
        if len(log_probs) < len(labels):  # a coarse cell is labelled if its labelled frames agree
            one_hot = adaptive_max_pool1d(one_hot.T, len(log_probs)).T
            one_hot = one_hot * (one_hot.sum(1, keepdim=True) == 1)
            total += balanced_cross_entropy(log_probs, one_hot, beta, mask.new_ones(1))
        else:
            total += balanced_cross_entropy(log_probs, one_hot, beta, mask)
            if settings.confidence:
                total += settings.confidence * monotonicity_loss(log_probs, clicks)
        total += settings.smoothing * smoothing_loss(log_probs)
    return total


# %% [markdown]
# A batch is one patient. Once there are pseudo-labels, every second batch still gets the clicks
# alone, so that the network doesn't drift from them.


# %%
def train(
    network: nn.Module, videos: list[ClickedVideo], beta: float, alternate: bool, settings: Settings
) -> list[float]:
    """Fit the network to each video's `labels`, and give each epoch's loss."""
    patients = sorted({video.patient for video in videos})
    optimiser = torch.optim.Adam(network.train().parameters(), settings.learning_rate, fused=True)
    schedule = CosineAnnealingLR(optimiser, settings.epochs)
    history = videos[0].features.new_zeros(settings.epochs)
    for epoch in range(settings.epochs):
        order = torch.randperm(len(patients)).tolist()
        for step, i in enumerate(order, start=epoch * len(patients)):
            optimiser.zero_grad()
            for video in (video for video in videos if video.patient == patients[i]):
                labels = video.clicks if alternate and step % 2 else video.labels
                outputs = network(video.features[None])
                loss = temporal_loss(outputs, labels, video.clicks, beta, settings)
                loss.backward()
                history[epoch] += loss.detach() / len(videos)
            optimiser.step()
        schedule.step()
    return history.tolist()


@torch.no_grad()
def predict(network: nn.Module, features: Tensor) -> Tensor:
    """(T, C) probabilities."""
    return network.eval()(features[None])[-1][0].softmax(-1)


# %% [markdown]
# ### Uncertainty-aware diffusion
#
# Run the network $M$ times with dropout on (**Monte Carlo dropout**). A frame's guess is its
# likeliest phase, and its uncertainty is how much that phase's probability varies between passes:
#
# $$\hat y_t = \text{argmax}_c \, \text{mean}_m \, p^{(m)}_{t,c},
#   \qquad u_t = \text{sd}_m \, p^{(m)}_{t, \hat y_t}. \qquad (3)$$
#
# Each click then spreads both ways while $\hat y_t$ agrees with it and $u_t < \tau$. In this toy,
# the first click is stopped by uncertainty, and the second by disagreement.

# %%
diffuse(
    clicks=torch.tensor([-1, 0, -1, -1, -1, -1, -1, 1]),
    guess=torch.tensor([0, 0, 0, 0, 0, 0, 1, 1]),
    uncertainty=torch.tensor([0, 0, 0, 0.3, 0, 0, 0, 0]),
    tau=0.1,
)


# %%
@torch.no_grad()
def monte_carlo_dropout(network: nn.Module, features: Tensor, passes: int) -> tuple[Tensor, Tensor]:
    """Equation 3, with the M passes in one batch."""
    return dropout_uncertainty(network.train()(features.expand(passes, -1, -1))[-1].softmax(-1))


class Round(NamedTuple):
    network: nn.Module
    tau: float
    beta: float
    losses: list[float]
    guesses: list[tuple[Tensor, Tensor]]  # equation 3, for each training video


def diffusion_rounds(
    new_network: Callable, videos: list[ClickedVideo], tau: float, beta: float, settings: Settings
) -> Iterator[Round]:
    """Train on the clicks, then in turns spread them and train a new network."""
    for _ in range(1 + settings.rounds):
        epoch_losses = train(network := new_network(), videos, beta, settings.alternate, settings)
        guesses = [monte_carlo_dropout(network, v.features, settings.passes) for v in videos]
        yield Round(network, tau, beta, epoch_losses, guesses)
        videos = [
            video._replace(labels=diffuse(video.clicks, *guess, tau))
            for video, guess in zip(videos, guesses, strict=True)
        ]


def fill(network: nn.Module, video: ClickedVideo) -> Tensor:
    """Each frame takes whichever of its two neighbouring clicks' phases the network prefers."""
    probs = predict(network, video.features) + 1e-9
    before, after = (
        one_hot_labels(video.clicks[i], probs.shape[1]) for i in flanking(video.clicks)
    )
    return normalize(probs * before.maximum(after), p=1, dim=1)


# %% [markdown]
# Each held-out patient gets a network that never saw their clicks. The last fold learns from every
# training video, and is the one that is saved. The clicks of `val` videos choose its round and,
# with `search`, its $\tau$ and $\beta$ from the paper's grid.
#
# > **Our choices.** The paper does not name its MS-TCN; this is Ding et al.'s. Ten layers and their
# > code's $\lambda = 0.15$ suit dozens of long operations. On a few short ones the network learns
# > the clock and smooths phases away, so `laptop` scales the depth to the videos, and $\lambda$ is
# > their paper's. Features are standardised in each video, for a causal network by the frames so
# > far. Diffusion leaves gaps, which `fill` closes.

# %%
GRID = list(product((0.02, 0.1, 0.2), (0.9, 0.95, 0.98, 0.99)))


def new_network(run: Experiment, inputs: int, classes: int, layers: int) -> nn.Module:
    network = run.settings.choose("temporal", NETWORKS)(inputs, classes, layers, run.settings)
    return run.model.restore("paper", network).to(run.device)


run.begin(*data.tasks)
paper, paper_dense, history, like_for_like = [], [], [], MatchedRecognition(data)
for number, fold in enumerate(progress(data.paper_folds(), "paper: folds")):
    run.random_stream("paper", number)
    videos = data.as_features(classifiers[number] if settings.fine_tuned else None)
    training, validation = ([videos[video] for video in part] for part in (fold.train, fold.val))
    inputs = next(iter(videos.values())).features.shape[1]
    new = partial(new_network, run, inputs, len(data.phases), data.layers())
    network = new()
    if training:
        grid = GRID if settings.search and validation else [(settings.tau, settings.class_beta)]
        history = [r for pair in grid for r in diffusion_rounds(new, training, *pair, settings)]
        best = max(reversed(history), key=lambda r: click_accuracy(predict, r.network, validation))
        network, run.losses["paper"] = best.network, best.losses
    run.model.keep(paper=network)
    paper.append(Fitted.from_network(network, videos, predict, fill))
    if dense := data.densely_labelled(fold, videos):  # for comparison, and never saved
        train(network := new(), dense, settings.class_beta, False, settings)
        paper_dense.append(Fitted.from_network(network, videos, predict))
    run.lap("paper")
    if training and settings.matched:
        first_round = Fitted.from_network(history[0].network, videos, predict)
        like_for_like.add(fold, videos, paper[-1], first_round)
        run.lap("matched")
show(losses(run.losses))

# %% [markdown]
# Move the first slider to watch the labels spread round by round, and the second to see what
# $\tau$ lets through in the last round.

# %%
if history:
    video = fold.train[0]
    steps = [r.guesses[0] for r in history if (r.tau, r.beta) == (best.tau, best.beta)]
    spread = partial(spreading, video, data.times[video], data.clicks[video], data.phases)
    show(spread({f"round {n}": (*guess, best.tau) for n, guess in enumerate(steps, start=1)}))
    show(spread({f"τ = {tau}": (*steps[-1], tau) for tau in (0.02, 0.05, 0.1, 0.2)}))

# %% [markdown]
# ## Ours
#
# A network with a wide view can fit a few clicks by any accident of its own video, and diffusion
# then spreads what it fitted. `PhaseRecogniser` takes its evidence from **other videos** instead.
#
# Each frame is described by what is in view (its feature and a bag of visual words, relative to its
# own video) and by how it moves. Linear discriminant analysis (LDA) of the other videos turns that
# into evidence $e_{t,k} = \log p(k \mid x_t) / p(k)$ for the states $k$ of a hidden Markov model.
# Each phase has an onset and three stages, and the order and lengths are counted from the clicks,
# so phases may repeat. A path $z$ through the states has the log-weight
#
# $$\sum_t \Big[\log A_{z_{t-1} z_t} + \frac{4}{\tau} e_{t,z_t} + b_{t,z_t}\Big], \qquad (4)$$
#
# where $A$ holds the transition probabilities and $\tau$ is the length of a typical segment, which
# is thus worth four independent looks. The bonus $b$ is large but finite for a click's phase, so a
# slip can be overruled, and small for the two phases that flank a stretch between clicks. We
# alternate, by expectation-maximisation, between the soft labels and the LDA:
#
# $$\gamma_{t,k} = p(z_t = k \mid x, \text{clicks}), \qquad
# \mu_k = \sum_t w_t \gamma_{t,k} x_t \Big/ \sum_t w_t \gamma_{t,k}, \qquad (5)$$
#
# with weights $w_t$ that fall away from a click. From 150 segments, small temporal networks learn
# from $\gamma$ too, and their evidence is averaged in. A new video has no bonus; live, only the
# forward pass is run. `docs/timelines.md` has the rest.

# %%
truth = torch.tensor([0, 1, 2, 1, 2]).repeat_interleave(torch.tensor([9, 4, 12, 6, 9]))
noise = torch.randn(3, len(truth), 8, generator=torch.Generator().manual_seed(0))
toys = [Recording.of_vectors(3 * torch.eye(8)[truth] + patient) for patient in noise]
toy_clicks = truth.where(torch.isin(torch.arange(40), torch.tensor([1, 10, 23, 26, 38])), -1)
toy = PhaseRecogniser(PhaseRecogniser.Config(classes=3, quick=True))
filled = toy.fit(toys, [toy_clicks] * 3, patients=["a", "b", "c"]).filled[0].argmax(1)
rows = {"truth": truth, "clicks": toy_clicks, "midpoint": midpoint(toy_clicks), "ours": filled}
show(ribbons("A toy in which phases repeat", np.arange(40.0), rows, ["A", "B", "C"]))

# %% [markdown]
# `OurFold` makes the same call on a fold's recordings and clicks.

# %%
run.begin(*data.tasks)
ours, ours_dense = [], []
for number, fold in enumerate(progress(data.folds, "ours: folds") if "ours" in run.methods else []):
    ours.append(OurFold(data, {video: data.clicks[video] for video in fold.train}, number))
    run.model.keep(ours=ours[-1].model)
    run.lap("ours")
    if not settings.causal and (dense := data.dense_labels(fold)):
        ours_dense.append(OurFold(data, dense, number).for_comparison())
        run.lap("budgets")

# %% [markdown]
# ## Results
#
# `phase_fill` scores the clicked videos, filled in. `phase` scores patients whose clicks the model
# never saw, and `phase_live` the same from past frames only. Their baselines guess from the
# `position` in the video, or live from the `clock`. Rows marked `dense` learned from every frame's
# label. Scores are taken at every labelled frame, for each video, and then averaged. `scores.csv`
# also has them pooled, and with Cholec80's relaxed boundaries.
#
# With `matched`, four more rows read only the paper's features: `single_frame`, a logistic
# regression; `no_diffusion`, the first round's network; `paper_matched`, the last one's through a
# hidden Markov model; and `ours_matched`, without motion or the parts of each frame.

# %%
others = {"paper": paper, "paper_dense": paper_dense, "ours_dense": ours_dense}
results = Recognition(data, ours, others | like_for_like.rows)
results.score_single_frames(classifiers)
if settings.odd_operations:
    score_odd_operations(results)
for task in ("phase_fill", "phase", "phase_live"):
    show(browse(f"{task_words(task)} ({task}), in {run.data}", results.ribbons(task), data.phases))
    show(score_bars(run.scores.headline(), run.data, task))
if counts := results.confusions():
    show(confusions(f"What each phase is taken for, in {run.data}", counts, data.phases))
run.scores.overview("phase_fill", "phase", "phase_live", variants=[""])

# %% [markdown]
# **Held-out clicks** are a test that needs no other labels. They also score the spatial network,
# which sees single frames, beside the commonest phase. `interval_coverage` is how often a duration
# lies in our 90% interval. `anticipation` is the live countdown to each phase, in minutes of error.

# %%
display(run.scores.overview("phase", variants=["clicks", "single frames", "durations"]))
run.scores.overview("anticipation")

# %% [markdown]
# `OUT/timelines` gets each video's timeline as segments, as a Cholec80 phase file and as WebVTT
# chapters. `suggestions.csv` says where to click next, and which clicks the pictures contradict.

# %%
review = results.export()
review if len(review) else print("Nothing marks a case for review.")

# %% [markdown]
# ### What does a click buy?
#
# With both methods and `budgets`, a simulated surgeon adds clicks to the held-out videos, at random
# or where we suggest. And where the training videos have timelines, `ours` learns from other
# amounts of clicks. A dense timeline counts as a click on every sampled frame.

# %%
axes = ("further clicks in each video", "accuracy (fraction)", np.arange(FURTHER + 1))
show(curves(f"Filling in held-out videos of {run.data}", further_clicks(results), *axes))
score_budgets(results)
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
# - Its best is a fine-tuned Xception under SAHC. That is the `paper` profile, not `laptop`.
#
# To try next: `temporal=sahc`, `causal=true`, `click_margin=0` and `stray_clicks=0.1`.
#
# ## The answer

# %%
searched = len({r.tau for r in history}) > 1
choice = f" The search chose τ = {best.tau} and β = {best.beta}." if searched else ""
run.finish(results.taught, data.source + choice)
