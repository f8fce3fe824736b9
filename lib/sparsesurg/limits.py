"""The largest inputs that are accepted. Each is far above what a study needs."""

from pathlib import Path

from sparsesurg.errors import InputError

LONGEST = 24 * 3600  # seconds of one video
MOST_FRAMES = 60 * LONGEST
WIDEST = 8192  # pixels along a side
HEAVIEST = 2**30  # bytes of a label file, an array of features, or an archive once unpacked


def weigh(path: Path, size: int | None = None) -> None:
    """Refuse a file, or something of this size in it, that is too large to read whole."""
    if (path.stat().st_size if size is None else size) > HEAVIEST:
        raise InputError(f"{path} holds more than {HEAVIEST >> 20} MiB. Split it into several.")


def measure(path: Path, width: int, height: int) -> None:
    """Refuse pictures that are too large."""
    if max(width, height) > WIDEST:
        raise InputError(
            f"{path} is {width}×{height}. Shrink it to at most {WIDEST} pixels a side."
        )
