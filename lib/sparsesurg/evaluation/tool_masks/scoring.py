"""Write each method's masks, and score them, their presence and their peaks."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sparsesurg.evaluation.blind import coverage, mean_mask
from sparsesurg.evaluation.paired import paired_difference
from sparsesurg.evaluation.tool_masks.budgets import Budgets, Units, record_budgets
from sparsesurg.evaluation.tool_masks.task import TASK, FoldModels, Paper, ToolMasks, models_for
from sparsesurg.metrics.masks import among, mask_scores, tissue_scores
from sparsesurg.metrics.ranking import frame_map
from sparsesurg.metrics.scores import Scores
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.pipeline.tracks import track
from sparsesurg.progress import progress
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop
from sparsesurg.study.regions import Region, read_regions
from sparsesurg.study.video import Video

MAIN = ["tool_iou", "dice", "corloc", "tissue_iou", "presence_accuracy", "presence_map", "pointing"]
PAIRS = [("paper", "weak_only"), ("paper", "control"), ("ours", "paper")]
MEAN_OF = 600  # training masks, at most
Row = tuple[str, str, Scores]  # a method, a variant, and the scores of one frame or clip


def evaluate(
    task: ToolMasks, fitted: Sequence[FoldModels], paper: Paper, budgets: Budgets
) -> pd.DataFrame:
    """Fill the run's predictions, scores and budgets, and give the main scores."""
    run = task.run
    run.begin(TASK)
    evaluation = Evaluation(task, fitted, paper, budgets)
    evaluation.score_mean_mask()
    evaluation.write_masks()
    run.lap("predict")
    evaluation.score_unseen_videos()
    evaluation.record()
    run.lap("score")
    return run.scores.overview(TASK, variants=["", "no_crf", "minority", "boxes"]).filter(MAIN)


def differences(task: ToolMasks) -> pd.DataFrame:
    """The paired differences between methods that `evaluate` found."""
    table = task.run.scores.table().query("variant == 'paired'")
    return table.set_index(["method", "metric"])[["value", "low", "high"]].round(3)


