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
# *Less is More*. With features cached, expect a minute or two on two CPU cores.

# %%
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, nll_loss, one_hot

from sparsesurg import defaults
from sparsesurg.kernels.diffusion import diffuse, dropout_uncertainty, flanking
from sparsesurg.kernels.discriminant import evidence, moments, of_the_others
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.models.descriptor import Descriptor, standardise
from sparsesurg.models.mstcn import MSTCN
from sparsesurg.models.workflow import Workflow
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.progress import progress
from sparsesurg.pipeline.settings import Count, Positive, Several, Share, Weight, Whole
from sparsesurg.study import labels
from sparsesurg.study.clicks import simulate_clicks
from sparsesurg.study.video import Video
from sparsesurg.views.charts import score_bars
from sparsesurg.views.theme import show
from sparsesurg.views.timelines import browse, ribbons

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

# Protocol
clicks_per_segment: Count = 1  # simulated, for videos that have no real clicks
folds: Count = 4  # of patients, if the study has no test video

# The paper's method
width: Count = 64
layers: Whole = 0  # 0 is enough to see about half of a typical operation
stages: Count = 2
rounds: Whole = 3  # of diffusion
epochs: Count = 30  # in each round
learning_rate: Positive = 1e-3
smoothing: Weight = 0.015  # λ
class_beta: Share = 0.99  # β
passes: Several = 10  # M, with dropout on
tau: Weight = 0.1  # τ

# Ours
glances: Count = 192  # how many independent looks a whole operation is worth
trust: Positive = 0.25  # in a linear model of other patients

# %% [markdown]
# ## The clicks
#
# A click is one frame with its phase. Real ones come from `timestamps/`. A video that has only a
# dense timeline gets simulated ones, from the central 80% of each segment. From here to the
# results, no cell reads `truth`: the methods get `clicks` alone.

# %%
run = Experiment("timestamps", globals())
frames = {video: video.sample(sample_rate) for video in run.study.videos if video.whole}
phases = run.model.agree("phases", labels.class_names(run.study, "phase"))
truth = {video: labels.timeline(run.study, video, "phase", frames[video]) for video in frames}

clicks, simulated = {}, []
for video in frames:
    real = video in run.study.labels["timestamps"]
    marks = labels.clicks(run.study, video, frames[video]) if real else np.array([-1])
    if marks.max() < 0 <= truth[video].max():
        marks = simulate_clicks(truth[video], clicks_per_segment, seed, video.name)
        simulated.append(video)
    if marks.max() >= 0:
        clicks[video] = torch.from_numpy(marks).to(run.device)

splits = run.folds(list(clicks), [video for video in frames if truth[video].max() >= 0])
if not frames or (run.trains and not splits[-1].train):
    run.skip(
        "Add `timestamps/<video>.csv` (columns `time,phase`, a row for each click) for a whole "
        "training video, or `phases/<video>.csv` to simulate the clicks from."
    )
source = f"Clicks: real in {len(clicks) - len(simulated)} videos, simulated in {len(simulated)}."
print(source)

# %%
run.features.prepare(frames, "frames", "parts")
vectors = {video: run.features.frames(video, frames[video]) for video in frames}  # (T, D)
dimensions = next(iter(vectors.values())).shape[1]
times = {video: video.time_of(frames[video]) for video in frames}
typical = np.median([len(own) for own in frames.values()])
layers = run.model.recall("layers", layers or max(2, round(np.log2(typical)) - 3))
run.lap("features")

# %% [markdown]
# The baseline never looks at the video: it puts each boundary midway between two clicks.


# %%
def midpoint(clicked: Tensor) -> Tensor:
    """Each frame takes the phase of the nearest click."""
    before, after = flanking(clicked)
    time = torch.arange(len(clicked), device=clicked.device)
    return clicked[before.where(time - before <= after - time, after)]


midpoint(torch.tensor([-1, 0, -1, -1, -1, -1, 1, -1]))

