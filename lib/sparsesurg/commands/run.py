"""`sparsesurg run`."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from sparsesurg.commands.cluster import Cluster
from sparsesurg.commands.runner import assignments, execute, resolve
from sparsesurg.pipeline.outputs import claim, summary, whereabouts


def main(options: Namespace) -> None:
    """Execute one notebook, here or on a cluster."""
    notebook = Path(options.notebook).stem
    given = assignments("--set", options.set) | {"study": options.study, "out": options.out}
    settings = resolve(notebook, options.profile, options.params, given)
    cluster = Cluster.chosen(options, claim(notebook, settings))
    if notebook not in ("report", "benchmarks", "gpu"):
        cluster.encode([settings])
    cluster.do([partial(execute, notebook, options.profile, options.params, given)])
    out = Path(options.out).expanduser()
    print(summary(out), whereabouts(out), sep="\n")
