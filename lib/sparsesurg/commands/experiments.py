"""`sparsesurg experiments`."""

from argparse import Namespace
from pathlib import Path

from sparsesurg.commands.cluster import Cluster
from sparsesurg.commands.sweep import sweep
from sparsesurg.pipeline.outputs import whereabouts


def main(options: Namespace) -> None:
    """Run a plan, and print its summary."""
    out, *studies = (Path(folder).expanduser() for folder in (options.out, *options.study))
    cluster = Cluster.chosen(options, out)
    chosen = options.params, options.only
    summary = sweep(options.plan, studies, out, options.profile, options.seeds, cluster, *chosen)
    print(summary.to_string(), whereabouts(out), sep="\n")