# %% [markdown]
# ## The paper's method
#
# ### A temporal network and its loss
#
# MS-TCN reads the frame features of a whole operation, and each of its stages refines the one
# before. With $\ell$ a stage's log-probabilities, labelled frames pay a cross-entropy in which a
# phase with $n_c$ labels has the weight $w_c$, and all frames pay for flickering:
#
# $$L = -\frac{\sum_t w_{y_t} \ell_{t,y_t}}{\sum_t w_{y_t}}
#   + \lambda \, \text{mean}_{t,c} \min((\ell_{t,c} - \ell_{t-1,c})^2, 16),
#   \qquad w_c = \frac{1 - \beta}{1 - \beta^{n_c}}. \qquad (1)$$


# %%
def loss(logits: Tensor, known: Tensor) -> Tensor:
    """Equation 1, summed over the stages of (stages, T, C) logits."""
    ell = logits.log_softmax(-1)
    counts = one_hot(known + 1, len(phases) + 1)[:, 1:].sum(0).clamp(min=1)
    weights = (1 - class_beta) / (1 - class_beta**counts) if class_beta < 1 else 1 / counts
    entropy = sum(nll_loss(stage, known, weights, ignore_index=-1) for stage in ell)
    flicker = (ell[:, 1:] - ell[:, :-1].detach()).square().clamp(max=16)
    return entropy + smoothing * flicker.sum() / ell[0].numel()


# %%
def new_network() -> MSTCN:
    network = MSTCN(dimensions, len(phases), width, layers, stages)
    return run.model.restore("paper", network).to(run.device)


def train(known: dict[Video, Tensor]) -> MSTCN:
    """A fresh network, fitted to these partial timelines, one patient to a batch."""
    network, videos = new_network(), list(known)
    optimiser = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
    for _ in range(epochs):
        for video in run.rng.permutation(videos):
            optimiser.zero_grad()
            loss(network(standardise(vectors[video])[None])[:, 0], known[video]).backward()
            optimiser.step()
        schedule.step()
    return network


# %% [markdown]
# > **Our choices.** The paper does not name its MS-TCN; this is Ding et al.'s, run offline. The
# > encoder stays frozen, and each video's features are standardised. Ten layers and their code's
# > $\lambda = 0.15$ suit dozens of long operations. On a few short ones the network learns the
# > clock and smooths phases away, so `laptop` scales the depth to the videos, and $\lambda$ is
# > their paper's.
#
# ### Uncertainty-aware diffusion
#
# Run the network $M$ times with dropout on. A frame's guess is its likeliest phase, and its
# uncertainty is how much that phase's probability varies between the passes:
#
# $$\hat y_t = \arg\max_c \, \text{mean}_m \, p^{(m)}_{t,c},
#   \qquad u_t = \text{sd}_m \, p^{(m)}_{t, \hat y_t}. \qquad (2)$$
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
@torch.no_grad()
def predict(network: MSTCN, video: Video, dropout_passes: int = 0) -> Tensor:
    """(passes, T, C) probabilities; a single pass without dropout unless some are asked for."""
    batch = standardise(vectors[video]).expand(max(dropout_passes, 1), -1, -1)
    return network.train(dropout_passes > 0)(batch)[-1].softmax(-1)


def spread(network: MSTCN, video: Video) -> Tensor:
    """Equation 2, then the walk from each click."""
    guess, uncertainty = dropout_uncertainty(predict(network, video, passes))
    return diffuse(clicks[video], guess, uncertainty, tau)


def learn_paper(videos: Sequence[Video]) -> tuple[MSTCN, list[dict[Video, Tensor]]]:
    """Train on the clicks, then in turns spread them and train again. Also gives each round."""
    history = [{video: clicks[video] for video in videos}]
    network = train(history[-1]) if videos else new_network()
    for _ in range(rounds if videos else 0):
        history.append({video: spread(network, video) for video in videos})
        network = train(history[-1])
    return network, history


