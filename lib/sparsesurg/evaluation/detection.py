"""Writing and scoring the boxes of instruments and actions."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from sparsesurg.evaluation.instruments import (
    Instruments,
    Place,
    RegionCache,
    Regions,
    corners,
    in_scene,
)
from sparsesurg.inference.instruments import SURE
from sparsesurg.kernels.regions import paint_instances
from sparsesurg.metrics.detection import Boxes, detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.study.video import Video

Probs = Mapping[Place, Tensor]  # (n, classes) for each frame's regions
Detected = dict[Place, Boxes]  # corners in source pixels, and each class's score
Found = dict[str, Detected]  # one method's, by task


def report_heads(
    instruments: Instruments,
    cache: RegionCache,
    proposed: Mapping[str, Probs],
    oracle: Mapping[str, Probs],
) -> Found:
    """Write and score the paper's heads, from each one's logits, after the baseline."""
    found = Found()
    for task in instruments.tasks.region_heads:
        boxes = _on_regions(task, cache.proposed, proposed[task])
        given = _on_regions(task, cache.oracle, oracle[task])
        baseline = [_commonest(instruments, task, one) for one in (boxes, given)]
        methods = {"commonest": baseline, "paper": [boxes, given]}
        for method, (on_proposals, on_truth) in methods.items():
            _report(instruments, task, method, on_proposals)
            _score_boxes(instruments, task, method, on_truth, "oracle")
            if task == "instrument":
                _score_masks(instruments, cache, method, on_proposals)
        found[task] = boxes
    return found


def report_ours(instruments: Instruments, found: Found) -> Found:
    """Write and score our boxes. If the paper's are absent, the baseline takes these."""
    for task, boxes in found.items():
        if not instruments.tasks.region_heads:
            _report(instruments, task, "commonest", _commonest(instruments, task, boxes))
        _report(instruments, task, "ours", boxes)
    return found


def true_boxes(instruments: Instruments, task: str, place: Place) -> Boxes:
    """An annotated frame's corners and labels."""
    video, frame = place
    regions = instruments.regions[video][frame]
    return corners(video, regions), instruments.targets(regions)[task]


def sure(found: Found, place: Place) -> dict[str, Boxes]:
    """For each task, those of a frame's boxes that are worth drawing."""
    kept = next(iter(found.values()))[place][1].sum(1) > SURE
    return {task: (one[place][0][kept], one[place][1][kept]) for task, one in found.items()}


def _on_regions(task: str, regions: Mapping[Place, Regions], logits: Probs) -> Detected:
    """An instrument has one class, but any number of actions."""
    return {
        place: (regions[place].boxes, x.softmax(1) if task == "instrument" else x.sigmoid())
        for place, x in logits.items()
    }


def _commonest(instruments: Instruments, task: str, found: Detected) -> Detected:
    """The same boxes, with each class's frequency in training."""
    facts, name = instruments.run.model.facts, f"{task} frequency"
    if regions := [r for video, key in instruments.train for r in instruments.regions[video][key]]:
        facts[name] = instruments.targets(regions)[task].clamp(min=0).mean(0).tolist()
    frequency = torch.tensor(facts.get(name, [0.0]))
    return {place: (boxes, frequency.expand_as(probs)) for place, (boxes, probs) in found.items()}


def _report(instruments: Instruments, task: str, method: str, found: Detected) -> None:
    by_video = defaultdict[Video, dict[int, Boxes]](dict)
    for (video, frame), boxes in found.items():
        by_video[video][frame] = boxes
    for video, frames in by_video.items():
        sampled = {frame: frames[frame] for frame in instruments.tasks.frames[video].tolist()}
        instruments.run.predictions.coco(task, method, video, sampled)
    _score_boxes(instruments, task, method, found, "")


def _score_boxes(
    instruments: Instruments, task: str, method: str, found: Detected, variant: str
) -> None:
    tasks = instruments.tasks
    places = [(video, frame) for video in tasks.test[task] for frame in instruments.regions[video]]
    pairs = [(true_boxes(instruments, task, place), found[place]) for place in places]
    annotated = [(truth, guess) for truth, guess in pairs if (truth[1] >= 0).all()]
    tasks.run.scores.add_pooled(task, method, detection_map(annotated, tasks.names[task]), variant)


def _score_masks(
    instruments: Instruments, cache: RegionCache, method: str, found: Detected
) -> None:
    """Where instruments were outlined: as instances, and with each pixel given to the surest."""
    names, board = instruments.tasks.names["instrument"], instruments.run.scores
    pairs, units = [], []
    for video, frame in cache.oracle:
        instances, masks = instruments.annotated(video, frame), cache.proposed[video, frame].masks
        if masks is not None and all(region.outline for region in instances.regions):
            labels = instruments.targets(instances.regions)["instrument"]
            truth = in_scene(video, instances.masks) > 0.5, labels
            guess = masks, found[video, frame][1]
            true_ids, ids = paint_instances(*truth).numpy(), paint_instances(*guess).numpy()
            pairs.append((truth, guess))
            units.append((video, mask_scores(true_ids, ids, dict(enumerate(names, start=1)))))
    board.add("instrument", method, units, "masks")
    board.add_pooled("instrument", method, detection_map(pairs, names, "mask_map"), "masks")
