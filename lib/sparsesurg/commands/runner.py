"""Execute one notebook with papermill."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jupytext
import papermill
import yaml
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.pipeline.outputs import claim
from sparsesurg.pipeline.settings import checked, declared, locate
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
        # glibc would hand every large tensor back to the system, and fault its pages in again.
        extra |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
        # Progress bars belong on the terminal, not in the saved notebook.
        flags = ["--IPKernelApp.capture_fd_output=False", "--HistoryManager.enabled=False"]
        flags.append("--log-level=CRITICAL")  # or it logs its own shutdown as an error
        flags.append("--IPKernelApp.exec_lines=import sparsesurg.speed.startup as _; _.hurry()")
        await super().start_kernel(
            **options | {"env": os.environ | extra, "extra_arguments": flags}
        )


def settings_in(path: Path, notebook: str, study: str = "") -> dict[str, Any]:
    """What a profile or params.yaml sets for a notebook on a study. `null` sets nothing."""
    try:
        file = yaml.safe_load(path.read_text("utf-8-sig")) or {}
        layers = []
        for part in (file, (file.get("by_study") or {}).get(Path(study).name) or {}):
            layers += [
                {k: v for k, v in (part.get("all") or {}).items() if k in declared(notebook)}
            ]
            layers += [part.get(notebook) or {}]
        return {k: v for layer in layers for k, v in layer.items() if v is not None}
    except (OSError, ValueError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not a readable file of settings: {error}") from error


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
    executed = claim(notebook, values) / f"{notebook}.ipynb"
    # A failed run keeps its own notebook, and never replaces that of a finished one.
    unfinished = executed.with_suffix(".unfinished.ipynb")
    with tempfile.TemporaryDirectory() as folder:
        jupytext.write(jupytext.read(source), Path(folder, executed.name))
        try:
            papermill.execute_notebook(
                Path(folder, executed.name),
                unfinished,
                values,
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=LocalKernel,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == InputError.__name__:
                unfinished.unlink()
                raise InputError(error.evalue) from error
            if "No space left on device" in error.evalue:
                raise InputError("The disk is full. Make room, and run this again.") from error
            raise SystemExit(f"{error}\nThe notebook so far: {unfinished}") from error
    unfinished.replace(executed)
