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
#     frames → frozen encoder → picture head ─┬→ cost of each cluster → optimal transport → timeline
#     captions → text encoder → text head ────┘                                  │
#                                   ↑                                            │
#                                   └──────────── serves as labels ──────────────┘
#
# After Mohamed et al., *Multimodal Optimal Transport for Unsupervised Temporal Segmentation in
# Surgical Robotics* (arXiv:2602.24138), which adds text to Xu and Gould's ASOT (CVPR 2024). With
# features and captions cached, expect about a minute on two CPU cores for the phantom.

# %%
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import ot
import torch
from IPython.display import display
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from sparsesurg import defaults
from sparsesurg.evaluation.captions import read_captions, some_captions
from sparsesurg.evaluation.clusters import ClusterTask, equal_split
from sparsesurg.evaluation.discovered import NamedOutputs, settle_clusters, wanted_clusters
from sparsesurg.evaluation.matched import matched_discovery
from sparsesurg.features.recording import Recording
from sparsesurg.features.streams import Sample, Streams
from sparsesurg.inference.tasot import find_clusters, saved_methods
from sparsesurg.kernels.transport import transport
from sparsesurg.methods.discovery.method import Discovery
from sparsesurg.models.text import CLIP
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.names_file import save_typed_names
from sparsesurg.pipeline.recordings import Recordings
from sparsesurg.pipeline.settings import (
    Count,
    CountOrAuto,
    Fixed,
    Methods,
    Positive,
    RateOrAuto,
    Several,
    Share,
    Weight,
    Whole,
)
from sparsesurg.progress import progress
from sparsesurg.speed import precision
from sparsesurg.speed.gpu import forget_gradients, replayed, send
from sparsesurg.study.folder import groups
from sparsesurg.views.charts import heat, losses, score_bars
from sparsesurg.views.naming import cluster_gallery, cluster_table, count_chart, name_boxes
from sparsesurg.views.pictures import examples, gallery
from sparsesurg.views.theme import show, slides
from sparsesurg.views.timelines import ribbons

# %% tags=["parameters"]
study: str = defaults.STUDY
out: str = defaults.scratch("tasot")
seed: Whole = 0
device: str = "auto"
methods: Methods = "both"
checkpoint: str = ""  # an earlier OUT: predict with its model, and train nothing
start_from: str = ""  # an earlier OUT: fine-tune its model
state: str = ""  # the folder for the clusters' names; by default state/<study>

# Frames
features: str = ""  # the OUT of a features run, if not in this machine's cache
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sample_rate: RateOrAuto = "auto"  # frames a second; auto is 1, or more for short videos

# Text
captioner: str = "clip"  # or vlm, both local; gemini, openai; none. A study's own files always win
caption_noise: Share = 0  # of the oracle's captions, swapped at random
caption_model: str = ""  # by default, the captioner's usual one
caption_url: str = ""  # of a server; its key comes from the environment
caption_frames: Count = 60  # sent to a server for each window
text_encoder: Fixed[str] = CLIP  # an open_clip model
second_text_encoder: Fixed[str] = ""  # a transformers model, such as Gemma, beside or instead

# What to look for
clusters: Fixed[CountOrAuto] = 0  # K for phases; 0 is as many as study.yaml lists, or else auto
step_clusters: Fixed[Whole] = 0  # K for steps; 0 is as many as study.yaml lists, or else no steps
group_by: str = ""  # a column of videos.csv, such as the centre, to score separately
matched: bool = False  # also score ours on the paper's input alone

# The paper's method
beta: Fixed[Share] = 0.8  # β, the share of the picture against the text; 1 uses no text at all
concatenate: Fixed[bool] = False  # one head on both features, instead of one each
rho: Fixed[Weight] = 0.1  # ρ, the temporal prior
radius: Fixed[Positive] = 0.04  # r, as a share of the video
balanced: Fixed[bool] = True  # clusters of equal length, as in the authors' released runs
alpha_train: Share = 0.3
alpha_test: Fixed[Share] = 0.6
epsilon_train: Positive = 0.07
epsilon_test: Fixed[Positive] = 0.04
lambda_train: Weight = 0.05
lambda_test: Fixed[Weight] = 0.01
frames_per_visit: Count = 256  # N
epochs: Count = 200
learning_rate: Positive = 1e-3

