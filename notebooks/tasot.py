# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # TASOT: phases and steps with no labels
#
# **Given a folder of operations and no labels, what is the timeline of each?**
#
# After Mohamed et al., *Multimodal Optimal Transport for Unsupervised Temporal Segmentation in
# Surgical Robotics* (arXiv:2602.24138), which adds text to Xu and Gould's ASOT (CVPR 2024). With
# features cached, expect under a minute on two CPU cores.

# %%
import math
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from sparsesurg import defaults
from sparsesurg.kernels.discriminant import evidence, moments, of_the_others
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.kernels.transport import transport
from sparsesurg.metrics.matching import legacy_f1, match
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.models.descriptor import Descriptor, rebin, standardise
from sparsesurg.models.text import Clip
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.progress import progress
from sparsesurg.pipeline.settings import Count, Positive, Share, Weight, Whole
from sparsesurg.study.captions import caption_at, read_captions
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.video import Video
from sparsesurg.views.charts import curves, heat, score_bars
from sparsesurg.views.pictures import examples, gallery
from sparsesurg.views.theme import show
from sparsesurg.views.timelines import browse

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("tasot")
seed: Whole = 0
device: str = "auto"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model

# Frames and text
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: Positive = defaults.SAMPLE_RATE
text_encoder: str = "timm/vit_base_patch32_clip_224.openai"

# What to look for
clusters: Whole = 0  # K for phases; 0 is as many as study.yaml lists, or else 7

# The paper's method
beta: Share = 0.8  # β, the share of the picture against the text
rho: Weight = 0.1  # ρ, the temporal prior
radius: Positive = 0.04  # r, as a share of the video
balanced: bool = False  # force clusters of equal length, as the authors' released runs do
alpha_train: Share = 0.3
alpha_test: Share = 0.6
epsilon_train: Positive = 0.07
epsilon_test: Positive = 0.04
lambda_train: Weight = 0.05
lambda_test: Weight = 0.01
frames_per_visit: Count = 256  # N
epochs: Count = 200
learning_rate: Positive = 1e-3

# Ours
glances: Count = 28  # how many independent looks an average cluster is worth
trust: Positive = 0.25  # in a linear model of other patients
starts: Count = 4

# %% [markdown]
# ## The videos
#
# Everything is fitted on the whole operations that are not marked `test`. No label reaches
# either method; of `study.yaml`, only the number of phases and steps is used.

# %%
run = Experiment("tasot", globals())
frames = {video: video.sample(sample_rate) for video in run.study.videos if video.whole}
training = [video for video in frames if video.split != "test" and run.trains]
if not frames or (run.trains and not training):
    run.skip("Add a complete operation to `videos/`, not marked `test` or `whole` false.")

listed = {task: len(run.study.declared[f"{task}s"]) for task in ("phase", "step")}
sizes = {"phase": clusters or listed["phase"] or 7, "step": listed["step"]}
sizes = run.model.recall("clusters", {task: k for task, k in sizes.items() if k})

run.features.prepare(frames, "frames", "parts")
times = {video: video.time_of(frames[video]) for video in frames}
streams = {video: [run.features.frames(video, frames[video])] for video in frames}
run.lap("features")

rows = {v.name: list(examples(run.study, v, frames[v], 6).values()) for v in list(frames)[:3]}
show(gallery(f"From start to end, in {run.data}", rows))

# %% [markdown]
# Where the study has captions, each frame also takes the CLIP embedding of the caption that covers
# it. Without them the method is visual only, which is $\beta = 1$.

# %%
captions = {video: read_captions(run.study, video) for video in frames}
if run.model.agree("text", text_encoder if all(captions.values()) and beta < 1 else ""):
    embed = Clip(text_encoder, run.device)
    for video, said in captions.items():
        sentences = embed([caption.text for caption in said])
        streams[video].append(sentences[caption_at(said, times[video])])
widths = [stream.shape[1] for stream in next(iter(streams.values()))]
mix = torch.tensor([beta, 1 - beta] if len(widths) == 2 else [1.0], device=run.device)
run.lap("text")

# %% [markdown]
# ## The paper's method
#
# ### Transport that respects time
#
# Given a cost $C_{ik}$ for putting frame $i$ of $N$ in cluster $k$ of $K$, find the plan $P$, with
# rows that sum to $1/N$, that minimises
#
# $$\frac{\alpha}{2} \langle VPA, P \rangle + (1 - \alpha) \langle C, P \rangle
#   + \lambda \, \text{KL}(P^\top 1 \,\|\, 1/K) - \varepsilon H(P). \qquad (1)$$
#
# $V$ marks frames less than $rN$ apart and $A$ marks different clusters, so the first term charges
# for neighbours that disagree. The third keeps any cluster from taking everything. On a noisy toy
# with three stretches, the first term is what turns speckle into segments.

