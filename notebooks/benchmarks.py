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
# **Is each stage quicker than what a researcher would otherwise run, and how long does a person
# wait?** Each stage is timed beside its quickest peer, and their outputs are compared. The peers
# stand in the cells below. Training loops are plain PyTorch, so they have no row.
#
# Expect about an hour on two CPU cores, with nothing else running. `make bench` runs it, and
# `only` chooses among its rows. One that fails is reported at the end, and the others still run.

# %%
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from queue import Queue
from unittest.mock import patch

import av
import cv2
import numpy as np
import ot
import pandas as pd
import torch
from IPython.display import Markdown
from sklearn import metrics
from torch import Tensor
from torch.nn.functional import conv1d, cosine_similarity, normalize, one_hot, pad

import sparsesurg
from sparsesurg import defaults
from sparsesurg.annotation.editor import Editor
from sparsesurg.annotation.masks import MaskEditor
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.errors import InputError, suggestion
from sparsesurg.evaluation.race import Race, eager
from sparsesurg.evaluation.race_results import publish
from sparsesurg.files import csv_text, save
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.kernels.transport import transport
from sparsesurg.kernels.warp import blur
from sparsesurg.methods.mask_filler import MaskFiller
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.scores import FEWEST_PATIENTS, RESAMPLES
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.models.encoder import Encoder, frozen_encoder
from sparsesurg.models.sam import Tracker
from sparsesurg.phantom.footage import LOOP, RATE, footage, unblended
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.pipeline.settings import Count, Positive
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.int8 import compiled, openvino
from sparsesurg.speed.precision import compute_dtype
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.folder import lone_study, open_study
from sparsesurg.study.intervals import Interval, read_intervals, read_keys
from sparsesurg.study.masks import mask_classes, mask_files, mask_tools, png, read_mask
from sparsesurg.study.video import Video
from sparsesurg.views.charts import ratios
from sparsesurg.views.theme import show

# %% tags=["parameters"]
study: str = defaults.STUDY  # the source of pictures and masks; whole runs are on the phantom
out: str = defaults.scratch("benchmarks")
only: str = ""  # some of the rows, by the names in ROWS, with commas between them
scale: Positive = 1  # of the inputs and the schedules
encoder: str = defaults.ENCODER
image_size: Count = defaults.IMAGE_SIZE
sam: str = "facebook/sam2.1-hiera-tiny"
busy: str = "tasot,timestamps,active_masks,surgmint"  # notebooks to run beside a busy core

# %%
run = Run("benchmarks", globals())
run.device = pick_device("cpu")  # the `gpu` notebook times a card
race, scratch = Race(run.device), Path(tempfile.mkdtemp(dir=run.out))
ROWS = ["transport", "features", "crf", "fill", "metrics", "commands", "editors"]
ROWS += ["make", "busy", "predict", "live", "masks", "keys", "growth"]
wanted = only.replace(",", " ").split() or ROWS
for name in set(wanted) - set(ROWS):
    raise InputError(f"only={only}: there is no row '{name}'. {suggestion(name, ROWS)}")
source = max(run.study.videos, key=lambda v: (len(mask_files(run.study, v)), len(v.frames)))
paces: dict[str, float] = {}  # the seconds that a peer takes for each frame
torch.manual_seed(0)


def sized(count: float) -> int:
    return max(2, round(count * scale))


def row(name: str, work: Callable[[], None]) -> None:
    if name in wanted:
        with race.attempt(name):
            work()
        run.lap(name)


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


