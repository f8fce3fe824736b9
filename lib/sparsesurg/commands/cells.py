"""A notebook's cells, run in this process, so that its functions can be timed and tested."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any
from unittest.mock import patch

import jupytext

from sparsesurg.pipeline.settings import GIVEN, checked, locate


def run_cells(notebook: str, settings: Mapping[str, Any], until: str = "") -> ModuleType:
    """The notebook's variables, once it has ended or has run the cell that holds the text `until`.

    Its figures are not shown.
    """
    cells = [
        c
        for c in jupytext.read(locate("notebooks", notebook, ".py")).cells
        if c.cell_type == "code"
    ]
    if until:
        cells = cells[: [until in cell.source for cell in cells].index(True) + 1]
    module = sys.modules["notebook"] = ModuleType("notebook")  # where dataclasses will look
    given = patch.dict(os.environ, {GIVEN: " ".join(settings)})
    with suppress(SystemExit), patch("plotly.io.show"), given:
        for cell in cells:
            exec(compile(cell.source, f"<{notebook}>", "exec"), vars(module))
            if "parameters" in cell.metadata.get("tags", ()):
                vars(module).update(checked(notebook, settings))
    return module