# %% [markdown]
# > **Our choice.** Diffusion leaves gaps. To fill a timeline, each frame takes whichever of its two
# > neighbouring clicks' phases the final network prefers.


# %%
def fill_paper(network: MSTCN, video: Video) -> Tensor:
    before, after = (one_hot(clicks[video][side], len(phases)) for side in flanking(clicks[video]))
    chances = (predict(network, video)[0] + 1e-9) * (before | after)
    return chances / chances.sum(1, keepdim=True)


# %% [markdown]
# Each held-out patient gets a network that never saw their clicks. The last one learns from every
# training video, and is the one that is saved.

# %%
networks = [learn_paper(split.train) for split in progress(splits, "paper: folds")]
run.lap("paper")

network, history = networks[-1]
for video in splits[-1].train[:1]:
    rows = {f"round {n}" if n else "clicks": known[video].cpu() for n, known in enumerate(history)}
    show(ribbons(f"Labels spreading in {video.name}", times[video], rows, phases))

# %% [markdown]
# ## Ours
#
# A network with a wide view can fit a few clicks by any accident of its own video, and diffusion
# then spreads what it fitted. We take the evidence from **other patients** instead, and use what
# the clicks already say: the order of the segments.
#
# 1. Describe each frame by its feature and by the visual words among its parts, learned without
#    labels, and average over a few seconds.
# 2. Fit a linear discriminant to the current soft labels of the other videos. Its evidence for
#    phase $c$ is $e_{t,c} = \log p(c \mid x_t) / p(c)$.
# 3. Sum over all placings of the boundaries between the clicks, each weighted by its evidence and
#    by the usual durations. That gives new soft labels. Return to step 2.


# %%
def place_boundaries(clicked: Tensor, support: Tensor, shares: Tensor) -> Tensor:
    """(T, C) soft labels: one segment for each run of clicks, given (T, C) evidence."""
    at = (clicked >= 0).nonzero()[:, 0]
    segment = (clicked[at].diff(prepend=clicked[at[:1]]) != 0).cumsum(0)
    order = clicked[at].new_zeros(int(segment[-1]) + 1).scatter(0, segment, clicked[at])
    support = support[:, order]
    support[at] += 60 * one_hot(segment)  # a click outweighs nearly any picture
    chances, _ = ordered_posterior(support, shares[order] * len(clicked))
    return chances @ one_hot(order, len(shares)).float()


toy = torch.tensor([[2.0, 0], [2, 0], [0, 0], [0, 2], [0, 2], [0, 2]])  # frame 2 could be either
place_boundaries(torch.tensor([0, -1, -1, -1, -1, 1]), toy, torch.ones(2) / 2).round(decimals=2)


# %%
class Recogniser(nn.Module):
    """A descriptor, the moments of a linear discriminant, and the order of the phases."""

    def __init__(self) -> None:
        super().__init__()
        self.descriptor, self.workflow = Descriptor(dimensions), Workflow(len(phases))
        self.register_buffer("summed", torch.zeros((self.descriptor.width + len(phases),) * 2))

    def describe(self, video: Video) -> Tensor:
        points = self.descriptor(*run.features.seen(video, frames[video]))
        reach = max(1, round(len(points) / glances))
        return avg_pool1d(points.T, 2 * reach + 1, 1, reach, count_include_pad=False).T

    def support(self, points: Tensor, summed: Tensor | None = None) -> Tensor:
        """Each frame's evidence, counted as its share of the operation's glances."""
        summed = self.summed if summed is None else summed
        return evidence(points, summed, trust) * glances / len(points)