# Ours
passes: CountOrAuto = "auto"  # through a loop of gestures, such as stitches; 1 is no loop
bins_per_cluster: Fixed[Count] = 28  # a video is averaged into K times as many time bins
evidence_scale: Fixed[Positive] = 0.3  # tempers a discriminant that was fitted to other patients
starts: Count = 8
text_margin: Weight = 0.1  # the share by which text must raise the score to be used
most_clusters: Several = 20  # that auto considers

# %% [markdown]
# ## The videos
#
# Everything is fitted on the whole operations that are not marked `test`. No label reaches either
# method; of `study.yaml`, they use only the number of phases and steps.

# %%
run = Experiment("tasot", globals())
settings = run.settings
groups(run.study, settings.group_by)  # a wrong column should stop us now, not after training
save_typed_names(run.destination, run.state)

rate = run.timeline_rate()
frames = {video: video.sample(rate) for video in run.study.videos if video.whole}
train_videos = [video for video in frames if video.split != "test" and run.trains]
if not frames or (run.trains and not train_videos):
    run.skip("Add a complete operation to `videos/`, not marked `test` or `whole` false.")
run.features.prepare_recordings(frames)
run.lap("features")

rows = {v.name: list(examples(run.study, v, frames[v], 6).values()) for v in list(frames)[:3]}
show(gallery(f"From start to end, in {run.data}", rows))
run.lap("examples")

# %% [markdown]
# ## The text
#
# Each video is cut into windows of 300 seconds, and a vision-language model describes each window
# as a few timed segments. It is told the procedure's name, and nothing of its phases. By default no
# frame leaves this machine: CLIP picks each segment's words from fixed lists. The phantom comes
# with captions, which are SmolVLM2's own, unedited. To learn what better ones would bring,
# `captioner=oracle` makes them from the tool labels.
#
# A frame then takes the embedding of the caption that covers it. Where a window failed, the frames
# stay, without text, and are judged by their pictures alone.

# %%
captions, texts, text_remarks = read_captions(run, frames, train_videos)  # texts are (T, E)
print(*text_remarks, sep="\n")
some_captions(captions)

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
# $V$ marks frames less than $rN$ apart and $A$ marks different clusters, so the first term
# penalises neighbours that disagree. The third, a Kullback-Leibler divergence, keeps any cluster
# from taking everything, and $\lambda = \infty$ is *balanced* transport. The last, an entropy,
# keeps the plan soft. On a noisy toy with three segments, the first term is what removes the
# speckle. Plain transport, solved here by POT, is the case $\alpha = 0$.


# %%
def plain_transport(cost: Tensor, epsilon: float, balance: float) -> Tensor:
    """N·P for equation 1 without its temporal term."""
    rows, columns = (np.full(n, 1 / n) for n in cost.shape)
    matrix = cost.cpu().double().numpy()
    plan = ot.sinkhorn_unbalanced(rows, columns, matrix, epsilon, (math.inf, balance + 1e-9))
    return torch.from_numpy(plan * len(cost)).to(cost)


