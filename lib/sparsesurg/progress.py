"""Progress bars that show in JupyterLab and in batch."""

import os
import sys
from collections.abc import Iterable, Sized
from typing import Any

BATCH = "SPARSESURG_BATCH"  # the runner sets this variable for its kernel


def progress(
    items: Iterable[Any] | None, title: str, total: int | None = None, hidden: bool = False
) -> Any:
    """A tqdm bar: a widget in Lab, and text on the terminal under the runner."""
    hidden = hidden or (isinstance(items, Sized) and not len(items))
    if BATCH in os.environ:
        from tqdm import tqdm

        return tqdm(
            items, f"  {title}", total, file=sys.__stderr__, mininterval=5, ncols=90, disable=hidden
        )
    from tqdm.auto import tqdm as widget

    return widget(items, title, total, disable=hidden)
