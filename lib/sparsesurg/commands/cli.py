"""The `sparsesurg` command. It imports nothing heavy, so `--help` is quick."""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from sparsesurg.errors import InputError
from sparsesurg.speed.startup import hurry

DATA_SETS = (
    "cholec80",
    "cholect50",
    "cholecseg8k",
    "autolaparo",
    "multibypass140",
    "misaw",
    "pitvis",
    "jigsaws",
)
CORRECTIONS = ("coco", "cvat", "encord", "label-studio")


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line and act on it."""
    options = _parser().parse_args(arguments)
    hurry()
    try:
        import_module(f"sparsesurg.commands.{options.module}").main(options)
    except (InputError, OSError) as error:
        sys.exit(f"sparsesurg: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    about = "Understand surgical video from few labels."
    parser = argparse.ArgumentParser(prog="sparsesurg", description=about)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, purpose: str, module: str = "") -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=purpose, description=purpose)
        one.set_defaults(module=module or name)
        return one

    command("init", "make a workspace with the notebooks and the pipeline").add_argument(
        "folder", type=Path
    )
    command("check", "say what a study holds and what is wrong with it").add_argument("study")

    bring = command("import", "add a data set, or corrected masks, to a study", "import_data")
    bring.add_argument("format", type=str.lower, choices=DATA_SETS + CORRECTIONS)
    bring.add_argument("source", type=Path, help="the data set's folder, or the exported file")
    bring.add_argument("study", help="the study folder")
    bring.add_argument("--masks", type=Path, help="misaw: MISAW-Seg's COCO file")
    bring.add_argument(
        "--pattern", help="misaw: a regex that finds <video> and <frame> in its names"
    )
    bring.add_argument("--state", type=Path, help="corrections: where the rounds are")
    bring.add_argument(
        "--reviewed", nargs="+", default=[], help="corrections: all, clips or images"
    )
    bring.add_argument("--replace", action="store_true", help="corrections: over the study's masks")

    sample = command("sample", "download the Cholec sample")
    sample.add_argument("study", help="the folder to build it in")
    sample.add_argument("--base-url", default="https://github.com", help="of the four repositories")
    sample.add_argument("--yes", action="store_true", help="accept the licence without being asked")

    run = command("run", "execute one notebook on a study")
    run.add_argument("notebook", help="its name in notebooks/, such as tasot")
    run.add_argument("--params", type=Path, help="a YAML file of settings, such as params.yaml")
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    run.add_argument("--set", help="one of the notebook's parameters", **repeated)

    predict = command("predict", "apply a trained model to new recordings")
    predict.add_argument("model", type=Path, help="the OUT of a finished run")
    predict.add_argument(
        "videos", type=Path, nargs="+", help="video files, folders of them, or folders of images"
    )
    predict.add_argument("--live", action="store_true", help="use no later frame")
    predict.add_argument("--thorough", action="store_true", help="don't skim long recordings")
    predict.add_argument("--every-frame", action="store_true", help="mask all frames, not a sample")
    predict.add_argument("--fps", type=float, help="of the video that images were taken from")
    predict.add_argument("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N")
    predict.add_argument("--encoder", default="", help="where a local encoder is, if it has moved")

    score = command("score", "score any program's timelines or masks against a study's labels")
    score.add_argument("predictions", type=Path, help="<video>.csv files, or <video>/<frame>.png")
    score.add_argument("--against", type=Path, help="other predictions, to compare with")
    score.add_argument("--task", choices=("phase", "step", "mask"), help="if that is not evident")
    score.add_argument("--background", default="", help="a class to leave out of segment scores")
    score.add_argument("--split", choices=("train", "val", "test", "all"), help="videos to score")

    annotate = command("annotate", "open the editors in the browser")
    annotate.add_argument("study", help="the study folder")
    annotate.add_argument("--port", type=int, default=0, help="on this machine (default: any)")
    annotate.add_argument("--no-browser", action="store_true", help="only print the address")
    annotate.add_argument("--set", help="a parameter of the annotate notebook", **repeated)

    sweep = command("experiments", "run ablations over several seeds, resumably")
    sweep.add_argument("plan", type=Path, help="a YAML file such as experiments.yaml")
    sweep.add_argument("--study", required=True, action="append", help="a folder; may be repeated")
    sweep.add_argument("--seeds", type=int, default=3, help="how many (default 3)")
    sweep.add_argument("--params", type=Path, help="a YAML file of settings, such as params.yaml")
    sweep.add_argument(
        "--only", action="append", default=[], help="such as tasot/default, or 'tasot/*'"
    )

    for one in (run, score):
        one.add_argument("--study", required=True, help="the study folder")
    for one in (run, sweep, score, predict):
        one.add_argument("--out", required=True, help="the folder for the results")
    for one in (run, sweep):
        one.add_argument("--profile", default="laptop", help="laptop (the default) or paper")
        one.add_argument("--executor", choices=("local", "slurm"), help="share the work among jobs")
        one.add_argument("--jobs", type=int, help="how many at once (one a GPU, or 8 on Slurm)")
        one.add_argument("--slurm", help="a submitit setting, such as partition=gpu", **repeated)
    return parser
