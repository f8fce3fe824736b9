"""`sparsesurg init`."""

import shutil
import subprocess
from argparse import Namespace

from sparsesurg import defaults
from sparsesurg.errors import InputError

CONTENTS = (
    *("notebooks", "profiles", "docs", "dvc.yaml", "data.dvc"),
    *("params.yaml", "experiments.yaml", "spatial.yaml"),
    *("state/README.md", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore"),
)


def main(options: Namespace) -> None:
    """Copy the notebooks, the pipeline and `lib` into a new git repository, to run and to edit."""
    folder = options.folder.expanduser()
    if folder.exists() and (
        not folder.is_dir() or {p.name for p in folder.iterdir()} - {".git", ".venv"}
    ):
        raise InputError(f"{folder} is not empty. Choose a new folder.")
    skipped = shutil.ignore_patterns("__pycache__", ".ipynb_checkpoints", "workspace")
    places = {name: defaults.shipped() / name for name in CONTENTS}
    for name, source in (places | {"lib/sparsesurg": defaults.PACKAGE}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, folder / name, ignore=skipped)
        else:
            shutil.copy(source, folder / name)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    print(f"The workspace is ready. Run `dvc repro` in {folder}; the manual is in docs/.")