def race_transport() -> None:
    for n, k, target in PROBLEMS:
        task = f"transport, {n} × {k}"
        cost = 1.5 - one_hot(torch.arange(n) * k // n, k) + 0.5 * torch.rand(n, k)
        ours = race.time(task, "ours", partial(transport, cost, **SOLVER))
        plain = race.time(task, "a convolution", partial(plain_transport, cost, **SOLVER))
        race.judge(task, "a convolution", target, (ours - plain).abs().max(), 1e-3)
        if k == 7:
            theirs = race.time(task, "POT", partial(pot_transport, cost, SOLVER["radius"]))
            race.judge(
                task, "POT", target, (ours.argmax(1) != theirs.argmax(1)).float().mean(), 0.05
            )


row("transport", race_transport)

# %% [markdown]
# ## From video to features
#
# A frame for each second of H.264 at 25 frames a second. The peer is PyAV, which decodes in its own
# threads and feeds OpenVINO's queue, with the same network in bfloat16 or in float32. Both are
# loaded beforehand. Our time includes hashing the file, finding the border, each frame's parts, and
# writing the cache. The gap is one minus the mean cosine.


# %%
def cold_cache() -> object:
    return patch.dict(os.environ, SPARSESURG_CACHE=tempfile.mkdtemp(dir=scratch))


def their_features(model: object, video: Video) -> Tensor:
    queue, vectors, crop = openvino.AsyncInferQueue(model), {}, find_crop(video)
    queue.set_callback(lambda done, n: vectors.update({n: done.get_output_tensor(0).data.copy()}))
    with av.open(str(video.path)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for n, frame in enumerate(container.decode(video=0)):
            if n % RATE == 0:
                queue.start_async(crop.cut(frame.to_ndarray(format="rgb24"), image_size)[None], n)
    queue.wait_all()
    return torch.from_numpy(np.concatenate([vectors[n] for n in sorted(vectors)]))


def our_features(network: Encoder, path: Path) -> Tensor:
    with cold_cache():
        store = Features(lone_study(path), encoder, image_size, run.device, load=lambda: network)
        (video,) = store.study.videos
        store.prepare({video: video.sample(1)}, *store.kinds)
        return store.frames(video, video.sample(1))


def race_features() -> None:
    with eager():
        example = torch.zeros(1, image_size, image_size, 3, dtype=torch.uint8)
        plain = Encoder(encoder, image_size).eval()
        graph = openvino.convert_model(torch.export.export(plain, (example,)))
    videos = [
        footage(scratch / f"{h}p.mp4", source, h, sized(s)) for h, s in ((480, 160), (1080, 80))
    ]
    for dtype in dict.fromkeys([compute_dtype(run.device), torch.float32]):
        has_it = dtype == torch.bfloat16
        with patch("sparsesurg.speed.precision.has_bfloat16", return_value=has_it):
            network, peer = frozen_encoder(encoder, image_size, run.device), compiled(graph, dtype)
            for video in videos:
                task = f"{video.name} to features, {'with' if has_it else 'no'} bfloat16"
                find_crop(video)
                ours = race.once(task, "ours", partial(our_features, network, video.path))
                theirs = race.once(task, "PyAV and OpenVINO", partial(their_features, peer, video))
                gap = 1 - cosine_similarity(ours, theirs).mean()
                race.judge(task, "PyAV and OpenVINO", 1.3, gap, 0.005)
        paces.setdefault("PyAV and OpenVINO", race.seconds(task, "PyAV and OpenVINO") / len(theirs))


row("features", race_features)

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


def race_crf() -> None:
    if not find_spec("pydensecrf"):
        print("The CRF has no baseline here. `make bench` installs pydensecrf2.")
        return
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


row("crf", race_crf)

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


def race_fill() -> None:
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
    paces["SAM 2"] = race.seconds(task, "SAM 2") / len(hidden)


row("fill", race_fill)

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


def thrifty_scores(pairs: list, draws: np.ndarray) -> np.ndarray:
    each = np.array([by_sklearn(*pair) for pair in pairs])
    return np.percentile([each[draw].mean(0) for draw in draws], (2.5, 97.5), 0)


def race_metrics() -> None:
    task, rng = "scores with intervals", np.random.default_rng(0)
    count = max(FEWEST_PATIENTS, sized(80))
    cuts = np.sort(rng.integers(2400, size=(count, 1, 6)) + rng.normal(0, 40, (count, 2, 6)))
    pairs = [[edges.searchsorted(np.arange(2400)) for edges in pair] for pair in cuts]
    draws = np.random.default_rng(0).integers(len(pairs), size=(RESAMPLES, len(pairs)))
    ours = race.time(task, "ours", partial(our_scores, pairs))
    thrifty = race.time(task, "scikit-learn once", partial(thrifty_scores, pairs, draws))
    start = time.perf_counter()
    for draw in draws[:5]:
        np.mean([by_sklearn(*pairs[i]) for i in draw], 0)
    race.note(task, "scikit-learn in a loop", seconds=(time.perf_counter() - start) * RESAMPLES / 5)
    for baseline, target in (("scikit-learn in a loop", 20), ("scikit-learn once", 2)):
        race.judge(task, baseline, target, np.abs(ours - thrifty).max(), 1e-9)


row("metrics", race_metrics)

# %% [markdown]
# ## What a person waits for
#
# These have limits rather than baselines. `check` gets 80 operations of 40 minutes at 480p, each
# with a phase and seven tools for every second. The editors get three hours at 1080p. A step is
# timed in the kernel, at five steps a second, and the figure is the 95th percentile.


# %%
PROGRAM = Path(sys.executable).with_name("sparsesurg")


@cache
def operations(height: int, seconds: int, count: int) -> Path:
    folder, seconds = scratch / f"{count} of {seconds} s at {height}p", sized(seconds)
    save(folder / "study.yaml", "detect_out_of_body: false")
    first = footage(folder / "videos" / "op0.mp4", source, height, seconds)
    at = np.arange(seconds)
    tools = pd.DataFrame({f"tool {k}": at // (20 + 9 * k) % 2 for k in range(7)}).assign(time=at)
    phases = pd.DataFrame({"time": at, "phase": [f"phase {t * 7 // seconds}" for t in at]})
    for n in range(math.ceil(count * scale)):
        if n:
            (folder / "videos" / f"op{n}.mp4").hardlink_to(first.path)
        save(folder / "phases" / f"op{n}.csv", csv_text(phases[n:]))
        save(folder / "tools" / f"op{n}.csv", csv_text(tools[n:]))
    return folder


def call(*words: object, folder: Path | None = None) -> None:
    done = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])


command = partial(call, PROGRAM)


def pace(editor: Editor, do: str, **details: object) -> float:
    """Each command follows a move to the next step, and is followed by a look at its result."""
    took, steps = [], editor.items[0].steps
    for index in steps[len(steps) // 2 :][: sized(20)].tolist():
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


def race_commands() -> None:
    race.time("sparsesurg --help", "ours", partial(command, "--help"))
    race.note("sparsesurg --help", "ours", limit=0.3)
    race.once("sparsesurg check", "ours", partial(command, "check", operations(480, 2400, 80)))
    race.note("sparsesurg check", "ours", limit=10)


row("commands", race_commands)


def race_editors() -> None:
    long = open_study(operations(1080, 3 * 3600, 1))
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


row("editors", race_editors)

# %% [markdown]
# ## The whole pipeline
#
# What `make` runs, in a new workspace with an empty cache. A frame counts as encoded twice if the
# `features` stage stored it, and a later stage stored it again.

# %%
STAGES = ["features", "tasot", "timestamps", "active_masks", "surgmint", "report"]
workspace = scratch / "workspace"
runs = workspace / "runs" / "phantom"


@contextmanager
def in_workspace() -> Iterator[Callable]:
    """Gives `call`, for commands that are to run there."""
    if not workspace.exists():
        command("init", workspace)
    path = f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"
    with patch.dict(os.environ, PATH=path, SPARSESURG_CACHE=str(workspace / ".cache")):
        yield partial(call, folder=workspace)


def stored_frames(root: Path, since: float = 0) -> set[tuple[str, int]]:
    chunks = [path for path in root.glob("features/*/frames/*.npy") if path.stat().st_mtime > since]
    return {(path.parts[-3], frame) for path in chunks for frame in np.load(path)["frame"].tolist()}


def race_make() -> None:
    with in_workspace() as call_there:
        race.once("make", "ours", partial(call_there, "dvc", "repro", "--all-pipelines"))
    first = stored_frames(runs / "features")
    later = stored_frames(workspace / ".cache", (runs / "features/run.json").stat().st_mtime)
    race.note("make", "ours", limit=180, frames_encoded=len(first | later))
    race.note("make", "ours", frames_encoded_twice=len(first & later))
    for stage in STAGES:
        record = json.loads((runs / stage / "run.json").read_text())
        figures = {name: record[name] for name in ("seconds", "peak_memory_mb")}
        race.note(f"make: {stage}, after its imports", "ours", **figures)


row("make", race_make)

# %% [markdown]
# ## Beside a busy core
#
# A whole notebook runs on the phantom, with its features cached: first alone, and then beside
# another program that never rests. It may take 2.2 times as long.


# %%
def train(notebook: str, name: str, *settings: str, params: str = "params.yaml") -> Path:
    out, words = scratch / name / notebook, [f"--set={one}" for one in ("device=cpu", *settings)]
    words += ["--params", params] if params else []
    phantom = scratch / "phantom"  # the name by which params.yaml knows it
    if not phantom.exists():
        shutil.copytree(defaults.STUDY, phantom)
    with in_workspace() as call_there:
        call_there(PROGRAM, "run", notebook, "--study", phantom, "--out", out, *words)
    return out


@cache
def recogniser() -> Path:
    """That of `make`, if it has run."""
    made = runs / "timestamps"
    return made if made.exists() else train("timestamps", "ours", "methods=ours")


@contextmanager
def running(*words: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def race_busy() -> None:
    train("features", "cached")  # `make` keeps its own apart from the cache
    for notebook in busy.replace(",", " ").split():
        task = f"{notebook} beside a busy core"
        race.once(task, "a quiet machine", partial(train, notebook, "quiet"))
        with running(sys.executable, "-c", "while True: pass"):
            race.once(task, "ours", partial(train, notebook, "busy"))
        race.judge(task, "a quiet machine", round(1 / 2.2, 3))


row("busy", race_busy)

# %% [markdown]
# ## A new recording
#
# `sparsesurg predict` starts with an empty cache, and its time includes Python's start. Timelines
# get 40 minutes of 1080p in five scenes. Their peer gives only the features, and its time is scaled
# up from the shorter video above.


# %%
@cache
def predict(model: Path, recording: Path, *options: str) -> Path:
    out = tempfile.mkdtemp(dir=scratch)
    with cold_cache():
        command("predict", model, recording, "--out", out, "--device", "cpu", *options)
    return Path(out)


def beside(task: str, peer: str, count: int) -> None:
    """A peer's time for so many frames, if its pace was measured."""
    if peer in paces:
        race.note(task, f"{peer}, scaled up", seconds=count * paces[peer])
        race.judge(task, f"{peer}, scaled up", 1)


def race_predict() -> None:
    task = "predict, 40 minutes of 1080p"
    video = footage(scratch / "new.mp4", source, 1080, sized(2400), scenes=5)
    race.once(task, "ours", partial(predict, recogniser(), video.path))
    race.note(task, "ours", limit=45, megabytes_of_video=video.path.stat().st_size / 1e6)
    beside(task, "PyAV and OpenVINO", len(video.sample(1)))


row("predict", race_predict)

# %% [markdown]
# The live model gets five 1080p pictures a second, and only the steps that encode one are counted.


# %%
def race_live() -> None:
    stream, took, state = sparsesurg.load(recogniser(), "cpu").stream(), [], None
    pictures = [resize(picture, 1080, 1920) for picture in source.read(source.frames[:20])]
    for n in range(sized(500)):
        start, earlier = time.perf_counter(), state
        if (state := stream.step(pictures[n % len(pictures)], n / 5)) is not earlier:
            took.append(time.perf_counter() - start)
    race.note("a live step at 1080p", "ours", seconds=np.percentile(took, 95), limit=0.05)


row("live", race_live)

# %% [markdown]
# Masks are written for every frame of 40 seconds of 480p, and should keep up with the video. The
# segmenter has the default sizes, not the phantom's, and is trained briefly.


# %%
def race_masks() -> None:
    brief = "methods=ours", "rounds=0", "our_steps=20", "budgets=false", "predict_all=false"
    model = train("active_masks", "ours", *brief, params="")
    task, video = "masks, 40 s of 480p", footage(scratch / "masks.mp4", source, 480, sized(40), 2)
    out = race.once(task, "ours", partial(predict, model, video.path, "--every-frame"))
    count = len(list(out.glob("predictions/mask/ours/*/*.png")))
    race.note(task, "ours", limit=count / 25, frames_a_second=count / race.seconds(task, "ours"))
    beside(task, "SAM 2", count)


row("masks", race_masks)

# %% [markdown]
# `surgmint` fills in 24 seconds of 720×576 at its default sizes. The filling includes decoding,
# tracking and writing, and should reach 60 frames a second. Before the first mask come Python's
# start and the privacy check. It is in the draft that the notebook shows before any training.


# %%
def race_keys() -> None:
    folder, scenes, size = scratch / "keys", sized(6), (720, 576)
    video = footage(folder / "videos/op.mp4", source, 576, LOOP * scenes, scenes, aspect=720 / 576)
    shutil.copy(run.study.root / "study.yaml", folder)
    files = mask_files(run.study, source)
    for frame, shown in unblended(source, scenes).items():
        if shown in files:
            mask = read_mask(run.study, source, files[shown])
            enlarged = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
            save(folder / "masks/op" / f"{frame}.png", png(enlarged))
    settings = "device=cpu", "methods=ours", "learn=mask_fill", "films=0"
    out, start = scratch / "filled", time.time()
    with cold_cache():
        words = [f"--set={one}" for one in settings]
        command("run", "surgmint", "--study", folder, "--out", out, *words)
    written = [path.stat().st_mtime for path in out.glob("predictions/mask_fill/ours/op/*.png")]
    seconds, count = json.loads((out / "run.json").read_text())["steps"]["fill"], len(video.frames)
    cells = json.loads((out / "surgmint.ipynb").read_text("utf-8"))["cells"]
    (draft,) = (cell["metadata"] for cell in cells if "draft" in cell["metadata"]["tags"])
    drafted = datetime.fromisoformat(draft["papermill"]["end_time"]).timestamp()
    race.note("the first filled mask, a draft", "ours", seconds=drafted - start, limit=15)
    race.note("the first filled mask, after training", "ours", seconds=min(written) - start)
    task = "filling 720×576"
    race.note(task, "ours", seconds=seconds, limit=count / 60, frames_a_second=count / seconds)
    beside(task, "SAM 2", count)


row("keys", race_keys)

# %% [markdown]
# ## Ten times the size
#
# `predict`, `annotate` and the report get an operation of 40 minutes, and then one of 400. `score`
# gets 8 operations, and then 80. Time may grow tenfold at most, and the table has both runs'
# memory. `annotate` is timed until it gives its address. Small pictures keep decoding from hiding
# the rest.


# %%
def grown_predict(factor: int) -> Callable:
    return partial(predict, recogniser(), operations(144, 2400 * factor, 1) / "videos")


def grown_score(factor: int) -> Callable:
    folder, out = operations(480, 2400, 8 * factor), scratch / "score"
    return partial(command, "score", folder / "phases", "--study", folder, "--out", out)


def grown_annotate(factor: int) -> Callable:
    def opened(folder: Path) -> None:
        words = "--no-browser", "--set", f"state={scratch / 'state'}"
        with running(PROGRAM, "annotate", folder, *words) as server:
            next(line for line in server.stdout if line.startswith("Open "))

    return partial(opened, operations(144, 2400 * factor, 1))


def grown_report(factor: int) -> Callable:
    folder, predicted = operations(144, 2400 * factor, 1), grown_predict(factor)()
    places = "--study", folder, "--out", scratch / "report" / str(factor)
    return partial(command, "run", "report", *places, f"--set=runs={predicted}")


def race_growth() -> None:
    commands = {"predict": grown_predict, "score": grown_score}
    for name, grown in (commands | {"annotate": grown_annotate, "report": grown_report}).items():
        with race.attempt(task := f"{name}, ten times the size"):
            for factor, method in ((1, "the usual size"), (10, "ours")):
                race.once(task, method, grown(factor))
            race.judge(task, "the usual size", 0.1)


row("growth", race_growth)

# %% [markdown]
# ## The answer

# %%
shutil.rmtree(scratch)
answer = publish(race, run)
show(ratios("Our pace, over the baseline's", race.wide("speedup")))
Markdown(answer)
