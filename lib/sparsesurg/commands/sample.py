"""`sparsesurg sample`."""

import sys
from argparse import Namespace
from pathlib import Path

from sparsesurg import defaults
from sparsesurg.errors import InputError, blaming
from sparsesurg.importers import sample


def main(options: Namespace) -> None:
    """Show the terms, ask if there is somebody to ask, then download and convert."""
    base = options.base_url.rstrip("/")
    print(sample.notice(base), flush=True)
    if (
        sys.stdin.isatty()
        and not options.yes
        and input("Go on? [y/N] ").strip()[:1] not in ("y", "Y")
    ):
        raise InputError("Nothing was downloaded.")
    folders = [sample.fetch(source, base, defaults.cache() / "sample") for source in sample.SOURCES]
    with blaming("The sample's sources are not as expected"):
        draft = sample.sample(*folders)
    draft.files["LICENCE.md"] = sample.notice("https://github.com").encode()
    print(draft.write(Path(options.study).expanduser()))
