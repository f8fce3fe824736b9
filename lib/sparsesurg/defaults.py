"""Where things are, and the defaults that several notebooks share."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent
STUDY = str(PACKAGE / "phantom" / "study")
ENCODER = "timm/vit_small_patch14_dinov2.lvd142m"
IMAGE_SIZE = 224
SAMPLE_RATE = 1.0


def workspace() -> Path | None:
    """The nearest folder, from here upwards, that holds the compendium."""
    here = Path.cwd()
    holding = (p for p in (here, *here.parents) if (p / "notebooks" / "features.py").is_file())
    return next(holding, None)


def compendium() -> Path:
    """The folder with `notebooks/` and `profiles/`: the workspace, or else the installed copy."""
    return workspace() or shipped()


def shipped() -> Path:
    """The compendium that came with this package: inside a wheel, or around a checkout's `lib`."""
    return PACKAGE / "workspace" if (PACKAGE / "workspace").is_dir() else PACKAGE.parents[1]


def cache() -> Path:
    """The cache folder: `$SPARSESURG_CACHE`, or `.cache` in the workspace."""
    return Path(os.environ.get("SPARSESURG_CACHE") or (workspace() or Path.cwd()) / ".cache")


def scratch(notebook: str) -> str:
    """Where a notebook writes when explored by hand, away from DVC's outputs."""
    return str((workspace() or Path.cwd()) / "runs" / "lab" / notebook)