@dataclass
class Evaluation:
    """A held-out video is predicted by models that never saw its patient."""

    task: ToolMasks
    fitted: Sequence[FoldModels]
    paper: Paper
    budgets: Budgets

    def __post_init__(self) -> None:
        self.run = self.task.run
        self.held_out = [video for models in self.fitted for video in models.fold.test]
        self.results = defaultdict[tuple[str, str], Units](list)  # by method and variant
        self.presence = defaultdict[str, list[tuple[np.ndarray, np.ndarray]]](list)

    def score_mean_mask(self) -> None:
        """The baseline that sees no picture: where tools usually are in a fold's training masks."""
        ids, tissue = list(self.task.legend), list(self.task.tissue)
        for fold in self.task.folds:
            drawn = [(clip, frame) for clip in fold.clips for frame in clip.frames[clip.masked]]
            if not (drawn and fold.test):
                continue
            spread = drawn[:: math.ceil(len(drawn) / MEAN_OF)]
            counts = coverage((clip.true_mask(frame) for clip, frame in spread), ids + tissue)
            for video in fold.test:
                mask = mean_mask(counts[..., : len(ids)], ids, video.size)
                if tissue:
                    others = mean_mask(counts[..., len(ids) :], tissue, video.size)
                    mask = np.where(mask, mask, others)
                for clip in self.task.clips[video]:
                    scores = (self._mask_scores(clip, t, mask, True) for t in clip.masked)
                    self._add(clip, [("mean_mask", "", values) for values in scores])

    def write_masks(self) -> None:
        """Of every video, or of the held-out ones."""
        predictions = self.run.predictions
        (predictions.root / TASK).mkdir(parents=True, exist_ok=True)  # even if it stays empty
        videos = self.task.clips if self.run.settings.predict_all else self.held_out
        clips = [clip for video in videos for clip in self.task.clips[video]]

        def write(clip: VideoClip) -> list[Row]:
            rows = []
            for method, variant, position, mask in self._predict(clip):
                if not variant:
                    predictions.mask(TASK, method, clip.video, clip.frames[position], mask)
                if position in self._scored(clip):
                    scores = self._mask_scores(clip, position, mask, method == "ours")
                    rows.append((method, variant, scores))
            return rows

        written = progress(thread_map(write, clips), "predict clips", len(clips))
        for rows, clip in zip(written, clips, strict=True):
            self._add(clip, rows)
        if "ours" in self.run.methods:
            list(thread_map(self._write_tracks, videos))

    def score_unseen_videos(self) -> None:
        """Presence and pointing, and the paper's masks without the CRF and after each round."""
        for video in self.run.unseen(list(self.task.clips)):
            if video in self.held_out or video.split == "test":
                models, regions = (
                    models_for(video, self.fitted),
                    read_regions(self.run.study, video),
                )
                prevalence = self.task.prevalence(models.fold)
                for clip in self.task.clips[video]:
                    self._score_presence(clip, "prevalence", "", prevalence)
                    one_cell = torch.ones(len(clip.frames), len(self.task.tools), 1, 1)
                    self._score_peaks(clip, "centre", one_cell, regions)
                    self._score_models(clip, models, regions)

    def record(self) -> None:
        """Average over frames and clips, with intervals over patients."""
        scores, results = self.run.scores, self.results
        budget_names = {name for trained in self.budgets.values() for name in trained}
        for (method, variant), units in results.items():
            if variant not in budget_names:
                scores.add(TASK, method, units, variant)
            if not variant:
                rare = [(video, among(values, self.task.minority)) for video, values in units]
                scores.add(TASK, method, rare, "minority")
        for method, pairs in self.presence.items():
            truth, probs = map(np.stack, zip(*pairs, strict=True))
            scores.add_pooled(
                TASK, method, frame_map(truth, probs, self.task.tools, "presence_map")
            )
        for a, b in PAIRS:
            for metric in ("tool_iou", "corloc"):
                sides = results[a, ""], results[b, ""]
                if all(any(metric in values for _, values in side) for side in sides):
                    row = (TASK, f"{a} − {b}", "paired", "", f"{metric}_difference")
                    scores.rows[row] = paired_difference(*sides, metric)
        record_budgets(self.task, self.fitted, self.budgets, results)

    def _write_tracks(self, video: Video) -> None:
        frames = [int(frame) for clip in self.task.clips[video] for frame in clip.frames]
        masks = ((n, self.run.predictions.read_mask(TASK, "ours", video, n)) for n in frames)
        tracks = track(video, masks, self.task.legend)
        tracks.save(self.run.out)
        tracks.save_motion(self.run.out)

    def _predict(self, clip: VideoClip) -> Iterator[tuple[str, str, int, np.ndarray]]:
        """Method, variant, position and class ids. All share one decoding."""
        models, pictures = models_for(clip.video, self.fitted), clip.pictures()
        for method, rounds in models.networks.items():
            refined = self.paper.refined(rounds[-1], clip.patches(), pictures)
            for position, probs in enumerate(refined):
                yield method, "", position, clip.to_mask(probs)
        budgets = self.budgets.get(clip.video, {})
        variants = {"": models.ours} | {name: budget.model for name, budget in budgets.items()}
        for variant, segmenter in variants.items():
            if segmenter:
                positions = self._scored(clip) if variant else range(len(clip.frames))
                masks = self.task.predictor.masks(segmenter, clip, positions, pictures)
                for position, mask in zip(positions, masks, strict=True):
                    yield "ours", variant, position, mask

    def _score_models(
        self, clip: VideoClip, models: FoldModels, regions: dict[int, list[Region]]
    ) -> None:
        patches = clip.patches()
        for method, rounds in models.networks.items():
            presence, maps, _ = self.paper.predict(rounds[-1], patches)
            self._score_presence(clip, method, "", presence.cpu().numpy())
            self._score_peaks(clip, method, maps, regions)
            variants = {"no_crf": rounds[-1]}
            if method == "paper" and self.run.trains:
                variants |= {f"round {number}": network for number, network in enumerate(rounds)}
            for variant, network in variants.items():
                presence, _, probs = self.paper.predict(network, patches)
                self._score_presence(clip, method, variant, presence.cpu().numpy())
                for position in self._scored(clip):
                    scores = self._mask_scores(clip, position, clip.to_mask(probs[position]))
                    self._add(clip, [(method, variant, scores)])
        if models.ours:
            presence, votes = models.ours.namer.classify(patches)
            self._score_presence(clip, "ours", "", presence.cpu().numpy())
            self._score_peaks(clip, "ours", votes, regions)

    def _score_presence(
        self, clip: VideoClip, method: str, variant: str, probs: np.ndarray
    ) -> None:
        known = np.flatnonzero(clip.tools >= 0)
        if not len(known):
            return
        tools, right = self.task.tools, (probs >= 0.5) == clip.tools
        scores: Scores = {("presence_accuracy", tools[c]): float(right[c]) for c in known}
        self._add(clip, [(method, variant, among(scores, tools) | scores)])
        if not variant:
            self.presence[method].append((clip.tools, probs))

    def _score_peaks(
        self, clip: VideoClip, method: str, maps: Tensor, regions: dict[int, list[Region]]
    ) -> None:
        """The pointing game: does each of the (T, C, h, h) maps peak inside a box of its tool?"""
        crop, side = find_crop(clip.video), maps.shape[-1]
        rows, columns = np.divmod(maps.flatten(2).argmax(2).cpu().numpy(), side)
        centres = (np.stack([columns, rows, columns, rows], -1) + 0.5) / side
        peaks = crop.restore_boxes(centres)[..., :2] / crop.size[::-1]
        for frame, frame_peaks in zip(clip.frames, peaks, strict=True):
            for tool, peak in zip(self.task.tools, frame_peaks, strict=True):
                boxes = np.array([r.box for r in regions.get(frame, []) if r.tool == tool])
                if len(boxes):
                    hit = float(((boxes[:, :2] <= peak) & (peak <= boxes[:, 2:])).all(1).any())
                    self._add(clip, [(method, "boxes", {"pointing": hit, ("pointing", tool): hit})])

    def _scored(self, clip: VideoClip) -> list[int]:
        return clip.masked.tolist() if clip.video in self.held_out else []

    def _mask_scores(
        self, clip: VideoClip, position: int, mask: np.ndarray, with_tissue: bool = False
    ) -> Scores:
        """Tissue is scored where the truth shows any."""
        truth, tissue = clip.true_mask(clip.frames[position]), self.task.tissue
        scores = mask_scores(truth, mask, self.task.legend)
        if with_tissue and np.isin(truth, list(tissue)).any():
            scores |= tissue_scores(truth, mask, tissue)
        return scores

    def _add(self, clip: VideoClip, rows: Sequence[Row]) -> None:
        for method, variant, scores in rows:
            self.results[method, variant].append((clip.video, scores))
