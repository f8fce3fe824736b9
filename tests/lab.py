"""The editors as a browser drives them: without one, on their own page, and in JupyterLab."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from threading import Thread

import jupytext
import pytest
from imports import ROOT
from playwright.sync_api import expect, sync_playwright

from sparsesurg.annotation.rounds import open_round
from sparsesurg.annotation.server import serve
from sparsesurg.study.masks import mask_tools

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
PATIENCE = 120_000  # milliseconds, for a busy machine
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="install chromium to test the editors")
expect.set_options(timeout=PATIENCE)


def ask_for_round(study, state, frames, masks):
    """A round of one clip in the first video, with its predictions."""
    return open_round(study, state, 1, [(study.videos[0], frames)], masks, mask_tools(study))


class View:
    """What one browser tab sends. It sees others' changes only when it looks again."""

    def __init__(self, editor, item=0):
        self.editor, self.name, self.scene = editor, uuid.uuid4().hex, {}
        self.look(0, item)

    def ask(self, do, **details):
        place = {"item": self.item, "index": self.index, "seen": self.scene.get("versions")}
        *_, answer = self.editor.replies(do, view=self.name, **place | details)
        return answer

    def look(self, index=None, item=None):
        self.index = self.index if index is None else index
        self.item = self.item if item is None else item
        self.scene = self.ask("scene")
        return self

    def do(self, command, **details):
        answer = self.ask(command, **details)
        assert "error" not in answer, answer
        self.look()
        return answer

    def refused(self, command, **details):
        error = self.ask(command, **details)["error"]
        self.look()
        return error


class Tab:
    """One editor in a page."""

    def __init__(self, page, position=None):
        editors = page.locator(".sparsesurg")
        self.page = page
        self.root = editors.filter(visible=True) if position is None else editors.nth(position)
        self.status, self.readout = self.root.get_by_role("status"), self.root.locator(".readout")
        self.picture = self.part("picture")
        self.root.scroll_into_view_if_needed()
        self.settle()

    def part(self, label):
        return self.root.get_by_label(label, exact=True)

    def settle(self):
        expect(self.root).to_have_attribute("aria-busy", "false")

    def press(self, *keys):
        self.root.focus()
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def click(self, label):
        self.part(label).click()
        self.settle()

    def drag(self, label, *points, button="left"):
        """Press, move and release, at (x, y) shares of a track."""
        self._drag(self.part(label).last.bounding_box(), points, button)

    def draw(self, *points, aspect=4 / 3, button="left"):
        """The same on the whole picture, which lies in the middle of its canvas."""
        box = self.picture.bounding_box()
        width = min(box["width"], box["height"] * aspect)
        size = {"width": width, "height": width / aspect}
        for start, side in (("x", "width"), ("y", "height")):
            size[start] = box[start] + (box[side] - size[side]) / 2
        self._drag(size, points, button)

    def _drag(self, box, points, button):
        for n, (x, y) in enumerate(points):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            if n == 0:
                self.page.mouse.down(button=button)
        self.page.mouse.up(button=button)
        self.settle()


@contextmanager
def chromium():
    """A browser in which a script's error fails the test."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        context, errors = browser.new_context(viewport={"width": 1280, "height": 760}), []
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda event: errors.append(event.error.stack))
        yield context
        browser.close()
        assert not [error for error in errors if "/static/lab/" not in error]


@contextmanager
def serving(**editors):
    """The address of these editors' page."""

    async def start():
        return serve(editors, "<b>study</b>")

    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    server, address = asyncio.run_coroutine_threadsafe(start(), loop).result()
    yield address
    loop.call_soon_threadsafe(server.stop)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Lab:
    """The annotate notebook in a real JupyterLab on loopback."""

    def __init__(self, browser, address):
        self.browser, self.address = browser, address

    def open(self, workspace="first"):
        page = self.browser.new_page()
        page.set_viewport_size({"width": 1400, "height": 3600})
        page.goto(self.address.replace("/lab/", f"/lab/workspaces/{workspace}/"))
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.isReady")
        return page

    def run_all(self, page):
        for command in ("notebook:clear-all-cell-outputs", "notebook:run-all-cells"):
            page.evaluate("async (name) => void await jupyterapp.commands.execute(name)", command)
        return Tab(page, 0), Tab(page, 1)

    def restart(self, page):
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")


@contextmanager
def jupyterlab(browser, home, **settings):
    notebook = jupytext.read(ROOT / "notebooks/annotate.py")
    cell = next(cell for cell in notebook.cells if cell.metadata.get("tags"))
    cell.source += "".join(f"\n{name} = {str(value)!r}" for name, value in settings.items())
    jupytext.write(notebook, home / "annotate.ipynb")
    port = free_port()
    options = ["--allow-root", "--no-browser", "--ip=127.0.0.1", f"--port={port}"]
    options += ["--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = os.environ | dict.fromkeys(private, str(home / ".jupyter"))
    command = [sys.executable, "-m", "jupyterlab", *options]
    with started(command, "is running at", home / "lab.log", env):
        yield Lab(browser, f"http://127.0.0.1:{port}/lab/tree/annotate.ipynb?token=test")


@contextmanager
def started(command, ready, log, env=None):
    """A server, once its log holds some text."""
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=log.parent, env=env, stdout=output, stderr=output)
        try:
            while ready not in log.read_text():
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(0.2)
                    print(log.read_text())
            yield server
        finally:
            server.terminate()
            server.wait()
