"""A real JupyterLab on loopback, driven in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import jupytext
import pytest
from imports import ROOT
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="install chromium to test the editors")
expect.set_options(timeout=90_000)


class Lab:
    def __init__(self, page):
        self.page = page

    def run_all(self, restart=False):
        self.page.evaluate(
            """async (restart) => {
              const panel = jupyterapp.shell.currentWidget;
              await panel.sessionContext.ready;
              await jupyterapp.commands.execute("notebook:clear-all-cell-outputs");
              if (restart) await panel.sessionContext.restartKernel();
              await jupyterapp.commands.execute("notebook:run-all-cells");
            }""",
            restart,
        )

    def editor(self, index):
        found = self.page.locator(".sparsesurg").nth(index)
        found.scroll_into_view_if_needed()
        return found

    def press(self, editor, *keys):
        editor.focus()
        for key in keys:
            self.page.keyboard.press(key)
        expect(editor).to_have_attribute("aria-busy", "false")

    def drag(self, editor, over, *points):
        """Press, move and release, at (x, y) shares of an element."""
        box = over.bounding_box()
        for n, (x, y) in enumerate(points):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
            if n == 0:
                self.page.mouse.down()
        self.page.mouse.up()
        self.press(editor)


@contextmanager
def annotating(home, **settings):
    """The annotate notebook, open in a browser with these settings."""
    notebook = jupytext.read(ROOT / "notebooks/annotate.py")
    cell = next(cell for cell in notebook.cells if cell.metadata.get("tags"))
    cell.source += "".join(f"\n{name} = {str(value)!r}" for name, value in settings.items())
    jupytext.write(notebook, home / "annotate.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--allow-root", "--no-browser", "--ip=127.0.0.1", f"--port={port}"]
    options += ["--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = os.environ | dict.fromkeys(private, str(home / ".jupyter"))
    command = [sys.executable, "-m", "jupyterlab", *options]
    log = home / "lab.log"
    with log.open("w") as said, sync_playwright() as driver:
        server = subprocess.Popen(command, cwd=home, env=env, stdout=said, stderr=said)
        try:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)
            page = browser.new_page(viewport={"width": 1300, "height": 3200})
            page.set_default_timeout(90_000)
            while "is running at" not in log.read_text():
                assert server.poll() is None, log.read_text()
                page.wait_for_timeout(200)
            page.goto(f"http://127.0.0.1:{port}/lab/tree/annotate.ipynb?token=test")
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.isReady"
            )
            yield Lab(page)
        finally:
            server.terminate()
            server.wait()
