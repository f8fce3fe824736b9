"""`sparsesurg check`."""

from argparse import Namespace

from sparsesurg.study.check import checked_study, outlook
from sparsesurg.study.remarks import remarks


def main(options: Namespace) -> None:
    """Print what a study holds and which notebooks can run on it, or else all its faults."""
    study, table = checked_study(options.study)
    print(table.to_string(), "", *outlook(study, table), *remarks(study), sep="\n")
