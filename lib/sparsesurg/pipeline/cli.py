"""The `sparsesurg` command. Each subcommand imports what it needs, so `--help` is quick."""

import argparse
import sys
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.errors import InputError

CORRECTIONS = ("coco", "cvat", "encord", "label-studio")


def main(arguments: list[str] | None = None) -> None:
    """Parse the command line and act on it."""
    parser = argparse.ArgumentParser(
        prog="sparsesurg", description="Understand surgical video from few labels."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="execute one notebook on a study")
    run.add_argument("notebook", help="features, tasot, timestamps, active_masks, surgmint, report")
    run.add_argument("--params", type=Path, help="a YAML file of settings, such as params.yaml")
    run.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="one of the notebook's parameters; may be repeated",
    )
    run.set_defaults(command=_run)

    sweep = commands.add_parser("experiments", help="run ablations over several seeds, resumably")
    sweep.add_argument("plan", type=Path, help="a YAML file such as experiments.yaml")
    sweep.add_argument("--seeds", type=int, default=5, help="how many (default 5)")
    sweep.set_defaults(command=_experiments)

    for command in (run, sweep):
        command.add_argument("--study", required=True, help="the study folder")
        command.add_argument("--out", required=True, help="the folder for the results")
        command.add_argument("--profile", default="laptop", help="laptop (the default) or paper")

    check = commands.add_parser("check", help="say what a study holds and what is wrong with it")
    check.add_argument("study", help="the study folder")
    check.set_defaults(command=_check)

    bring = commands.add_parser("import", help="bring corrected masks into a study")
    bring.add_argument("format", choices=CORRECTIONS)
    bring.add_argument("source", type=Path, help="the exported file")
    bring.add_argument("study", help="the study folder")
    bring.add_argument("--state", type=Path, help="where the rounds are (state/<the study's name>)")
    bring.add_argument("--reviewed", nargs="+", default=[], help="all, or clips and images")
    bring.add_argument("--replace", action="store_true", help="masks that the study has already")
    bring.set_defaults(command=_import)

    options = parser.parse_args(arguments)
    try:
        options.command(options)
    except InputError as error:
        sys.exit(f"sparsesurg: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(options: argparse.Namespace) -> None:
    from sparsesurg.pipeline.outputs import summary
    from sparsesurg.pipeline.runner import execute

    given = {}
    for assignment in options.set:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write NAME=VALUE.")
        given[name.strip()] = value.strip()
    given |= {"study": options.study, "out": options.out}
    execute(Path(options.notebook).stem, options.profile, options.params, given)
    print(summary(Path(options.out).expanduser()))


def _experiments(options: argparse.Namespace) -> None:
    from sparsesurg.pipeline.sweep import sweep

    study, out = (Path(folder).expanduser() for folder in (options.study, options.out))
    print(sweep(options.plan, study, out, options.profile, options.seeds).to_string())


def _import(options: argparse.Namespace) -> None:
    from sparsesurg.annotation.corrections import import_corrections
    from sparsesurg.study.folder import open_study

    study = open_study(options.study)
    state = defaults.state(study.root.name, options.state)
    print(
        import_corrections(
            options.format, options.source, study, state, options.reviewed, options.replace
        )
    )


def _check(options: argparse.Namespace) -> None:
    from sparsesurg.study.check import inventory
    from sparsesurg.study.folder import open_study

    print(inventory(open_study(options.study)).to_string())
