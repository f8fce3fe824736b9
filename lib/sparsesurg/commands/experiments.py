"""`sparsesurg experiments`."""

from argparse import Namespace
from pathlib import Path

from sparsesurg.commands.cluster import Cluster
from sparsesurg.commands.sweep import sweep


def main(options: Namespace) -> None:
    """Run a plan, and print its summary."""
    study, out = (Path(folder).expanduser() for folder in (options.study, options.out))
    cluster = Cluster.chosen(options, out)
    print(sweep(options.plan, study, out, options.profile, options.seeds, cluster).to_string())
