"""`sparsesurg annotate`."""

import asyncio
import webbrowser
from argparse import Namespace
from contextlib import suppress

from sparsesurg.annotation.editor import Editor
from sparsesurg.annotation.server import serve
from sparsesurg.commands.cells import run_cells
from sparsesurg.commands.runner import assignments


def main(options: Namespace) -> None:
    """Build the annotate notebook's editors, and serve them until Ctrl+C."""
    notebook = run_cells("annotate", assignments("--set", options.set) | {"study": options.study})
    editors = {"timelines": notebook.timeline_editor, "masks": notebook.mask_editor}
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(editors, notebook.opened.root.name, options))
    for editor in editors.values():
        editor.stop()


async def _serve(editors: dict[str, Editor], title: str, options: Namespace) -> None:
    _, address = serve(editors, title, options.port)
    print(f"Open {address}\nEvery change is saved at once. Ctrl+C ends.", flush=True)
    if not options.no_browser:
        await asyncio.to_thread(webbrowser.open, address)
    await asyncio.Event().wait()
