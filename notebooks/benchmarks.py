# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Benchmarks
#
# **Is each stage quicker than what a researcher would otherwise run?** Each is timed here beside
# the plain way to do the same job, and their outputs are compared. The plain ways stand in the
# cells below. Training loops are plain PyTorch, so they have no row.
#
# Expect about seven minutes on two CPU cores, with nothing else running. `make bench` runs it.

# %%
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import Queue
from unittest.mock import patch

import cv2
import numpy as np
import ot
import pandas as pd
import torch
from IPython.display import display
from sklearn import metrics
from torch import Tensor, nn
from torch.nn.functional import conv1d, cosine_similarity, normalize, one_hot, pad

from sparsesurg import defaults
from sparsesurg.annotation.editor import Editor
from sparsesurg.annotation.masks import MaskEditor
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.errors import InputError, suggestion
from sparsesurg.evaluation.race import Race
from sparsesurg.files import csv_text, save
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.kernels.transport import transport
from sparsesurg.kernels.warp import blur
from sparsesurg.methods.mask_filler import MaskFiller
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.scores import FEWEST_PATIENTS, RESAMPLES
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.models.encoder import Encoder
from sparsesurg.models.sam import Tracker
from sparsesurg.phantom.footage import footage
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.pipeline.settings import Count, Positive
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.folder import open_study
from sparsesurg.study.intervals import Interval, read_intervals, read_keys
from sparsesurg.study.masks import mask_classes, mask_files, mask_tools, read_mask
from sparsesurg.study.video import Video
from sparsesurg.views.charts import ratios
from sparsesurg.views.theme import show

# %% tags=["parameters"]
study: str = defaults.STUDY  # it needs whole operations, tool presence and masks
out: str = defaults.scratch("benchmarks")
only: str = ""  # some of the rows, by the names in ROWS, with commas between them
scale: Positive = 1  # of the inputs and the schedules
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sam: str = "facebook/sam2.1-hiera-tiny"

# %%
run = Run("benchmarks", globals())
run.device = pick_device("cpu")  # the `gpu` notebook times a card
race, scratch = Race(run.device), Path(tempfile.mkdtemp(dir=run.out))
ROWS = ["transport", "features", "crf", "fill", "metrics", "commands", "editors"]
wanted = only.replace(",", " ").split() or ROWS
for name in set(wanted) - set(ROWS):
    raise InputError(f"only={only}: there is no row '{name}'. {suggestion(name, ROWS)}")
source = max(run.study.videos, key=lambda v: (len(mask_files(run.study, v)), len(v.frames)))
torch.manual_seed(0)


def sized(count: float) -> int:
    return max(2, round(count * scale))


# %% [markdown]
# ## Transport
#
# The plain solver is the same iteration, with the sum over neighbours as a convolution. POT's fused
# unbalanced solver needs the $N \times N$ matrix, so it takes only the smaller problem. It relaxes
# the objective in another way, and is compared by the share of frames that it labels differently.


# %%
def plain_transport(
    cost: Tensor, alpha: float, radius: float, epsilon: float, balance: float
) -> Tensor:
    (n, k), reach = cost.shape, int(radius * len(cost))
    window = torch.ones(1, 1, 2 * reach + 1).index_fill(2, torch.tensor(reach), 0) / radius
    plan, step = torch.full((n, k), 1 / (n * k)), None
    for _ in range(25):
        others = (plan.sum(1, keepdim=True) - plan).T[:, None]
        gradient = alpha * conv1d(others, window, padding=reach)[:, 0].T + (1 - alpha) * cost
        if balance == np.inf:
            plan = normalize((-gradient / epsilon).softmax(1), p=1, dim=0) / k
        else:
            gradient += epsilon * (plan + 1e-30).log() + balance * ((k * plan.sum(0)).log() + 1)
            step = step or 4 / gradient.max().clamp(min=4 * (epsilon + balance))
            plan = normalize(plan * (-step * gradient).exp(), p=1) / n
    return n * plan


def pot_transport(cost: Tensor, radius: float) -> Tensor:
    (n, k), at = cost.shape, torch.arange(len(cost))
    near = ((at[:, None] - at).abs() <= radius * n).float()
    solve = ot.gromov.fused_unbalanced_gromov_wasserstein
    return solve(near, torch.eye(k), reg_marginals=1, epsilon=0.02, alpha=0.1, M=cost)[0]


