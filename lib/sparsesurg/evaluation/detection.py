"""Scoring the heads that label regions: instruments and actions."""

from collections.abc import Mapping

import torch
from torch import Tensor

from sparsesurg.evaluation.instruments import Instruments, Place, RegionCache, corners, in_scene
from sparsesurg.kernels.regions import paint_instances
from sparsesurg.metrics.detection import Boxes, detection_map
from sparsesurg.metrics.masks import mask_scores

Probs = Mapping[Place, Tensor]  # (n, classes) for each frame's regions


def report_heads(
    instruments: Instruments,
    cache: RegionCache,
    proposed: Mapping[str, Probs],
    oracle: Mapping[str, Probs],
) -> dict[str, Probs]:
    """Write and score the paper's heads, from each one's logits, and give their probabilities."""
    probs: dict[str, Probs] = {}
    for task in instruments.tasks.regional:
        probs[task] = _activated(task, proposed[task])
        _report_head(instruments, cache, task, probs[task], _activated(task, oracle[task]))
    return probs


def report_boxes(
    instruments: Instruments,
    task: str,
    method: str,
    found: Mapping[Place, Boxes],
    on_true_boxes: Mapping[Place, Boxes] | None = None,
) -> None:
    """Write and score any method's (n, 4) corners and (n, C) scores, for all of `tasks.frames`.

    `on_true_boxes` is the variant `oracle`: its scores for the test frames' true boxes.
    """
    for video, frames in instruments.tasks.frames.items():
        boxes = {frame: found[video, frame] for frame in frames.tolist()}
        instruments.run.predictions.coco(task, method, video, boxes)
    _score_boxes(instruments, task, method, found, "")
    if on_true_boxes:
        _score_boxes(instruments, task, method, on_true_boxes, "oracle")


def true_boxes(instruments: Instruments, task: str, place: Place) -> Boxes:
    """An annotated frame's corners and labels."""
    video, frame = place
    regions = instruments.regions[video][frame]
    return corners(video, regions), instruments.targets(regions)[task]


def _activated(task: str, logits: Probs) -> Probs:
    """An instrument has one class, but any number of actions."""
    return {p: x.softmax(1) if task == "instrument" else x.sigmoid() for p, x in logits.items()}


def _report_head(
    instruments: Instruments, cache: RegionCache, task: str, proposed: Probs, oracle: Probs
) -> None:
    """The head, and each class's frequency in training instead."""
    instruments.run.begin(task)
    frequency = _frequency(instruments, cache, task)
    for method in ("commonest", "paper"):
        on_proposals, on_truth = (
            {
                place: p if method == "paper" else frequency.expand_as(p)
                for place, p in probs.items()
            }
            for probs in (proposed, oracle)
        )
        found = {place: (cache.proposed[place].boxes, p) for place, p in on_proposals.items()}
        given = {place: (cache.oracle[place].boxes, p) for place, p in on_truth.items()}
        report_boxes(instruments, task, method, found, given)
        if task == "instrument":
            _score_masks(instruments, cache, method, on_proposals)


def _frequency(instruments: Instruments, cache: RegionCache, task: str) -> Tensor:
    run, name = instruments.run, f"{task} frequency"
    if cache.matched:
        targets = torch.cat([regions.targets[task] for regions in cache.matched.values()])
        run.model.facts[name] = targets.clamp(min=0).mean(0).tolist()
    return torch.tensor(run.model.facts.get(name, [0.0]))


def _score_boxes(
    instruments: Instruments, task: str, method: str, found: Mapping[Place, Boxes], variant: str
) -> None:
    tasks = instruments.tasks
    places = [(video, frame) for video in tasks.test[task] for frame in instruments.regions[video]]
    pairs = [(true_boxes(instruments, task, place), found[place]) for place in places]
    annotated = [(truth, guess) for truth, guess in pairs if (truth[1] >= 0).all()]
    tasks.run.scores.add_pooled(task, method, detection_map(annotated, tasks.names[task]), variant)


def _score_masks(instruments: Instruments, cache: RegionCache, method: str, probs: Probs) -> None:
    """Where instruments were outlined: as instances, and with each pixel given to the surest."""
    names, board = instruments.tasks.names["instrument"], instruments.run.scores
    pairs, units = [], []
    for video, frame in cache.oracle:
        instances, masks = instruments.annotated(video, frame), cache.proposed[video, frame].masks
        if masks is not None and all(region.outline for region in instances.regions):
            labels = instruments.targets(instances.regions)["instrument"]
            truth = in_scene(video, instances.masks) > 0.5, labels
            guess = masks, probs[video, frame]
            true_ids, ids = paint_instances(*truth).numpy(), paint_instances(*guess).numpy()
            pairs.append((truth, guess))
            units.append((video, mask_scores(true_ids, ids, dict(enumerate(names, start=1)))))
    board.add("instrument", method, units, "masks")
    board.add_pooled("instrument", method, detection_map(pairs, names, "mask_map"), "masks")
