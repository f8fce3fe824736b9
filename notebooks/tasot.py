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
# features and captions cached, expect under a minute on two CPU cores for the phantom. Captioning
# adds about ten seconds for each hour of video, or six minutes with `captioner=vlm`.

# %%
import math
from collections import deque
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ot
import pandas as pd
import torch
from IPython.display import display
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from sparsesurg import defaults
from sparsesurg.captioning.features import text_features
from sparsesurg.captioning.videos import caption_videos, pick_captioner
from sparsesurg.errors import InputError
from sparsesurg.evaluation.clusters import global_scores, matched, per_video_scores
from sparsesurg.kernels.discriminant import evidence, moments, of_the_others
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.kernels.transport import transport
from sparsesurg.metrics.timelines import segments
from sparsesurg.models.descriptor import Descriptor, principal_axes, rebin, standardise
from sparsesurg.models.text import CLIP
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.links import write_suggestions
from sparsesurg.pipeline.naming import Clusters, read_names, write_names
from sparsesurg.pipeline.settings import Count, CountOrAuto, Positive, Several, Share, Weight, Whole
from sparsesurg.progress import progress
from sparsesurg.speed.gpu import forget_gradients, replayed
from sparsesurg.study.captions import write_captions
from sparsesurg.study.folder import groups
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.video import Video
from sparsesurg.views.charts import curves, heat, score_bars
from sparsesurg.views.naming import cluster_gallery, cluster_table, name_boxes
from sparsesurg.views.pictures import examples, gallery
from sparsesurg.views.theme import show, slides
from sparsesurg.views.timelines import browse

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("tasot")
seed: Whole = 0
device: str = "auto"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model
state: str = ""  # the folder for the clusters' names; by default state/<study>

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: Positive = defaults.SAMPLE_RATE

# Text
captioner: str = "clip"  # or vlm, both local; gemini, openai; none. A study's own files always win
caption_model: str = ""  # by default, the captioner's usual one
caption_url: str = ""  # of a server; its key comes from the environment
caption_frames: Count = 60  # sent to a server for each window
text_encoder: str = CLIP  # an open_clip model
second_text_encoder: str = ""  # a transformers model, such as Gemma, beside or instead of that

# What to look for
clusters: CountOrAuto = 0  # K for phases; 0 is as many as study.yaml lists, or else auto
step_clusters: Whole = 0  # K for steps; 0 is as many as study.yaml lists, or else no steps
group_by: str = ""  # a column of videos.csv, such as the centre, to score separately

# The paper's method
beta: Share = 0.8  # β, the share of the picture against the text; 1 uses no text at all
concatenate: bool = False  # one head on both features, instead of one each
rho: Weight = 0.1  # ρ, the temporal prior
radius: Positive = 0.04  # r, as a share of the video
balanced: bool = True  # clusters of equal length, as in the authors' released runs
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
text_margin: Weight = 0.1  # by how much the text must raise the score to be used
most_clusters: Several = 20  # that auto considers

# %% [markdown]
# ## The videos
#
# Everything is fitted on the whole operations that are not marked `test`. No label reaches either
# method; of `study.yaml`, they use only the number of phases and steps.

# %%
run = Experiment("tasot", globals())
frames = {video: video.sample(sample_rate) for video in run.study.videos if video.whole}
training = [video for video in frames if video.split != "test" and run.trains]
if not frames or (run.trains and not training):
    run.skip("Add a complete operation to `videos/`, not marked `test` or `whole` false.")
grouped, names_folder = groups(run.study, group_by), run.state
narrator = pick_captioner(captioner, caption_model, caption_url, caption_frames, run.device)
read_names(names_folder)  # a fault in it should stop us now, not after training

run.features.prepare(frames, "frames", "parts")
times = {video: video.time_of(frames[video]) for video in frames}
pictures = {video: run.features.frames(video, frames[video]) for video in frames}  # (T, D)
run.lap("features")

rows = {v.name: list(examples(run.study, v, frames[v], 6).values()) for v in list(frames)[:3]}
show(gallery(f"From start to end, in {run.data}", rows))