SOLVER = {"alpha": 0.3, "radius": 0.04, "epsilon": 0.07, "balance": 0.05}
PROBLEMS = [(sized(2400), 7, 15), (sized(6600), 46, 75)]  # frames, clusters, the ratio aimed at
for n, k, target in PROBLEMS if "transport" in wanted else []:
    task = f"transport, {n} × {k}"
    cost = 1.5 - one_hot(torch.arange(n) * k // n, k) + 0.5 * torch.rand(n, k)
    ours = race.time(task, "ours", partial(transport, cost, **SOLVER))
    plain = race.time(task, "a convolution", partial(plain_transport, cost, **SOLVER))
    race.judge(task, "a convolution", target, (ours - plain).abs().max(), 1e-3)
    if k == 7:
        theirs = race.time(task, "POT", partial(pot_transport, cost, SOLVER["radius"]))
        race.judge(task, "POT", target, (ours.argmax(1) != theirs.argmax(1)).float().mean(), 0.05)

# %% [markdown]
# ## From video to features
#
# Five minutes of 480p at 25 frames a second. The plain way seeks to each second with OpenCV, and
# gives timm batches of 16 in float32. Our time includes hashing the file, finding the border, each
# frame's parts, and writing the cache. The gap is one minus the lowest cosine.


# %%
@torch.no_grad()
def plain_features(network: nn.Module, video: Video) -> Tensor:
    capture, squares = cv2.VideoCapture(str(video.path)), []
    for frame in video.sample(1):
        capture.set(cv2.CAP_PROP_POS_FRAMES, frame)
        squares.append(find_crop(video).cut(capture.read()[1][..., ::-1], image_size))
    return torch.cat([network(batch)[0] for batch in torch.from_numpy(np.stack(squares)).split(16)])


def our_features(store: Features, video: Video) -> Tensor:
    find_crop.cache_clear()
    with patch.dict(os.environ, SPARSESURG_CACHE=tempfile.mkdtemp(dir=scratch)):
        fresh = Features(store.study, encoder, image_size, run.device)
        fresh.network = store.network
        fresh.prepare({video: video.sample(1)}, *fresh.kinds)
        return fresh.frames(video, video.sample(1))


if "features" in wanted:
    video = footage(scratch / "short" / "a.mp4", source, 480, sized(300))
    store = Features(open_study(video.path.parent), encoder, image_size, run.device)
    ways = (
        partial(our_features, store, video),
        partial(plain_features, Encoder(encoder, image_size).eval(), video),
    )
    ours, plain = race.against(task := "480p to features", "OpenCV and timm", *ways)
    race.judge(task, "OpenCV and timm", 3, 1 - cosine_similarity(ours, plain).min(), 0.01)

# %% [markdown]
# ## The CRF
#
# A clip of 29 frames at 224², with ten iterations. The input is the true mask of each tool in
# view, blurred. The gap is how far the masks' mean IoU with the truth lies from pydensecrf's.

# %%
CRF = {"smooth_width": 0.006, "smooth_weight": 3, "edge_width": 0.1, "colour_width": 5}


def overlap(a: Tensor, b: Tensor) -> Tensor:
    return ((a & b).sum((1, 2)) / (a | b).sum((1, 2))).nanmean()


def our_crf(clip: list[tuple[Tensor, Tensor]]) -> Tensor:
    refine = partial(dense_crf, **CRF, edge_weight=10, iterations=10)
    return torch.cat(list(thread_map(lambda frame: refine(*frame) > 0, clip)))


def their_crf(clip: list[tuple[Tensor, Tensor]]) -> Tensor:
    from pydensecrf.densecrf import DenseCRF2D

    masks = []
    for probs, picture in clip:
        for plane in probs.flatten(1).clamp(1e-5, 1 - 1e-5):
            crf = DenseCRF2D(224, 224, 2)
            crf.setUnaryEnergy(-torch.stack([1 - plane, plane]).log().numpy())
            crf.addPairwiseGaussian(224 * CRF["smooth_width"], CRF["smooth_weight"])
            colours = picture.movedim(0, -1).byte().contiguous().numpy()
            crf.addPairwiseBilateral(224 * CRF["edge_width"], CRF["colour_width"], colours, 10)
            masks.append(np.array(crf.inference(10)).argmax(0).reshape(224, 224) > 0)
    return torch.from_numpy(np.stack(masks))


if "crf" in wanted and find_spec("pydensecrf"):
    drawn = [(v, n, path) for v in run.study.videos for n, path in mask_files(run.study, v).items()]
    task, clip, true = "the CRF", [], []
    for video, frame, path in drawn[:: max(1, len(drawn) // sized(29))][: sized(29)]:
        planes = np.float32(
            read_mask(run.study, video, path)[..., None] == [*mask_tools(run.study)]
        )
        planes = torch.from_numpy(resize(planes, 224, 224)).movedim(-1, 0) > 0.5
        true.append(planes[planes.any((1, 2))])
        picture = torch.from_numpy(resize(next(video.read([frame])), 224, 224)).movedim(-1, 0)
        rough = blur(blur(true[-1][None].float(), 7), 7)[0] if len(true[-1]) else true[-1].float()
        clip.append((rough / (rough + 0.25), picture.float()))
    true, ious, masks = torch.cat(true), {}, {}
    for method, refine in {"ours": our_crf, "pydensecrf2": their_crf}.items():
        masks[method] = race.time(task, method, partial(refine, clip))
        ious[method] = overlap(masks[method], true)
        race.note(task, method, tool_iou=ious[method])
    race.note(task, "ours", overlap_with_baseline=overlap(*masks.values()))
    race.judge(task, "pydensecrf2", 5, abs(ious["ours"] - ious["pydensecrf2"]), 0.01)
elif "crf" in wanted:
    print("The CRF has no baseline here. Install one with: pip install pydensecrf2")

# %% [markdown]
# ## Filling in masks
#
# Every second mask of one video is hidden, and a few of those are filled in. SAM 2 needs no
# training, and ours does: that time is recorded apart. The gap is how far our tool IoU falls short.


# %%
def our_fill(filler: MaskFiller, intervals: list[Interval]) -> list[np.ndarray]:
    return [mask for interval in intervals for mask in filler.predict(interval)]


def their_fill(tracker: Tracker, intervals: list[Interval], tools: list[int]) -> list[np.ndarray]:
    """Each target follows the key before it."""
    masks = []
    for interval in intervals:
        key = interval.keys[0]
        ids = np.array([0, *np.intersect1d(key.mask, tools)])
        planes = torch.from_numpy(key.mask == ids[1:, None, None]).float()
        pictures = torch.from_numpy(np.stack([key.picture, *interval.pictures])).movedim(-1, 1)
        for logits in tracker.follow(pictures[0], planes, pictures[1:]):
            masks.append(ids[pad(logits, (0, 0, 0, 0, 1, 0)).argmax(0).numpy()])
    return masks


if "fill" in wanted:
    task, tools, files = "filling in masks", mask_tools(run.study), mask_files(run.study, source)
    true_masks = {frame: read_mask(run.study, source, path) for frame, path in files.items()}
    keys, hidden = list(files)[::2], list(files)[1::2]
    hidden = [
        n for n, key in zip(hidden, keys, strict=False) if np.isin(true_masks[key], [*tools]).any()
    ]
    hidden = hidden[len(hidden) // 3 :][: sized(6)]
    config = MaskFiller.Config(
        tuple(mask_classes(run.study)), tuple(tools), detail_steps=sized(700)
    )
    filler, start = MaskFiller(config), time.perf_counter()
    filler.fit(read_keys(source, keys, true_masks.get), np.random.default_rng(0))
    race.note(task, "ours", training_seconds=time.perf_counter() - start)
    intervals, ious = list(read_intervals(source, keys, hidden, true_masks.get)), {}
    theirs = partial(their_fill, Tracker(sam, run.device), intervals, list(tools))
    for method, fill in {"ours": partial(our_fill, filler, intervals), "SAM 2": theirs}.items():
        filled = zip(hidden, race.time(task, method, fill), strict=True)
        each = [mask_scores(true_masks[frame], mask, tools) for frame, mask in filled]
        ious[method] = np.mean([scores["tool_iou"] for scores in each if scores])
        race.note(task, method, tool_iou=ious[method])
    race.judge(task, "SAM 2", 20, max(0, ious["SAM 2"] - ious["ours"]), 0.1)

# %% [markdown]
# ## Scores and their intervals
#
# 80 operations of 40 minutes, and 2,000 resamples. The loop scores every operation of each resample
# with scikit-learn; it is timed on five resamples and scaled up. A thriftier way scores each
# operation once, and loops over the resamples' means. Ours also gives the edit score and F1@k.


# %%
def by_sklearn(truth: np.ndarray, guess: np.ndarray) -> list[float]:
    options = {"labels": np.unique(truth), "average": "macro", "zero_division": 0}
    some = metrics.precision_recall_fscore_support(truth, guess, **options)[:3]
    return [
        metrics.accuracy_score(truth, guess),
        metrics.jaccard_score(truth, guess, **options),
        *some,
    ]


def our_scores(pairs: list) -> np.ndarray:
    board, videos = Scoreboard(0), (Video(str(n), Path(), f"{n:03}") for n in range(len(pairs)))
    board.add(
        "", "", [(v, timeline_scores(*p, "abcdefg")) for v, p in zip(videos, pairs, strict=True)]
    )
    names = ("accuracy", "jaccard", "precision", "recall", "f1")
    return np.array([board.rows["", "", "", "", name][1:] for name in names]).T


def thrifty_scores(pairs: list) -> np.ndarray:
    each = np.array([by_sklearn(*pair) for pair in pairs])
    return np.percentile([each[draw].mean(0) for draw in draws], (2.5, 97.5), 0)


if "metrics" in wanted:
    task, rng = "scores with intervals", np.random.default_rng(0)
    count = max(FEWEST_PATIENTS, sized(80))
    cuts = np.sort(rng.integers(2400, size=(count, 1, 6)) + rng.normal(0, 40, (count, 2, 6)))
    pairs = [[edges.searchsorted(np.arange(2400)) for edges in pair] for pair in cuts]
    draws = np.random.default_rng(0).integers(len(pairs), size=(RESAMPLES, len(pairs)))
    ours = race.time(task, "ours", partial(our_scores, pairs))
    thrifty = race.time(task, "scikit-learn once", partial(thrifty_scores, pairs))
    start = time.perf_counter()
    for draw in draws[:5]:
        np.mean([by_sklearn(*pairs[i]) for i in draw], 0)
    race.note(task, "scikit-learn in a loop", seconds=(time.perf_counter() - start) * RESAMPLES / 5)
    for baseline, target in (("scikit-learn in a loop", 20), ("scikit-learn once", 2)):
        race.judge(task, baseline, target, np.abs(ours - thrifty).max(), 1e-9)

# %% [markdown]
# ## What a person waits for
#
# These have limits rather than baselines. `check` gets 80 operations of 40 minutes at 480p, each
# with a phase and seven tools for every second. The editors get three hours at 1080p. A step is
# timed in the kernel, at five steps a second, and the figure is the slowest of each twenty.


# %%
def operations(folder: Path, height: int, seconds: int, count: int) -> Path:
    first = footage(folder / "videos" / "op0.mp4", source, height, seconds)
    at = np.arange(seconds)
    tools = pd.DataFrame({f"tool {k}": at // (20 + 9 * k) % 2 for k in range(7)}).assign(time=at)
    phases = pd.DataFrame({"time": at, "phase": [f"phase {t * 7 // seconds}" for t in at]})
    for n in range(count):
        if n:
            (folder / "videos" / f"op{n}.mp4").hardlink_to(first.path)
        save(folder / "phases" / f"op{n}.csv", csv_text(phases[n:]))
        save(folder / "tools" / f"op{n}.csv", csv_text(tools[n:]))
    return folder


def command(*words: object) -> None:
    program = Path(sys.executable).with_name("sparsesurg")
    subprocess.run([program, *words], check=True, capture_output=True)


def pace(editor: Editor, do: str, **details: object) -> float:
    """Each command follows a move to the next step, and is followed by a look at its result."""
    took, steps = [], editor.items[0].steps
    for index in steps[len(steps) // 2 :][: sized(60)].tolist():
        seen, start = editor.perform("scene", index=index)["versions"], time.perf_counter()
        answered = Queue()
        request = {"do": do, "view": "", "id": 0, "index": index, "seen": seen, **details}
        editor.receive(request, lambda reply, _, answered=answered: answered.put(reply))
        if error := answered.get().get("error"):
            raise RuntimeError(error)
        if do not in ("picture", "scene"):
            editor.perform("scene", index=index)
        took.append(time.perf_counter() - start)
        time.sleep(max(0, 0.2 - took[-1]))
    return np.percentile(took, 95)


if "commands" in wanted:
    many = operations(scratch / "many", 480, sized(2400), sized(80))
    for task, words, limit in (("--help", ["--help"], 0.3), ("check", ["check", many], 10)):
        race.time(f"sparsesurg {task}", "ours", partial(command, *words))
        race.note(f"sparsesurg {task}", "ours", limit=limit)
if "editors" in wanted:
    long = open_study(operations(scratch / "long", 1080, sized(3 * 3600), 1))
    timeline, mask = (kind(long, scratch / "state", 1) for kind in (TimelineEditor, MaskEditor))
    stroke = {"label": 1, "points": [[0.2, 0.2], [0.6, 0.5]], "radius": 0.02}
    for task, editor, do, details in (
        ("step through a timeline", timeline, "picture", {}),
        ("click a phase", timeline, "click", {"phase": 1}),
        ("mark a tool", timeline, "tool", {"tool": 1}),
        ("step through masks", mask, "scene", {}),
        ("paint a stroke", mask, "stroke", stroke),
    ):
        race.note(task, "ours", seconds=pace(editor, do, **details), limit=0.1)

# %% [markdown]
# ## The answer

# %%
shutil.rmtree(scratch)
save(run.out / "scores.csv", csv_text(race.table()))
show(ratios("Our pace, over the baseline's", race.wide("speedup")))
display(race.wide("seconds").drop(columns="variant").round(3).astype(object).fillna(""))
run.record("finished", "\n  ".join(["", *race.verdicts()]))
print(*race.verdicts(), sep="\n")
