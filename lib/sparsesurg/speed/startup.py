"""Seconds that each of our own processes would otherwise lose in importing."""

import gc
import sys


def hurry() -> None:
    """For the command and its kernel, not for a program that imports us."""
    gc.set_threshold(50_000, 20)  # or the collector walks torch's objects again and again
    # With JupyterLab installed, jsonschema compiles a grammar for IRIs. Notebooks have none.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