# %%
def learn_ours(videos: Sequence[Video]) -> tuple[Recogniser, dict[Video, Tensor]]:
    """Steps 1 to 3. Also gives the soft labels of these videos."""
    model = run.model.restore("ours", Recogniser()).to(run.device)
    if not videos:
        return model, {}
    if not start_from:
        model.descriptor.fit(lambda v: run.features.seen(v, frames[v]), videos, glances)
    points = {video: model.describe(video) for video in videos}
    soft = {video: one_hot(midpoint(clicks[video]), len(phases)).float() for video in videos}
    for strength in [1 / 3] * 3 + [1] * 5:  # gently at first, while the labels are rough
        own = torch.stack([moments(points[video], soft[video]) for video in videos])
        shares = torch.stack([soft[video].mean(0) for video in videos]).mean(0)
        for video, others in zip(videos, of_the_others(own) + model.summed, strict=True):
            support = strength * model.support(points[video], others)
            soft[video] = place_boundaries(clicks[video], support, shares)
    model.summed += sum(moments(points[video], soft[video]) for video in videos)
    model.workflow.count([soft[video].argmax(1) for video in videos])
    return model, soft


recognisers = [learn_ours(split.train) for split in splits]
run.lap("ours")

# %% [markdown]
# A new operation has no clicks. There the same evidence, at half weight, goes through a hidden
# Markov model of the training videos' order. The baseline for this task guesses from the position
# in the video alone.

# %%
guesses = {"phase_fill": {}, "phase": {}}  # task: video: method: (T, C) chances
for split, (network, _), (model, soft) in zip(splits, networks, recognisers, strict=True):
    final = split is splits[-1]
    clock = run.model.restore("position", Workflow(len(phases))).to(run.device)
    clock.count([midpoint(clicks[video]) for video in split.train])
    for video in frames if final else split.test:
        support = model.support(model.describe(video))
        if video not in split.train and video not in guesses["phase"]:
            guesses["phase"][video] = {
                "position": clock.by_position(torch.linspace(0, 1, len(support))),
                "paper": predict(network, video)[0],
                "ours": model.workflow.decode(support / 2),
            }
        if final and video in clicks:
            if video not in soft:
                soft[video] = place_boundaries(clicks[video], support, model.workflow.shares)
            guesses["phase_fill"][video] = {
                "midpoint": one_hot(midpoint(clicks[video]), len(phases)).float(),
                "paper": fill_paper(network, video),
                "ours": soft[video],
            }
run.model.keep(paper=network, ours=model, position=clock)

# %% [markdown]
# ## Results
#
# `phase_fill` scores the clicked videos, filled in. `phase` scores patients whose clicks the model
# never saw. Scores are strict and per video, skip the phases that a video lacks, and are then
# averaged over videos.

# %%
held_out = [video for split in splits for video in split.test]
for task, scored in (("phase_fill", run.unseen(clicks)), ("phase", held_out)):
    results, drawn = {}, {}
    for video, methods in guesses[task].items():
        drawn[video.name] = (times[video], {"truth": truth[video]})
        for method, chances in methods.items():
            run.predictions.timeline(task, method, video, frames[video], chances, phases)
            guess = drawn[video.name][1][method] = chances.argmax(1).cpu().numpy()
            if video in scored:
                results.setdefault(method, {})[video] = timeline_scores(truth[video], guess, phases)
    for method, scores in results.items():
        run.scores.add(task, method, scores.items())
    show(browse(f"{task} on {run.data}", drawn, phases))
run.lap("predict")

show(score_bars(run.scores.headline(), run.data, "phase_fill", "phase"))
run.scores.overview("phase_fill", "phase")

# %% [markdown]
# **Reported, on other data.** On pituitary surgery with seven phases, the paper reports accuracy
# 0.50 and F1 0.39 for MS-TCN, and 0.70 and 0.60 for SAHC. On Cholec80, with 40 training operations
# and a fine-tuned encoder, Ding et al. report accuracy 0.919 and Jaccard 0.799 offline.
#
# ## Where we depart from the paper
#
# - The paper fine-tunes its encoder on the clicked frames, and also tries SAHC. Neither is here.
# - It gates on a variance, without saying of what; we use Ding et al.'s deviation (equation 2).
# - It selects models on validation data; we keep the last epoch.
#
# To try next: `clicks_per_segment=2`, and a smaller `tau`.
#
# ## The answer

# %%
run.finish(splits[-1].train, source)