# %%
noisy = 0.5 * torch.rand(120, 3) + 0.25 * (1 - one_hot(torch.arange(120) // 40))
plans = {
    f"plan, α = {alpha}": transport(noisy, alpha=alpha, radius=0.08, epsilon=0.04, balance=0.05).T
    for alpha in (0, 0.6)
}
show(heat("A cost, and two plans for it", {"cost": noisy.T, **plans}, "frame", "cluster"))

# %% [markdown]
# ### Heads, prototypes and the cost
#
# One small network for each stream maps it to a unit vector: $u_i$ for the picture and $v_i$ for
# the text. Cluster $k$ is a unit prototype $a_k$, and a weak prior expects the clusters in order:
#
# $$C_{ik} = \beta (1 - u_i \cdot a_k) + (1 - \beta)(1 - v_i \cdot a_k)
#   + \rho \, |i/N - k/K|. \qquad (2)$$


# %%
def head(inputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, 512), nn.ReLU(), nn.Linear(512, 128), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(128, 40))


class Tasot(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(map(head, widths))
        self.prototypes = nn.Parameter(torch.randn(count, 40))

    def forward(self, video: Video, chosen: Tensor | slice) -> Tensor:
        """(N, 40): β u + (1 − β) v, for the chosen frames."""
        inputs = (standardise(x[chosen]) / math.sqrt(x.shape[1]) for x in streams[video])
        units = [normalize(layers(x)) for layers, x in zip(self.heads, inputs, strict=True)]
        return torch.stack(units, -1) @ mix

    def plan(self, mixed: Tensor, alpha: float, epsilon: float, balance: float) -> Tensor:
        """(N, K): equation 1, solved for the cost of equation 2."""
        i, k = (
            torch.arange(n, device=mixed.device) / n for n in (len(mixed), len(self.prototypes))
        )
        cost = 1 - mixed @ normalize(self.prototypes).T + rho * (i[:, None] - k).abs()
        balance = math.inf if balanced else balance
        return transport(cost, alpha=alpha, radius=radius, epsilon=epsilon, balance=balance)


# %% [markdown]
# ### Self-training
#
# Each visit draws one frame from each of $N$ equal stretches of a video. The plan $Q = NP$ then
# serves as the label for the fused embedding $z_i$, the unit vector along
# $\beta u_i + (1 - \beta) v_i$:
#
# $$L = -\frac{1}{N} \sum_{i,k} Q_{ik} \log \text{softmax}_k (z_i \cdot a_k / 0.1). \qquad (3)$$
#
# The prototypes start as k-means centres of the untrained embedding.


# %%
def draw(video: Video) -> Tensor:
    """One frame from each stretch; all the frames of a shorter video."""
    length = len(frames[video])
    edges = np.linspace(0, length, min(frames_per_visit, length) + 1).astype(int)
    return torch.from_numpy(run.rng.integers(edges[:-1], edges[1:]))


def self_train(model: Tasot, title: str) -> list[float]:
    """Fit the heads and the prototypes, and give each epoch's loss."""
    if not start_from:
        with torch.no_grad():
            z = torch.cat([normalize(model(video, draw(video))) for video in training]).cpu()
            means = KMeans(min(len(model.prototypes), len(z)), random_state=seed).fit(z)
            model.prototypes[: len(z)] = torch.from_numpy(means.cluster_centers_)
    optimiser = torch.optim.Adam(model.parameters(), learning_rate, weight_decay=1e-4, fused=True)
    losses = torch.zeros(epochs, device=run.device)
    for epoch in progress(range(epochs), title):
        for video in run.rng.permutation(training):
            mixed = model(video, draw(video))
            plan = model.plan(mixed, alpha_train, epsilon_train, lambda_train)
            log_chances = (normalize(mixed) @ normalize(model.prototypes).T / 0.1).log_softmax(1)
            loss = -(plan * log_chances).sum(1).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses[epoch] += loss.detach() / len(training)
    return losses.tolist()


# %% [markdown]
# A whole video is then decoded at once, with a stronger temporal term. The baseline beside it cuts
# the video into $K$ equal parts without looking at it.

# %%
found, losses = {task: {} for task in sizes}, {}  # task: method: video: (T, K) chances
for task, count in sizes.items():
    model = run.model.restore(f"paper {task}", Tasot(count)).to(run.device)
    losses[task] = self_train(model, f"paper: {task}s") if training else []
    run.model.keep(**{f"paper {task}": model})
    found[task]["equal_split"] = {
        video: one_hot(torch.arange(len(own)) * count // len(own), count).float()
        for video, own in frames.items()
    }
    with torch.no_grad():
        plans = (
            model.plan(model(v, slice(None)), alpha_test, epsilon_test, lambda_test) for v in frames
        )
        found[task]["paper"] = {v: normalize(p, p=1) for v, p in zip(frames, plans, strict=True)}
run.lap("paper")
show(curves("Self-training", losses, "epoch", "loss (nats)"))

# %% [markdown]
# ## Ours
#
# Self-training can make any cut of a video look right, because the heads learn that very video.
# A phase, though, is something that **other operations** go through too, in much the same order.
# So we look for the ordered cut that each video's pictures predict best through a model of the
# other videos.
#
# Frames are described by their feature and by the visual words among their parts, and every video
# is averaged into the same number of bins. A linear discriminant, fitted to the other videos' soft
# clusters, gives each bin the evidence $e_{tk} = \log p(k \mid x_t) / p(k)$. With their durations
# as the prior, the score of a video sums over all ordered cuts $s$:
#
# $$S = \log \sum_s p(s) \exp \sum_t e_{t, s_t}. \qquad (4)$$
#
# A bin can earn at most $\log 1/p(k)$. So $S$ behaves like a cross-validated mutual information,
# and a few odd frames can't buy a cluster of their own.


# %%
def align(points: Tensor, soft: Tensor, steps: int, strength: float = 1) -> tuple[Tensor, ...]:
    """Re-cut (videos, bins, D) points from (..., videos, bins, K) soft clusters. Also S and e."""
    for _ in range(steps):
        support = evidence(points, of_the_others(moments(points, soft), -3), trust)
        durations = of_the_others(soft.sum(-2), -2) / max(len(points) - 1, 1)
        soft, score = ordered_posterior(strength * support, durations)
    return soft, score.sum(-1), support


# %% [markdown]
# Started from $K$ equal parts, this stays near them: a short phase is never found. So we start with
# two to three times too many clusters, and merge neighbours, each time the pair whose merging keeps
# $S$ highest. Of several such starts, the one with the highest $S$ wins.


# %%
def merge(soft: Tensor, k: int) -> Tensor:
    """Join clusters k and k + 1."""
    return torch.cat([soft[..., :k], soft[..., k : k + 2].sum(-1, True), soft[..., k + 2 :]], -1)


def likely_merges(soft: Tensor, support: Tensor) -> list[int]:
    """The four neighbours whose merging loses the least evidence, with the cuts held still."""
    share = soft.mean((0, 1)) + 1e-6
    chance, earned = support + share.log(), soft * support
    joint = chance[..., :-1].logaddexp(chance[..., 1:]) - (share[:-1] + share[1:]).log()
    lost = earned[..., :-1] + earned[..., 1:] - (soft[..., :-1] + soft[..., 1:]) * joint
    return lost.sum((0, 1)).argsort()[:4].tolist()


def discover(points: Tensor, count: int, first: int) -> tuple[Tensor, ...]:
    """From `first` equal parts down to `count` clusters."""
    videos, bins, _ = points.shape
    soft = one_hot(torch.arange(bins) * first // bins, first).to(points).expand(videos, -1, -1)
    soft, score, support = align(points, align(points, soft, 4, strength=1 / 3)[0], 4)
    while soft.shape[-1] > count:
        trials = torch.stack([merge(soft, k) for k in likely_merges(soft, support)])
        trials, scores, _ = align(points, trials, 1)
        soft, score, support = align(points, trials[scores.argmax()], 3)
    return soft, score, support


# %% [markdown]
# Real operations skip and repeat phases. The final timeline therefore comes from a hidden Markov
# model that prefers the discovered order, but leaves it where the evidence is strong.


# %%
class Ordered(nn.Module):
    """A descriptor, and the moments of a linear discriminant of the discovered clusters."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.descriptor, self.count, self.bins = Descriptor(widths[0]), count, glances * count
        self.register_buffer("summed", torch.zeros((self.descriptor.width + count,) * 2))

    def describe(self, video: Video) -> Tensor:
        return rebin(self.descriptor(*run.features.seen(video, frames[video])), self.bins)

    def decode(self, support: Tensor) -> Tensor:
        shares = normalize(self.summed[-self.count :, -self.count :].sum(0), p=1, dim=0)
        order = torch.eye(self.count + 2, device=support.device).roll(1, 1) + 1e-3  # start, K, end
        changes, first, last = order[1:-1, 1:-1], order[0, 1:-1], order[1:-1, -1]
        return markov_posterior(support / 2, shares * self.bins, changes, first, last)


def learn_ours(model: Ordered, videos: Sequence[Video]) -> dict[Video, Tensor]:
    """Fit the model, and give each video's evidence from the others."""
    if not start_from:
        model.descriptor.fit(lambda v: run.features.seen(v, frames[v]), videos, model.bins)
    points = torch.stack([model.describe(video) for video in videos])
    if start_from:
        soft = torch.stack([model.decode(evidence(x, model.summed, trust)) for x in points])
        soft, _, support = align(points, soft, 4)
    else:
        firsts = np.linspace(2 * model.count, 3 * model.count, starts).astype(int).tolist()
        trials = (discover(points, model.count, first) for first in firsts)
        soft, _, support = max(trials, key=lambda trial: trial[1])
    model.summed += moments(points, soft).sum(0)
    return dict(zip(videos, support, strict=True))


for task, count in sizes.items():
    model = run.model.restore(f"ours {task}", Ordered(count)).to(run.device)
    support = learn_ours(model, training) if training else {}
    support |= {
        v: evidence(model.describe(v), model.summed, trust) for v in frames if v not in support
    }
    found[task]["ours"] = {v: rebin(model.decode(support[v]), len(frames[v])) for v in frames}
    run.model.keep(**{f"ours {task}": model})
run.lap("ours")

# %% [markdown]
# ## Results
#
# Clusters have numbers, not names, and are written that way. To score them, the Hungarian algorithm
# pairs clusters with classes so that the most frames agree: once for all the scored videos
# (`global`, the headline), or anew for each (`per_video`, which is kinder). The test videos are
# scored if they have labels, and otherwise all that do.


# %%
def score(task: str, method: str, truth: dict[Video, np.ndarray]) -> np.ndarray:
    """Add a method's scores at both matching levels, and give the global matching."""
    names, count = class_names(run.study, task), sizes[task]
    guess = {video: found[task][method][video].argmax(1).cpu().numpy() for video in truth}
    meaning = match(list(truth.values()), list(guess.values()), count)
    named = {video: meaning[guess[video]] for video in truth}
    scores = {video: timeline_scores(truth[video], named[video], names) for video in truth}
    run.scores.add(task, method, scores.items(), "global")
    legacy = legacy_f1(list(truth.values()), list(named.values()))
    run.scores.add_pooled(task, method, {"legacy_f1": legacy}, "global")
    for video, real in truth.items():
        own = match([real], [guess[video]], count)[guess[video]]
        scores[video] = timeline_scores(real, own, names) | {"legacy_f1": legacy_f1([real], [own])}
    run.scores.add(task, method, scores.items(), "per_video")
    return meaning


for task, methods in found.items():
    truth = {video: timeline(run.study, video, task, frames[video]) for video in frames}
    truth = {video: real for video, real in truth.items() if real.max() >= 0}
    scored = {video: real for video, real in truth.items() if video.split == "test"} or truth
    drawn = {v.name: (times[v], {"truth": truth[v]} if truth else {}) for v in scored or frames}
    for method, chances in methods.items():
        meaning = score(task, method, scored) if scored else np.arange(sizes[task])
        for video in frames:
            run.predictions.timeline(task, method, video, frames[video], chances[video])
            if video.name in drawn:
                drawn[video.name][1][method] = meaning[chances[video].argmax(1).cpu().numpy()]
    names = class_names(run.study, task) if scored else [f"cluster {k}" for k in meaning]
    show(browse(f"Discovered {task}s in {run.data}", drawn, names))
run.lap("score")

show(score_bars(run.scores.headline(), run.data, *sizes))
run.scores.overview(*sizes)

# %% [markdown]
# **Reported, on other data.** The paper's F1, `legacy_f1` here, is 0.507 on Cholec80 and 0.432 on
# AutoLaparo. It asks only whether most of each true segment is right, and never counts the
# predicted segments.
#
# ## Where we depart from the paper
#
# - The paper describes unbalanced transport, while the authors' released runs are balanced. The
#   default follows the paper; `balanced=true` follows the runs.
# - The solver's step is capped, because the published rule can explode on long videos.
# - A video shorter than $N$ frames is used whole, not padded.
#
# ## The answer

# %%
run.finish()
