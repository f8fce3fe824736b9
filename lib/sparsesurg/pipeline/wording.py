"""Plain words for the tasks, methods and metrics that scores.csv names in short."""

TASKS = {
    "phase_fill": "Phases filled in between clicks",
    "mask_fill": "Masks filled in between key frames",
    "phase": "Phases",
    "phase_live": "Phases",
    "step": "Steps",
    "step_live": "Steps",
    "anticipation": "Time until each phase or step",
    "mask": "Masks",
    "instrument": "Instrument detection",
    "action": "Action detection",
}
TIMED = ("phase", "phase_live", "step", "step_live", "anticipation")  # which may be live or offline
METRICS = {
    "accuracy": "accuracy",
    "click_accuracy": "accuracy at held-out clicks",
    "jaccard": "Jaccard index",
    "f1": "F1",
    "f1@10": "segment F1@10",
    "f1@25": "segment F1@25",
    "f1@50": "segment F1@50",
    "edit": "edit score",
    "boundary_error": "boundary error (s)",
    "duration_error": "duration error (s)",
    "interval_width": "interval width (s)",
    "tool_iou": "tool IoU",
    "miou": "mean IoU",
    "mciou": "mean class IoU",
    "dice": "Dice",
    "corloc": "CorLoc",
    "presence_map": "presence mAP",
    "pointing": "peak inside the tip's box",
    "map": "mean average precision",
    "wmae": "weighted mean error (minutes)",
}
LOWER_IS_BETTER = ("wmae", "boundary_error", "duration_error", "false_alarm")
BASELINES = {  # which learn nothing from the pictures
    "position": "usual class at that point",
    "clock": "usual class at that time",
    "commonest": "commonest class",
    "midpoint": "nearest click",
    "equal_split": "equal parts",
    "copy": "copy of the nearest key",
    "constant": "constant guess",
    "centre": "centre of the picture",
    "prevalence": "share of training clips",
    "mean_mask": "average mask",
}
METHODS = {
    "paper": "the paper's method",
    "paper_dense": "the paper's, with every frame labelled",
    "ours_dense": "ours, with every frame labelled",
    "paper_matched": "the paper's, with what ours has",
    "ours_matched": "ours, with only the paper's input",
    "no_diffusion": "the paper's, from the clicks alone",
    "single_frame": "the same features, one frame at a time",
    "weak_only": "tool presence alone",
    "control": "the same masks from the start",
    "plain_transport": "plain optimal transport",
    "warp": "optical flow alone",
    "sam2": "SAM 2",
    "linear": "linear probe",
    "linear_ahead": "linear probe that sees 7 s ahead",
    "cnn": "image network",
    "fpn": "segmenter alone",
}


def task_words(task: str) -> str:
    """A title."""
    return TASKS.get(task, task.replace("_", " ").capitalize())


def metric_words(metric: str) -> str:
    """With its unit, if it is not a fraction."""
    return METRICS.get(metric, metric.replace("_", " "))


def method_words(method: str) -> str:
    """A baseline is called one."""
    if method in BASELINES:
        return f"{BASELINES[method]} (baseline)"
    return METHODS.get(method, method.replace("_", " "))


def counted(number: int, noun: str) -> str:
    """'1 patient', '2 patients'."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: list[str], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def clock(seconds: float) -> str:
    """m:ss, or h:mm:ss from an hour on."""
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