# %% [markdown]
# ## The text
#
# Each video is cut into windows of 300 seconds, and a vision-language model describes each window
# as a few timed segments. It is told the procedure's name, and nothing of its phases. By default no
# frame leaves this machine: CLIP picks each segment's words from fixed lists. Every reply is cached
# as it arrives. The phantom comes with captions, which are SmolVLM2's own, unedited.
#
# A frame then takes the embedding of the caption that covers it. Where a window failed, the frames
# stay, without text, and are judged by their pictures alone.

# %%
encoders = run.model.recall("text encoders", [text_encoder, second_text_encoder])
beta, concatenate = run.model.recall("beta", beta), run.model.recall("concatenate", concatenate)
captions, failures = {video: [] for video in frames}, []
if beta < 1 and any(encoders):
    with torch.random.fork_rng([]):  # loading a captioner draws numbers, and a cached one doesn't
        captions, failures = caption_videos(run.study, list(frames), narrator)
for video in filter(captions.get, frames):
    write_captions(run.out / "captions", video, captions[video])
run.lap("captions")

has_text = run.model.recall("text", any(captions[video] for video in training))
if beta == 0 and not has_text:
    raise InputError("beta=0 uses only text, but there is none. Name a captioner, or raise beta.")
texts = text_features(captions, times, *encoders, run.device) if has_text else {}  # (T, E)
distinct = {video: own.unique(dim=0, return_inverse=True) for video, own in texts.items()}
silent = sum(int((~own.any(1)).sum()) for own in texts.values())
run.lap("text")

