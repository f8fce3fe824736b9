"""`sparsesurg predict`."""

import json
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import sparsesurg
from sparsesurg.errors import InputError
from sparsesurg.inference.result import save_results
from sparsesurg.pipeline.outputs import claim, whereabouts, writing
from sparsesurg.progress import progress
from sparsesurg.study.folder import lone_study, open_study
from sparsesurg.study.tables import key
from sparsesurg.study.video import IMAGES, Video, parts, visible


def main(options: Namespace) -> None:
    """Apply a model to each recording, and write what a run would write for `ours`."""
    started, videos = time.perf_counter(), recordings(options.videos, options.fps)
    out = Path(options.out).expanduser().resolve()
    for video in videos:
        if out.is_relative_to(video.path.resolve()):
            raise InputError(f"{out} is inside the video {video.path}. Choose another out.")
    model = sparsesurg.load(options.model, options.device, options.encoder)
    with writing(claim("predict", {"out": out}), "predict") as (staging, record):
        results = [
            model.predict(video.path, video.fps, options.live)
            for video in progress(videos, "videos", hidden=len(videos) == 1)
        ]
        save_results(staging, results)
        timing = "live" if options.live else "offline"
        note = f"Read {timing} by the {model.saved.notebook} model in {options.model}."
        if strangers := [result.video.name for result in results if result.unfamiliar]:
            note += f" Unlike what it learned from, so don't trust them: {', '.join(strangers)}."
        record |= {
            "note": note,
            "model": model.saved.notebook,
            "data": f"{len(videos)} new recording{'s' if len(videos) > 1 else ''}",
            "settings": json.loads(json.dumps(vars(options), default=str)),
            "seconds": round(time.perf_counter() - started, 3),
        }
    print(record["note"], whereabouts(out), sep="\n")


def recordings(paths: Sequence[Path], fps: float | None) -> list[Video]:
    """A file is a recording, and so is a folder of images. Any other folder holds several."""
    videos: list[Video] = []
    for path in (path.expanduser() for path in paths):
        of_images = any(entry.suffix.lower() in IMAGES for entry in visible(path))
        if not path.is_dir() or (of_images and not parts(path)):
            videos += lone_study(path, fps).videos
        elif (path / "videos").is_dir() or not any(entry.is_dir() for entry in visible(path)):
            videos += [lone_study(v.path, fps or v.fps).videos[0] for v in open_study(path).videos]
        else:
            videos += recordings([*parts(path), *filter(Path.is_dir, visible(path))], fps)
    videos = list(dict.fromkeys(videos))
    for name, count in Counter(key(video.name) for video in videos).items():
        if count > 1:
            twins = " and ".join(str(video.path) for video in videos if key(video.name) == name)
            raise InputError(f"{twins} have the same name. Rename one, or predict them apart.")
    return videos