noise = torch.rand(120, 3, generator=torch.Generator().manual_seed(0))
toy = 0.5 * noise + 0.2 * (1 - one_hot(torch.arange(120) // 40))
figures = {}
for alpha, reach in [(0.6, 0.08), (0.6, 0.01), (0.6, 0.4), (0.3, 0.08), (0.1, 0.08)]:
    plan = transport(toy, alpha=alpha, radius=reach, epsilon=0.04, balance=0.05)
    plain = plain_transport(toy, epsilon=0.04, balance=0.05)
    panels = {"cost": toy.T, "plain transport": plain.T, "equation 1": plan.T}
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
class Head(nn.Sequential):
    forward = precision.mixed(nn.Sequential.forward)

    def __init__(self, inputs: int) -> None:
        hidden = [nn.Linear(inputs, 512), nn.ReLU(), nn.Linear(512, 128), nn.ReLU()]
        super().__init__(*hidden, nn.Linear(128, 40))


class Tasot(nn.Module):
    def __init__(self, widths: list[int], count: int, beta: float, rho: float, joint: bool) -> None:
        super().__init__()
        self.beta, self.rho, self.concatenates = beta, rho, joint and len(widths) == 2
        self.heads = nn.ModuleList(map(Head, [sum(widths)] if joint else widths))
        self.prototypes = nn.Parameter(torch.randn(count, 40))

    def forward(self, sample: Sample, mute: bool = False) -> Tensor:
        """(N, 40): β u + (1 − β) v, or u where there is no text."""
        pictures, captions, caption_of, has_text = sample
        if self.concatenates:
            return normalize(self.heads[0](torch.cat([pictures, captions[caption_of]], 1)))
        u = normalize(self.heads[0](pictures))
        if mute or len(self.heads) == 1:
            return u
        v = normalize(self.heads[1](captions)).index_select(0, caption_of)
        return u.lerp(v, (1 - self.beta) * has_text)

    def cost(self, mixed: Tensor) -> Tensor:
        """(N, K): equation 2."""
        i, k = (torch.arange(len(x), device=x.device) / len(x) for x in (mixed, self.prototypes))
        prior = self.rho * (i[:, None] - k).abs()
        return (1 - mixed @ normalize(self.prototypes).T + prior).detach()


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
def self_training_loss(mixed: Tensor, prototypes: Tensor, plan: Tensor) -> Tensor:
    """Equation 3."""
    log_probs = (normalize(mixed) @ normalize(prototypes).T / 0.1).log_softmax(1)
    return -(plan * log_probs).sum(1).mean()


def draw_frames(video: Streams, count: int, rng: np.random.Generator) -> Tensor:
    """One frame from each stretch; all the frames of a shorter video."""
    edges = np.linspace(0, len(video), min(count, len(video)) + 1).astype(int)
    return send(rng.integers(edges[:-1], edges[1:]), video.pictures.device)


@torch.no_grad()
def start_prototypes(model: Tasot, samples: Sequence[Sample], seed: int) -> None:
    z = torch.cat([normalize(model(sample)) for sample in samples]).cpu()
    means = KMeans(min(len(model.prototypes), len(z)), random_state=seed).fit(z)
    model.prototypes[: len(z)] = send(means.cluster_centers_, model.prototypes.device)


def self_train(
    model: Tasot,
    videos: Sequence[Streams],
    solve: Callable[[Tensor], Tensor],
    epochs: int,
    learning_rate: float,
    frames_per_visit: int,
    rng: np.random.Generator,
) -> list[float]:
    """Fit the heads and the prototypes, and give each epoch's loss."""

    def visit(video: Streams, drawn: Tensor) -> Tensor:
        mixed = model(video[drawn])
        loss = self_training_loss(mixed, model.prototypes, solve(model.cost(mixed)))
        loss.backward()
        return loss.detach()

    device = model.prototypes.device
    optimiser = torch.optim.Adam(model.parameters(), learning_rate, weight_decay=1e-4, fused=True)
    history, step = torch.zeros(epochs, device=device), replayed(visit, device)
    for epoch in progress(range(epochs), "self-training"):
        for video in (videos[i] for i in rng.permutation(len(videos))):
            forget_gradients(optimiser, device)
            history[epoch] += step(video, draw_frames(video, frames_per_visit, rng)) / len(videos)
            optimiser.step()
    return history.tolist()


# %% [markdown]
# ## Ours
#
# Self-training can make any cut of a video look right, because the heads learn that very video. A
# phase, though, is something that **other patients** go through too. So we look for the cut that
# each video's pictures predict best through a model of the others.
#
# Every video is averaged into $B$ time bins. Linear discriminant analysis, fitted to the other
# patients' clusters, gives each bin the evidence $e_{tk} = \log p(k \mid x_t) / p(k)$. A video's
# score sums over its possible timelines $s$:
#
# $$S = \frac{1}{B} \log \sum_s p(s) \exp \sum_t e_{t, s_t}. \qquad (4)$$
#
# A bin can earn at most $\log 1/p(k)$, so $S$ behaves like a cross-validated mutual information,
# and a few odd frames can't win a cluster of their own. Expectation-maximisation raises it, from a
# cut with too many clusters that is then merged down to $K$. $S$ also chooses the prior $p(s)$:
#
# | Timelines | Chosen when | Merged first |
# |---|---|---|
# | a loop of gestures | close frames show one in the optical flow | states that look alike |
# | any order | that scores far above one order | states that look alike |
# | one order, as of phases | otherwise | neighbours that keep $S$ highest |
#
# Text is used only if it raises $S$. The result is a hidden Markov model, which prefers the
# discovered order but leaves it where the evidence is strong. In this toy, three patients do two of
# four unequal phases twice.

# %%
torch.manual_seed(0)
truth = torch.tensor([0, 1, 2, 1, 2, 3]).repeat_interleave(torch.tensor([8, 30, 15, 25, 20, 8]))
toys = [Recording.of_vectors(one_hot(truth) + 0.2 * torch.randn(len(truth), 4)) for _ in "abc"]
method = Discovery(Discovery.Config(features=4, clusters=4, starts=2))
method.fit(toys, patients=["a", "b", "c"])
rows = {"truth": truth, "equal split": equal_split(len(truth), 4).argmax(1)}
rows["ours"] = method.predict(toys[0]).argmax(1)
show(ribbons("A toy with a repeat", np.arange(len(truth)), rows, list("ABCD")))

# %% [markdown]
# ## Fit
#
# The paper has to be told $K$. Where neither `clusters` nor `study.yaml` gives it, ours estimates
# it for both methods. Separating two real phases raises $S$ as much as the clusters' entropy, while
# halving one phase raises only the entropy. So we take the $K$ whose $S$ lies furthest above the
# straight line from no cut to the finest one. In a loop, states are merged until the closest two
# are as far apart as a typical one is from their mean, at a distance of 1.
#
# The paper decodes a whole video at once, with a stronger temporal term than in training. Beside it
# stand its own cost under plain transport, and a baseline that cuts each video into $K$ equal parts
# without looking at it.

# %%
run.forget("phase", "step")
counts, ours, findings = wanted_clusters(run), saved_methods(run.earlier, run.device), {}
run.begin(*counts)
if run.trains and ("ours" in run.methods or counts["phase"] == "auto"):
    recordings = Recordings(run.features, {video: frames[video] for video in train_videos})
    width, patients = recordings[0].frames.shape[1], [video.patient for video in train_videos]
    train_texts = [texts[video] for video in train_videos if texts]
    for task, count in counts.items():
        run.random_stream("ours", task)
        method = Discovery(settings.into(Discovery.Config, features=width, clusters=count))
        earlier = ours.get(task)  # that of `start_from`
        findings[task] = method.to(run.device).fit(recordings, patients, train_texts, earlier)
        ours[task], counts[task] = method, method.clusters
        show(count_chart(findings[task].k_curves))
remarks = settle_clusters(run, counts, findings)
print(*remarks, sep="\n")
run.lap("ours")

probs = {  # task: method: video: (T, K)
    task: {"equal_split": {video: equal_split(len(frames[video]), count) for video in frames}}
    for task, count in counts.items()
}
costs, muted, decode = {}, {}, None
if "paper" in run.methods:
    streams = {v: Streams(run.features.frames(v, frames[v]), texts.get(v)) for v in frames}
    widths, train_streams = next(iter(streams.values())).widths, [streams[v] for v in train_videos]
    solver = partial(transport, radius=settings.radius)
    balance = math.inf if settings.balanced else settings.lambda_train
    solve = partial(
        solver, alpha=settings.alpha_train, epsilon=settings.epsilon_train, balance=balance
    )
    balance = math.inf if settings.balanced else settings.lambda_test
    decode = partial(
        solver, alpha=settings.alpha_test, epsilon=settings.epsilon_test, balance=balance
    )
    plainly = partial(plain_transport, epsilon=settings.epsilon_test, balance=balance)

    for task, count in counts.items():
        name, rng = f"paper {task}", run.random_stream("paper", task)
        model = Tasot(widths, count, settings.beta, settings.rho, settings.concatenate)
        model = run.model.restore(name, model).to(run.device)
        if not (run.earlier and name in run.earlier):
            drawn = [v[draw_frames(v, settings.frames_per_visit, rng)] for v in train_streams]
            start_prototypes(model, drawn, settings.seed)
        if run.trains:
            schedule = settings.epochs, settings.learning_rate, settings.frames_per_visit
            run.losses[name] = self_train(model, train_streams, solve, *schedule, rng)
        run.model.keep(**{name: model})
        run.lap("self-training")

        costs[task] = {video: model.cost(model(streams[video][:])) for video in frames}
        probs[task]["plain_transport"] = {v: plainly(costs[task][v]) for v in frames}
        probs[task]["paper"] = {v: normalize(decode(costs[task][v]), p=1) for v in frames}
        if len(model.heads) == 2:
            muted[task] = {v: decode(model.cost(model(streams[v][:], mute=True))) for v in frames}
        run.lap("paper")

results = {}
if "ours" in run.methods:
    results = {v: find_clusters(ours, v, frames[v], run.features, texts.get(v)) for v in frames}
    for task in counts:
        probs[task]["ours"] = {video: results[video].timelines[task].probs for video in frames}
        run.model.keep(**{f"ours {task}": ours[task]})
    run.lap("ours")
for task, count in counts.items() if settings.matched and run.trains else ():
    probs[task]["ours_matched"] = matched_discovery(run, frames, texts, train_videos, count)
    run.lap("matched")
show(losses(run.losses))

# %% [markdown]
# ## Results
#
# Clusters have numbers, not names. To score them, the Hungarian algorithm pairs clusters with
# classes so that the most frames agree: once for all the scored videos (`global`, the headline), or
# anew for each (`per_video`, which is kinder). The test videos are scored if they have labels, and
# otherwise all that do, at every labelled frame. All these scores are offline: each method reads
# the whole video first.

# %%
tasks = {task: ClusterTask(run, task, frames) for task in probs}
for task, scoring in tasks.items():
    scoring.record(probs[task], settings.group_by)
    if task in muted:
        scoring.score_globally("paper", muted[task], "global, text muted")
    show(scoring.ribbons(probs[task], counts[task]))
    show(score_bars(run.scores.headline(), run.data, task))

# %% [markdown]
# The paper's best results give each video its own number of classes, counted from its labels. That
# is an **oracle**, so it is scored apart and never written as a prediction.
#
# > **Our choice.** The paper doesn't say how. We keep each video's largest clusters, and decode it
# > again.

# %%
for task, scoring in tasks.items():
    scoring.score_oracle(probs[task], costs.get(task), decode)
run.lap("score")
run.scores.overview(*tasks)

# %% [markdown]
# Where the paper's method ran, any gap from `plain_transport` to `paper` is the temporal term's
# doing: look for it in `edit` and `f1@k`, which count segments. If it read captions, `text muted`
# decodes the same model without them. `ours` also reads motion and the parts of each frame, and
# `ours_matched` doesn't.
#
# ### Why every table has the equal split
#
# Operations run in much the same order, so the clock alone lands in the right phase much of the
# time, and the matching then gives each part its best name for free. The paper's metric,
# `legacy_f1`, is kinder still: it asks only whether most of each true segment is right, and never
# counts the predicted segments. On AutoLaparo's test split the paper reports 0.432, while the equal
# split of that data set's label files scores 0.549 (`docs/tasot.md` has the other data sets).
#
# ## Name the clusters
#
# Here are typical frames and captions for each cluster. In JupyterLab, type a name into its box: it
# is saved at once under `state/`, and `OUT/timelines` is written again with it. Without Lab, fill
# in the names in `OUT/cluster_names.yaml` and run again.
#
# `suggestions.csv` lists two places in each segment where a surgeon could click, for the next
# notebook, `timestamps`. `review.csv` says which timelines to doubt.

# %%
outputs = NamedOutputs(run, frames, probs, results)
outputs.write()
for found in outputs.tasks:
    show(cluster_gallery(run.study, found))
    display(cluster_table(found, captions), name_boxes(found, outputs.write))
run.lap("name")

# %% [markdown]
# ## Where we depart from the paper
#
# - The paper describes unbalanced transport, while the authors' released runs are balanced. The
#   default follows the runs, which do better on average here, and so stays close to the equal
#   split. With `balanced=false`, some clusters swallow the others.
# - It captions clips with Gemini 2.0 Flash, since withdrawn. Our servers get timed frames, and the
#   local models describe one frame for each segment.
# - The solver's step is capped, because the published rule can explode on long videos.
# - A video shorter than $N$ frames is used whole, not padded.
#
# To try next: a stronger captioner, and `clusters=auto`.
#
# ## The answer

# %%
run.finish(note=" ".join(remarks + text_remarks + outputs.remarks()))