said = [(v.name, c.start, c.end, c.text) for v in frames for c in captions[v]]
pd.options.display.max_colwidth = 200
said = pd.DataFrame(said, columns=["video", "start (s)", "end (s)", "caption"])
print(f"{len(said)} captions, {said.caption.nunique()} of them different.", *failures, sep="\n")
said[:: 1 + len(said) // 6]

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
# with three stretches, the first term is what turns speckle into segments. Plain transport, solved
# here by POT, is the case $\alpha = 0$.


# %%
def plain_transport(cost: Tensor) -> Tensor:
    """Equation 1 without its temporal term."""
    rows, columns = (np.full(n, 1 / n) for n in cost.shape)
    strictness = (math.inf, math.inf if balanced else lambda_test + 1e-9)
    plan = ot.sinkhorn_unbalanced(
        rows, columns, cost.cpu().double().numpy(), epsilon_test, strictness
    )
    return torch.from_numpy(plan * len(cost)).to(cost)


noise = torch.rand(120, 3, generator=torch.Generator().manual_seed(0))
toy = 0.5 * noise + 0.2 * (1 - one_hot(torch.arange(120) // 40))
figures = {}
for alpha, reach in [(0.6, 0.08), (0.6, 0.01), (0.6, 0.4), (0.3, 0.08), (0.1, 0.08)]:
    plan = transport(toy, alpha=alpha, radius=reach, epsilon=0.04, balance=0.05)
    panels = {"cost": toy.T, "plain transport": plain_transport(toy).T, "equation 1": plan.T}
    figures[f"α {alpha}, r {reach}"] = heat("A cost, and two plans", panels, "frame", "cluster")
show(slides(figures))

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


def scaled(stream: Tensor, repeats: Tensor | None = None) -> Tensor:
    """Standardised over the drawn frames, to about unit length."""
    return standardise(stream, repeats) / math.sqrt(stream.shape[1])


class Tasot(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        widths = [next(iter(stream.values())).shape[1] for stream in (pictures, texts) if stream]
        self.heads = nn.ModuleList(map(head, [sum(widths)] if concatenate else widths))
        self.prototypes = nn.Parameter(torch.randn(count, 40))

    def forward(
        self, video: Video, chosen: Tensor | slice = slice(None), mute: bool = False
    ) -> Tensor:
        """(N, 40): β u + (1 − β) v for the chosen frames, or u where there is no text."""
        if len(self.heads) == 1:
            inputs = [scaled(stream[video][chosen]) for stream in (pictures, texts) if stream]
            return normalize(self.heads[0](torch.cat(inputs, 1)))
        u = normalize(self.heads[0](scaled(pictures[video][chosen])))
        v, worded = self.read(video, chosen)
        return u.lerp(v, (0.0 if mute else 1 - beta) * worded)

    def read(self, video: Video, chosen: Tensor | slice) -> tuple[Tensor, Tensor]:
        """v, and which frames have any text. Frames share captions, so each is read only once."""
        sentences, said = distinct[video][0], distinct[video][1][chosen]
        repeats = one_hot(said, len(sentences)).sum(0)
        v = normalize(self.heads[1](scaled(sentences, repeats)))
        return v.index_select(0, said), sentences.any(1, keepdim=True)[said]

    def cost(self, mixed: Tensor) -> Tensor:
        """(N, K): equation 2."""
        i, k = (torch.arange(n, device=run.device) / n for n in (len(mixed), len(self.prototypes)))
        return (1 - mixed @ normalize(self.prototypes).T + rho * (i[:, None] - k).abs()).detach()


def solve(cost: Tensor, alpha: float, epsilon: float, balance: float) -> Tensor:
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
    return run.send(run.rng.integers(edges[:-1], edges[1:]))


def visit(model: Tasot, video: Video, chosen: Tensor) -> Tensor:
    """Equation 3, with its gradients left in the model."""
    mixed = model(video, chosen)
    plan = solve(model.cost(mixed), alpha_train, epsilon_train, lambda_train)
    log_chances = (normalize(mixed) @ normalize(model.prototypes).T / 0.1).log_softmax(1)
    (loss := -(plan * log_chances).sum(1).mean()).backward()
    return loss.detach()


def self_train(model: Tasot, title: str) -> list[float]:
    """Fit the heads and the prototypes, and give each epoch's loss."""
    if not start_from:
        with torch.no_grad():
            z = torch.cat([normalize(model(video, draw(video))) for video in training]).cpu()
            means = KMeans(min(len(model.prototypes), len(z)), random_state=seed).fit(z)
            model.prototypes[: len(z)] = run.send(means.cluster_centers_)
    optimiser = torch.optim.Adam(model.parameters(), learning_rate, weight_decay=1e-4, fused=True)
    losses, step = torch.zeros(epochs, device=run.device), replayed(visit, run.device)
    for epoch in progress(range(epochs), title):
        for video in run.rng.permutation(training):
            forget_gradients(optimiser, run.device)
            losses[epoch] += step(model, video, draw(video)) / len(training)
            optimiser.step()
    return losses.tolist()


# %% [markdown]
# A whole video is then decoded at once, with a stronger temporal term.


# %%
def decode(cost: Tensor) -> Tensor:
    return normalize(solve(cost, alpha_test, epsilon_test, lambda_test), p=1)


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
# and a few odd frames can't buy a cluster of their own. It takes three or more operations to work
# well; a lone one has only itself to be compared with.


# %%
class Cut(NamedTuple):
    soft: Tensor  # (..., videos, bins, K)
    score: Tensor  # S, summed over the videos
    support: Tensor  # e, shaped like `soft`


def align(points: Tensor, soft: Tensor, steps: int, strength: float = 1) -> Cut:
    """Cut (videos, bins, D) points again and again, each video by a model of the others."""
    for _ in range(steps):
        support = evidence(points, of_the_others(moments(points, soft), -3), trust)
        durations = of_the_others(soft.sum(-2), -2) / max(len(points) - 1, 1)
        soft, score = ordered_posterior(strength * support, durations)
    return Cut(soft, score.sum(-1), support)


# %% [markdown]
# Started from $K$ equal parts, this stays near them: a short phase is never found. So we start with
# two to three times too many clusters, and merge neighbours, each time the pair whose merging keeps
# $S$ highest. Of several such starts, the one with the highest $S$ wins. With dozens of clusters,
# as for steps, the first and easiest merges are made many at a time.


# %%
def merge(soft: Tensor, k: int) -> Tensor:
    """Join clusters k and k + 1."""
    return torch.cat([soft[..., :k], soft[..., k : k + 2].sum(-1, True), soft[..., k + 2 :]], -1)


def likely_merges(soft: Tensor, support: Tensor) -> list[int]:
    """The neighbours, by how little evidence their merging loses with the cuts held still."""
    share = soft.mean((0, 1)) + 1e-6
    chance, earned = support + share.log(), soft * support
    joint = chance[..., :-1].logaddexp(chance[..., 1:]) - (share[:-1] + share[1:]).log()
    lost = earned[..., :-1] + earned[..., 1:] - (soft[..., :-1] + soft[..., 1:]) * joint
    return lost.sum((0, 1)).argsort().tolist()


def merge_many(cut: Cut, count: int) -> Tensor:
    """Join the likeliest pairs that share no cluster."""
    pairs = []
    for k in likely_merges(cut.soft, cut.support):
        pairs += [k] * all(abs(k - other) > 1 for other in pairs)
    return reduce(merge, sorted(pairs[:count], reverse=True), cut.soft)


def shrink(points: Tensor, first: int, careful: int, last: int) -> Iterator[Cut]:
    """From `first` equal parts, the cut at each number of clusters from `careful` to `last`."""
    videos, bins, _ = points.shape
    soft = one_hot(torch.arange(bins) * first // bins, first).to(points).expand(videos, -1, -1)
    cut = align(points, align(points, soft, 4, strength=1 / 3).soft, 4)
    while (surplus := cut.soft.shape[-1] - max(careful, 40)) > 0:
        cut = align(points, merge_many(cut, 1 + surplus // 3), 3)
    yield cut
    while cut.soft.shape[-1] > last:
        merges = [merge(cut.soft, k) for k in likely_merges(cut.soft, cut.support)[:4]]
        trials = align(points, torch.stack(merges), 1)
        yield (cut := align(points, trials.soft[trials.score.argmax()], 3))


def discover(points: Tensor, count: int) -> Cut:
    firsts = np.linspace(2 * count, 3 * count, starts).astype(int).tolist()
    ends = (deque(shrink(points, first, count + 8, count), maxlen=1)[0] for first in firsts)
    return max(ends, key=lambda cut: cut.score)


# %% [markdown]
# Text has to earn its place. We search twice, with the pictures alone and with the text's main
# directions beside them, and keep the text only if it clearly raises $S$. Since $S$ is measured
# across patients, constant or random captions barely move it, and the result is then exactly that
# of the pictures.
#
# Real operations skip and repeat phases. The final timeline therefore comes from a hidden Markov
# model that prefers the discovered order, but leaves it where the evidence is strong.


# %%
class Ordered(nn.Module):
    """A description of frames, and a linear discriminant of the discovered clusters."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count, self.bins = count, glances * count
        self.descriptor = Descriptor(next(iter(pictures.values())).shape[1])
        text_width = next(iter(texts.values())).shape[1] if texts else 0
        self.register_buffer("text_axes", torch.zeros(text_width, 16))
        self.register_buffer("width", torch.tensor(self.descriptor.width))  # 16 more, with text
        self.register_buffer("summed", torch.zeros((self.descriptor.width + 16 + count,) * 2))

    def words(self, video: Video) -> Tensor:
        return rebin(scaled(texts[video]), self.bins)

    def describe(self, video: Video) -> Tensor:
        """(bins, 80): the picture's 64 numbers, then the text's 16."""
        seen = rebin(self.descriptor(*run.features.seen(video, frames[video])), self.bins)
        return torch.cat(
            [seen, self.words(video) @ self.text_axes if texts else 0 * seen[:, :16]], 1
        )

    def look(self) -> Tensor:
        """Learn to describe frames, and describe the training videos."""
        if not start_from:
            self.descriptor.fit(lambda v: run.features.seen(v, frames[v]), training, self.bins)
        if texts and not start_from:
            self.text_axes = principal_axes(torch.cat([self.words(v) for v in training]), 16)
        points = torch.stack([self.describe(video) for video in training])
        seen, said = (part.square().mean().sqrt() for part in points.split(64, -1))
        if said > 0 and not start_from:  # the text's numbers speak as loudly as the picture's
            self.text_axes *= seen / said
            points[..., 64:] *= seen / said
        return points

    def support(self, points: Tensor) -> Tensor:
        used = [*range(self.width), *range(-self.count, 0)]
        return evidence(points[:, : self.width], self.summed[used][:, used], trust)

    def decode(self, support: Tensor) -> Tensor:
        shares = normalize(self.summed[-self.count :, -self.count :].sum(0), p=1, dim=0)
        order = torch.eye(self.count + 2, device=run.device).roll(1, 1) + 1e-3  # start, K, end
        changes, first, last = order[1:-1, 1:-1], order[0, 1:-1], order[1:-1, -1]
        return markov_posterior(support / 2, shares * self.bins, changes, first, last)


# %%
def learn_ours(model: Ordered) -> tuple[Tensor, float | None]:
    """Each training video's evidence from the others, and the share by which text changed S."""
    points, gain = model.look(), None
    if start_from:
        soft = torch.stack([model.decode(model.support(own)) for own in points])
        cut = align(points[..., : model.width], soft, 4)
    else:
        cut = discover(points[..., : model.width], model.count)
    if points[..., 64:].any() and not start_from and len(training) > 1:
        worded = discover(points, model.count)
        gain = float((worded.score - cut.score) / cut.score.abs().clamp(min=1))
        if gain > text_margin:
            cut, model.width = worded, model.width + 16
    model.summed += moments(points, cut.soft).sum(0)
    return cut.support, gain


# %% [markdown]
# ### How many clusters?
#
# The paper has to be told $K$. Merging passes through every number of clusters, so we can ask where
# they stop paying. A cut holds $H$ nats a bin, the entropy of its clusters' shares, and $S$ is the
# part that other operations confirm. Separating two real phases raises both. Cutting one phase in
# two raises only $H$. We take the knee: the $K$ that lies furthest above the straight line from
# no cut at all to the finest one.


# %%
def estimate_count() -> int:
    torch.manual_seed(seed)
    model = Ordered((most_clusters + 1) // 2).to(run.device)
    points, best = model.look()[..., : model.width], {}
    for first in np.linspace(1.5 * most_clusters, 2 * most_clusters, starts).astype(int).tolist():
        for soft, score, _ in shrink(points, first, most_clusters, 2):
            held = torch.special.entr(soft.mean((0, 1))).sum()
            trial = (float(score) / points[..., 0].numel(), float(held))
            best[soft.shape[-1]] = max(trial, best.get(soft.shape[-1], trial))
    counts = range(2, most_clusters + 1)
    confirmed, held = np.array([best[count] for count in counts]).T
    surplus = confirmed - held * max(confirmed[-1] / max(held[-1], 1e-6), 0)
    lines = {"S": confirmed, "S above the line": surplus}
    show(curves("How many clusters pay?", lines, "K", "nats a bin", list(counts)))
    return counts[surplus.argmax()]


listed = {task: len(run.study.declared[f"{task}s"]) for task in ("phase", "step")}
sizes = {"phase": clusters or listed["phase"] or "auto", "step": step_clusters or listed["step"]}
if sizes["phase"] == "auto" and not run.model.source:
    sizes["phase"] = estimate_count()
sizes = run.model.recall("clusters", {task: count for task, count in sizes.items() if count})
run.lap("estimate K")
print(", ".join(f"{count} {task}s" for task, count in sizes.items()))

# %% [markdown]
# ## Fit both
#
# Beside them stand the paper's own cost under plain transport, and a baseline that cuts each video
# into $K$ equal parts without looking at it.


# %%
def equal_split(video: Video, count: int) -> Tensor:
    return one_hot(torch.arange(len(frames[video])) * count // len(frames[video]), count).float()


found = {}  # task: method: video: (T, K) chances
costs, muted, losses, gains = {}, {}, {}, {}
for task, count in sizes.items():
    torch.manual_seed(seed)
    paper = run.model.restore(f"paper {task}", Tasot(count)).to(run.device)
    losses[task] = self_train(paper, f"paper: {task}s") if training else []
    run.lap("self-training")
    costs[task] = {video: paper.cost(paper(video)) for video in frames}
    if len(paper.heads) == 2:
        muted[task] = {video: decode(paper.cost(paper(video, mute=True))) for video in frames}
    run.lap("paper")

    torch.manual_seed(seed)
    ours = run.model.restore(f"ours {task}", Ordered(count)).to(run.device)
    from_others, gains[task] = learn_ours(ours) if training else ([], None)
    support = dict(zip(training, from_others, strict=True))
    support |= {v: ours.support(ours.describe(v)) for v in frames if v not in support}
    found[task] = {
        "equal_split": {video: equal_split(video, count) for video in frames},
        "plain_transport": {video: plain_transport(cost) for video, cost in costs[task].items()},
        "paper": {video: decode(cost) for video, cost in costs[task].items()},
        "ours": {video: rebin(ours.decode(support[video]), len(frames[video])) for video in frames},
    }
    run.model.keep(**{f"paper {task}": paper, f"ours {task}": ours})
    run.lap("ours")
show(curves("The paper's self-training", losses, "epoch", "loss (nats)"))

# %% [markdown]
# ## Results
#
# Clusters have numbers, not names, and are written that way. To score them, the Hungarian algorithm
# pairs clusters with classes so that the most frames agree: once for all the scored videos
# (`global`, the headline), or anew for each (`per_video`, which is kinder). The test videos are
# scored if they have labels, and otherwise all that do. Scores are averaged over videos.


# %%
def labels_of(chances: dict[Video, Tensor]) -> dict[Video, np.ndarray]:
    return {video: own.argmax(1).cpu().numpy() for video, own in chances.items()}


def score(task: str, method: str, guess: dict[Video, np.ndarray]) -> None:
    names = class_names(run.study, task)
    each, pooled = global_scores(scored[task], guess, names)
    run.scores.add(task, method, each, "global")
    run.scores.add_pooled(task, method, pooled, "global")
    if task == "phase" and method != "plain_transport":
        run.budgets.add(task, "no labels", 0, method, each)
    run.scores.add(task, method, per_video_scores(scored[task], guess, names), "per_video")
    for group, videos in grouped.items():
        run.scores.add(task, method, [one for one in each if one[0] in videos], f"global, {group}")


scored = {}
for task, methods in found.items():
    truth = {video: timeline(run.study, video, task, frames[video]) for video in frames}
    truth = {video: real for video, real in truth.items() if real.max() >= 0}
    scored[task] = {video: real for video, real in truth.items() if video.split == "test"} or truth
    drawn = {v: {"truth": scored[task][v]} if truth else {} for v in scored[task] or frames}
    for method, chances in methods.items():
        for video in frames:
            run.predictions.timeline(task, method, video, frames[video], chances[video])
        guess = labels_of(chances)
        if truth:
            score(task, method, guess)
        for video, labels in (matched(scored[task], guess) if truth else guess).items():
            drawn[video][method] = labels
    names = class_names(run.study, task) if truth else [f"cluster {k}" for k in range(sizes[task])]
    ribbons = {video.name: (times[video], rows) for video, rows in drawn.items()}
    show(browse(f"Discovered {task}s in {run.data}", ribbons, names))
show(score_bars(run.scores.headline(), run.data, *sizes))

# %% [markdown]
# The paper's best results give each video its own number of classes, counted from its labels. That
# is an **oracle**, so it is scored apart and never written as a prediction.
#
# > **Our choice.** The paper doesn't say how. We keep each video's largest clusters, and decode it
# > again.

# %%
for task, truth in scored.items():
    oracle = {"equal_split": {}, "paper": {}, "ours": {}}
    for video, real in truth.items():
        count = len(np.unique(real[real >= 0]))
        paper, ours = (found[task][method][video] for method in ("paper", "ours"))
        kept = [own.sum(0).argsort(descending=True)[:count] for own in (paper, ours)]
        oracle["equal_split"][video] = equal_split(video, count)
        oracle["paper"][video] = decode(costs[task][video][:, kept[0]])
        oracle["ours"][video] = ours[:, kept[1]]
    for method, chances in oracle.items():
        each = per_video_scores(truth, labels_of(chances), class_names(run.study, task))
        run.scores.add(task, method, each, "per_video, oracle K")
run.lap("score")
run.scores.overview(*sizes)

# %% [markdown]
# Any gap from `plain_transport` to `paper` is the temporal term's doing. Look for it in `edit` and
# `f1@k`, which count segments.
#
# ### Why every table has the equal split
#
# Operations run in much the same order, so the clock alone lands in the right phase much of the
# time, and the matching then gives each part its best name for free. The paper's metric,
# `legacy_f1`, is kinder still: it asks only whether most of each true segment is right, and never
# counts the predicted segments. On the paper's own test splits:
#
# | `legacy_f1` | Cholec80 | AutoLaparo | Bern phases | Strasbourg phases |
# |---|---|---|---|---|
# | TASOT, as reported | 0.507 | 0.432 | 0.271 | 0.523 |
# | equal split, global matching | 0.402 | 0.549 | 0.265 | 0.352 |
# | equal split, per video | 0.646 | 0.649 | 0.436 | 0.586 |
#
# The equal split's rows come from those data sets' label files, not from this run. The paper
# doesn't say which matching it reports. Under either, AutoLaparo is better served by not looking at
# all.
#
# ### What the text added
#
# For `ours`, the change in $S$ decides, without labels. For `paper`, the table decodes the same
# model again with its text head muted. `make experiments` goes further, and trains without text.

# %%
verdicts = [
    f"Text changed the {task}s' label-free score by {gain:+.0%}, so ours "
    + ("uses it." if gain > text_margin else "leaves it out.")
    for task, gain in gains.items()
    if gain is not None
]
print(*verdicts or ["Text was not weighed in this run."], sep="\n")

for task, chances in muted.items():
    if scored[task]:
        each, _ = global_scores(scored[task], labels_of(chances), class_names(run.study, task))
        run.scores.add(task, "paper", each, "global, text muted")
run.scores.overview(*muted, variants=("global", "global, text muted"))

# %% [markdown]
# ## Name the clusters
#
# Here are typical frames and captions for each of our clusters. In JupyterLab, type a name into its
# box: it is saved at once under `state/`, and the timelines in `OUT/timelines` are written again
# with it. Without Lab, fill in the names in `OUT/cluster_names.yaml`, copy that file to
# `state/<study>/`, and run again.

# %%
inherited = read_names(Path(checkpoint).expanduser()) if checkpoint else []
discovered = [
    Clusters(task, count, frames, labels_of(found[task]["ours"]), names_folder, inherited)
    for task, count in sizes.items()
]


def export() -> None:
    write_names(run.out, [entry for own in discovered for entry in own.entries()])
    for own in discovered:
        own.export(run.out)


export()
for own in discovered:
    show(cluster_gallery(run.study, own))
    display(cluster_table(own, captions), name_boxes(own, export))
run.lap("name")

# %% [markdown]
# ## Where to click
#
# The next notebook, `timestamps`, wants a click in each phase, and finding the phases is what takes
# a surgeon's time. `suggestions.csv` therefore lists two places in each discovered segment, and
# `annotate` leads from one to the next. With only its middle, a short phase is often missed.

# %%
places = [
    (video, frames[video][position], "click")
    for video, labels in labels_of(found["phase"]["ours"]).items()
    for start, end, _ in segments(labels)
    for position in sorted({(3 * start + end) // 4, (start + 3 * end) // 4})
]
write_suggestions(run.out, places).head(6)

# %% [markdown]
# ## Where we depart from the paper
#
# - The paper describes unbalanced transport, while the authors' released runs are balanced. The
#   default follows the runs, and so stays close to the equal split. With `balanced=false` and few
#   videos, some clusters swallow the others.
# - It captions clips with Gemini 2.0 Flash, since withdrawn. Our servers get timed frames, and the
#   local models describe one frame for each segment.
# - The solver's step is capped, because the published rule can explode on long videos.
# - A video shorter than $N$ frames is used whole, not padded.
#
# To try next: a stronger captioner, and `clusters=auto`.
#
# ## The answer

# %%
notes = [f"Captioning failed for {failure}." for failure in failures]
notes += [f"{silent} frames have no text."] * bool(silent)
unplaced = [name for own in discovered for name in own.names()[1]]
notes += [f"Saved names that fit no single cluster: {', '.join(unplaced)}."] * bool(unplaced)
run.finish(note=" ".join([f"Looked for {sizes['phase']} phases.", *verdicts, *notes]))
