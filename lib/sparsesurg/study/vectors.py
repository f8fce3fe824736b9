"""Features that were computed elsewhere, standing in for a video."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.limits import weigh

ARRAYS = {".npy", ".npz"}


def read_vectors(path: Path) -> np.ndarray:
    """(frames, values) from an .npy file, or from an .npz file's `features` or only array."""
    try:
        weigh(path)
        array = np.load(path, allow_pickle=False)
        if not isinstance(array, np.ndarray):
            with array as archive:
                weigh(path, sum(member.file_size for member in archive.zip.infolist()))
                array = archive[archive.files[0] if len(archive.files) == 1 else "features"]
    except KeyError as error:
        raise InputError(f"{path} should hold one array, or one named 'features'.") from error
    except (OSError, ValueError, EOFError, MemoryError, BadZipFile) as error:
        raise InputError(
            f"{path} is not a whole array of plain numbers. Pickled objects are never loaded. "
            "Save it again with numpy.save."
        ) from error
    if np.ndim(array) != 2 or not array.size or array.dtype.kind not in "biuf":
        raise InputError(f"{path} should hold numbers, with one row for each frame.")
    if len(faulty := np.flatnonzero(~np.isfinite(array).all(1))):
        raise InputError(f"{path} holds NaN or infinity in row {faulty[0]}. Compute it again.")
    return array.astype(np.float32)
