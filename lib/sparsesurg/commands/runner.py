"""Execute one notebook with papermill."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jupytext
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.pipeline.outputs import LOCKED, claim, lock, read_record, recover
from sparsesurg.pipeline.params import settings_in
from sparsesurg.pipeline.settings import GIVEN, checked, locate
from sparsesurg.pipeline.staging import add_file
from sparsesurg.progress import BATCH


class LocalKernel(AsyncKernelManager):
    """This interpreter's own kernel, reached through a private socket rather than a TCP port."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        self._sockets = tempfile.TemporaryDirectory()
        self.transport, self.ip = "ipc", str(Path(self._sockets.name, "kernel"))

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        # Under `dvc exp run --temp` the workspace is a copy, whose `lib` must be the one imported.
        paths = [str(defaults.compendium() / "lib"), os.environ.get("PYTHONPATH", "")]
        extra = {BATCH: "1", "PYTHONPATH": os.pathsep.join(filter(None, paths))}
        # Progress bars belong on the terminal, not in the saved notebook.
        flags = ["--IPKernelApp.capture_fd_output=False", "--HistoryManager.enabled=False"]
        flags.append("--IPKernelApp.exec_lines=import sparsesurg.speed.startup as _; _.hurry()")
        await super().start_kernel(
            **options | {"env": os.environ | extra, "extra_arguments": flags}
        )

    async def shutdown_kernel(self, now: bool = False, restart: bool = False) -> None:  # type: ignore[override]
        """All is saved by now. Asked politely, a kernel can trip over its own closing sockets."""
        await super().shutdown_kernel(True, restart)


def resolve(
    notebook: str, profile: str, params: Path | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """The checked settings of a run: `given` overrides `params`, which overrides the profile."""
    values = settings_in(locate("profiles", profile, ".yaml"), notebook)
    values |= settings_in(params, notebook, given["study"]) if params else {}
    return checked(notebook, {**values, **given})


def execute(notebook: str, profile: str, params: Path | None, given: Mapping[str, Any]) -> None:
    """Run a notebook with the settings that `resolve` gives."""
    source, values = locate("notebooks", notebook, ".py"), resolve(notebook, profile, params, given)
    out = claim(notebook, values)
    held, environment = lock(out), {GIVEN: " ".join(values), LOCKED: str(out)}
    # A failed run keeps its own notebook, and never replaces that of a finished one.
    unfinished = out / f"{notebook}.unfinished.ipynb"
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, environment):
        jupytext.write(jupytext.read(source), Path(folder, f"{notebook}.ipynb"))
        try:
            papermill.execute_notebook(
                Path(folder, f"{notebook}.ipynb"),
                unfinished,
                values,
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=LocalKernel,
            )
            if "earlier" in read_record(out):  # it only waits, beside a finished run
                unfinished.unlink()
            else:
                add_file(out, unfinished, f"{notebook}.ipynb")
        except papermill.PapermillExecutionError as error:
            if error.ename == InputError.__name__:
                unfinished.unlink()
                raise InputError(error.evalue) from error
            if "No space left on device" in error.evalue:
                raise InputError("The disk is full. Make room, and run this again.") from error
            raise SystemExit(f"{error}\nThe notebook so far: {unfinished}") from error
        except DeadKernelError as error:
            recover(out)
            raise SystemExit("The kernel was killed. Usually, memory has run out.") from error
        finally:
            held.release(force=True)


def assignments(option: str, words: list[str]) -> dict[str, str]:
    """NAME=VALUE pairs from the command line."""
    for word in words:
        if "=" not in word:
            raise InputError(f"{option} {word}: write NAME=VALUE.")
    return {name.strip(): value.strip() for name, value in (word.split("=", 1) for word in words)}
